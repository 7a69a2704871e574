/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>
#include <rdma/fi_errno.h>

#include "gpu/memory.h"
#include "mem/regcache.h"
#include "util/base.h"
#include "util/log.h"

void gpupipe_regcache_init(struct gpupipe_regcache *cache)
{
	*cache = (struct gpupipe_regcache){0};
	gpupipe_list_init(&cache->lru);
}

static void drop(struct gpupipe_regcache *cache,
		 struct gpupipe_registration *entry)
{
	gpupipe_core_mr_close(&entry->mr);
	gpupipe_list_remove(&entry->lru_link);
	assert(cache->table);
	HASH_DEL(cache->table, entry);
	free(entry);
}

void gpupipe_regcache_cleanup(struct gpupipe_regcache *cache)
{
	struct gpupipe_registration *entry;

	gpupipe_list_foreach_safe(&cache->lru, entry, lru_link)
		drop(cache, entry);
}

static uint64_t current_id(uint64_t base, uint64_t len, bool mapped)
{
	return mapped ? gpupipe_pointer_range_id(base, len)
		      : gpupipe_pointer_id(base);
}

void gpupipe_regcache_sweep(struct gpupipe_regcache *cache)
{
	struct gpupipe_registration *entry;

	gpupipe_list_foreach_safe(&cache->lru, entry, lru_link) {
		if (!entry->users && current_id(entry->key.base, entry->key.len,
						entry->mapped) != entry->key.id)
			drop(cache, entry);
	}
}

static bool evict_one(struct gpupipe_regcache *cache)
{
	struct gpupipe_registration *entry;

	gpupipe_list_foreach(&cache->lru, entry, lru_link) {
		if (!entry->users) {
			drop(cache, entry);
			return true;
		}
	}
	return false;
}

static int register_dmabuf(struct gpupipe_rail *rail,
			   const struct gpupipe_gpu *gpu,
			   struct gpupipe_mr_request request,
			   struct gpupipe_core_mr *mr)
{
	size_t page = (size_t) getpagesize();
	size_t lead = (uintptr_t) request.base % page;
	int ret;

	request.base = (char *) request.base - lead;
	request.len = gpupipe_round_up(request.len + lead, page);
	ret = gpupipe_gpu_dmabuf(&gpu->context, (CUdeviceptr) request.base,
				 request.len, &request.dmabuf_fd);
	if (ret)
		return ret;
	ret = gpupipe_rail_register(rail, &request, mr);
	close(request.dmabuf_fd);
	return ret;
}

/* Peer memory first: it needs no export, and newer cores try both. */
static int register_entry(struct gpupipe_rail *rail,
			  const struct gpupipe_gpu *gpu,
			  struct gpupipe_registration *entry)
{
	struct gpupipe_mr_request request = {
		.base = (void *) entry->key.base,
		.len = entry->key.len,
		.access = entry->key.access,
		.on_device = true,
		.device = gpu->device.ordinal,
		.dmabuf_fd = -1,
	};
	int ret = gpupipe_rail_register(rail, &request, &entry->mr);

	if (ret && gpu->device.dmabuf && gpupipe_nic_takes_dmabuf()) {
		int second = register_dmabuf(rail, gpu, request, &entry->mr);

		/* A lack of room is the one refusal that we can cure. */
		ret = second && ret == -FI_ENOMEM ? ret : second;
	}
	if (ret)
		GPUPIPE_WARN_ONCE(FI_LOG_MR,
				  "the core refused to register %zu bytes of "
				  "device memory (%s), so they are staged; "
				  "FI_OFI_GPUPIPE_GPU_DIRECT=off stops trying",
				  request.len, fi_strerror(-ret));
	return ret;
}

static int add(struct gpupipe_regcache *cache, struct gpupipe_rail *rail,
	       const struct gpupipe_segment *segment,
	       const struct gpupipe_registration_key *key,
	       struct gpupipe_registration **added)
{
	struct gpupipe_registration *entry;

	gpupipe_regcache_sweep(cache);
	if (HASH_COUNT(cache->table) == GPUPIPE_REGCACHE_MAX &&
	    !evict_one(cache))
		return -FI_ENOSPC;
	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return -FI_ENOMEM;
	entry->key = *key;
	entry->mapped = !segment->memory.context;
	entry->users = 1;
	HASH_ADD(hh, cache->table, key, sizeof(*key), entry);
	if (!gpupipe_hash_added(entry)) {
		free(entry);
		return -FI_ENOMEM;
	}
	gpupipe_list_append(&cache->lru, &entry->lru_link);

	/* The GPU's window for NICs may be full of our own idle entries. */
	entry->err = register_entry(rail, segment->gpu, entry);
	if (entry->err == -FI_ENOMEM && evict_one(cache)) {
		while (evict_one(cache))
			;
		entry->err = register_entry(rail, segment->gpu, entry);
	}
	entry->users = 0;
	cache->registrations += !entry->err;
	*added = entry;
	return 0;
}

/* A whole allocation is registered, but not a whole VMM reservation. */
static struct gpupipe_registration_key
key_of(const struct gpupipe_segment *segment, uint64_t access)
{
	const struct gpupipe_memory *memory = &segment->memory;
	uint64_t base = (uintptr_t) segment->base;

	if (memory->context)
		return (struct gpupipe_registration_key){
			memory->id, memory->base, memory->size, access};
	return (struct gpupipe_registration_key){
		current_id(base, segment->len, true), base, segment->len,
		access};
}

int gpupipe_regcache_get(struct gpupipe_regcache *cache,
			 struct gpupipe_rail *rail,
			 struct gpupipe_segment *segment, uint64_t access,
			 struct gpupipe_registration **registration)
{
	struct gpupipe_registration_key key;
	struct gpupipe_registration *entry;
	int ret = gpupipe_segment_refresh(segment);

	if (ret)
		return ret;
	key = key_of(segment, access);
	HASH_FIND(hh, cache->table, &key, sizeof(key), entry);
	if (!entry && (ret = add(cache, rail, segment, &key, &entry)))
		return ret;

	gpupipe_list_remove(&entry->lru_link);
	gpupipe_list_append(&cache->lru, &entry->lru_link);
	if (entry->err)
		return entry->err;
	entry->users++;
	*registration = entry;
	return 0;
}
