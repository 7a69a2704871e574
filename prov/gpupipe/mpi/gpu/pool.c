/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Slabs are pinned as they are needed, and never unpinned, which would wait for
 * running kernels. They are our own mappings, so they outlive any context.
 */

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "mpi/gpu/context.h"
#include "mpi/gpu/pool.h"
#include "mpi/util/fault.h"
#include "mpi/util/options.h"
#include "mpi/util/stats.h"

#define SLAB_MIN ((size_t) 2 << 20)
#define PAGE 4096
#define MAP_MIN ((size_t) 1 << 20)

/* Lies at the start of the free range that it describes. */
struct range {
	struct range *next;
	size_t size;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct range *free_ranges; /* by address */
static size_t pool_size;
static bool pinning_failed;

static char *map(size_t size, bool sparse)
{
	char *addr = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (addr == MAP_FAILED)
		return NULL;
	madvise(addr, size, sparse ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
	return addr;
}

/* A spare page keeps slabs apart: no copy may span two pins. */
char *gpupipe_host_reserve(size_t size, bool *pinned)
{
	char *addr = map(size + PAGE, false);

	*pinned = addr && !gpupipe_cuda.cuMemHostRegister(
				  addr, size, CU_MEMHOSTREGISTER_PORTABLE);
	if (*pinned)
		gpupipe_stat_add(GPUPIPE_STAT_PINNED_BYTES, (int64_t) size);
	return addr;
}

static void join_next(struct range *range)
{
	if (range && (char *) range + range->size == (char *) range->next) {
		range->size += range->next->size;
		range->next = range->next->next;
	}
}

static void release(char *addr, size_t size)
{
	struct range *range = (struct range *) addr, *before = NULL;
	struct range **link = &free_ranges;

	while (*link && *link < range) {
		before = *link;
		link = &before->next;
	}
	*range = (struct range){*link, size};
	*link = range;
	join_next(range);
	join_next(before);
}

static char *take(size_t size)
{
	struct range **link = &free_ranges, *range;

	while (*link && (*link)->size < size)
		link = &(*link)->next;
	range = *link;
	if (!range)
		return NULL;

	range->size -= size;
	if (!range->size)
		*link = range->next;
	return (char *) range + range->size;
}

/* Each slab doubles the pool, so that a large one is always among them. */
static bool grow(size_t size)
{
	size_t room = gpupipe_options()->staging_size / PAGE * PAGE - pool_size;
	size_t slab = MIN(MAX(roundup(size, SLAB_MIN), pool_size), room);
	bool pinned;
	char *addr;

	if (slab < size || pinning_failed)
		return false;

	addr = gpupipe_host_reserve(slab, &pinned);
	if (!pinned) {
		pinning_failed = true;
		if (addr)
			munmap(addr, slab + PAGE);
		return false;
	}
	pool_size += slab;
	release(addr, slab);
	return true;
}

static char *take_pinned(size_t size)
{
	char *addr;

	pthread_mutex_lock(&lock);
	addr = take(size);
	if (!addr && grow(size))
		addr = take(size);
	pthread_mutex_unlock(&lock);
	return addr;
}

int gpupipe_host_get(struct gpupipe_host *host, size_t size, bool sparse)
{
	char *addr;

	size = roundup(size, GPUPIPE_HOST_ALIGN);
	addr = sparse ? NULL : take_pinned(size);
	host->pinned = addr;
	if (!addr)
		addr = size < MAP_MIN ? aligned_alloc(GPUPIPE_HOST_ALIGN, size)
				      : map(size, sparse);
	if (!addr)
		return sparse ? gpupipe_fault(MPI_ERR_NO_MEM,
					      "the buffer's parts lie too far "
					      "apart to stage")
			      : gpupipe_fault_no_memory();

	host->addr = addr;
	host->size = size;
	gpupipe_stat_add(GPUPIPE_STAT_HELD_BYTES, (int64_t) size);
	return 0;
}

void gpupipe_host_put(struct gpupipe_host *host)
{
	if (!host->addr)
		return;

	if (host->pinned) {
		pthread_mutex_lock(&lock);
		release(host->addr, host->size);
		pthread_mutex_unlock(&lock);
	} else if (host->size < MAP_MIN) {
		free(host->addr);
	} else {
		munmap(host->addr, host->size);
	}
	gpupipe_stat_add(GPUPIPE_STAT_HELD_BYTES, -(int64_t) host->size);
	host->addr = NULL;
}
