/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <assert.h>
#include <stdlib.h>
#include <rdma/fi_errno.h>

#include "mem/export.h"

static void drop(struct gpupipe_exports *exports, struct gpupipe_export *entry)
{
	for (size_t i = 0; i < entry->holder_count; i++)
		exports->revoke(entry->holders[i], entry->id);
	assert((entry == exports->table) == !entry->hh.prev);
	HASH_DEL(exports->table, entry);
	exports->latest = NULL;
	free(entry->holders);
	free(entry);
}

void gpupipe_exports_sweep(struct gpupipe_exports *exports)
{
	struct gpupipe_export *entry, *next;

	HASH_ITER(hh, exports->table, entry, next) {
		if (gpupipe_pointer_id(entry->base) != entry->id)
			drop(exports, entry);
	}
}

void gpupipe_exports_cleanup(struct gpupipe_exports *exports)
{
	struct gpupipe_export *entry, *next;

	HASH_ITER(hh, exports->table, entry, next)
		drop(exports, entry);
}

static int add(struct gpupipe_exports *exports,
	       const struct gpupipe_segment *segment,
	       struct gpupipe_export **added)
{
	struct gpupipe_export *entry = calloc(1, sizeof(*entry));
	int ret;

	if (!entry)
		return -FI_ENOMEM;
	/* A new allocation often follows a free. */
	gpupipe_exports_sweep(exports);
	if (HASH_COUNT(exports->table) == GPUPIPE_EXPORT_MAX)
		drop(exports, exports->table);

	entry->id = segment->memory.id;
	entry->base = segment->memory.base;
	ret = gpupipe_gpu_export(&segment->gpu->context, entry->base,
				 entry->handle);
	if (!ret) {
		HASH_ADD(hh, exports->table, id, sizeof(entry->id), entry);
		ret = gpupipe_hash_added(entry) ? 0 : -FI_ENOMEM;
	}
	if (ret)
		free(entry);
	else
		*added = entry;
	return ret;
}

static bool holds(const struct gpupipe_export *entry, const void *holder)
{
	for (size_t i = 0; i < entry->holder_count; i++) {
		if (entry->holders[i] == holder)
			return true;
	}
	return false;
}

static int add_holder(struct gpupipe_export *entry, void *holder)
{
	void **holders;

	if (holds(entry, holder))
		return 0;
	holders = realloc(entry->holders,
			  (entry->holder_count + 1) * sizeof(*holders));
	if (!holders)
		return -FI_ENOMEM;
	holders[entry->holder_count++] = holder;
	entry->holders = holders;
	return 0;
}

int gpupipe_exports_get(struct gpupipe_exports *exports,
			struct gpupipe_segment *segment, void *holder,
			const struct gpupipe_export **found)
{
	struct gpupipe_export *entry;
	int ret = gpupipe_segment_refresh(segment);
	uint64_t id = segment->memory.id;

	if (ret)
		return ret;
	HASH_FIND(hh, exports->table, &id, sizeof(id), entry);
	if (!entry && (ret = add(exports, segment, &entry)))
		return ret;
	*found = entry;
	return add_holder(entry, holder);
}

const struct gpupipe_export *
gpupipe_exports_find(struct gpupipe_exports *exports,
		     struct gpupipe_segment *segment, const void *holder)
{
	const struct gpupipe_export *entry = exports->latest;
	uint64_t id;

	if (segment->remembered && gpupipe_segment_refresh(segment))
		return NULL;
	id = segment->memory.id;
	if (!entry || entry->id != id)
		HASH_FIND(hh, exports->table, &id, sizeof(id), entry);
	exports->latest = entry;
	return entry && holds(entry, holder) ? entry : NULL;
}
