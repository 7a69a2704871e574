/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Gives each view a range of addresses, as long as its packed bytes. Any call
 * that takes a buffer can then take a view or a part of one, and so can an MPI
 * above us. The ranges lie in the kernel's half of the address space, so they
 * cost nothing, and the CPU faults on them.
 *
 * The MPI companion has four more flags:
 * - BACKED: the range is fresh host memory, which MPICH writes itself if a rank
 *   sends to itself.
 * - DEFERS_INJECT: an inject that would wait for the default stream returns at
 *   once, and counts as deferred until its buffer is free.
 * - LOADS_KERNEL: a list loads the kernel even while receives are pending, as
 *   they may always be. Without it, each block would take a driver call.
 * - POSTED_LATE: the MPI may post it in another thread's call, whose answer
 *   about the default stream is older than the data.
 */

#ifndef GPUPIPE_GPU_VIEW_MAP_H
#define GPUPIPE_GPU_VIEW_MAP_H

#include "gpu/marker.h"
#include "gpu/view/view.h"

#define GPUPIPE_BACKED_SIZE_MAX ((size_t) 1 << 30)
#define GPUPIPE_BACKED_VIEWS 1024

/* Where the backed ranges begin. Until there are any, it is no address. */
extern _Atomic uintptr_t gpupipe_backed_views;

static inline bool gpupipe_is_view(const void *address)
{
	return (intptr_t) address < 0 ||
	       (uintptr_t) address -
			       atomic_load_explicit(&gpupipe_backed_views,
						    memory_order_relaxed) <
		       GPUPIPE_BACKED_VIEWS * GPUPIPE_BACKED_SIZE_MAX;
}

/*
 * These are safe on any thread. Mapping gives -FI_ENOSPC if no range is free.
 * See gpupipe_view_init_in() for `known`.
 */
int gpupipe_view_map_in(const struct gpupipe_layout *layout, const void *origin,
			unsigned int flags, const struct gpupipe_memory *known,
			void **address);
int gpupipe_view_map(const struct gpupipe_layout *layout, const void *origin,
		     unsigned int flags, void **address);
int gpupipe_view_unmap(void *address);

/* The view that holds a range, or NULL. */
struct gpupipe_view *gpupipe_view_find(const void *address, size_t len);

/* Between these calls a view outlives its unmapping, and counts as deferred. */
void gpupipe_view_defer(struct gpupipe_view *view);
void gpupipe_view_resume(struct gpupipe_view *view);

/* Operations on views that are under way in the process. */
extern struct gpupipe_view_counts {
	atomic_size_t deferred;
	/* Receives that have been matched. */
	atomic_size_t receiving;
} gpupipe_view_counts;

/*
 * What the provider exports to the companion, which has no endpoint to ask. The
 * two share structures, so their versions must be equal.
 */
#define GPUPIPE_VIEW_HOOKS_VERSION 3
struct gpupipe_view_hooks {
	unsigned int version;
	__typeof__(gpupipe_view_map) *map;
	__typeof__(gpupipe_view_map_in) *map_in;
	__typeof__(gpupipe_view_unmap) *unmap;
	__typeof__(gpupipe_view_find) *find;
	__typeof__(gpupipe_posts_begin) *posts_begin;
	__typeof__(gpupipe_posts_end) *posts_end;
	__typeof__(gpupipe_device_ops_idle) *device_ops_idle;
	const struct gpupipe_view_counts *counts;
};

#endif
