/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Notices the CPU touching device memory, and survives it, so that one job can
 * try every call. The addresses of device memory are a mapping without access
 * rights; granting them lets the call go on, over meaningless data.
 */

#ifndef FT_MPI_TRAP_H
#define FT_MPI_TRAP_H

#include "common.h"

#define TRAP_BUFFERS 2

void trap_arm(const struct ft_buf bufs[TRAP_BUFFERS]);

/* Returns whether the CPU touched one of the buffers. */
bool trap_disarm(void);

#endif
