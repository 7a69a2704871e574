/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The text of our kernels, each a module whose entry is named "kernel". */

#ifndef GPUPIPE_MPI_PTX_H
#define GPUPIPE_MPI_PTX_H

#include <stddef.h>
#include <stdint.h>

#define GPUPIPE_PTX_MAX 4096

enum gpupipe_operation {
	GPUPIPE_SUM,
	GPUPIPE_PRODUCT,
	GPUPIPE_MIN,
	GPUPIPE_MAX,
	GPUPIPE_AND, /* this and the rest are for integers only */
	GPUPIPE_OR,
	GPUPIPE_XOR,
	GPUPIPE_OPERATIONS,
};

struct gpupipe_reducer {
	enum gpupipe_operation operation;
	char number;  /* as in PTX: 'f', 's' or 'u' */
	size_t width; /* 4 or 8 */
};

/*
 * kernel(result, own, others, stride, count, len) combines `len` bytes of
 * `own` with those of `count` others, at least one, that lie `stride` apart.
 */
void gpupipe_ptx_reducer(const struct gpupipe_reducer *reducer,
			 char text[GPUPIPE_PTX_MAX]);

struct gpupipe_segment {
	uint64_t addr;
	uint32_t position; /* in the packed buffer */
	uint32_t len;	   /* never 0 */
};

/* kernel(segments, count, packed, unpack) moves one segment in each thread. */
extern const char gpupipe_ptx_segments[];

#endif
