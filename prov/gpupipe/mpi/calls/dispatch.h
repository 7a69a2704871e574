/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#ifndef GPUPIPE_MPI_DISPATCH_H
#define GPUPIPE_MPI_DISPATCH_H

#include "mpi/stage/defer.h"
#include "mpi/stage/orphan.h"
#include "mpi/stage/pass.h"
#include "mpi/window/window.h"
#include "util/base.h"

static inline bool gpupipe_form_is_collective(const struct gpupipe_form *form)
{
	return form->scope == GPUPIPE_GROUP || form->scope == GPUPIPE_NEIGHBORS;
}

/* Ranks without a GPU take part in these, if others have one. */
static inline bool gpupipe_form_is_shared(const struct gpupipe_form *form)
{
	return gpupipe_form_is_collective(form) ||
	       (form->scope == GPUPIPE_WINDOW && gpupipe_window_count);
}

GPUPIPE_INLINE bool gpupipe_slot_passes(const struct gpupipe_call *call,
					enum gpupipe_slot slot)
{
	const struct gpupipe_use *use = &call->entry->form->use[slot];
	const struct gpupipe_operand *operand = &call->operand[slot];

	return use->shape == GPUPIPE_UNUSED ||
	       (use->shape == GPUPIPE_BLOCK && use->passes &&
		gpupipe_pass_message(call->comm, operand->peer, operand->type));
}

/*
 * Whether it is an ordinary message, which needs no dispatching. Inlined, this
 * reads the call's own arguments, and the structure is never filled in.
 */
GPUPIPE_INLINE bool gpupipe_call_passes(const struct gpupipe_call *call)
{
	return call->entry->form->scope == GPUPIPE_PAIR &&
	       !gpupipe_stream_comms_seen && !gpupipe_deferred_to_self() &&
	       gpupipe_slot_passes(call, GPUPIPE_SEND) &&
	       gpupipe_slot_passes(call, GPUPIPE_RECV);
}

/* Carries out the call, and returns its MPI error code. */
int gpupipe_dispatch(struct gpupipe_call *call);

/* The same, if it is a message or an enqueue call where ranks have a CUDA
 * stream. */
bool gpupipe_stream_call_try(struct gpupipe_call *call, int *error);

#endif
