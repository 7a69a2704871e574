/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <limits.h>
#include <sched.h>
#include <stdlib.h>

#include "gpu/batch.h"
#include "gpu/copier.h"
#include "gpu/device_block.h"
#include "gpu/kernel.h"
#include "gpu/memory.h"
#include "gpu/submitter.h"
#include "util/base.h"
#include "util/log.h"

/* Loading the kernel can take 0.1 s, so it needs several missed uses. */
#define MISSES_BEFORE_LOAD 3
/* A launch that is this late probably cannot get a multiprocessor. */
#define LAUNCH_TIME_LIMIT (50 * GPUPIPE_MSEC)
/* Larger than the device ring's chunks, which should finish in order. */
#define SECOND_STREAM_MIN (24 * 1024UL * 1024)
/* An idle GPU starts on this much, without waiting for a full batch. */
#define HEAD_START_BYTES (16 * 1024UL * 1024)
#define HEAD_START_COPIES 8

int gpupipe_copier_open(bool kernel_allowed, struct gpupipe_copier **opened)
{
	struct gpupipe_copier *copier = calloc(1, sizeof(*copier));

	if (!copier)
		return -FI_ENOMEM;
	gpupipe_list_init(&copier->gpus);
	gpupipe_list_init(&copier->busy_streams);
	gpupipe_list_init(&copier->fences.pending);
	gpupipe_pool_init(&copier->pieces, sizeof(struct gpupipe_piece));
	gpupipe_pool_init(&copier->strided, sizeof(struct gpupipe_strided));
	copier->kernel_allowed = kernel_allowed;
	*opened = copier;
	return 0;
}

void gpupipe_copier_close(struct gpupipe_copier *copier)
{
	struct gpupipe_gpu *gpu;

	if (copier->submitter)
		gpupipe_submitter_close(copier->submitter);
	gpupipe_device_blocks_trim();
	gpupipe_list_foreach_safe(&copier->gpus, gpu, link) {
		gpupipe_fences_forget(&copier->fences, gpu);
		gpupipe_gpu_close(gpu);
	}
	gpupipe_pool_cleanup(&copier->strided);
	gpupipe_pool_cleanup(&copier->pieces);
	free(copier);
}

static GPUPIPE_RARE int order_memops(struct gpupipe_copier *copier,
				     struct gpupipe_gpu *gpu, const void *base,
				     size_t len,
				     const struct gpupipe_memory *memory)
{
	struct gpupipe_synced *synced =
		&copier->synced[memory->id % GPUPIPE_COPIER_SYNCED_IDS];
	int ret;

	if (!memory->vmm) {
		if (synced->id != memory->id)
			*synced = (struct gpupipe_synced){
				memory->id,
				gpupipe_gpu_sync_memops(&gpu->context, base)};
		if (!synced->failed)
			return 0;
	}
	ret = gpupipe_fences_add(&copier->fences, gpu, base, len);
	/* VMM memory has no context, so the thread may have used its own. */
	if (!ret && (gpu = gpupipe_gpu_sibling(&copier->gpus, gpu)))
		ret = gpupipe_fences_add(&copier->fences, gpu, base, len);
	return ret;
}

int gpupipe_copier_sync_memops(struct gpupipe_copier *copier,
			       struct gpupipe_gpu *gpu, const void *base,
			       size_t len, const struct gpupipe_memory *memory)
{
	if (memory->syncs_memops)
		return 0;
	return order_memops(copier, gpu, base, len, memory);
}

static bool uses_submitter(const struct gpupipe_copier *copier)
{
	return copier->submitter &&
	       gpupipe_submitter_engaged(copier->submitter);
}

static inline void submit(struct gpupipe_copier *copier,
			  struct gpupipe_batch *batch)
{
	batch->in_background = copier->in_background;
	if (uses_submitter(copier)) {
		gpupipe_submitter_add(copier->submitter, batch);
	} else {
		copier->kernels += gpupipe_batch_start(batch);
		if (batch->stream->direction == GPUPIPE_TO_DEVICE &&
		    batch->count == 1 &&
		    !gpupipe_piece_is_long(gpupipe_batch_first(batch)))
			copier->small_copy_at = batch->started_at;
	}
	batch->stream->running_count++;
}

/* Without memory for a batch, the pieces stay queued for the next poll. */
static void start_stream(struct gpupipe_copier *copier,
			 struct gpupipe_copy_stream *stream)
{
	struct gpupipe_gpu *gpu = stream->gpu;
	struct gpupipe_batch *batch;

	while (stream->queued_count && (batch = gpupipe_batch_gather(stream))) {
		submit(copier, batch);
		gpupipe_list_append(&stream->running, &batch->link);
	}
	if (gpu->missed_launches >= MISSES_BEFORE_LOAD && !gpu->kernel_tried)
		copier->kernel_wanted = copier->kernel_allowed;
}

static struct gpupipe_copy_stream *stream_for(struct gpupipe_gpu *gpu,
					      const struct gpupipe_span *span,
					      bool into_span)
{
	struct gpupipe_copy_stream *first = &gpu->streams[GPUPIPE_ON_DEVICE];
	struct gpupipe_copy_stream *second =
		&gpu->streams[GPUPIPE_ON_DEVICE_SECOND];

	if (!span->on_device)
		return &gpu->streams[into_span ? GPUPIPE_TO_HOST
					       : GPUPIPE_TO_DEVICE];
	return span->len >= SECOND_STREAM_MIN &&
			       first->running_count > second->running_count
		       ? second
		       : first;
}

static bool deserves_head_start(const struct gpupipe_copy_stream *stream,
				size_t len)
{
	return stream->queued_count >= HEAD_START_COPIES &&
	       !stream->running_count &&
	       stream->queued_count * len >= HEAD_START_BYTES;
}

static inline void enqueue(struct gpupipe_copier *copier,
			   struct gpupipe_piece *piece)
{
	struct gpupipe_copy_stream *stream = piece->stream;

	gpupipe_list_append(&stream->queued, &piece->link);
	gpupipe_list_enlist(&copier->busy_streams, &stream->busy_link);
	copier->has_queued = true;

	/*
	 * A pipeline needs each chunk reported singly. With a stream attached,
	 * a copy must reach the driver before that stream's next wait does.
	 */
	if (++stream->queued_count >= GPUPIPE_KERNEL_COPIES ||
	    uses_submitter(copier) ||
	    (stream->direction == GPUPIPE_ON_DEVICE
		     ? deserves_head_start(stream, piece->len)
		     : gpupipe_piece_is_long(piece) && !piece->series))
		start_stream(copier, stream);
}

static inline struct gpupipe_piece *get_piece(struct gpupipe_copier *copier,
					      struct gpupipe_gpu *gpu,
					      struct gpupipe_copy *copy,
					      const struct gpupipe_span *span,
					      bool into_span)
{
	struct gpupipe_piece *piece = gpupipe_pool_get(&copier->pieces);

	if (!piece) {
		copy->err = -FI_ENOMEM;
		return NULL;
	}
	piece->copy = copy;
	piece->stream = stream_for(gpu, span, into_span);
	piece->len = span->len;
	piece->mapped_in = span->mapped_in;
	piece->err = 0;
	piece->scattered = copy->scattered;
	piece->unmanaged = copy->unmanaged;
	piece->series = copy->series;
	return piece;
}

static inline void admit(struct gpupipe_copier *copier,
			 struct gpupipe_piece *piece, const void *address)
{
	struct gpupipe_fences *fences = &copier->fences;
	struct gpupipe_fence *fence;

	piece->copy->pending++;
	if (fences->count &&
	    (fence = gpupipe_fences_find(fences, address, piece->len)))
		gpupipe_fences_hold(fences, fence, piece);
	else
		enqueue(copier, piece);
}

void gpupipe_copier_add(struct gpupipe_copier *copier, struct gpupipe_gpu *gpu,
			struct gpupipe_copy *copy, void *device,
			const struct gpupipe_span *span, bool into_span)
{
	struct gpupipe_piece *piece;

	if (span->side) {
		struct gpupipe_side side = gpupipe_side_at(device);

		gpupipe_copier_add_layout(copier, gpu, copy, &side, device,
					  span, into_span);
		return;
	}
	piece = get_piece(copier, gpu, copy, span, into_span);
	if (!piece)
		return;
	piece->to = into_span ? span->base : device;
	piece->from = into_span ? device : span->base;
	piece->strided = NULL;
	admit(copier, piece, device);
}

void gpupipe_copier_add_layout(struct gpupipe_copier *copier,
			       struct gpupipe_gpu *gpu,
			       struct gpupipe_copy *copy,
			       const struct gpupipe_side *device,
			       const char *address,
			       const struct gpupipe_span *span, bool into_span)
{
	struct gpupipe_side own = *device;
	struct gpupipe_side other =
		span->side ? *span->side : gpupipe_side_at(span->base);

	if (span->side)
		other.shape.position += (uintptr_t) span->base;
	gpupipe_copier_need_kernel(copier, gpu);
	for (size_t done = 0; done < span->len; done += GPUPIPE_STRIDED_MAX) {
		struct gpupipe_strided *strided =
			gpupipe_pool_get(&copier->strided);
		struct gpupipe_piece *piece =
			strided ? get_piece(copier, gpu, copy, span, into_span)
				: NULL;

		if (!piece) {
			if (strided)
				gpupipe_pool_put(&copier->strided, strided);
			copy->err = -FI_ENOMEM;
			return;
		}
		strided->to = into_span ? other : own;
		strided->from = into_span ? own : other;
		piece->strided = strided;
		piece->len = gpupipe_min(span->len - done, GPUPIPE_STRIDED_MAX);
		admit(copier, piece, address + done);
		own.shape.position += GPUPIPE_STRIDED_MAX;
		other.shape.position += GPUPIPE_STRIDED_MAX;
	}
}

/* Flattened, as every small device message passes through here. */
__attribute__((flatten)) void
gpupipe_copier_start_queued(struct gpupipe_copier *copier, unsigned int depth)
{
	struct gpupipe_copy_stream *stream;

	copier->has_queued = false;
	gpupipe_list_foreach(&copier->busy_streams, stream, busy_link) {
		if (stream->queued_count && stream->running_count < depth)
			start_stream(copier, stream);
		if (stream->queued_count)
			copier->has_queued = true;
	}
}

static inline void retire(struct gpupipe_copy_stream *stream,
			  struct gpupipe_batch *batch,
			  struct gpupipe_list *pieces)
{
	gpupipe_list_splice(pieces, &batch->pieces);
	gpupipe_list_remove(&batch->link);
	batch->next_spare = stream->spare_batch;
	stream->spare_batch = batch;
	stream->running_count--;
}

/*
 * A cancelled launch looks as if it had finished. So the closure goes first on
 * the list, and nothing behind it is reported until we know which ones ran.
 */
static GPUPIPE_RARE void cancel_launches(struct gpupipe_copier *copier,
					 struct gpupipe_copy_stream *stream)
{
	struct gpupipe_batch *closure = gpupipe_batch_get(stream);

	if (!closure)
		return;
	GPUPIPE_INFO(FI_LOG_EP_DATA,
		     "device %d is too busy for the copy kernel",
		     stream->gpu->device.ordinal);
	stream->gate.state = GPUPIPE_GATE_CLOSING;
	submit(copier, closure);
	gpupipe_list_prepend(&stream->running, &closure->link);
}

/* If closing failed, any launch may have been cancelled, so they all fail. */
static GPUPIPE_RARE void requeue_cancelled(struct gpupipe_copier *copier,
					   struct gpupipe_copy_stream *stream,
					   int err)
{
	struct gpupipe_batch *batch;
	struct gpupipe_piece *piece;

	gpupipe_gate_closed(&stream->gate, err);
	gpupipe_list_foreach_safe(&stream->running, batch, link) {
		if (!batch->cancellable)
			continue;
		batch->cancellable = false;
		gpupipe_list_foreach(&batch->pieces, piece, link) {
			piece->err = err;
			/* Without a mapping, the driver copies it next time. */
			piece->mapped_in = NULL;
		}
		if (!err &&
		    gpupipe_gate_cancelled(&stream->gate, batch->launch)) {
			stream->queued_count += batch->count;
			copier->has_queued = true;
			retire(stream, batch, &stream->queued);
		}
	}
}

static void fail_pieces(struct gpupipe_batch *batch)
{
	struct gpupipe_piece *piece;

	gpupipe_list_foreach(&batch->pieces, piece, link) {
		if (!piece->err)
			piece->err = batch->err;
	}
}

/* Moves the pieces of a stream's finished batches to a list. */
static void collect(struct gpupipe_copier *copier,
		    struct gpupipe_copy_stream *stream,
		    struct gpupipe_list *finished)
{
	while (stream->running_count) {
		struct gpupipe_batch *batch = gpupipe_list_first(
			&stream->running, struct gpupipe_batch, link);

		if (!gpupipe_batch_finished(batch)) {
			if (batch->cancellable &&
			    gpupipe_now() - batch->started_at >
				    LAUNCH_TIME_LIMIT)
				cancel_launches(copier, stream);
			return;
		}
		if (!batch->count)
			requeue_cancelled(copier, stream, batch->err);
		else if (batch->err)
			fail_pieces(batch);
		retire(stream, batch, finished);
	}
	if (!stream->queued_count)
		gpupipe_list_remove(&stream->busy_link);
}

static GPUPIPE_RARE void lift_fences(struct gpupipe_copier *copier)
{
	struct gpupipe_list released;

	gpupipe_list_init(&released);
	gpupipe_fences_poll(&copier->fences, &released);
	while (!gpupipe_list_empty(&released))
		enqueue(copier, gpupipe_list_pop(&released,
						 struct gpupipe_piece, link));
}

bool gpupipe_copier_poll(struct gpupipe_copier *copier)
{
	struct gpupipe_list finished;
	struct gpupipe_piece *piece;
	struct gpupipe_copy_stream *stream;

	if (copier->fences.count)
		lift_fences(copier);
	gpupipe_list_init(&finished);
	gpupipe_list_foreach_safe(&copier->busy_streams, stream, busy_link)
		collect(copier, stream, &finished);

	gpupipe_list_foreach_safe(&finished, piece, link) {
		struct gpupipe_copy *copy = piece->copy;

		if (piece->err)
			copy->err = piece->err;
		if (piece->strided)
			gpupipe_pool_put(&copier->strided, piece->strided);
		gpupipe_pool_put(&copier->pieces, piece);
		if (!--copy->pending && copy->done)
			copy->done(copy);
	}
	return !gpupipe_list_empty(&finished);
}

void gpupipe_copier_wait(struct gpupipe_copier *copier,
			 const struct gpupipe_copy *copy)
{
	for (unsigned int spins = 1;
	     copy ? copy->pending : gpupipe_copier_busy(copier); spins++) {
		gpupipe_copier_start(copier, UINT_MAX);
		gpupipe_copier_poll(copier);
		if (spins > GPUPIPE_SPINS_BEFORE_YIELD)
			sched_yield();
	}
}

static int load_kernel(struct gpupipe_gpu *gpu)
{
	if (gpupipe_default_stream_idle()) {
		gpu->kernel_tried = true;
		gpu->kernel = gpupipe_kernel_load(&gpu->device);
	}
	return 0;
}

void gpupipe_copier_load_kernel(const struct gpupipe_copier *copier,
				struct gpupipe_gpu *gpu)
{
	if (copier->kernel_allowed && !gpu->kernel_tried)
		GPUPIPE_IN_CONTEXT(&gpu->context, load_kernel(gpu));
}

void gpupipe_copier_load_kernels(struct gpupipe_copier *copier)
{
	struct gpupipe_gpu *gpu;

	copier->kernel_wanted = false;
	gpupipe_list_foreach(&copier->gpus, gpu, link) {
		if (gpu->missed_launches >= MISSES_BEFORE_LOAD &&
		    gpupipe_device_ops_idle())
			gpupipe_copier_load_kernel(copier, gpu);
	}
}

void gpupipe_copier_need_kernel(struct gpupipe_copier *copier,
				struct gpupipe_gpu *gpu)
{
	if (gpu->kernel_tried)
		return;
	gpu->missed_launches = MISSES_BEFORE_LOAD;
	copier->kernel_wanted = copier->kernel_allowed;
}
