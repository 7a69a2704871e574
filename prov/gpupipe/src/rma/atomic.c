/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "rma/atomic.h"
#include "gpu/reduce/reduction.h"
#include "request/devices.h"
#include "rma/atomic_op.h"

#define BATCH_MAX 64
#define SCRATCH_SIZE (16UL * GPUPIPE_OP_ATOMIC_MAX)
#define SLOT_ALIGN 32

/* A range of an operation that the CPU cannot change in place. */
struct part {
	struct gpupipe_list link;
	struct gpupipe_request *request;
	const struct gpupipe_segment *segment;
	/* Into the operands and the results. */
	size_t offset;
	bool is_last;
	/* Parts on the same bytes share the first one's slot. */
	struct part *owner;
	char *slot;
	bool changed;
	struct gpupipe_copy copy;
};

struct bounds {
	uintptr_t low, high;
};

static size_t payload_len_for(const struct gpupipe_wire_target *target,
			      size_t len)
{
	if (target->op == FI_ATOMIC_READ)
		return 0;
	return target->form == GPUPIPE_ATOMIC_COMPARE ? 2 * len : len;
}

bool gpupipe_atomic_well_formed(const struct gpupipe_wire_target *target,
				size_t len, size_t payload_len)
{
	const struct gpupipe_wire_range *ranges = (const void *) (target + 1);

	if (!gpupipe_atomic_valid(target->form, target->datatype, target->op) ||
	    len > GPUPIPE_OP_ATOMIC_MAX)
		return false;
	for (unsigned int i = 0; i < target->count; i++) {
		if (ranges[i].len % gpupipe_atomic_size(target->datatype))
			return false;
	}
	return payload_len == payload_len_for(target, len);
}

/* Applies the part of the operation that starts offset bytes in. */
static void apply(const struct gpupipe_request *request, const char *payload,
		  void *memory, size_t offset, size_t len)
{
	const struct gpupipe_wire_target *atomic = &request->target.atomic;
	const char *compare = atomic->form == GPUPIPE_ATOMIC_COMPARE
				      ? payload + request->buffer.len + offset
				      : NULL;
	const char *operand =
		atomic->op == FI_ATOMIC_READ ? NULL : payload + offset;
	char *result = request->heap ? (char *) request->heap + offset : NULL;

	gpupipe_atomic_apply(atomic->datatype, atomic->op, memory, operand,
			     compare, result,
			     len / gpupipe_atomic_size(atomic->datatype));
}

/* Scratch memory is ours alone, so it needs no atomic instructions. */
static void apply_in_scratch(const struct part *part, char *slot)
{
	const struct gpupipe_request *request = part->request;
	const struct gpupipe_wire_target *atomic = &request->target.atomic;
	size_t len = part->segment->len;
	char *payload = (char *) request->heap + request->buffer.len;
	enum gpupipe_reduction reduction =
		gpupipe_reduction_of(atomic->datatype, atomic->op);

	if (!reduction && atomic->op != FI_ATOMIC_WRITE) {
		apply(request, payload, slot, part->offset, len);
		return;
	}
	if (atomic->form != GPUPIPE_ATOMIC_WRITE)
		memcpy((char *) request->heap + part->offset, slot, len);
	payload += part->offset;
	if (reduction)
		gpupipe_reduce_on_host(
			reduction,
			&(struct gpupipe_operands){.len = len,
						   .sources = 2,
						   .from = {slot, payload},
						   .to = {slot}});
	else
		memcpy(slot, payload, len);
}

static void advance(struct gpupipe_domain *domain);

static void copied(struct gpupipe_copy *copy)
{
	struct gpupipe_domain *domain =
		gpupipe_container(copy, struct part, copy)->request->domain;

	domain->atomics.copying--;
	advance(domain);
}

static void copy_slot(struct part *part, bool into_slot)
{
	struct gpupipe_domain *domain = part->request->domain;
	struct gpupipe_span span = {.base = part->slot,
				    .len = part->segment->len,
				    .mapped_in = gpupipe_pin_context(
					    &domain->atomics.scratch->pin)};

	gpupipe_copy_init(&part->copy, copied);
	gpupipe_buffer_copy(&part->request->buffer, part->offset, &span,
			    into_slot, domain->copier, &part->copy);
	domain->atomics.copying += part->copy.pending != 0;
}

/* A view's addresses say nothing of where its bytes lie. */
static struct bounds bounds_of(const struct gpupipe_segment *segment)
{
	uintptr_t base = (uintptr_t) segment->base;

	return segment->view ? (struct bounds){0, UINTPTR_MAX}
			     : (struct bounds){base, base + segment->len};
}

static bool overlap(struct bounds a, struct bounds b)
{
	return a.low < b.high && b.low < a.high;
}

/*
 * The part that has the slot for its bytes; NULL if it has to wait. The bounds
 * of the whole batch spare the rows of a layout a search.
 */
static struct part *owner_for(struct gpupipe_device_atomics *atomics,
			      struct part *part, struct bounds *all)
{
	const struct gpupipe_segment *own = part->segment;
	struct bounds bounds = bounds_of(own);
	bool is_apart = !overlap(bounds, *all);
	struct part *other;

	all->low = gpupipe_min(all->low, bounds.low);
	all->high = gpupipe_max(all->high, bounds.high);
	if (is_apart)
		return part;
	gpupipe_list_foreach(&atomics->batch, other, link) {
		if (!overlap(bounds, bounds_of(other->segment)))
			continue;
		return own->base == other->segment->base &&
				       own->len == other->segment->len
			       ? other
			       : NULL;
	}
	return part;
}

/* Takes a batch off the queue, in order, and copies its memory out. */
static void load_batch(struct gpupipe_device_atomics *atomics)
{
	struct bounds all = {UINTPTR_MAX, 0};
	size_t used = 0, operations = 0;
	struct part *part;

	gpupipe_list_foreach_safe(&atomics->queue, part, link) {
		if (operations == BATCH_MAX ||
		    used + part->segment->len > SCRATCH_SIZE ||
		    !(part->owner = owner_for(atomics, part, &all)))
			break;
		gpupipe_list_remove(&part->link);
		gpupipe_list_append(&atomics->batch, &part->link);
		operations += part->is_last;
		if (part->owner != part)
			continue;
		part->slot = atomics->scratch->base + used;
		used += gpupipe_round_up(part->segment->len, SLOT_ALIGN);
		copy_slot(part, true);
	}
}

static void note_failed_copies(struct gpupipe_device_atomics *atomics)
{
	struct part *part;

	gpupipe_list_foreach(&atomics->batch, part, link)
		gpupipe_request_fail(part->request, part->owner->copy.err);
}

static void store_batch(struct gpupipe_device_atomics *atomics)
{
	struct part *part;

	note_failed_copies(atomics);
	gpupipe_list_foreach(&atomics->batch, part, link) {
		if (part->request->err)
			continue;
		apply_in_scratch(part, part->owner->slot);
		part->owner->changed |= part->request->target.modifies;
	}
	gpupipe_list_foreach(&atomics->batch, part, link) {
		if (part->changed)
			copy_slot(part, false);
	}
}

static void end_batch(struct gpupipe_device_atomics *atomics)
{
	note_failed_copies(atomics);
	while (!gpupipe_list_empty(&atomics->batch)) {
		struct part *part =
			gpupipe_list_pop(&atomics->batch, struct part, link);
		struct gpupipe_request *request = part->request;

		if (!part->is_last)
			continue;
		request->target.applied(request);
		gpupipe_request_unref(request);
	}
}

static void advance(struct gpupipe_domain *domain)
{
	struct gpupipe_device_atomics *atomics = &domain->atomics;

	while (!atomics->copying) {
		if (atomics->storing) {
			end_batch(atomics);
			atomics->storing = false;
		} else if (!gpupipe_list_empty(&atomics->batch)) {
			atomics->storing = true;
			store_batch(atomics);
		} else if (!gpupipe_list_empty(&atomics->queue)) {
			load_batch(atomics);
		} else {
			return;
		}
	}
}

/* The heap holds the old values, then the payload, then room for the parts. */
static int prepare_parts(struct gpupipe_request *request,
			 const struct gpupipe_arrival *arrival,
			 struct part **parts)
{
	struct gpupipe_domain *domain = request->domain;
	size_t size = gpupipe_round_up(request->buffer.len + arrival->len,
				       _Alignof(struct part));
	struct gpupipe_gpu *gpu;
	int ret = gpupipe_devices_prepare(request, &request->buffer, &gpu);

	if (ret)
		return ret;
	if (!domain->atomics.scratch &&
	    !(domain->atomics.scratch = gpupipe_block_alloc(SCRATCH_SIZE)))
		return -FI_ENOMEM;
	request->heap = malloc(size + request->buffer.count * sizeof(**parts));
	if (!request->heap)
		return -FI_ENOMEM;
	if (gpu)
		gpupipe_devices_pin(request->peer->endpoint,
				    domain->atomics.scratch, gpu);
	memcpy((char *) request->heap + request->buffer.len, arrival->payload,
	       arrival->len);
	*parts = (struct part *) ((char *) request->heap + size);
	return 0;
}

/* Host ranges are changed at once. Returns the last that is queued, or NULL. */
static struct part *apply_or_queue(struct gpupipe_request *request,
				   const char *payload, struct part *room)
{
	const struct gpupipe_segment *segment = request->buffer.segments;
	struct part *last = NULL;

	for (size_t offset = 0; offset < request->buffer.len;
	     offset += segment++->len) {
		if (!room || (segment->memory.kind == GPUPIPE_MEMORY_HOST &&
			      !segment->view)) {
			apply(request, payload, segment->base, offset,
			      segment->len);
			continue;
		}
		last = room++;
		*last = (struct part){.request = request,
				      .segment = segment,
				      .offset = offset};
		gpupipe_list_append(&request->domain->atomics.queue,
				    &last->link);
	}
	return last;
}

void gpupipe_atomic_start(struct gpupipe_request *request,
			  const struct gpupipe_arrival *arrival,
			  void (*applied)(struct gpupipe_request *))
{
	size_t len = request->buffer.len;
	struct part *parts = NULL, *last = NULL;
	int ret = 0;

	request->target.atomic = *arrival->target;
	request->target.applied = applied;
	if (request->buffer.has_device)
		ret = prepare_parts(request, arrival, &parts);
	else if (len && arrival->target->form != GPUPIPE_ATOMIC_WRITE &&
		 !(request->heap = malloc(len)))
		ret = -FI_ENOMEM;
	if (!ret)
		last = apply_or_queue(request, arrival->payload, parts);
	if (!last) {
		gpupipe_request_fail(request, ret);
		applied(request);
		return;
	}
	last->is_last = true;
	gpupipe_request_ref(request);
	advance(request->domain);
}
