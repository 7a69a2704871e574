/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The buffers of a rank, shared by all channels and made at first use. */

#ifndef PERF_BUFFERS_H
#define PERF_BUFFERS_H

#include "common.h"

enum perf_role {
	PERF_SOURCE, /* holds the pattern whose seed is the rank */
	PERF_SINK,
	PERF_STAGE_OUT,
	PERF_STAGE_IN,
	PERF_SIGNAL, /* a word for acknowledgements */
	PERF_ROLES,
};

#define PERF_MAX_BUFFERS (FT_MEM_KINDS * PERF_ROLES + 1)

void perf_buffers_init(int rank, size_t len);
void perf_buffers_cleanup(void);
size_t perf_buffer_len(void);
const struct ft_buf *perf_buffer(enum ft_mem kind, enum perf_role role);

/* Overwrites the start of a buffer, so that stale data cannot pass a check. */
void perf_buffer_blank(const struct ft_buf *buf, size_t len);

static inline bool perf_on_host(const enum ft_mem memory[2])
{
	return ft_mem_on_host(memory[0]) && ft_mem_on_host(memory[1]);
}

#endif
