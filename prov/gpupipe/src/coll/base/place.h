/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Where a collective's buffers lie, and what we keep for their GPU. */

#ifndef GPUPIPE_COLL_BASE_PLACE_H
#define GPUPIPE_COLL_BASE_PLACE_H

#include "coll/base/scratch.h"
#include "coll/base/state.h"
#include "mem/buffer.h"

/* Zeroed, it is pageable host memory. */
struct gpupipe_place {
	/* NULL for host memory. */
	struct gpupipe_gpu *gpu;
	/* The context in which a kernel can reach it, or NULL. */
	const struct gpupipe_context *mapped_in;
	/* Its blocks are not in one allocation. Some may be on that GPU. */
	bool scattered;
	/* Some are mapped layouts, which makes it scattered. */
	bool has_layout;
	/* All of it is device memory, as opposed to managed. */
	bool unmanaged;
};

/* Whether the CPU can simply read and write it. */
static inline bool gpupipe_place_on_host(const struct gpupipe_place *place)
{
	return !place->gpu && !place->has_layout;
}

/* span gets the range of all blocks, or if scattered, one that is on the GPU.
 */
int gpupipe_place_find(struct gpupipe_colls *colls,
		       const struct gpupipe_coll_side *side,
		       struct gpupipe_place *place,
		       struct gpupipe_segment *span);

/* Orders our use of a span after the application's copies. May wait for those.
 */
int gpupipe_place_prepare(struct gpupipe_colls *colls,
			  struct gpupipe_place *place,
			  const struct gpupipe_segment *span);

/* Both of those, for one range of a scattered place. */
int gpupipe_place_resolve(struct gpupipe_colls *colls, void *base, size_t len,
			  struct gpupipe_place *place);

static inline struct gpupipe_place
gpupipe_place_of_scratch(const struct gpupipe_coll_scratch *scratch,
			 struct gpupipe_gpu *gpu)
{
	return (struct gpupipe_place){.gpu = gpu,
				      .mapped_in = scratch->context};
}

/* NULL without memory. */
struct gpupipe_coll_gpu *gpupipe_coll_gpu_get(struct gpupipe_colls *colls,
					      struct gpupipe_gpu *gpu);
/* Their kernels must be closed. Waits for running kernels. */
void gpupipe_coll_gpus_close(struct gpupipe_colls *colls);

/* Loads the kernel if that is safe now, and otherwise notes that it is wanted.
 */
void gpupipe_coll_gpu_want_kernel(const struct gpupipe_colls *colls,
				  struct gpupipe_coll_gpu *device);
/* Tries again for those. Returns whether any is still wanted. */
bool gpupipe_coll_gpus_load_kernels(const struct gpupipe_colls *colls);
/* NULL if it cannot be used for now. */
struct gpupipe_reduce_queue *
gpupipe_coll_gpu_kernel(const struct gpupipe_coll_gpu *device);

#endif
