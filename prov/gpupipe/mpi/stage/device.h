/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The companion's use of lib/gpu: one copier, which all threads share. */

#ifndef GPUPIPE_MPI_DEVICE_H
#define GPUPIPE_MPI_DEVICE_H

#include "gpu/pinned.h"
#include "gpu/reduce/reduction.h"
#include "gpu/view/map.h"

extern atomic_bool gpupipe_gpu_seen;
/* We have shared a communicator with a CUDA stream, which counts as using a
 * GPU. */
extern atomic_bool gpupipe_stream_comms_seen;
bool gpupipe_gpu_probe(void);

/* Whether device buffers are our job, and the process has initialised CUDA. */
static inline bool gpupipe_gpu_in_use(void)
{
	return atomic_load_explicit(&gpupipe_gpu_seen, memory_order_acquire) ||
	       gpupipe_gpu_probe();
}

/* Whether the CPU would fault on it. Managed memory counts as the host's. */
bool gpupipe_on_device(const void *addr);

/* Turns an error of lib/gpu into a fault that names the driver's call. */
int gpupipe_device_check(int ret);

/*
 * The GPU that owns device memory, or NULL on a fault. Unless we follow the
 * default stream, it waits for the application's earlier cudaMemcpy calls.
 */
struct gpupipe_gpu *gpupipe_gpu_of(const void *addr);

/* The same for memory that is known already. It does not wait. */
struct gpupipe_gpu *gpupipe_gpu_for(const struct gpupipe_memory *memory);

/* That of the thread's CUDA context, or NULL if it has none. */
struct gpupipe_gpu *gpupipe_gpu_current(void);

/* Prepares a GPU for many small copies. It may wait for running kernels. */
void gpupipe_device_tune(struct gpupipe_gpu *gpu);

/*
 * Waits for the default stream of the device memory at addr, if there is any.
 * Some programs rely on that order, which a blocking copy would give them.
 */
int gpupipe_gpu_catch_up(const void *addr);

/* The same for each GPU of a view, if it has several. */
int gpupipe_view_catch_up(const struct gpupipe_view *view);

/*
 * Follows it without waiting. Gives 1 if the stream is busy; the key then
 * counts as held until the stream's work so far has ended.
 */
int gpupipe_gpu_follow(const void *addr, const void *key);
bool gpupipe_gpu_holds(const void *key);

/* Each queues a copy to or from a span, or notes an error in copy. */
void gpupipe_device_add(struct gpupipe_gpu *gpu, struct gpupipe_copy *copy,
			char *device, const struct gpupipe_span *span,
			bool into_span);
void gpupipe_device_add_view(const struct gpupipe_view *view, size_t position,
			     struct gpupipe_copy *copy,
			     const struct gpupipe_span *span, bool into_span);
int gpupipe_device_wait(struct gpupipe_copy *copy);

/*
 * Starts a copy between two views, of which one has device memory. If the copy
 * has a callback, this or a later poll calls it, and it must not call us.
 */
void gpupipe_device_move(const struct gpupipe_view *to, uint64_t to_position,
			 const struct gpupipe_view *from,
			 uint64_t from_position, size_t len,
			 struct gpupipe_copy *copy);
/* The same between two ranges of one GPU. */
void gpupipe_device_move_within(struct gpupipe_gpu *gpu, char *to, char *from,
				size_t len, struct gpupipe_copy *copy);
void gpupipe_device_poll(void);

/* The same for all of a view, and it waits. */
int gpupipe_device_copy_view(const struct gpupipe_view *to,
			     const struct gpupipe_view *from);

/* Loads the reduction kernel, and returns whether that has worked. */
bool gpupipe_device_can_reduce(struct gpupipe_gpu *gpu);

/* Runs tasks in turn with the kernel, and waits. Gives 1 if it cannot be
 * loaded. */
int gpupipe_device_reduce(struct gpupipe_gpu *gpu,
			  enum gpupipe_reduction reduction,
			  const struct gpupipe_operands *tasks, size_t count);

/* Host memory to stage in. It is pinned while the pool lasts. */
struct gpupipe_host {
	char *addr;
	size_t size;
	struct gpupipe_pinned_slab *slab;
};

/* Of sparse memory, only the pages that are used will exist. */
int gpupipe_host_get(struct gpupipe_host *host, struct gpupipe_gpu *gpu,
		     size_t size, bool sparse);
void gpupipe_host_put(struct gpupipe_host *host);

static inline struct gpupipe_span
gpupipe_host_span(const struct gpupipe_host *host, char *addr, size_t len)
{
	return (struct gpupipe_span){
		.base = addr,
		.len = len,
		.mapped_in = host->slab ? &host->slab->context : NULL};
}

/*
 * A blocking copy between a view, from a position on, and any host memory. It
 * goes through a pinned chunk, which the kernel can reach.
 */
int gpupipe_device_relay(struct gpupipe_gpu *gpu,
			 const struct gpupipe_view *view, size_t position,
			 struct gpupipe_shape host, size_t len, bool to_host);

/* A loaded provider's way to map layouts; NULL if it is of another release. */
const struct gpupipe_view_hooks *gpupipe_provider_hooks(void);
/* The same, but NULL too if the provider is not under the MPI. */
const struct gpupipe_view_hooks *gpupipe_provider_views(void);

#endif
