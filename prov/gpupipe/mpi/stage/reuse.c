/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <string.h>

#include "mpi/stage/pass.h"
#include "mpi/stage/reuse.h"
#include "mpi/type/datatype.h"

#define KEPT_MAX 2048

static struct gpupipe_job *kept[KEPT_MAX];

static bool uses(const struct gpupipe_entry *entry, enum gpupipe_slot slot)
{
	return entry->form->use[slot].shape != GPUPIPE_UNUSED;
}

/* A list is not kept, since its table should go with its type. */
static bool label_buffer(struct gpupipe_label *label,
			 const struct gpupipe_call *call,
			 enum gpupipe_slot slot)
{
	const struct gpupipe_operand *operand = &call->operand[slot];
	struct gpupipe_type *type = gpupipe_type_recent(operand->type);

	if (!type || type->layout.table || operand->peer < 0 ||
	    !call->entry->form->use[slot].passes)
		return false;
	label->buffers[slot] = (struct gpupipe_buffer_label){
		operand->addr, operand->count, type->number,
		gpupipe_is_self(call->comm, operand->peer)};
	return true;
}

static bool make_label(struct gpupipe_label *label,
		       const struct gpupipe_call *call)
{
	const struct gpupipe_entry *entry = call->entry;

	*label = (struct gpupipe_label){.entry = entry};
	return entry->form->scope == GPUPIPE_PAIR &&
	       entry->timing != GPUPIPE_PERSISTENT && !call->message &&
	       !call->scratch && gpupipe_calls_are_serial() &&
	       (!uses(entry, GPUPIPE_SEND) ||
		label_buffer(label, call, GPUPIPE_SEND)) &&
	       (!uses(entry, GPUPIPE_RECV) ||
		label_buffer(label, call, GPUPIPE_RECV));
}

static struct gpupipe_job **place_of(const struct gpupipe_label *label)
{
	const struct gpupipe_buffer_label *send = &label->buffers[GPUPIPE_SEND],
					  *recv = &label->buffers[GPUPIPE_RECV];

	return &kept[gpupipe_hash((uintptr_t) send->addr +
					  3 * (uintptr_t) recv->addr,
				  (send->type << 48) + (recv->type << 32)) %
		     KEPT_MAX];
}

struct gpupipe_job *gpupipe_reuse_take(struct gpupipe_call *call)
{
	struct gpupipe_job **place, *job;
	struct gpupipe_label label;

	if (!make_label(&label, call))
		return NULL;
	place = place_of(&label);
	job = *place;
	if (!job || memcmp(&job->label, &label, sizeof(label)) != 0 ||
	    !gpupipe_bounce_lasts(&job->bounce[GPUPIPE_SEND]) ||
	    !gpupipe_bounce_lasts(&job->bounce[GPUPIPE_RECV]))
		return NULL;
	*place = NULL;
	for (int slot = GPUPIPE_SEND; slot <= GPUPIPE_RECV; slot++)
		gpupipe_bounce_reuse(&job->bounce[slot], call, slot);
	return job;
}

void gpupipe_reuse_label(struct gpupipe_job *job,
			 const struct gpupipe_call *call)
{
	if (!make_label(&job->label, call))
		job->label.entry = NULL;
}

struct gpupipe_job *gpupipe_reuse_keep(struct gpupipe_job *job)
{
	struct gpupipe_job **place, *evicted;

	if (!job->label.entry || job->one_shot || !gpupipe_calls_are_serial())
		return job;
	for (int slot = GPUPIPE_SEND; slot <= GPUPIPE_RECV; slot++) {
		if (uses(job->entry, slot) && !job->bounce[slot].reusable)
			return job;
	}
	gpupipe_bounce_let_go(&job->bounce[GPUPIPE_RECV]);
	place = place_of(&job->label);
	evicted = *place;
	*place = job;
	return evicted;
}
