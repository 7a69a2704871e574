/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* A registered buffer at bob, and one-sided operations on it from alice. */

#ifndef HARNESS_WINDOW_H
#define HARNESS_WINDOW_H

#include "op.h"

#define RMA_CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV)
#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

struct window {
	struct ft_buf *buf;
	struct fid_mr *mr;
	uint64_t addr;
	uint64_t key;
};

/* Opens alice and bob for RMA and atomics, accepting these mr_mode bits. */
void open_rma_pair(int mr_mode);

/* With the consumer's keys, and then with the provider's. */
void for_each_mr_mode(void (*scenario)(void));

/* The window lasts until bob closes. */
struct window open_window(struct ft_buf *buf, uint64_t access);

/* Writes are delivery-complete unless the flags name another level. */
struct op *post_write(const struct window *window, size_t off,
		      const struct ft_buf *from, uint64_t flags);
struct op *post_read(const struct window *window, size_t off,
		     const struct ft_buf *into, uint64_t flags);

/* The CQ data that FI_REMOTE_CQ_DATA sends. */
#define WRITE_DATA 0xd0d1d2d3d4d5d6d7ULL

#endif
