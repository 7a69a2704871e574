/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <rdma/fi_errno.h>

#include "gpu/submitter.h"
#include "mem/layout.h"
#include "util/log.h"

int gpupipe_buffer_resolve(struct gpupipe_buffer *buffer,
			   struct gpupipe_segment *segment)
{
	struct gpupipe_view *view =
		gpupipe_view_find(segment->base, segment->len);

	if (!view) {
		GPUPIPE_WARN_ONCE(
			FI_LOG_EP_DATA,
			"%zu bytes at %p are not within a mapped layout",
			segment->len, (void *) segment->base);
		return -FI_EINVAL;
	}
	segment->remembered = false;
	buffer->mapped = view;
	buffer->follows |= view->flags & GPUPIPE_VIEW_FOLLOWS;
	segment->memory = view->allocations[0];
	if (gpupipe_view_plain(view)) {
		segment->base = gpupipe_view_base(view) +
				(segment->base - view->address);
		/* Each mapping of a reservation has an id of its own. */
		return segment->memory.vmm
			       ? gpupipe_pointer_query(segment->base,
						       &segment->memory)
			       : 0;
	}
	segment->view = view;
	buffer->has_device = true;
	return 0;
}

void gpupipe_layout_load_kernel(const struct gpupipe_view *view,
				struct gpupipe_copier *copier,
				struct gpupipe_gpu *gpu)
{
	if (gpu->kernel_tried)
		return;
	gpupipe_copier_need_kernel(copier, gpu);
	if (gpupipe_device_ops_idle() ||
	    (view->layout.table && (view->flags & GPUPIPE_VIEW_LOADS_KERNEL) &&
	     !gpupipe_streams_busy()))
		gpupipe_copier_load_kernel(copier, gpu);
}

/* A device segment that is being posted. */
struct posted {
	const struct gpupipe_segment *segment;
	struct gpupipe_copier *copier;
};

static int follow(const struct gpupipe_memory *memory, const void *arg)
{
	const struct posted *posted = arg;
	struct gpupipe_gpu *gpu;

	return gpupipe_copier_gpu(posted->copier, memory, &gpu)
		       ?: gpupipe_fences_follow(&posted->copier->fences, gpu,
						posted->segment->base,
						posted->segment->len);
}

static int is_busy(const struct gpupipe_memory *memory, const void *arg)
{
	const struct posted *posted = arg;
	struct gpupipe_gpu *gpu;

	return gpupipe_copier_gpu(posted->copier, memory, &gpu)
		       ?: !gpupipe_post_may_proceed(gpu);
}

static int on_each_gpu(const struct gpupipe_segment *segment,
		       struct gpupipe_copier *copier, gpupipe_view_gpu_fn *call)
{
	const struct posted posted = {segment, copier};

	return segment->view
		       ? gpupipe_view_each_gpu(segment->view, call, &posted)
		       : call(&segment->memory, &posted);
}

static int post(struct gpupipe_buffer *buffer,
		const struct gpupipe_segment *segment,
		struct gpupipe_copier *copier, bool sync_memops)
{
	struct gpupipe_gpu *gpu;
	int ret = gpupipe_copier_gpu(copier, &segment->memory, &gpu);

	if (!ret && segment->view)
		gpupipe_layout_load_kernel(segment->view, copier, gpu);
	if (!ret && segment->view && sync_memops)
		ret = gpupipe_view_sync_memops(segment->view, copier);
	if (!ret && buffer->follows)
		ret = on_each_gpu(segment, copier, follow);
	buffer->held |= ret > 0;
	return ret < 0 ? ret : 0;
}

int gpupipe_buffer_post_views(struct gpupipe_buffer *buffer,
			      struct gpupipe_copier *copier, bool sync_memops)
{
	int ret = 0;

	if (buffer->mapped->flags & GPUPIPE_VIEW_POSTED_LATE)
		gpupipe_posts_forget();
	for (unsigned int i = 0; !ret && i < buffer->count; i++) {
		if (buffer->segments[i].memory.kind != GPUPIPE_MEMORY_HOST)
			ret = post(buffer, &buffer->segments[i], copier,
				   sync_memops);
	}
	buffer->follows = false;
	return ret;
}

int gpupipe_buffer_may_proceed(const struct gpupipe_buffer *buffer,
			       struct gpupipe_copier *copier)
{
	int ret = 0;

	for (unsigned int i = 0; !ret && i < buffer->count; i++) {
		const struct gpupipe_segment *segment = &buffer->segments[i];

		if (segment->memory.kind != GPUPIPE_MEMORY_HOST)
			ret = on_each_gpu(segment, copier, is_busy);
	}
	return ret > 0 ? -FI_EAGAIN : ret;
}

bool gpupipe_buffer_needs_kernel(const struct gpupipe_buffer *buffer)
{
	const struct gpupipe_view *view =
		buffer->count ? buffer->segments[0].view : NULL;
	struct gpupipe_shape shape;

	if (!view)
		return false;
	shape = gpupipe_layout_shape(&view->layout, view->origin, 0);
	return !gpupipe_shape_suits_engine(&shape, buffer->len);
}
