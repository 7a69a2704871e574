/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "mpi/stage/pass.h"
#include "mpi/type/datatype.h"
#include "mpi/util/fault.h"
#include "mpi/util/settings.h"

/* MPICH's CPU copies short partitioned messages, and those to the same rank. */
#define PASSES_EVERY_MESSAGE (gpupipe_mpi->family == GPUPIPE_MPI_OPEN_MPI)
#define MPICH_EAGER_MAX (16 << 10)

/* A message handle does not tell its source, so this holds for all of them. */
static atomic_bool probed_self;

bool gpupipe_is_self(MPI_Comm comm, int peer)
{
	int rank;

	if (!gpupipe_comm_ok(comm))
		return false;
	REAL(Comm_rank)(comm, &rank);
	return peer == rank && gpupipe_comm_is_intra(comm);
}

bool gpupipe_pass_note_probe(MPI_Comm comm, int source)
{
	if (!gpupipe_is_self(comm, source))
		return false;
	probed_self = true;
	return true;
}

static bool may_meet_self(const struct gpupipe_call *call,
			  enum gpupipe_slot slot)
{
	int peer = call->operand[slot].peer;

	if (call->message)
		return probed_self;
	return peer == MPI_ANY_SOURCE || gpupipe_is_self(call->comm, peer);
}

/* Only MPICH leaves the origin alone, for these windows and targets. */
static bool window_passes(const struct gpupipe_call *call)
{
	int *flavor, found = 0, rank;
	MPI_Group group;

	if (gpupipe_mpi->family != GPUPIPE_MPI_MPICH ||
	    !gpupipe_passes(GPUPIPE_TRAFFIC_WINDOWS) ||
	    !gpupipe_type_ok(call->target_type) ||
	    !gpupipe_type_plain(call->target_type))
		return false;

	REAL(Win_get_attr)(call->win, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
	if (!found || *flavor != MPI_WIN_FLAVOR_CREATE ||
	    REAL(Win_get_group)(call->win, &group))
		return false;
	REAL(Group_rank)(group, &rank);
	REAL(Group_free)(&group);
	return rank != call->target;
}

static bool partitions_pass(const struct gpupipe_call *call,
			    const struct gpupipe_access *access)
{
	return gpupipe_mpi->family == GPUPIPE_MPI_MPICH &&
	       gpupipe_passes(GPUPIPE_TRAFFIC_PARTITIONS) &&
	       gpupipe_call_bytes(call, access) > MPICH_EAGER_MAX;
}

static bool route_passes(const struct gpupipe_call *call,
			 const struct gpupipe_access *access)
{
	if (!call->entry->form->use[access->slot].passes ||
	    !gpupipe_passes(GPUPIPE_TRAFFIC_MESSAGES))
		return false;

	switch (call->entry->form->scope) {
	case GPUPIPE_PAIR:
		return PASSES_EVERY_MESSAGE ||
		       ((!call->partitions || partitions_pass(call, access)) &&
			!may_meet_self(call, access->slot));
	case GPUPIPE_WINDOW:
		return window_passes(call);
	default:
		return false;
	}
}

static bool with_self(const struct gpupipe_call *call, enum gpupipe_slot slot)
{
	return call->entry->form->scope == GPUPIPE_PAIR &&
	       gpupipe_is_self(call->comm, call->operand[slot].peer);
}

bool gpupipe_sends_to_self(const struct gpupipe_call *call)
{
	const struct gpupipe_use *use = call->entry->form->use;

	return (use[GPUPIPE_SEND].read || use[GPUPIPE_RECV].read) &&
	       with_self(call, GPUPIPE_SEND);
}

bool gpupipe_receives_from_self(const struct gpupipe_call *call)
{
	return call->entry->form->use[GPUPIPE_RECV].written &&
	       with_self(call, GPUPIPE_RECV);
}

bool gpupipe_pass_messages_to_self(void)
{
	return PASSES_EVERY_MESSAGE && gpupipe_passes(GPUPIPE_TRAFFIC_MESSAGES);
}

/* Partitions and messages to this rank follow the default stream, as views. */
bool gpupipe_pass_as_is(const struct gpupipe_call *call,
			const struct gpupipe_access *access)
{
	return !call->partitions && route_passes(call, access) &&
	       gpupipe_type_plain(call->operand[access->slot].type) &&
	       !with_self(call, access->slot);
}

bool gpupipe_pass_message(MPI_Comm comm, int peer, MPI_Datatype type)
{
	return gpupipe_comm_ok(comm) && gpupipe_type_ok(type) &&
	       gpupipe_passes(GPUPIPE_TRAFFIC_MESSAGES) &&
	       (PASSES_EVERY_MESSAGE || peer != MPI_ANY_SOURCE) &&
	       gpupipe_type_plain(type) && !gpupipe_is_self(comm, peer);
}

bool gpupipe_pass_as_view(const struct gpupipe_call *call,
			  const struct gpupipe_access *access,
			  unsigned int *flags)
{
	const struct gpupipe_form *form = call->entry->form;
	const struct gpupipe_operand *operand = &call->operand[access->slot];
	bool is_message = form->scope == GPUPIPE_PAIR;

	if (access->shape == GPUPIPE_VECTOR ||
	    !form->use[access->slot].passes || !gpupipe_provider_views())
		return false;
	/* The sender's MPICH decides whether partitions are read or copied. */
	if (route_passes(call, access))
		*flags = call->partitions && access->written &&
					 !PASSES_EVERY_MESSAGE
				 ? GPUPIPE_VIEW_BACKED
				 : 0;
	else if (form->by_status && access->written &&
		 (call->message || operand->peer == MPI_ANY_SOURCE))
		*flags = GPUPIPE_VIEW_BACKED;
	else
		return false;

	if (gpupipe_mpi_settings()->follow_default)
		*flags |= *flags || !is_message || call->partitions ||
					  with_self(call, access->slot)
				  ? GPUPIPE_VIEW_FOLLOWS
				  : GPUPIPE_BOUNCE_GAPS_FOLLOW;
	if (is_message)
		*flags |= GPUPIPE_VIEW_DEFERS_INJECT;
	if (call->partitions)
		*flags |= GPUPIPE_VIEW_POSTED_LATE;
	*flags |= GPUPIPE_VIEW_LOADS_KERNEL;
	return true;
}

const void *gpupipe_pass_must_follow(const struct gpupipe_call *call,
				     const struct gpupipe_access *access)
{
	enum gpupipe_scope scope = call->entry->form->scope;

	if (call->entry->timing == GPUPIPE_PERSISTENT ||
	    scope == GPUPIPE_WINDOW || scope == GPUPIPE_PAIR)
		return NULL;
	return gpupipe_bounce_needed(call, access);
}

const struct gpupipe_view_hooks *gpupipe_pass_begin(bool lazy)
{
	const struct gpupipe_view_hooks *views;

	if (!gpupipe_counters.mapped_calls)
		return NULL;
	views = gpupipe_provider_hooks();
	views->posts_begin(lazy);
	return views;
}
