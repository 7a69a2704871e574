/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <rdma/fi_errno.h>

#include "mem/import.h"

static struct {
	pthread_mutex_t lock;
	struct gpupipe_import *table;
	/* The least recently used comes first. */
	struct gpupipe_list lru;
	struct gpupipe_import_counts counts;
	atomic_bool untidy;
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

/* Finds or adds an entry, and makes us a user. A new one has no base. */
static int get(const struct gpupipe_import_key *key, uint32_t owner_pid,
	       struct gpupipe_import **found)
{
	struct gpupipe_import *import;

	/* A burst mostly comes out of one allocation. */
	import = gpupipe_container(cache.lru.prev, struct gpupipe_import,
				   lru_link);
	if (!cache.table || memcmp(&import->key, key, sizeof(*key)) != 0)
		HASH_FIND(hh, cache.table, key, sizeof(*key), import);
	if (import) {
		gpupipe_list_remove(&import->lru_link);
	} else if (HASH_COUNT(cache.table) == GPUPIPE_IMPORT_MAX) {
		make_room(1);
		return -FI_ENOSPC;
	} else {
		import = calloc(1, sizeof(*import));
		if (!import)
			return -FI_ENOSPC;
		import->key = *key;
		import->owner_pid = owner_pid;
		HASH_ADD(hh, cache.table, key, sizeof(*key), import);
		if (!gpupipe_hash_added(import)) {
			free(import);
			return -FI_ENOSPC;
		}
	}
	gpupipe_list_append(&cache.lru, &import->lru_link);
	import->unwanted = false;
	import->users++;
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
	/* A freed allocation that we still map can be in the way. */
	if (ret)
		return atomic_load(&cache.untidy) ? -FI_ENOSPC : ret;
	cache.counts.opens++;
	cache.counts.bytes += import->size;
	return 0;
}

int gpupipe_import_device(const struct gpupipe_identity *owner, uint64_t id,
			  const uint8_t handle[GPUPIPE_IPC_HANDLE_BYTES],
			  size_t size, const struct gpupipe_gpu *gpu,
			  size_t cache_size, struct gpupipe_import **import)
{
	struct gpupipe_import_key key = {owner->process, id, gpu->context};
	int ret;

	pthread_mutex_lock(&cache.lock);
	ret = get(&key, owner->pid, import);
	if (!ret && !(*import)->base &&
	    (ret = map_device(*import, handle, size, cache_size)))
		drop(*import);
	pthread_mutex_unlock(&cache.lock);
	return ret;
}

/* Only a memfd has seals, so a peer cannot make us map any other file. */
static int map_host(struct gpupipe_import *import, uint32_t pid, int peer_fd)
{
	void *base = MAP_FAILED;
	struct stat status;
	char path[48];
	int fd, seals;

	snprintf(path, sizeof(path), "/proc/%u/fd/%d", pid, peer_fd);
	if (stat(path, &status) || !S_ISREG(status.st_mode) ||
	    status.st_ino != import->key.id)
		return -FI_EACCES;
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return -FI_EACCES;
	seals = fcntl(fd, F_GET_SEALS);
	if (seals > 0 && (seals & F_SEAL_SHRINK) && !fstat(fd, &status))
		base = mmap(NULL, (size_t) status.st_size,
			    PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (base == MAP_FAILED)
		return -FI_EACCES;
	import->base = base;
	import->size = (size_t) status.st_size;
	return 0;
}

int gpupipe_import_host(const struct gpupipe_identity *owner, uint64_t inode,
			int fd, const struct gpupipe_gpu *gpu,
			struct gpupipe_import **found)
{
	struct gpupipe_import_key key = {.process = owner->process,
					 .id = inode};
	struct gpupipe_import *import;
	int ret;

	pthread_mutex_lock(&cache.lock);
	ret = get(&key, owner->pid, &import);
	if (!ret && !import->base && (ret = map_host(import, owner->pid, fd)))
		drop(import);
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
	struct gpupipe_span span = {import->base + offset, len,
				    on_device(import), &import->key.context};

	if (!span.on_device) {
		pthread_mutex_lock(&cache.lock);
		span.mapped_in = gpupipe_pin_context(&import->pin);
		pthread_mutex_unlock(&cache.lock);
	}
	return span;
}

void gpupipe_import_put(struct gpupipe_import *import, bool uncached)
{
	pthread_mutex_lock(&cache.lock);
	if (!--import->users && uncached && on_device(import))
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
		if (!import->users)
			drop(import);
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
