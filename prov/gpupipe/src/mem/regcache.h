/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Device memory registered with a GPUDirect rail. Entries are found by buffer
 * id, so memory that is freed and allocated again is registered again.
 */

#ifndef GPUPIPE_MEM_REGCACHE_H
#define GPUPIPE_MEM_REGCACHE_H

#include "core/rail.h"
#include "mem/buffer.h"
#include "util/hash.h"

#define GPUPIPE_REGCACHE_MAX 256

struct gpupipe_registration {
	struct gpupipe_registration_key {
		uint64_t id;
		uint64_t base;
		uint64_t len;
		uint64_t access;
	} key;
	/* VMM memory, whose id covers every mapping in the range. */
	bool mapped;
	/* A refusal is remembered too. */
	int err;
	unsigned int users;
	struct gpupipe_core_mr mr;
	struct gpupipe_list lru_link;
	UT_hash_handle hh;
};

struct gpupipe_regcache {
	struct gpupipe_registration *table;
	/* The least recently used comes first. */
	struct gpupipe_list lru;
	uint64_t registrations;
};

void gpupipe_regcache_init(struct gpupipe_regcache *cache);
void gpupipe_regcache_cleanup(struct gpupipe_regcache *cache);

int gpupipe_regcache_get(struct gpupipe_regcache *cache,
			 struct gpupipe_rail *rail,
			 struct gpupipe_segment *segment, uint64_t access,
			 struct gpupipe_registration **registration);

static inline void gpupipe_regcache_put(struct gpupipe_registration *entry)
{
	entry->users--;
}

/* Drops entries whose memory was freed, since they would keep it alive. */
void gpupipe_regcache_sweep(struct gpupipe_regcache *cache);

#endif
