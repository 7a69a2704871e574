/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The application's buffers, each known to be host or device memory. */

#ifndef GPUPIPE_MEM_BUFFER_H
#define GPUPIPE_MEM_BUFFER_H

#include <string.h>

#include "gpu/view/map.h"
#include "util/base.h"

#define GPUPIPE_SEGMENT_MAX 4
#define GPUPIPE_SCATTER_MAX 128

struct gpupipe_segment;

/* Copies in place of a copier that is switched off. */
struct gpupipe_mover {
	/* As gpupipe_copier_add(), for a part of a prepared segment. */
	void (*add)(const struct gpupipe_segment *segment,
		    struct gpupipe_copy *copy, char *device,
		    const struct gpupipe_span *span, bool into_span);
};

struct gpupipe_segment {
	char *base;
	size_t len;
	/* If set, base is an address of it, and memory its first allocation. */
	struct gpupipe_view *view;
	struct gpupipe_memory memory;
	/* memory comes from a region, and its buffer id may be out of date. */
	bool remembered;
	/* Set on device memory by gpupipe_buffer_prepare(). */
	struct gpupipe_gpu *gpu;
	/* Set with it if the copier is switched off. */
	struct gpupipe_mover *mover;
};

/* What a buffer of many blocks needs besides: see mem/scatter.h. */
struct gpupipe_scatter {
	struct gpupipe_segment more[GPUPIPE_SCATTER_MAX - GPUPIPE_SEGMENT_MAX];
	uint64_t distances[GPUPIPE_SCATTER_MAX];
};

/* No segment is empty. */
struct gpupipe_buffer {
	size_t len;
	unsigned int count;
	/* The CPU cannot simply copy it: some is on a GPU, or has a layout. */
	bool has_device;
	/* It has yet to be ordered behind the default stream; it has a fence.
	 */
	bool follows;
	bool held;
	/* A mapped view that some of it is in, though perhaps a plain one. */
	struct gpupipe_view *mapped;
	/* NULL for most. */
	struct gpupipe_scatter *scatter;
	struct gpupipe_segment segments[GPUPIPE_SEGMENT_MAX];
};

static inline void gpupipe_buffer_init(struct gpupipe_buffer *buffer)
{
	buffer->len = 0;
	buffer->count = 0;
	buffer->has_device = buffer->follows = buffer->held = false;
	buffer->mapped = NULL;
	buffer->scatter = NULL;
}

static inline struct gpupipe_segment *
gpupipe_buffer_segment(const struct gpupipe_buffer *buffer, unsigned int index)
{
	return index < GPUPIPE_SEGMENT_MAX
		       ? (struct gpupipe_segment *) &buffer->segments[index]
		       : &buffer->scatter->more[index - GPUPIPE_SEGMENT_MAX];
}

static inline void gpupipe_buffer_assign(struct gpupipe_buffer *buffer,
					 const struct gpupipe_buffer *from)
{
	buffer->len = from->len;
	buffer->count = from->count;
	buffer->has_device = from->has_device;
	buffer->mapped = from->mapped;
	buffer->follows = from->follows;
	buffer->held = from->held;
	for (unsigned int i = 0; i < from->count; i++)
		buffer->segments[i] = from->segments[i];
}

/* Appends a range. Without known, asks the driver what it is. */
int gpupipe_buffer_add(struct gpupipe_buffer *buffer, void *base, size_t len,
		       const struct gpupipe_memory *known);

/* Starts a buffer with one range, and asks the driver what that is. */
int gpupipe_buffer_set(struct gpupipe_buffer *buffer, void *base, size_t len);

/* Fills an empty buffer, if the range is in the allocation that holds other. */
static inline bool gpupipe_buffer_add_beside(struct gpupipe_buffer *buffer,
					     void *base, size_t len,
					     const struct gpupipe_buffer *other)
{
	const struct gpupipe_segment *known = &other->segments[0];

	/* For VMM memory the range is a reservation, of several mappings. */
	if (!len || !other->has_device || other->count != 1 || other->mapped ||
	    known->remembered || !known->memory.context ||
	    !gpupipe_within((uintptr_t) base - known->memory.base, len,
			    known->memory.size))
		return false;
	buffer->len = len;
	buffer->count = 1;
	buffer->has_device = true;
	buffer->segments->base = base;
	buffer->segments->len = len;
	buffer->segments->view = NULL;
	buffer->segments->memory = known->memory;
	buffer->segments->remembered = false;
	return true;
}

/* Whether it is one range, which a NIC or another process could address. */
static inline bool gpupipe_buffer_is_range(const struct gpupipe_buffer *buffer)
{
	return buffer->count == 1 && !buffer->segments[0].view;
}

/* Appends memory of our own. */
void gpupipe_buffer_add_host(struct gpupipe_buffer *buffer, void *base,
			     size_t len);

/*
 * Orders transfers of its VMM segments after the application's copies so far.
 * Call it when the buffer is posted, before it counts as a device operation.
 */
int gpupipe_buffer_sync_vmm(const struct gpupipe_buffer *buffer,
			    struct gpupipe_copier *copier);

/* Whether those copies may still be running, so that only we may touch it. */
bool gpupipe_buffer_fenced(const struct gpupipe_buffer *buffer,
			   struct gpupipe_copier *copier);

static inline struct gpupipe_ready *
gpupipe_segment_ready(const struct gpupipe_segment *segment,
		      struct gpupipe_copier *copier)
{
	return &copier->ready[segment->memory.id % GPUPIPE_COPIER_READY_IDS];
}

int gpupipe_buffer_prepare_each(struct gpupipe_buffer *buffer,
				struct gpupipe_copier *copier, bool sync_memops,
				struct gpupipe_gpu **gpu);

/*
 * Finds the GPU of each device segment. Gives the first, or NULL. An allocation
 * ends with its context, so a live one spares us asking about the context.
 */
static inline int gpupipe_buffer_prepare(struct gpupipe_buffer *buffer,
					 struct gpupipe_copier *copier,
					 bool sync_memops,
					 struct gpupipe_gpu **gpu)
{
	struct gpupipe_segment *segment = buffer->segments;

	if (buffer->has_device && gpupipe_buffer_is_range(buffer) &&
	    !segment->remembered) {
		const struct gpupipe_ready *ready =
			gpupipe_segment_ready(segment, copier);

		if (ready->gpu && ready->id == segment->memory.id) {
			*gpu = segment->gpu = ready->gpu;
			return 0;
		}
	}
	return gpupipe_buffer_prepare_each(buffer, copier, sync_memops, gpu);
}

/* DEVICE if all of it is on one GPU, HOST if none is on any, else MANAGED. */
enum gpupipe_memory_kind
gpupipe_buffer_kind(const struct gpupipe_buffer *buffer);

/* How many of its first len bytes are not host memory. */
size_t gpupipe_buffer_device_bytes(const struct gpupipe_buffer *buffer,
				   size_t len);

void gpupipe_buffer_copy_each(const struct gpupipe_buffer *buffer,
			      size_t offset, const struct gpupipe_span *span,
			      bool into_span, struct gpupipe_copier *copier,
			      struct gpupipe_copy *copy);

/*
 * Copies between a prepared buffer, from offset on, and a span. Host segments
 * are done on return; the others are pending in copy.
 */
static inline void
gpupipe_buffer_copy(const struct gpupipe_buffer *buffer, size_t offset,
		    const struct gpupipe_span *span, bool into_span,
		    struct gpupipe_copier *copier, struct gpupipe_copy *copy)
{
	const struct gpupipe_segment *segment = buffer->segments;

	copy->scattered = buffer->scatter;
	if (buffer->has_device && gpupipe_buffer_is_range(buffer) &&
	    span->len && !buffer->scatter && !copier->off) {
		copy->unmanaged = segment->memory.kind == GPUPIPE_MEMORY_DEVICE;
		gpupipe_copier_add(copier, segment->gpu, copy,
				   segment->base + offset, span, into_span);
	} else {
		copy->unmanaged = false;
		gpupipe_buffer_copy_each(buffer, offset, span, into_span,
					 copier, copy);
	}
}

/* Brings a device segment's buffer id up to date. */
int gpupipe_segment_refresh(struct gpupipe_segment *segment);

#endif
