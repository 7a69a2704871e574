/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <rdma/fi_errno.h>

#include "gpu/stream_launcher.h"
#include "mem/staging.h"

#define UNITS 64
#define SLAB_MAX (64 * GPUPIPE_MIB)

static const struct {
	size_t eighths;
	uint64_t access;
} reserves[] = {
	[GPUPIPE_RESERVE_SEND] = {4, FI_SEND | FI_WRITE},
	[GPUPIPE_RESERVE_RECEIVE] = {3, FI_RECV | FI_READ | FI_REMOTE_WRITE},
	[GPUPIPE_RESERVE_EARLY] = {1, FI_SEND | FI_WRITE},
};

void gpupipe_staging_init(struct gpupipe_staging *pool,
			  enum gpupipe_reserve reserve, size_t staging_size,
			  bool shareable)
{
	size_t eighth = staging_size / 8 & ~(4 * GPUPIPE_KIB - 1);

	*pool = (struct gpupipe_staging){
		.reserve = reserve,
		.slab_size = GPUPIPE_RING_SIZE,
		.slab_max = 1,
		.cap = staging_size,
		.shareable = shareable && reserve != GPUPIPE_RESERVE_RECEIVE,
	};
	gpupipe_list_init(&pool->slabs);
	if (reserve == GPUPIPE_RESERVE_RING)
		return;
	pool->slab_size = gpupipe_min(eighth, SLAB_MAX);
	pool->slab_max = eighth / pool->slab_size * reserves[reserve].eighths;
}

void gpupipe_staging_cleanup(struct gpupipe_staging *pool)
{
	struct gpupipe_slab *slab;

	gpupipe_list_foreach_safe(&pool->slabs, slab, link) {
		if (pool->reserve == GPUPIPE_RESERVE_RING) {
			gpupipe_gpu_free(&pool->context, slab->block.base);
			gpupipe_budget_return(&gpupipe_device_budget,
					      pool->slab_size);
		} else {
			gpupipe_block_close(&slab->block);
			gpupipe_budget_return(&gpupipe_staging_budget,
					      pool->slab_size);
		}
		free(slab);
	}
}

static void adopt(struct gpupipe_staging *pool, struct gpupipe_slab *slab)
{
	slab->pool = pool;
	gpupipe_list_append(&pool->slabs, &slab->link);
	pool->slab_count++;
}

/* One that cannot be exported is kept until cleanup, since freeing blocks. */
static int make_ring(struct gpupipe_staging *pool,
		     const struct gpupipe_gpu *gpu)
{
	struct gpupipe_slab *slab = calloc(1, sizeof(*slab));
	int ret = -FI_ENOMEM;

	if (!slab || !gpupipe_budget_take(&gpupipe_device_budget,
					  pool->slab_size, GPUPIPE_RING_SIZE))
		goto free_slab;
	ret = gpupipe_gpu_alloc(&gpu->context, pool->slab_size,
				&slab->block.base);
	if (ret)
		goto return_budget;

	slab->block.size = pool->slab_size;
	pool->context = gpu->context;
	pool->buffer_id = gpupipe_pointer_id((CUdeviceptr) slab->block.base);
	adopt(pool, slab);
	return gpupipe_gpu_export(&gpu->context, (CUdeviceptr) slab->block.base,
				  pool->handle);

return_budget:
	gpupipe_budget_return(&gpupipe_device_budget, pool->slab_size);
free_slab:
	free(slab);
	return ret;
}

int gpupipe_staging_prepare_ring(struct gpupipe_staging *pool,
				 const struct gpupipe_gpu *gpu)
{
	if (!pool->slab_count && gpupipe_streams_busy())
		return -FI_EBUSY;
	if (!pool->slab_count && !pool->refused)
		pool->refused = make_ring(pool, gpu) != 0;
	if (pool->refused || pool->context.handle != gpu->context.handle ||
	    pool->context.id != gpu->context.id)
		return -FI_ENOMEM;
	return 0;
}

/* Whatever other endpoints hold, matched transfers get one slab each way. */
static int grow(struct gpupipe_staging *pool, struct gpupipe_slab **grown)
{
	bool needed =
		!pool->slab_count && pool->reserve != GPUPIPE_RESERVE_EARLY;
	struct gpupipe_slab *slab;

	if ((pool->slab_count >= pool->slab_max && !pool->overdraft) ||
	    !gpupipe_budget_take(&gpupipe_staging_budget, pool->slab_size,
				 needed || pool->overdraft ? SIZE_MAX
							   : pool->cap))
		return -FI_EAGAIN;
	pool->overdraft = false;

	slab = calloc(1, sizeof(*slab));
	if (!slab || gpupipe_block_open(&slab->block, pool->slab_size,
					reserves[pool->reserve].access,
					pool->shareable)) {
		free(slab);
		gpupipe_budget_return(&gpupipe_staging_budget, pool->slab_size);
		return needed ? -FI_ENOMEM : -FI_EAGAIN;
	}
	adopt(pool, slab);
	*grown = slab;
	return 0;
}

static bool carve(struct gpupipe_slab *slab, size_t len,
		  struct gpupipe_slot *slot)
{
	size_t unit = slab->pool->slab_size / UNITS;
	size_t count = (len + unit - 1) / unit;
	uint64_t run = count < UNITS ? (1ULL << count) - 1 : ~0ULL;

	for (size_t first = 0; first + count <= UNITS; first++) {
		if (slab->used & run << first)
			continue;
		slab->used |= run << first;
		*slot = (struct gpupipe_slot){slab,
					      slab->block.base + first * unit,
					      count * unit, run << first};
		return true;
	}
	return false;
}

int gpupipe_staging_get(struct gpupipe_staging *pool, size_t len,
			struct gpupipe_slot *slot)
{
	struct gpupipe_slab *slab;
	int ret;

	gpupipe_list_foreach(&pool->slabs, slab, link) {
		if (~slab->used && carve(slab, len, slot))
			return 0;
	}
	ret = grow(pool, &slab);
	if (!ret && !carve(slab, len, slot))
		ret = -FI_EMSGSIZE;
	return ret;
}

void gpupipe_staging_put(struct gpupipe_slot *slot)
{
	slot->slab->used &= ~slot->bits;
	slot->slab->pool->stalled_ticks = 0;
	slot->slab = NULL;
}

bool gpupipe_slot_pin(const struct gpupipe_slot *slot,
		      const struct gpupipe_gpu *gpu)
{
	struct gpupipe_block *block = &slot->slab->block;
	const struct gpupipe_staging *pool = slot->slab->pool;

	return pool->reserve == GPUPIPE_RESERVE_RING || block->pin.tried ||
	       !gpupipe_pin_take(&block->pin, &gpu->context, block->base,
				 block->size, &gpupipe_staging_pin_budget,
				 pool->cap);
}

struct gpupipe_span gpupipe_slot_span(const struct gpupipe_slot *slot,
				      size_t len)
{
	const struct gpupipe_staging *pool = slot->slab->pool;
	bool ring = pool->reserve == GPUPIPE_RESERVE_RING;

	return (struct gpupipe_span){
		slot->base, len, ring,
		ring ? &pool->context
		     : gpupipe_pin_context(&slot->slab->block.pin)};
}
