/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <limits.h>
#include <rdma/fi_errno.h>

#include "mem/buffer.h"
#include "mem/layout.h"
#include "util/base.h"
#include "util/bulk.h"
#include "util/log.h"

static bool on_host(const struct gpupipe_segment *segment)
{
	return segment->memory.kind == GPUPIPE_MEMORY_HOST;
}

/* VMM memory may go on into the next reservation, so it is not checked. */
static bool overruns(const struct gpupipe_segment *segment)
{
	const struct gpupipe_memory *memory = &segment->memory;

	return memory->context &&
	       !gpupipe_within((uintptr_t) segment->base - memory->base,
			       segment->len, memory->size);
}

static inline int classify(struct gpupipe_segment *segment)
{
	int ret = gpupipe_pointer_query(segment->base, &segment->memory);

	segment->remembered = false;
	if (ret || on_host(segment) || !overruns(segment))
		return ret;
	GPUPIPE_WARN_ONCE(FI_LOG_EP_DATA,
			  "%zu bytes at %p run past the end of their CUDA "
			  "allocation",
			  segment->len, (void *) segment->base);
	return -FI_EINVAL;
}

GPUPIPE_INLINE int add(struct gpupipe_buffer *buffer, void *base, size_t len,
		       const struct gpupipe_memory *known)
{
	struct gpupipe_segment *segment =
		gpupipe_buffer_segment(buffer, buffer->count);
	int ret = 0;

	if (!len)
		return 0;
	if (len > SSIZE_MAX - buffer->len)
		return -FI_EMSGSIZE;
	segment->base = base;
	segment->len = len;
	segment->view = NULL;
	segment->remembered = true;
	if (gpupipe_is_view(base))
		ret = gpupipe_buffer_resolve(buffer, segment);
	else if (known)
		segment->memory = *known;
	else
		ret = classify(segment);
	if (ret)
		return ret;

	buffer->count++;
	buffer->len += len;
	buffer->has_device |= !on_host(segment);
	return 0;
}

int gpupipe_buffer_add(struct gpupipe_buffer *buffer, void *base, size_t len,
		       const struct gpupipe_memory *known)
{
	return add(buffer, base, len, known);
}

int gpupipe_buffer_set(struct gpupipe_buffer *buffer, void *base, size_t len)
{
	gpupipe_buffer_init(buffer);
	return add(buffer, base, len, NULL);
}

void gpupipe_buffer_add_host(struct gpupipe_buffer *buffer, void *base,
			     size_t len)
{
	static const struct gpupipe_memory host = {GPUPIPE_MEMORY_HOST};

	gpupipe_buffer_add(buffer, base, len, &host);
}

int gpupipe_segment_refresh(struct gpupipe_segment *segment)
{
	struct gpupipe_segment fresh = *segment;
	int ret;

	if (!segment->remembered)
		return 0;
	ret = classify(&fresh);
	if (!ret && fresh.memory.kind != segment->memory.kind)
		ret = -FI_EINVAL;
	if (!ret)
		*segment = fresh;
	return ret;
}

int gpupipe_buffer_sync_vmm(const struct gpupipe_buffer *buffer,
			    struct gpupipe_copier *copier)
{
	int ret = 0;

	for (unsigned int i = 0; !ret && i < buffer->count; i++) {
		const struct gpupipe_segment *segment =
			gpupipe_buffer_segment(buffer, i);
		struct gpupipe_gpu *gpu;

		if (on_host(segment) || !segment->memory.vmm || segment->view)
			continue;
		ret = gpupipe_gpu_get(&copier->gpus, &segment->memory, &gpu);
		if (!ret)
			ret = gpupipe_copier_sync_memops(
				copier, gpu, segment->base, segment->len,
				&segment->memory);
	}
	return ret;
}

bool gpupipe_buffer_fenced(const struct gpupipe_buffer *buffer,
			   struct gpupipe_copier *copier)
{
	for (unsigned int i = 0; copier->fences.count && i < buffer->count;
	     i++) {
		const struct gpupipe_segment *segment =
			gpupipe_buffer_segment(buffer, i);

		if (gpupipe_fences_find(&copier->fences, segment->base,
					segment->len))
			return true;
	}
	return false;
}

int gpupipe_buffer_prepare_each(struct gpupipe_buffer *buffer,
				struct gpupipe_copier *copier, bool sync_memops,
				struct gpupipe_gpu **gpu)
{
	const struct gpupipe_segment *known = NULL;

	*gpu = NULL;
	for (unsigned int i = 0; i < buffer->count; i++) {
		struct gpupipe_segment *segment =
			gpupipe_buffer_segment(buffer, i);
		int ret;

		segment->gpu = NULL;
		if (on_host(segment))
			continue;
		if (known && known->memory.id == segment->memory.id) {
			segment->gpu = known->gpu;
			continue;
		}
		known = segment;
		ret = gpupipe_gpu_get(&copier->gpus, &segment->memory,
				      &segment->gpu);
		if (!ret && sync_memops && !segment->memory.vmm &&
		    !segment->view)
			ret = gpupipe_copier_sync_memops(
				copier, segment->gpu, segment->base,
				segment->len, &segment->memory);
		if (ret)
			return ret;
		if (!*gpu)
			*gpu = segment->gpu;
		if (segment->memory.context && !segment->remembered &&
		    !segment->view &&
		    (segment->memory.syncs_memops || !sync_memops))
			*gpupipe_segment_ready(segment, copier) =
				(struct gpupipe_ready){segment->memory.id,
						       segment->gpu};
	}
	return 0;
}

enum gpupipe_memory_kind
gpupipe_buffer_kind(const struct gpupipe_buffer *buffer)
{
	if (!buffer->has_device)
		return GPUPIPE_MEMORY_HOST;
	if (gpupipe_buffer_is_range(buffer))
		return buffer->segments->memory.kind;
	for (unsigned int i = 0; i < buffer->count; i++) {
		const struct gpupipe_segment *segment =
			gpupipe_buffer_segment(buffer, i);

		if (segment->memory.kind != GPUPIPE_MEMORY_DEVICE ||
		    (segment->view && !segment->view->uniform) ||
		    segment->gpu != buffer->segments[0].gpu)
			return GPUPIPE_MEMORY_MANAGED;
	}
	return GPUPIPE_MEMORY_DEVICE;
}

size_t gpupipe_buffer_device_bytes(const struct gpupipe_buffer *buffer,
				   size_t len)
{
	size_t total = 0;

	for (unsigned int i = 0; i < buffer->count; i++) {
		const struct gpupipe_segment *segment =
			gpupipe_buffer_segment(buffer, i);
		size_t part = gpupipe_min(len, segment->len);

		if (!on_host(segment))
			total += part;
		len -= part;
	}
	return total;
}

void gpupipe_buffer_copy_each(const struct gpupipe_buffer *buffer,
			      size_t offset, const struct gpupipe_span *span,
			      bool into_span, struct gpupipe_copier *copier,
			      struct gpupipe_copy *copy)
{
	struct gpupipe_span part = *span;
	size_t left = span->len;

	for (unsigned int i = 0; left; i++) {
		const struct gpupipe_segment *segment =
			gpupipe_buffer_segment(buffer, i);
		char *user;

		if (offset >= segment->len) {
			offset -= segment->len;
			continue;
		}
		user = segment->base + offset;
		part.len = gpupipe_min(left, segment->len - offset);
		if (segment->view)
			gpupipe_view_copy(segment->view,
					  user - segment->view->address, &part,
					  into_span, copier, copy);
		else if (!on_host(segment) && copier->off)
			segment->mover->add(segment, copy, user, &part,
					    into_span);
		else if (!on_host(segment))
			gpupipe_copier_add(copier, segment->gpu, copy, user,
					   &part, into_span);
		else if (into_span)
			gpupipe_bulk_copy(part.base, user, part.len);
		else
			gpupipe_bulk_copy(user, part.base, part.len);
		part.base = (void *) ((uintptr_t) part.base + part.len);
		left -= part.len;
		offset = 0;
	}
	if (copy->scattered)
		gpupipe_copier_start(copier, UINT_MAX);
}
