/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Asynchronous launches of the reduction kernel, which are reported in order.
 */

#ifndef GPUPIPE_GPU_REDUCE_H
#define GPUPIPE_GPU_REDUCE_H

#include "gpu/copier.h"
#include "gpu/kernels/arithmetic.h"

/* Of one task. */
#define GPUPIPE_REDUCE_OPERANDS 16

struct gpupipe_reduce_queue;

/* As struct gpupipe_reduce_task. The GPU must be able to reach each address. */
struct gpupipe_operands {
	size_t len;
	unsigned int sources;
	unsigned int destinations;
	bool prefixes;
	char *from[GPUPIPE_REDUCE_OPERANDS];
	char *to[GPUPIPE_REDUCE_OPERANDS];
};

/* The tasks between a begin and an end. */
struct gpupipe_reduce_work {
	struct gpupipe_list link;
	uint32_t seq;
	int err;
	/* Called from a poll. */
	void (*done)(struct gpupipe_reduce_work *work);
};

/* Loads the kernel, which waits for running kernels. */
int gpupipe_reduce_queue_open(struct gpupipe_gpu *gpu,
			      struct gpupipe_reduce_queue **opened);
/* Waits for its work, and reports none of it. */
void gpupipe_reduce_queue_close(struct gpupipe_reduce_queue *queue);

/*
 * Tasks run side by side. With in_turn they keep their order at each offset, so
 * one may overwrite what an earlier one has read at the same offset.
 */
void gpupipe_reduce_begin(struct gpupipe_reduce_queue *queue,
			  enum gpupipe_reduction reduction, bool in_turn);
void gpupipe_reduce_add(struct gpupipe_reduce_queue *queue,
			const struct gpupipe_operands *operands);
/* work is reported, even if it has failed. Returns the number of launches. */
unsigned int gpupipe_reduce_end(struct gpupipe_reduce_queue *queue,
				struct gpupipe_reduce_work *work);

bool gpupipe_reduce_busy(const struct gpupipe_reduce_queue *queue);
/* Reports finished work, and returns whether there was any. */
bool gpupipe_reduce_poll(struct gpupipe_reduce_queue *queue);

#endif
