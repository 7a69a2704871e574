/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <rdma/fi_errno.h>

#include "mem/import.h"
#include "util/index.h"
#include "util/shared.h"

static struct {
	pthread_mutex_t lock;
	struct gpupipe_import *table;
	/* The least recently used comes first. */
	struct gpupipe_list lru;
	struct gpupipe_import_counts counts;
	atomic_bool untidy;
	atomic_bool any;
} cache = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.lru = {&cache.lru, &cache.lru},
};

static bool on_device(const struct gpupipe_import *import)
{
	return import->key.context.handle;
}

static void drop(struct gpupipe_import *import)
{
	if (import->base && on_device(import)) {
		gpupipe_gpu_unimport(&import->key.context, import->base);
		cache.counts.closes++;
		cache.counts.bytes -= import->size;
		cache.any = cache.counts.bytes;
	} else if (import->base && gpupipe_pin_release(&import->pin)) {
		munmap(import->base, import->size);
	}
	gpupipe_list_remove(&import->lru_link);
	assert(cache.table);
	HASH_DEL(cache.table, import);
	free(import);
}

static void give_up(struct gpupipe_import *import)
{
	import->unwanted = true;
	atomic_store(&cache.untidy, true);
}

/* Gives up the oldest entries, so that there is room after the next trim. */
static void make_room(size_t bytes)
{
	struct gpupipe_import *import;
	size_t freed = 0;

	gpupipe_list_foreach(&cache.lru, import, lru_link) {
		if (freed >= bytes)
			break;
		if (on_device(import)) {
			give_up(import);
			freed += import->size;
		}
	}
}

/* Keys are compared as bytes. */
static void make_key(struct gpupipe_import_key *key,
		     const struct gpupipe_identity *owner, uint64_t id,
		     const struct gpupipe_gpu *gpu)
{
	memset(key, 0, sizeof(*key));
	key->process = owner->process;
	key->id = id;
	if (gpu)
		key->context = gpu->context;
}

/* A collective looks up two for each rank, and hashing bytes takes long. */
static unsigned int hash_of(const struct gpupipe_import_key *key)
{
	return (unsigned int) gpupipe_hash(key->process, key->id);
}

/* A batch mostly comes out of one allocation. */
static struct gpupipe_import *look_up(const struct gpupipe_import_key *key)
{
	struct gpupipe_import *import = gpupipe_container(
		cache.lru.prev, struct gpupipe_import, lru_link);

	if (!cache.table || memcmp(&import->key, key, sizeof(*key)) != 0)
		HASH_FIND_BYHASHVALUE(hh, cache.table, key, sizeof(*key),
				      hash_of(key), import);
	return import;
}

static void use(struct gpupipe_import *import)
{
	if (cache.lru.prev != &import->lru_link) {
		gpupipe_list_remove(&import->lru_link);
		gpupipe_list_append(&cache.lru, &import->lru_link);
	}
	import->unwanted = false;
	import->users++;
}

static struct gpupipe_import *add(const struct gpupipe_import_key *key,
				  uint32_t owner_pid)
{
	struct gpupipe_import *import;

	if (HASH_COUNT(cache.table) == GPUPIPE_IMPORT_MAX) {
		make_room(1);
		return NULL;
	}
	import = calloc(1, sizeof(*import));
	if (!import)
		return NULL;
	import->key = *key;
	import->owner_pid = owner_pid;
	gpupipe_list_init(&import->lru_link);
	HASH_ADD_BYHASHVALUE(hh, cache.table, key, sizeof(*key), hash_of(key),
			     import);
	if (gpupipe_hash_added(import))
		return import;
	free(import);
	return NULL;
}

/* Finds or adds an entry, and makes us a user. A new one has no base. */
static int get(const struct gpupipe_import_key *key, uint32_t owner_pid,
	       struct gpupipe_import **found)
{
	struct gpupipe_import *import = look_up(key);

	if (!import && !(import = add(key, owner_pid)))
		return -FI_ENOSPC;
	use(import);
	*found = import;
	return 0;
}

static int map_device(struct gpupipe_import *import, const uint8_t *handle,
		      size_t size, size_t cache_size)
{
	int ret;

	if (cache_size &&
	    !gpupipe_within(cache.counts.bytes, size, cache_size)) {
		if (size <= cache_size)
			make_room(cache.counts.bytes + size - cache_size);
		return -FI_ENOSPC;
	}
	ret = gpupipe_gpu_import(&import->key.context, handle, &import->base,
				 &import->size);
	/*
	 * A freed allocation that we still map can be in the way, even before
	 * its owner has revoked it.
	 */
	if (ret)
		return ret == -FI_EALREADY || atomic_load(&cache.untidy)
			       ? -FI_ENOSPC
			       : ret;
	cache.counts.opens++;
	cache.counts.bytes += import->size;
	cache.any = true;
	return 0;
}

int gpupipe_import_device(const struct gpupipe_identity *owner, uint64_t id,
			  const uint8_t handle[GPUPIPE_IPC_HANDLE_BYTES],
			  size_t size, const struct gpupipe_gpu *gpu,
			  size_t cache_size, struct gpupipe_import **import)
{
	struct gpupipe_import_key key;
	int ret;

	make_key(&key, owner, id, gpu);
	pthread_mutex_lock(&cache.lock);
	ret = get(&key, owner->pid, import);
	if (!ret && !(*import)->base &&
	    (ret = map_device(*import, handle, size, cache_size)))
		drop(*import);
	pthread_mutex_unlock(&cache.lock);
	return ret;
}

struct gpupipe_import *gpupipe_import_find(const struct gpupipe_identity *owner,
					   uint64_t id,
					   const struct gpupipe_gpu *gpu,
					   uint64_t offset, size_t len)
{
	struct gpupipe_import_key key;
	struct gpupipe_import *import;

	make_key(&key, owner, id, gpu);
	pthread_mutex_lock(&cache.lock);
	import = look_up(&key);
	if (import && gpupipe_within(offset, len, import->size))
		use(import);
	else
		import = NULL;
	pthread_mutex_unlock(&cache.lock);
	return import;
}

int gpupipe_import_host(const struct gpupipe_identity *owner, uint64_t inode,
			int fd, const struct gpupipe_gpu *gpu,
			struct gpupipe_import **found)
{
	struct gpupipe_import_key key;
	struct gpupipe_import *import;
	int ret;

	make_key(&key, owner, inode, NULL);
	pthread_mutex_lock(&cache.lock);
	ret = get(&key, owner->pid, &import);
	if (!ret && !import->base)
		import->base = gpupipe_shared_map(owner->pid, fd, inode,
						  &import->size);
	if (!ret && !import->base) {
		drop(import);
		ret = -FI_EACCES;
	}
	if (!ret && gpu)
		gpupipe_pin_take(&import->pin, &gpu->context, import->base,
				 import->size, NULL, 0);
	pthread_mutex_unlock(&cache.lock);
	if (!ret)
		*found = import;
	return ret;
}

struct gpupipe_span gpupipe_import_span(const struct gpupipe_import *import,
					size_t offset, size_t len)
{
	struct gpupipe_span span = {.base = import->base + offset, .len = len};

	if (on_device(import))
		return gpupipe_import_device_span(import, offset, len);
	pthread_mutex_lock(&cache.lock);
	span.mapped_in = gpupipe_pin_context(&import->pin);
	pthread_mutex_unlock(&cache.lock);
	return span;
}

void gpupipe_import_put(struct gpupipe_import *import, bool uncached)
{
	if (!uncached) {
		import->users--;
		return;
	}
	pthread_mutex_lock(&cache.lock);
	if (!--import->users && on_device(import))
		drop(import);
	pthread_mutex_unlock(&cache.lock);
}

void gpupipe_imports_revoke(uint64_t process, uint64_t id)
{
	struct gpupipe_import *import;

	pthread_mutex_lock(&cache.lock);
	gpupipe_list_foreach(&cache.lru, import, lru_link) {
		if (import->key.process == process &&
		    (!id || (import->key.id == id && on_device(import))))
			give_up(import);
	}
	pthread_mutex_unlock(&cache.lock);
}

/* An owner that is killed revokes nothing, and our mapping keeps its memory. */
void gpupipe_imports_sweep(void)
{
	const struct gpupipe_import *import;
	struct gpupipe_identity owner = {0};

	pthread_mutex_lock(&cache.lock);
	import = cache.table;
	if (import) {
		uint64_t skip = gpupipe_random() %
				gpupipe_max(HASH_COUNT(cache.table), 1);

		while (skip--)
			import = import->hh.next;
		owner.process = import->key.process;
		owner.pid = import->owner_pid;
	}
	pthread_mutex_unlock(&cache.lock);
	if (gpupipe_process_gone(owner.pid))
		gpupipe_imports_revoke(owner.process, 0);
}

bool gpupipe_imports_any(void)
{
	return atomic_load_explicit(&cache.any, memory_order_relaxed);
}

bool gpupipe_imports_untidy(void)
{
	return atomic_load_explicit(&cache.untidy, memory_order_relaxed);
}

static bool may_drop(const struct gpupipe_import *import)
{
	const struct gpupipe_context *context =
		on_device(import) ? &import->key.context
				  : gpupipe_pin_context(&import->pin);

	return !import->users &&
	       (!context || gpupipe_context_may_block(context));
}

void gpupipe_imports_trim(void)
{
	struct gpupipe_import *import;
	bool left = false;

	pthread_mutex_lock(&cache.lock);
	gpupipe_list_foreach_safe(&cache.lru, import, lru_link) {
		if (import->unwanted && may_drop(import))
			drop(import);
		else
			left |= import->unwanted;
	}
	atomic_store(&cache.untidy, left);
	pthread_mutex_unlock(&cache.lock);
}

void gpupipe_imports_flush(void)
{
	struct gpupipe_import *import;

	pthread_mutex_lock(&cache.lock);
	gpupipe_list_foreach_safe(&cache.lru, import, lru_link) {
		if (!import->users && gpupipe_device_ops_idle())
			drop(import);
		else if (!import->users)
			give_up(import);
	}
	pthread_mutex_unlock(&cache.lock);
}

struct gpupipe_import_counts gpupipe_imports_count(void)
{
	struct gpupipe_import_counts counts;

	pthread_mutex_lock(&cache.lock);
	counts = cache.counts;
	pthread_mutex_unlock(&cache.lock);
	return counts;
}
