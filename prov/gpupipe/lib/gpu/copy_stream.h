/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Our CUDA streams, and the copies queued on them. Private to gpu/. */

#ifndef GPUPIPE_GPU_COPY_STREAM_H
#define GPUPIPE_GPU_COPY_STREAM_H

#include <stdatomic.h>

#include "gpu/gate.h"
#include "gpu/sentinel.h"
#include "util/list.h"

/* Larger copies between host and device gain nothing from batching. */
#define GPUPIPE_BATCH_SMALL (24 * 1024UL)

/* Each has its own stream, so that the directions overlap. */
enum gpupipe_direction {
	GPUPIPE_TO_HOST,
	GPUPIPE_TO_DEVICE,
	GPUPIPE_ON_DEVICE,
	GPUPIPE_DIRECTIONS,
};

/* A second stream lets a long copy start before the previous one has ended. */
#define GPUPIPE_ON_DEVICE_SECOND GPUPIPE_DIRECTIONS
#define GPUPIPE_COPY_STREAMS (GPUPIPE_DIRECTIONS + 1)

struct gpupipe_cuda_stream {
	/* NULL until its first use. */
	CUstream handle;
	/* If not NULL, the GPU writes the seq of each finished batch here. */
	_Atomic uint32_t *signal;
	uint32_t seq;
};

/* Copies in one direction, which are reported in order. */
struct gpupipe_copy_stream {
	struct gpupipe_gpu *gpu;
	enum gpupipe_direction direction;
	/* Separate, so that the driver's copies never wait behind a kernel. */
	struct gpupipe_cuda_stream driver;
	struct gpupipe_cuda_stream kernel;
	struct gpupipe_gate gate;
	struct gpupipe_sentinel sentinel;
	/* Pieces not yet given to the driver, and batches that were. */
	struct gpupipe_list queued;
	struct gpupipe_list running;
	unsigned int queued_count;
	unsigned int running_count;
	/* On the copier's list while it has either. */
	struct gpupipe_list busy_link;
	struct gpupipe_batch *spare_batch;
};

/* One copy. */
struct gpupipe_piece {
	struct gpupipe_list link;
	struct gpupipe_copy *copy;
	struct gpupipe_copy_stream *stream;
	void *to;
	const void *from;
	size_t len;
	/* If not NULL, it stands in for to and from. */
	struct gpupipe_strided *strided;
	/* The context in which the other end is pinned or mapped, or NULL. */
	const struct gpupipe_context *mapped_in;
	int err;
	/* As its copy is. */
	bool scattered;
	bool unmanaged;
	const void *series;
};

/* Pieces that complete together. A batch without any closes the gate. */
struct gpupipe_batch {
	struct gpupipe_list link;
	struct gpupipe_batch *next_spare;
	struct gpupipe_copy_stream *stream;
	struct gpupipe_list pieces;
	unsigned int count;
	/* The kernel can reach all its pieces, and they are worth a launch. */
	bool wants_kernel;
	/* It must leave room for the application's. */
	bool in_background;
	/* That would be the kernel for layouts. */
	bool has_layouts;
	/* It is launch number `launch` of the gate, and may not have begun. */
	bool cancellable;
	uint32_t launch;
	struct gpupipe_cuda_stream *runs_on;
	/*
	 * It has ended when the stream's signal reaches seq. Without a signal
	 * we query the event, and without an event, the stream.
	 */
	uint32_t seq;
	CUevent event;
	bool signals;
	bool recorded;
	/* Its one piece goes through the sentinel buffer. */
	bool uses_sentinel;
	/* Its duration shows whether the GPU is shared. */
	bool timed;
	unsigned int polls;
	int err;
	uint64_t started_at;
	uint64_t queried_at;

	/* While this is set, the submit thread owns the batch. */
	atomic_bool with_submitter;
	struct gpupipe_list submitter_link;
};

static inline struct gpupipe_piece *
gpupipe_batch_first(const struct gpupipe_batch *batch)
{
	return gpupipe_list_first(&batch->pieces, struct gpupipe_piece, link);
}

#endif
