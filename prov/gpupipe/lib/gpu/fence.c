/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "gpu/copy_stream.h"
#include "gpu/fence.h"
#include "gpu/marker.h"
#include "gpu/submitter.h"
#include "util/base.h"
#include "util/log.h"

/* The default stream may be running a kernel that waits for this transfer. */
#define TIME_LIMIT (3 * GPUPIPE_SEC)
/* Recording blocks once about 1,000 operations are queued in a stream. */
#define EVENTS_MAX 256
/* So lazy posts ask before they come near that. */
#define UNASKED_MAX (EVENTS_MAX / 2)

struct gpupipe_fence {
	struct gpupipe_list link;
	struct gpupipe_gpu *gpu;
	const char *base;
	size_t len;
	CUevent event;
	/* If the event could not be recorded at once, polling tries again. */
	bool recorded;
	/* A marker stands in for the event. */
	bool follows;
	struct gpupipe_marker *marker;
	uint64_t deadline;
	struct gpupipe_list pieces;
};

/* Returns whether to try again. This and the next two run in its context. */
static bool set_flag(struct gpupipe_gpu *gpu)
{
	unsigned int flags;
	bool is_set;

	gpu->memops = GPUPIPE_MEMOPS_UNSUPPORTED;
	if (!gpupipe_cuda.cuCtxSetFlags || GPUPIPE_CUDA(cuCtxGetFlags, &flags))
		return false;
	is_set = flags & GPUPIPE_CTX_SYNC_MEMOPS;
	if (!is_set && !gpupipe_context_may_block(&gpu->context))
		gpu->memops = GPUPIPE_MEMOPS_WANTED;
	else if (is_set ||
		 !GPUPIPE_CUDA(cuCtxSetFlags, flags | GPUPIPE_CTX_SYNC_MEMOPS))
		gpu->memops = GPUPIPE_MEMOPS_SYNC;
	return gpu->memops == GPUPIPE_MEMOPS_WANTED;
}

static void record(struct gpupipe_fence *fence)
{
	if (gpupipe_streams_busy())
		return;
	if (fence->follows)
		fence->recorded = !gpupipe_marker_record(fence->gpu->markers,
							 &fence->marker);
	else if (gpupipe_default_stream_usable())
		fence->recorded =
			!gpupipe_event_record(&fence->event, CU_STREAM_LEGACY);
}

static bool reached(struct gpupipe_fence *fence)
{
	if (fence->recorded) {
		CUresult result = gpupipe_cuda.cuEventQuery(fence->event);

		fence->recorded = result == CUDA_ERROR_NOT_READY;
		return !result;
	}
	if (gpupipe_default_stream_idle())
		return true;
	record(fence);
	return false;
}

static bool has_passed(struct gpupipe_fence *fence)
{
	int ret;

	if (fence->marker) {
		if (gpupipe_marker_test(fence->gpu->markers, fence->marker) !=
		    -FI_EAGAIN)
			fence->marker = NULL;
		return !fence->marker;
	}
	ret = GPUPIPE_IN_CONTEXT(&fence->gpu->context, reached(fence));
	return ret > 0 || ret == -FI_ESHUTDOWN;
}

/* Destroying an event could block, so fences are kept for reuse. */
static void put(struct gpupipe_fence *fence)
{
	if (!fence)
		return;
	if (fence->marker)
		gpupipe_marker_put(fence->gpu->markers, fence->marker);
	gpupipe_list_append(&fence->gpu->spare_fences, &fence->link);
}

/* Waiting again for the same kernel would delay every transfer by the limit. */
static bool still_stuck(struct gpupipe_gpu *gpu)
{
	if (gpu->expired_fence && reached(gpu->expired_fence)) {
		put(gpu->expired_fence);
		gpu->expired_fence = NULL;
	}
	return gpu->expired_fence;
}

static void expire(struct gpupipe_fence *fence)
{
	GPUPIPE_WARN_ONCE(FI_LOG_EP_DATA,
			  "the default stream has been busy for %llu s, so VMM "
			  "memory is used without waiting for it; if a kernel "
			  "there waits for messages, set "
			  "FI_OFI_GPUPIPE_SYNC_MEMOPS=off",
			  TIME_LIMIT / GPUPIPE_SEC);
	put(fence->gpu->expired_fence);
	fence->gpu->expired_fence = fence;
}

static struct gpupipe_fence *oldest(const struct gpupipe_fences *fences)
{
	return gpupipe_list_first(&fences->pending, struct gpupipe_fence, link);
}

/* Lifts the oldest fence if it can, and returns it, still with its pieces. */
static struct gpupipe_fence *lift(struct gpupipe_fences *fences)
{
	struct gpupipe_fence *fence = oldest(fences);
	bool passed = has_passed(fence);

	if (!passed && gpupipe_now() < fence->deadline)
		return NULL;
	gpupipe_list_remove(&fence->link);
	fences->count--;
	if (passed)
		put(fence);
	else
		expire(fence);
	return fence;
}

void gpupipe_fences_poll(struct gpupipe_fences *fences,
			 struct gpupipe_list *released)
{
	struct gpupipe_fence *fence;

	while (fences->count && (fence = lift(fences))) {
		for (; !gpupipe_list_empty(&fence->pieces); fences->held--)
			gpupipe_list_append(released,
					    gpupipe_list_shift(&fence->pieces));
	}
}

/* Progress polls only while pieces are held, so some may be stale. */
static void lift_stale(struct gpupipe_fences *fences)
{
	while (fences->count && gpupipe_list_empty(&oldest(fences)->pieces) &&
	       lift(fences))
		;
}

static struct gpupipe_fence *overlap(struct gpupipe_fences *fences,
				     const void *base, size_t len)
{
	for (struct gpupipe_list *at = fences->pending.prev;
	     at != &fences->pending; at = at->prev) {
		struct gpupipe_fence *fence =
			gpupipe_container(at, struct gpupipe_fence, link);

		if ((const char *) base < fence->base + fence->len &&
		    fence->base < (const char *) base + len)
			return fence;
	}
	return NULL;
}

struct gpupipe_fence *gpupipe_fences_find(struct gpupipe_fences *fences,
					  const void *base, size_t len)
{
	if (!overlap(fences, base, len))
		return NULL;
	lift_stale(fences);
	return overlap(fences, base, len);
}

void gpupipe_fences_hold(struct gpupipe_fences *fences,
			 struct gpupipe_fence *fence,
			 struct gpupipe_piece *piece)
{
	gpupipe_list_append(&fence->pieces, &piece->link);
	fences->held++;
}

static int append(struct gpupipe_fences *fences, struct gpupipe_gpu *gpu,
		  const void *base, size_t len, bool follows)
{
	struct gpupipe_fence *fence;

	if (gpupipe_list_empty(&gpu->spare_fences))
		fence = calloc(1, sizeof(*fence));
	else
		fence = gpupipe_list_pop(&gpu->spare_fences,
					 struct gpupipe_fence, link);
	if (!fence)
		return -FI_ENOMEM;
	*fence = (struct gpupipe_fence){
		.gpu = gpu,
		.base = base,
		.len = len,
		.event = fence->event,
		.follows = follows,
		.deadline = follows ? UINT64_MAX : gpupipe_now() + TIME_LIMIT,
	};
	gpupipe_list_init(&fence->pieces);
	gpupipe_list_append(&fences->pending, &fence->link);
	fences->only_gpu =
		!fences->count || fences->only_gpu == gpu ? gpu : NULL;
	if (++fences->count <= EVENTS_MAX)
		record(fence);
	return 0;
}

static int add(struct gpupipe_fences *fences, struct gpupipe_gpu *gpu,
	       const void *base, size_t len)
{
	struct gpupipe_fence *fence;

	if (gpu->memops != GPUPIPE_MEMOPS_UNSUPPORTED)
		fences->flag_wanted |= set_flag(gpu);
	if (gpu->memops == GPUPIPE_MEMOPS_SYNC || still_stuck(gpu) ||
	    gpupipe_default_stream_idle())
		return 0;

	/* A post that is retried must not add a fence each time. */
	lift_stale(fences);
	fence = overlap(fences, base, len);
	if (fence && !fence->recorded && fence->gpu == gpu &&
	    fence->base == base && fence->len == len)
		return 0;
	return append(fences, gpu, base, len, false);
}

static int follow(struct gpupipe_fences *fences, struct gpupipe_gpu *gpu,
		  const void *base, size_t len)
{
	if (!gpu->markers && !(gpu->markers = calloc(1, sizeof(*gpu->markers))))
		return -FI_ENOMEM;
	gpu->markers->gpu = gpu;
	return append(fences, gpu, base, len, true) ?: 1;
}

/*
 * A fence that is not needed must cost no wait: it has to be recorded now, and
 * must not stand behind another GPU's.
 */
static bool may_ask_later(struct gpupipe_fences *fences,
			  const struct gpupipe_gpu *gpu)
{
	if (fences->count >= UNASKED_MAX)
		lift_stale(fences);
	return gpupipe_posts_are_lazy() && !gpupipe_streams_busy() &&
	       (!fences->count ||
		(fences->only_gpu == gpu && fences->count < UNASKED_MAX));
}

int gpupipe_fences_follow(struct gpupipe_fences *fences,
			  struct gpupipe_gpu *gpu, const void *base, size_t len)
{
	bool later = may_ask_later(fences, gpu);

	/* Recording an event that exists spoils no capture. */
	if (later && gpu->markers && gpu->markers->spare &&
	    gpupipe_context_is_current(&gpu->context))
		return follow(fences, gpu, base, len);
	if (!later && gpupipe_post_may_proceed(gpu))
		return 0;
	return GPUPIPE_IN_CONTEXT(&gpu->context,
				  follow(fences, gpu, base, len));
}

int gpupipe_fences_add(struct gpupipe_fences *fences, struct gpupipe_gpu *gpu,
		       const void *base, size_t len)
{
	if (gpu->memops == GPUPIPE_MEMOPS_SYNC)
		return 0;
	return GPUPIPE_IN_CONTEXT(&gpu->context, add(fences, gpu, base, len));
}

void gpupipe_fences_set_flags(struct gpupipe_fences *fences,
			      struct gpupipe_list *gpus)
{
	struct gpupipe_gpu *gpu;

	if (gpupipe_now() < fences->next_attempt)
		return;
	fences->next_attempt = gpupipe_now() + GPUPIPE_MSEC;
	fences->flag_wanted = false;
	gpupipe_list_foreach(gpus, gpu, link) {
		if (gpu->memops == GPUPIPE_MEMOPS_WANTED &&
		    GPUPIPE_IN_CONTEXT(&gpu->context, set_flag(gpu)) > 0)
			fences->flag_wanted = true;
	}
}

void gpupipe_fences_forget(struct gpupipe_fences *fences,
			   struct gpupipe_gpu *gpu)
{
	struct gpupipe_fence *fence;

	put(gpu->expired_fence);
	gpupipe_list_foreach_safe(&fences->pending, fence, link) {
		if (fence->gpu == gpu) {
			gpupipe_list_remove(&fence->link);
			fences->count--;
			put(fence);
		}
	}
	gpupipe_list_foreach_safe(&gpu->spare_fences, fence, link) {
		if (fence->event && gpupipe_context_alive(&gpu->context))
			GPUPIPE_CUDA(cuEventDestroy, fence->event);
		free(fence);
	}
	if (gpu->markers)
		gpupipe_markers_cleanup(gpu->markers);
	free(gpu->markers);
}
