/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Who and where this process is, as its peers need to know. */

#ifndef GPUPIPE_UTIL_IDENTITY_H
#define GPUPIPE_UTIL_IDENTITY_H

#include <stdbool.h>
#include <stdint.h>

struct gpupipe_identity {
	/* The running kernel, the same in every container on it. */
	uint64_t host;
	/* Equal where user, pids, network, /dev/shm and clock are shared. */
	uint64_t space;
	/* Random, so that it is never reused as a pid is. */
	uint64_t process;
	uint32_t pid;
};

void gpupipe_identity_get(struct gpupipe_identity *identity);

uint64_t gpupipe_random(void);

/* Whether a process of our own space has ended, with all its threads. */
bool gpupipe_process_gone(uint32_t pid);

#endif
