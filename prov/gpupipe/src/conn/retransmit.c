/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <string.h>

#include "conn/retransmit.h"
#include "conn/wire.h"

#define SMALLEST ((size_t) 64)
/* malloc() would return large copies to the kernel, and fault them in again. */
#define CACHE_MAX (4 * GPUPIPE_MIB)

_Static_assert(SMALLEST << (GPUPIPE_RETAINED_CLASSES - 1) >=
		       GPUPIPE_WIRE_PAYLOAD_MAX + GPUPIPE_WIRE_SLACK,
	       "the largest class holds any packet");

void gpupipe_retained_cache_init(struct gpupipe_retained_cache *cache)
{
	for (int i = 0; i < GPUPIPE_RETAINED_CLASSES; i++)
		gpupipe_list_init(&cache->free[i]);
}

void gpupipe_retained_cache_cleanup(struct gpupipe_retained_cache *cache)
{
	struct gpupipe_retained *copy;

	for (int i = 0; i < GPUPIPE_RETAINED_CLASSES; i++) {
		gpupipe_list_foreach_safe(&cache->free[i], copy, link)
			free(copy);
	}
}

struct gpupipe_retained *
gpupipe_retained_get(struct gpupipe_retained_cache *cache, size_t len)
{
	struct gpupipe_retained *copy;
	unsigned int size_class = 0;

	while (SMALLEST << size_class < len)
		size_class++;
	if (!gpupipe_list_empty(&cache->free[size_class])) {
		cache->bytes -= SMALLEST << size_class;
		return gpupipe_list_pop(&cache->free[size_class],
					struct gpupipe_retained, link);
	}
	copy = malloc(sizeof(*copy) + (SMALLEST << size_class));
	if (copy)
		copy->size_class = size_class;
	return copy;
}

void gpupipe_retained_put(struct gpupipe_retained_cache *cache,
			  struct gpupipe_retained *copy)
{
	if (cache->bytes >= CACHE_MAX) {
		free(copy);
		return;
	}
	cache->bytes += SMALLEST << copy->size_class;
	gpupipe_list_prepend(&cache->free[copy->size_class], &copy->link);
}

void gpupipe_retransmit_add(struct gpupipe_retransmit *queue,
			    struct gpupipe_retained *copy, uint32_t seq,
			    struct iovec records, struct iovec tail)
{
	copy->sent_at = gpupipe_now();
	copy->seq = seq;
	copy->len = (uint32_t) (records.iov_len + tail.iov_len);
	memcpy(copy->records, records.iov_base, records.iov_len);
	if (tail.iov_len)
		memcpy(copy->records + records.iov_len, tail.iov_base,
		       tail.iov_len);
	gpupipe_list_append(&queue->packets, &copy->link);
	queue->count++;
	queue->bytes += copy->len;
}

struct gpupipe_retained *
gpupipe_retransmit_next(struct gpupipe_retransmit *queue,
			const struct gpupipe_retained *copy)
{
	struct gpupipe_list *next =
		copy ? copy->link.next : queue->packets.next;

	return next == &queue->packets
		       ? NULL
		       : gpupipe_container(next, struct gpupipe_retained, link);
}

void gpupipe_retransmit_ack(struct gpupipe_retransmit *queue,
			    struct gpupipe_retained_cache *cache, uint32_t ack)
{
	struct gpupipe_retained *copy;

	gpupipe_list_foreach_safe(&queue->packets, copy, link) {
		if ((int32_t) (ack - copy->seq) <= 0)
			break;
		if (queue->resend == copy)
			queue->resend = gpupipe_retransmit_next(queue, copy);
		queue->count--;
		queue->bytes -= copy->len;
		queue->ticks = 0;
		gpupipe_list_remove(&copy->link);
		gpupipe_retained_put(cache, copy);
	}
}

static void empty(struct gpupipe_retransmit *queue,
		  struct gpupipe_retained *copy)
{
	queue->bytes -= copy->len;
	copy->len = 0;
}

void gpupipe_retransmit_cancel(struct gpupipe_retransmit *queue, uint32_t seq)
{
	struct gpupipe_retained *copy;

	gpupipe_list_foreach(&queue->packets, copy, link) {
		if (copy->seq == seq)
			empty(queue, copy);
	}
}

static bool needs_no_answer(const struct gpupipe_wire_record *record)
{
	return record->type == GPUPIPE_RECORD_EAGER &&
	       record->verb != GPUPIPE_VERB_REPLY &&
	       !(record->flags & GPUPIPE_RECORD_ACK);
}

void gpupipe_retransmit_keep_messages(struct gpupipe_retransmit *queue)
{
	struct gpupipe_wire_record *record;
	struct gpupipe_retained *copy;

	gpupipe_list_foreach(&queue->packets, copy, link) {
		for (size_t at = 0; at < copy->len;
		     at += gpupipe_wire_pad(record->size)) {
			record = (void *) (copy->records + at);
			if (!needs_no_answer(record))
				record->type = GPUPIPE_RECORD_NOTHING;
		}
	}
}
