/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A queue of byte strings in shared memory, with one writer and one reader.
 * A short one takes a single cache line, and neither side takes a lock. The
 * layout is part of the wire format: see docs/wire.md.
 */

#ifndef GPUPIPE_MEM_MAILBOX_H
#define GPUPIPE_MEM_MAILBOX_H

#include <stdatomic.h>

#include "util/base.h"

#define GPUPIPE_MAILBOX_LINE ((size_t) 64)
#define GPUPIPE_MAILBOX_BYTES (128 * GPUPIPE_KIB)
#define GPUPIPE_MAIL_MAX (33 * GPUPIPE_KIB)

/* Starts on a line. */
struct gpupipe_mail {
	/* The length in the low half; the stamp of its position in the high. */
	_Atomic uint64_t head;
	char bytes[];
};

struct gpupipe_mailbox_memory {
	/* How far the reader has come. */
	_Alignas(128) _Atomic uint64_t read;
	/* The reader has gone. */
	_Alignas(128) _Atomic uint32_t closed;
	/* Mail does not wrap, but runs on past the end. */
	_Alignas(128) char lines[GPUPIPE_MAILBOX_BYTES + GPUPIPE_MAIL_MAX];
};

/* One end. Positions count bytes from the start of time. */
struct gpupipe_mailbox {
	struct gpupipe_mailbox_memory *memory;
	uint64_t position;
	/* Of the writer: how far the reader is known to have come. */
	uint64_t read;
	/* Of the reader: the file, until the writer has mapped it; else -1. */
	int fd;
};

/* The reader makes it, and gives the writer its fd and inode. */
int gpupipe_mailbox_create(struct gpupipe_mailbox *box, uint64_t *inode);
void gpupipe_mailbox_close_file(struct gpupipe_mailbox *box);
void gpupipe_mailbox_destroy(struct gpupipe_mailbox *box);

int gpupipe_mailbox_attach(struct gpupipe_mailbox *box, uint32_t pid, int fd,
			   uint64_t inode);
void gpupipe_mailbox_detach(struct gpupipe_mailbox *box);

static inline struct gpupipe_mail *
gpupipe_mail_at(const struct gpupipe_mailbox *box, uint64_t position)
{
	return (void *) (box->memory->lines + position % GPUPIPE_MAILBOX_BYTES);
}

/* Never 0, which is what fresh memory holds. */
static inline uint64_t gpupipe_mail_stamp(uint64_t position)
{
	return (uint32_t) (position / GPUPIPE_MAILBOX_LINE) | 1U << 31;
}

static inline size_t gpupipe_mail_span(size_t len)
{
	return gpupipe_round_up(sizeof(struct gpupipe_mail) + len,
				GPUPIPE_MAILBOX_LINE);
}

static inline bool gpupipe_mailbox_closed(const struct gpupipe_mailbox *box)
{
	return atomic_load_explicit(&box->memory->closed, memory_order_relaxed);
}

/* Whether no more than so many bytes are unread. */
static inline bool gpupipe_mailbox_holds_at_most(struct gpupipe_mailbox *box,
						 size_t bytes)
{
	if (box->position - box->read > bytes)
		box->read = atomic_load_explicit(&box->memory->read,
						 memory_order_acquire);
	return box->position - box->read <= bytes;
}

/* Where to write up to GPUPIPE_MAIL_MAX bytes, or NULL if it is full. */
static inline void *gpupipe_mailbox_claim(struct gpupipe_mailbox *box,
					  size_t len)
{
	return gpupipe_mailbox_holds_at_most(
		       box, GPUPIPE_MAILBOX_BYTES - gpupipe_mail_span(len))
		       ? gpupipe_mail_at(box, box->position)->bytes
		       : NULL;
}

/*
 * Hands over what was claimed. The reader will look at the next line, where an
 * old payload could pass for a head; clearing it every time would cost a miss.
 */
static inline void gpupipe_mailbox_publish(struct gpupipe_mailbox *box,
					   size_t len)
{
	uint64_t next = box->position + gpupipe_mail_span(len);
	_Atomic uint64_t *next_head = &gpupipe_mail_at(box, next)->head;

	if (atomic_load_explicit(next_head, memory_order_relaxed) >> 32 ==
	    gpupipe_mail_stamp(next))
		atomic_store_explicit(next_head, 0, memory_order_relaxed);
	atomic_store_explicit(&gpupipe_mail_at(box, box->position)->head,
			      gpupipe_mail_stamp(box->position) << 32 | len,
			      memory_order_release);
	/* The next one is likely as long. */
	__builtin_prefetch(gpupipe_mail_at(box, 2 * next - box->position));
	box->position = next;
}

/* The oldest mail, aligned to 8 bytes, or NULL. It stays until it is popped. */
static inline const void *
gpupipe_mailbox_peek(const struct gpupipe_mailbox *box, size_t *len)
{
	struct gpupipe_mail *mail = gpupipe_mail_at(box, box->position);
	uint64_t head = atomic_load_explicit(&mail->head, memory_order_acquire);

	*len = gpupipe_min((uint32_t) head, GPUPIPE_MAIL_MAX);
	return head >> 32 == gpupipe_mail_stamp(box->position) ? mail->bytes
							       : NULL;
}

/* Its lines are in the writer's cache; this lets the misses overlap. */
static inline void gpupipe_mail_prefetch(const char *bytes, size_t len)
{
	size_t span = gpupipe_min(gpupipe_mail_span(len), 4 * GPUPIPE_KIB);

	for (size_t at = GPUPIPE_MAILBOX_LINE; at < span;
	     at += GPUPIPE_MAILBOX_LINE)
		__builtin_prefetch(bytes + at);
}

static inline void gpupipe_mailbox_pop(struct gpupipe_mailbox *box, size_t len)
{
	box->position += gpupipe_mail_span(len);
	atomic_store_explicit(&box->memory->read, box->position,
			      memory_order_release);
}

#endif
