/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A queue of packets in shared memory, with one writer and one reader. Neither
 * takes a lock, so one that is killed or stopped cannot block the other. The
 * layout is part of the wire format: see docs/wire.md.
 */

#ifndef GPUPIPE_RAIL_SHM_FIFO_H
#define GPUPIPE_RAIL_SHM_FIFO_H

#include <stdatomic.h>

#include "util/base.h"
#include "util/cache.h"

#define GPUPIPE_FIFO_BYTES (128 * GPUPIPE_KIB)
#define GPUPIPE_FIFO_PACKET_MAX (33 * GPUPIPE_KIB)
#define GPUPIPE_FIFO_LINE ((size_t) 64)
/* In place of a length: the next entry is at the start of the FIFO. */
#define GPUPIPE_FIFO_WRAP UINT32_MAX

/* Starts on a cache line. */
struct gpupipe_fifo_entry {
	/* The length in the low half; the stamp of its position in the high. */
	_Atomic uint64_t head;
	char bytes[];
};

struct gpupipe_fifo_memory {
	/* The reader's position. */
	_Alignas(128) _Atomic uint64_t read;
	/* These rarely change, so both ends keep the line in cache. */
	_Alignas(128) atomic_bool accepted;
	atomic_bool closed;
	atomic_bool reader_sleeps;
	/* Half a page in, or long copies from aligned buffers suffer 4K
	 * aliasing. */
	_Alignas(2048) char entries[GPUPIPE_FIFO_BYTES - 2048];
};

#define GPUPIPE_FIFO_START offsetof(struct gpupipe_fifo_memory, entries)

/* One end. A position counts bytes over all laps, the header's included. */
struct gpupipe_fifo {
	struct gpupipe_fifo_memory *memory;
	uint64_t position;
	/* The writer's latest copy of the reader's position. */
	uint64_t read;
};

static inline struct gpupipe_fifo_entry *
gpupipe_fifo_at(const struct gpupipe_fifo *fifo, uint64_t position)
{
	return (void *) ((char *) fifo->memory + position % GPUPIPE_FIFO_BYTES);
}

/* Never 0, which is what fresh memory holds. */
static inline uint64_t gpupipe_fifo_stamp(uint64_t position)
{
	return (uint32_t) (position / GPUPIPE_FIFO_LINE) | 1U << 31;
}

static inline size_t gpupipe_fifo_span(size_t len)
{
	return gpupipe_round_up(sizeof(struct gpupipe_fifo_entry) + len,
				GPUPIPE_FIFO_LINE);
}

/* Entries end before the last line, which is kept for the wrap marker. */
static inline bool gpupipe_fifo_fits(uint64_t position, size_t span)
{
	return position % GPUPIPE_FIFO_BYTES + span < GPUPIPE_FIFO_BYTES;
}

static inline uint64_t gpupipe_fifo_next_lap(uint64_t position)
{
	return (position | (GPUPIPE_FIFO_BYTES - 1)) + 1 + GPUPIPE_FIFO_START;
}

static inline bool gpupipe_fifo_free_to(struct gpupipe_fifo *fifo, uint64_t end)
{
	if (end - fifo->read > GPUPIPE_FIFO_BYTES)
		fifo->read = atomic_load_explicit(&fifo->memory->read,
						  memory_order_acquire);
	return end - fifo->read <= GPUPIPE_FIFO_BYTES;
}

/*
 * The reader looks at the next entry's line at once, where an old payload could
 * pass for a head. Clearing that line every time would cost a cache miss.
 */
static inline void gpupipe_fifo_publish(struct gpupipe_fifo *fifo, uint32_t len,
					uint64_t next)
{
	_Atomic uint64_t *next_head = &gpupipe_fifo_at(fifo, next)->head;

	if (atomic_load_explicit(next_head, memory_order_relaxed) >> 32 ==
	    gpupipe_fifo_stamp(next))
		atomic_store_explicit(next_head, 0, memory_order_relaxed);
	atomic_store_explicit(&gpupipe_fifo_at(fifo, fifo->position)->head,
			      gpupipe_fifo_stamp(fifo->position) << 32 | len,
			      memory_order_release);
	fifo->position = next;
}

/* Where to write up to GPUPIPE_FIFO_PACKET_MAX bytes, or NULL if it is full. */
static inline void *gpupipe_fifo_reserve(struct gpupipe_fifo *fifo, size_t len)
{
	size_t span = gpupipe_fifo_span(len);
	uint64_t start = gpupipe_fifo_fits(fifo->position, span)
				 ? fifo->position
				 : gpupipe_fifo_next_lap(fifo->position);

	if (!gpupipe_fifo_free_to(fifo, start + span))
		return NULL;
	if (start != fifo->position)
		gpupipe_fifo_publish(fifo, GPUPIPE_FIFO_WRAP, start);
	return gpupipe_fifo_at(fifo, start)->bytes;
}

/* All but the first line, which the reader polls. */
static inline void gpupipe_fifo_own_next(struct gpupipe_fifo *fifo, size_t span)
{
	if (gpupipe_fifo_fits(fifo->position, span) &&
	    gpupipe_fifo_free_to(fifo, fifo->position + span))
		gpupipe_cache_own(
			(char *) gpupipe_fifo_at(fifo, fifo->position) +
				GPUPIPE_FIFO_LINE,
			span - GPUPIPE_FIFO_LINE);
}

/* Hands what was reserved to the reader. */
static inline void gpupipe_fifo_commit(struct gpupipe_fifo *fifo, size_t len)
{
	size_t span = gpupipe_fifo_span(len);

	gpupipe_fifo_publish(fifo, (uint32_t) len, fifo->position + span);
	/* The next packet is likely as long.
	 */
	__builtin_prefetch(gpupipe_fifo_at(fifo, fifo->position + span));
	if (span > GPUPIPE_FIFO_LINE)
		gpupipe_fifo_own_next(fifo, span);
}

/* Whether there is neither a packet nor a wrap marker to read. */
static inline bool gpupipe_fifo_empty(const struct gpupipe_fifo *fifo)
{
	const _Atomic uint64_t *head =
		&gpupipe_fifo_at(fifo, fifo->position)->head;

	return atomic_load_explicit(head, memory_order_acquire) >> 32 !=
	       gpupipe_fifo_stamp(fifo->position);
}

/* The oldest packet, aligned to 8 bytes, or NULL. It stays until popped. */
static inline const void *gpupipe_fifo_peek(struct gpupipe_fifo *fifo,
					    size_t *len)
{
	while (!gpupipe_fifo_empty(fifo)) {
		struct gpupipe_fifo_entry *entry =
			gpupipe_fifo_at(fifo, fifo->position);

		*len = (uint32_t) atomic_load_explicit(&entry->head,
						       memory_order_relaxed);
		/* No length that a writer stores can lead outside the FIFO. */
		if (gpupipe_fifo_fits(fifo->position, gpupipe_fifo_span(*len)))
			return entry->bytes;
		fifo->position = gpupipe_fifo_next_lap(fifo->position);
	}
	return NULL;
}

static inline void gpupipe_fifo_pop(struct gpupipe_fifo *fifo, size_t len)
{
	fifo->position += gpupipe_fifo_span(len);
	atomic_store_explicit(&fifo->memory->read, fifo->position,
			      memory_order_release);
}

#endif
