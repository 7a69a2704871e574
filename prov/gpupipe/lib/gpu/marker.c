/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "gpu/call.h"
#include "gpu/marker.h"

/* The context whose default stream this thread's posts have found idle. */
static _Thread_local struct {
	const void *idle_in;
	unsigned int depth;
	bool lazy;
} posts;

struct gpupipe_marker {
	struct gpupipe_marker *next;
	CUevent event;
	uint64_t number;
};

void gpupipe_marker_put(struct gpupipe_markers *markers,
			struct gpupipe_marker *marker)
{
	marker->next = markers->spare;
	markers->spare = marker;
}

/*
 * An event on a blocking stream waits for the default stream alone. On the
 * default stream itself, it would make the blocking streams wait for each
 * other.
 */
int gpupipe_marker_record(struct gpupipe_markers *markers,
			  struct gpupipe_marker **set)
{
	struct gpupipe_marker *marker = markers->spare;
	int ret = 0;

	if (marker)
		markers->spare = marker->next;
	else if (!(marker = calloc(1, sizeof(*marker))))
		return -FI_ENOMEM;
	if (!markers->stream)
		ret = GPUPIPE_CUDA(cuStreamCreate,
				   (CUstream *) &markers->stream,
				   CU_STREAM_DEFAULT);
	if (ret ||
	    (ret = gpupipe_event_record(&marker->event, markers->stream))) {
		gpupipe_marker_put(markers, marker);
		markers->unasked = NULL;
		return ret;
	}
	marker->number = ++markers->recorded;
	markers->unasked = *set = marker;
	return 0;
}

int gpupipe_marker_set(struct gpupipe_markers *markers,
		       struct gpupipe_marker **set)
{
	*set = NULL;
	return GPUPIPE_IN_CONTEXT(
		&markers->gpu->context,
		gpupipe_default_stream_idle()
			? 0
			: gpupipe_marker_record(markers, set));
}

/* Mostly the last one has been reached too, which answers for all. */
static int query(struct gpupipe_markers *markers,
		 const struct gpupipe_marker *marker)
{
	const struct gpupipe_marker *last = markers->unasked;
	CUresult result;

	markers->unasked = NULL;
	if (last && last != marker && !query(markers, last))
		return 0;
	result = gpupipe_cuda.cuEventQuery(marker->event);
	if (result == CUDA_ERROR_NOT_READY)
		return -FI_EAGAIN;
	if (result)
		return gpupipe_cuda_failed(result, "the default stream");
	markers->reached = marker->number;
	return 0;
}

int gpupipe_marker_test(struct gpupipe_markers *markers,
			struct gpupipe_marker *marker)
{
	int ret = marker->number <= markers->reached
			  ? 0
			  : GPUPIPE_IN_CONTEXT(&markers->gpu->context,
					       query(markers, marker));

	if (ret != -FI_EAGAIN)
		gpupipe_marker_put(markers, marker);
	return ret;
}

/* If the context is gone, so are the driver's objects in it. */
void gpupipe_markers_cleanup(struct gpupipe_markers *markers)
{
	struct gpupipe_saved_context saved;
	bool entered = !gpupipe_context_enter(&markers->gpu->context, &saved);
	struct gpupipe_marker *marker;

	while ((marker = markers->spare)) {
		markers->spare = marker->next;
		if (entered && marker->event)
			GPUPIPE_CUDA(cuEventDestroy, marker->event);
		free(marker);
	}
	if (!entered)
		return;
	if (markers->stream)
		GPUPIPE_CUDA(cuStreamDestroy, markers->stream);
	gpupipe_context_leave(&saved);
}

bool gpupipe_default_stream_is_idle(const struct gpupipe_gpu *gpu)
{
	return GPUPIPE_IN_CONTEXT(&gpu->context,
				  gpupipe_default_stream_idle()) > 0;
}

void gpupipe_posts_begin(bool lazy)
{
	posts.depth++;
	posts.lazy = lazy;
	gpupipe_posts_forget();
}

void gpupipe_posts_end(void)
{
	posts.depth--;
	posts.lazy = false;
}

bool gpupipe_posts_are_lazy(void)
{
	return posts.lazy;
}

void gpupipe_posts_forget(void)
{
	posts.idle_in = NULL;
}

bool gpupipe_post_may_proceed(const struct gpupipe_gpu *gpu)
{
	if (posts.depth && posts.idle_in == gpu->context.handle)
		return true;
	if (!gpupipe_default_stream_is_idle(gpu))
		return false;
	if (gpu->markers)
		gpu->markers->reached = gpu->markers->recorded;
	if (posts.depth)
		posts.idle_in = gpu->context.handle;
	return true;
}
