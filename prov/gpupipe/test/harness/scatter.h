/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* An iov whose pieces are separate buffers, each of its own kind. */

#ifndef HARNESS_SCATTER_H
#define HARNESS_SCATTER_H

#include "common.h"

#define SCATTER_MAX 4

struct scatter {
	size_t count;
	size_t len;
	struct ft_buf *bufs[SCATTER_MAX];
	struct iovec iov[SCATTER_MAX];
};

/*
 * Cuts `len` blank bytes at random into `count` pieces, some perhaps empty.
 * Piece i is device memory if bit i of `on_device` is set.
 */
struct scatter scatter_new(size_t len, size_t count, unsigned on_device,
			   uint64_t *random);
void scatter_release(struct scatter *scatter);

/* As ft_buf_fill() and ft_buf_check(), over the pieces end to end. */
void scatter_fill(const struct scatter *scatter, uint64_t seed);
bool scatter_check(const struct scatter *scatter, size_t len, uint64_t seed);

#endif
