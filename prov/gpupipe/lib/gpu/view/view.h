/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* A view is a layout at an address, checked against the memory there. */

#ifndef GPUPIPE_GPU_VIEW_VIEW_H
#define GPUPIPE_GPU_VIEW_VIEW_H

#include "datatype/layout.h"
#include "gpu/copier.h"

enum {
	/* Transfers follow the default stream's work up to their post. */
	GPUPIPE_VIEW_FOLLOWS = 1 << 0,
	/* Its blocks may lie in several allocations, and in host memory too. */
	GPUPIPE_VIEW_SEPARATE = 1 << 1,
	/* See gpu/view/map.h for the rest. */
	GPUPIPE_VIEW_BACKED = 1 << 2,
	GPUPIPE_VIEW_DEFERS_INJECT = 1 << 3,
	GPUPIPE_VIEW_LOADS_KERNEL = 1 << 4,
	GPUPIPE_VIEW_POSTED_LATE = 1 << 5,
};

struct gpupipe_view {
	struct gpupipe_layout layout;
	char *origin;
	unsigned int flags;
	/* The address that stands for its first byte, in calls and fences. */
	char *address;

	/* Its CUDA allocations by address. With none, the first is zeroed. */
	struct gpupipe_memory *allocations;
	size_t allocation_count;
	/* One of its bytes in the first of them. */
	const char *device_byte;
	bool has_host;
	bool several_gpus;
	/* All of it is in one context, so one kernel can reach it. */
	bool uniform;
	/* The provider has had a message for it. */
	atomic_bool filled;
	/* Injects that have returned, and have yet to read it. */
	atomic_size_t deferred;
	struct gpupipe_memory only_allocation;
};

/*
 * It must not move afterwards. Gives -FI_EFAULT if it leaves its allocation.
 * `known` may be what the driver has just said of one of its bytes.
 */
int gpupipe_view_init_in(struct gpupipe_view *view,
			 const struct gpupipe_layout *layout,
			 const void *origin, unsigned int flags,
			 const struct gpupipe_memory *known);

static inline int gpupipe_view_init(struct gpupipe_view *view,
				    const struct gpupipe_layout *layout,
				    const void *origin, unsigned int flags)
{
	return gpupipe_view_init_in(view, layout, origin, flags, NULL);
}

void gpupipe_view_cleanup(struct gpupipe_view *view);

/*
 * For a view that is not in use: checks it again if one of its allocations has
 * been freed. After an error it is as before.
 */
int gpupipe_view_renew(struct gpupipe_view *view);

/* Whether it is just a range of one allocation, or of host memory. */
static inline bool gpupipe_view_plain(const struct gpupipe_view *view)
{
	return gpupipe_layout_dense(&view->layout) &&
	       view->allocation_count + view->has_host == 1;
}

static inline char *gpupipe_view_base(const struct gpupipe_view *view)
{
	return (char *) ((uintptr_t) view->origin + view->layout.offset);
}

/* The address that stands for a byte of a plain view. */
static inline char *gpupipe_view_address_of(const struct gpupipe_view *view,
					    const char *byte)
{
	return view->address + (byte - gpupipe_view_base(view));
}

/*
 * Calls a function for each of its GPUs, with an allocation there.
 * Gives the first error, or else whether any call gave 1.
 */
typedef int gpupipe_view_gpu_fn(const struct gpupipe_memory *memory,
				const void *arg);
int gpupipe_view_each_gpu(const struct gpupipe_view *view,
			  gpupipe_view_gpu_fn *call, const void *arg);

/* A byte of the layout that is on a device, or NULL. It checks no bounds. */
const void *gpupipe_layout_find_device(const struct gpupipe_layout *layout,
				       const void *origin, unsigned int flags);

/* As gpupipe_copier_sync_memops(), for each allocation. */
int gpupipe_view_sync_memops(const struct gpupipe_view *view,
			     struct gpupipe_copier *copier);

/* One end of a copy. Given a context, its table is put there. */
struct gpupipe_side gpupipe_view_side(const struct gpupipe_view *view,
				      uint64_t position,
				      const struct gpupipe_context *context);

/*
 * Copies between a view, from a position on, and a span. What is in host memory
 * at both ends is done on return; the rest is pending in copy.
 */
void gpupipe_view_copy(const struct gpupipe_view *view, uint64_t position,
		       const struct gpupipe_span *span, bool into_span,
		       struct gpupipe_copier *copier,
		       struct gpupipe_copy *copy);

/* The same between two views, from one of the addresses of each on. */
void gpupipe_view_copy_view(const struct gpupipe_view *to,
			    const char *to_address,
			    const struct gpupipe_view *from,
			    const char *from_address, size_t len,
			    struct gpupipe_copier *copier,
			    struct gpupipe_copy *copy);

#endif
