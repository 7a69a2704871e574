/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The device address range: reserved, so it faults and gives EFAULT. */

#include <stdlib.h>
#include <sys/mman.h>
#include "region.h"

#define ARENA_SIZE ((size_t) 48 << 30)
/* Real processes often have the same device addresses, so ours do too. */
#define ARENA_HINT ((void *) 0x200000000000)

struct span {
	uint64_t base;
	size_t size;
	struct span *next;
};

static uint64_t arena;
static struct span *spans; /* by address */

static bool reserve_arena(void)
{
	void *start = mmap(ARENA_HINT, ARENA_SIZE, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (start != MAP_FAILED)
		arena = (uintptr_t) start;
	return arena;
}

bool sim_is_device_address(uint64_t addr)
{
	return arena && addr - arena < ARENA_SIZE;
}

uint64_t sim_addresses_take(size_t size, size_t alignment)
{
	struct span **link = &spans, *span;
	uint64_t base;

	if (size > ARENA_SIZE || (!arena && !reserve_arena()))
		return 0;
	base = sim_round_up(arena, SIM_LARGE_PAGE);
	for (; *link && base + size > (*link)->base; link = &(*link)->next)
		base = sim_round_up((*link)->base + (*link)->size, alignment);
	if (base + size > arena + ARENA_SIZE)
		return 0;

	span = sim_zalloc(sizeof(*span));
	*span = (struct span){base, size, *link};
	*link = span;
	return base;
}

void sim_addresses_return(uint64_t base)
{
	struct span **link = &spans, *span;

	while ((*link)->base != base)
		link = &(*link)->next;
	span = *link;
	*link = span->next;
	free(span);
}

bool sim_addresses_find(uint64_t addr, uint64_t *base, size_t *size)
{
	for (const struct span *span = spans; span; span = span->next) {
		if (addr - span->base < span->size) {
			*base = span->base;
			*size = span->size;
			return true;
		}
	}
	return false;
}
