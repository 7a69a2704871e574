/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "coll/base/place.h"
#include "gpu/submitter.h"
#include "request/devices.h"

/* A pending receive only rarely means that a kernel is waiting for us. */
#define MISSES_BEFORE_LOAD 3

static int classify(struct gpupipe_colls *colls, struct iovec range,
		    struct gpupipe_segment *span)
{
	struct gpupipe_buffer buffer;
	int ret = gpupipe_buffer_set(&buffer, range.iov_base, range.iov_len);

	if (ret || !buffer.has_device)
		return ret;
	if (buffer.segments[0].memory.kind == GPUPIPE_MEMORY_HOST)
		return 0;
	*span = buffer.segments[0];
	return gpupipe_gpu_get(&colls->endpoint->domain->copier->gpus,
			       &span->memory, &span->gpu);
}

static bool holds(const struct gpupipe_segment *span, struct iovec block)
{
	return gpupipe_within((uintptr_t) block.iov_base - span->memory.base,
			      block.iov_len, span->memory.size);
}

static void widen(struct gpupipe_segment *span, struct iovec block)
{
	uintptr_t from = (uintptr_t) block.iov_base,
		  base = (uintptr_t) span->base;
	uintptr_t end = gpupipe_max(from + block.iov_len, base + span->len);

	span->base = (char *) gpupipe_min(from, base);
	span->len = end - (uintptr_t) span->base;
}

/* A block that carries on from one in host memory is there too. */
static int classify_blocks(struct gpupipe_colls *colls,
			   const struct gpupipe_coll_side *side,
			   struct gpupipe_segment *span, bool *scattered)
{
	const char *host_end = NULL;
	int ret = 0;

	for (size_t i = 0; !ret && i < side->count; i++) {
		struct iovec block = side->blocks[i];

		if (!block.iov_len)
			continue;
		if (span->gpu && holds(span, block))
			widen(span, block);
		else if (span->gpu)
			*scattered = true;
		else if (block.iov_base != host_end)
			ret = classify(colls, block, span);
		if (!span->gpu)
			host_end = (char *) block.iov_base + block.iov_len;
	}
	*scattered |= span->gpu && host_end;
	return ret;
}

static bool has_layout(const struct gpupipe_coll_side *side)
{
	for (size_t i = 0; i < (side->blocks ? side->count : 1); i++) {
		struct iovec block = gpupipe_side_block(side, i);

		if (block.iov_len && gpupipe_is_view(block.iov_base))
			return true;
	}
	return false;
}

/* span gets a block on a GPU, and if possible one that needs the kernel. */
static int classify_layouts(struct gpupipe_colls *colls,
			    const struct gpupipe_coll_side *side,
			    struct gpupipe_segment *span)
{
	int ret = 0;

	for (size_t i = 0;
	     !ret && i < side->count && !(span->gpu && span->view); i++)
		ret = classify(colls, side->blocks[i], span);
	return ret;
}

int gpupipe_place_find(struct gpupipe_colls *colls,
		       const struct gpupipe_coll_side *side,
		       struct gpupipe_place *place,
		       struct gpupipe_segment *span)
{
	bool layouts = has_layout(side), scattered = layouts;
	int ret;

	span->gpu = NULL;
	if (side->blocks && layouts)
		ret = classify_layouts(colls, side, span);
	else if (side->blocks)
		ret = classify_blocks(colls, side, span, &scattered);
	else
		ret = classify(
			colls,
			(struct iovec){side->base, side->count * side->len},
			span);
	*place = (struct gpupipe_place){.gpu = ret ? NULL : span->gpu,
					.scattered = scattered,
					.has_layout = layouts};
	place->unmanaged = place->gpu && !scattered &&
			   span->memory.kind == GPUPIPE_MEMORY_DEVICE;
	return ret;
}

/* Only the copier heeds a fence, so no kernel may touch a range behind one. */
int gpupipe_place_prepare(struct gpupipe_colls *colls,
			  struct gpupipe_place *place,
			  const struct gpupipe_segment *span)
{
	struct gpupipe_domain *domain = colls->endpoint->domain;
	struct gpupipe_copier *copier = domain->copier;
	int ret = 0;

	if (!place->gpu)
		return 0;
	gpupipe_devices_use(colls->endpoint, place->gpu);
	if (span->view)
		gpupipe_layout_load_kernel(span->view, copier, place->gpu);
	else if (domain->settings.sync_memops)
		ret = gpupipe_copier_sync_memops(copier, place->gpu, span->base,
						 span->len, &span->memory);
	if (!place->scattered &&
	    !(copier->fences.count &&
	      gpupipe_fences_find(&copier->fences, span->base, span->len)))
		place->mapped_in = &place->gpu->context;
	return ret;
}

int gpupipe_place_resolve(struct gpupipe_colls *colls, void *base, size_t len,
			  struct gpupipe_place *place)
{
	struct gpupipe_coll_side side = {.count = 1, .base = base, .len = len};
	struct gpupipe_segment span = {0};
	int ret = gpupipe_place_find(colls, &side, place, &span);

	return ret ? ret : gpupipe_place_prepare(colls, place, &span);
}

struct gpupipe_coll_gpu *gpupipe_coll_gpu_get(struct gpupipe_colls *colls,
					      struct gpupipe_gpu *gpu)
{
	struct gpupipe_coll_gpu *device;

	gpupipe_list_foreach(&colls->gpus, device, link) {
		if (device->gpu == gpu)
			return device;
	}
	device = calloc(1, sizeof(*device));
	if (!device)
		return NULL;
	device->gpu = device->markers.gpu = gpu;
	gpupipe_list_append(&colls->gpus, &device->link);
	return device;
}

void gpupipe_coll_gpus_close(struct gpupipe_colls *colls)
{
	struct gpupipe_coll_gpu *device;

	gpupipe_list_foreach_safe(&colls->gpus, device, link) {
		gpupipe_markers_cleanup(&device->markers);
		free(device);
	}
}

/*
 * Loading waits for running kernels, and the progress thread could get there
 * just after the application has launched one that waits for us.
 */
static bool may_load(const struct gpupipe_colls *colls,
		     const struct gpupipe_coll_gpu *device)
{
	return !colls->endpoint->domain->background.polling &&
	       !gpupipe_streams_busy() &&
	       (gpupipe_device_ops_idle() ||
		device->misses > MISSES_BEFORE_LOAD) &&
	       gpupipe_default_stream_is_idle(device->gpu);
}

/* Returns whether the kernel is still wanted. */
static bool try_to_load(const struct gpupipe_colls *colls,
			struct gpupipe_coll_gpu *device)
{
	if (!device->misses || !may_load(colls, device))
		return device->misses;
	device->misses = 0;
	device->load_failed =
		gpupipe_reduce_queue_open(device->gpu, &device->kernel);
	return false;
}

void gpupipe_coll_gpu_want_kernel(const struct gpupipe_colls *colls,
				  struct gpupipe_coll_gpu *device)
{
	if (device->kernel || device->load_failed ||
	    !colls->endpoint->domain->settings.copy_kernel)
		return;
	device->misses++;
	try_to_load(colls, device);
}

bool gpupipe_coll_gpus_load_kernels(const struct gpupipe_colls *colls)
{
	struct gpupipe_coll_gpu *device;
	bool wanted = false;

	gpupipe_list_foreach(&colls->gpus, device, link)
		wanted |= try_to_load(colls, device);
	return wanted;
}

/* While a stream waits for us, a launch could block with the domain locked. */
struct gpupipe_reduce_queue *
gpupipe_coll_gpu_kernel(const struct gpupipe_coll_gpu *device)
{
	return gpupipe_streams_busy() ? NULL : device->kernel;
}
