/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <sys/param.h>

#include "mpi/stage/call.h"
#include "mpi/stage/topology.h"
#include "mpi/type/datatype.h"
#include "mpi/util/fault.h"

static bool describe_group(struct gpupipe_call *call)
{
	struct gpupipe_group *group = &call->group;
	int inter, peers;

	if (!gpupipe_comm_ok(call->comm) ||
	    REAL(Comm_test_inter)(call->comm, &inter))
		return false;

	REAL(Comm_rank)(call->comm, &group->rank);
	REAL(Comm_size)(call->comm, &group->size);
	peers = group->size;
	if (inter)
		REAL(Comm_remote_size)(call->comm, &peers);
	group->inter = inter;
	group->peers[GPUPIPE_SEND] = peers;
	group->peers[GPUPIPE_RECV] = peers;
	return true;
}

static bool root_ok(const struct gpupipe_call *call)
{
	if (call->root == MPI_ROOT || call->root == MPI_PROC_NULL)
		return call->group.inter;
	return call->root >= 0 && call->root < call->group.peers[GPUPIPE_SEND];
}

static void share_type(struct gpupipe_call *call, enum gpupipe_slot slot)
{
	const struct gpupipe_operand *recv = &call->operand[GPUPIPE_RECV];

	call->operand[slot].count = recv->count;
	call->operand[slot].counts = recv->counts;
	call->operand[slot].type = recv->type;
}

bool gpupipe_call_prepare(struct gpupipe_call *call)
{
	const struct gpupipe_form *form = call->entry->form;
	int *peers = call->group.peers;

	if (form->one_type) {
		share_type(call, GPUPIPE_SEND);
		share_type(call, GPUPIPE_COMPARE);
	}

	switch (form->scope) {
	case GPUPIPE_GROUP:
		return describe_group(call) && root_ok(call);
	case GPUPIPE_NEIGHBORS:
		return describe_group(call) &&
		       gpupipe_topology_degrees(call->comm,
						&peers[GPUPIPE_RECV],
						&peers[GPUPIPE_SEND]);
	case GPUPIPE_WINDOW:
		return gpupipe_win_ok(call->win) &&
		       call->target != MPI_PROC_NULL;
	default:
		return true;
	}
}

bool gpupipe_call_at(const struct gpupipe_call *call, enum gpupipe_ranks ranks)
{
	const struct gpupipe_group *group = &call->group;
	bool root = call->root == (group->inter ? MPI_ROOT : group->rank);

	switch (ranks) {
	case GPUPIPE_EVERYWHERE:
		return true;
	case GPUPIPE_AT_ROOT:
		return root;
	case GPUPIPE_AT_MEMBERS:
		return call->root >= 0;
	case GPUPIPE_AT_OTHERS:
		return call->root >= 0 && !root;
	default:
		return false;
	}
}

bool gpupipe_call_has_root(const struct gpupipe_call *call)
{
	enum fi_gpupipe_coll_kind kind = call->entry->form->kind;

	return kind == FI_GPUPIPE_BROADCAST || kind == FI_GPUPIPE_GATHER ||
	       kind == FI_GPUPIPE_SCATTER || kind == FI_GPUPIPE_REDUCE;
}

bool gpupipe_call_in_place(const struct gpupipe_call *call)
{
	return call->operand[GPUPIPE_SEND].addr == MPI_IN_PLACE;
}

MPI_Count gpupipe_call_count(const struct gpupipe_call *call,
			     enum gpupipe_slot slot, int index)
{
	const void *counts = call->operand[slot].counts;

	return call->entry->large ? ((const MPI_Count *) counts)[index]
				  : ((const int *) counts)[index];
}

MPI_Count gpupipe_call_position(const struct gpupipe_call *call)
{
	if (call->entry->large)
		return *(const MPI_Count *) call->position;
	if (call->entry->form->external)
		return *(const MPI_Aint *) call->position;
	return *(const int *) call->position;
}

void gpupipe_call_set_position(const struct gpupipe_call *call,
			       MPI_Count position)
{
	if (call->entry->large)
		*(MPI_Count *) call->position = position;
	else
		*(int *) call->position = (int) position;
}

bool gpupipe_call_has_wide_displacements(const struct gpupipe_call *call,
					 const struct gpupipe_access *access)
{
	return call->entry->large ||
	       (access->shape == GPUPIPE_TYPED &&
		call->entry->form->scope == GPUPIPE_NEIGHBORS);
}

MPI_Aint gpupipe_call_displacement(const struct gpupipe_call *call,
				   const struct gpupipe_access *access,
				   int index)
{
	const void *displs = call->operand[access->slot].displs;

	return gpupipe_call_has_wide_displacements(call, access)
		       ? ((const MPI_Aint *) displs)[index]
		       : ((const int *) displs)[index];
}

/* The most of a packed buffer that the call's other buffer can account for. */
static MPI_Count packed_len(const struct gpupipe_call *call,
			    enum gpupipe_slot slot)
{
	const struct gpupipe_operand *data =
		&call->operand[slot == GPUPIPE_SEND ? GPUPIPE_RECV
						    : GPUPIPE_SEND];
	MPI_Count len;

	if (!gpupipe_type_ok(data->type))
		return -1;

	/* No type is more than twice as wide in external32. */
	len = data->count * (MPI_Count) gpupipe_type_size(data->type) *
	      (call->entry->form->external ? 2 : 1);
	return MIN(len,
		   call->operand[slot].count - gpupipe_call_position(call));
}

struct gpupipe_block gpupipe_call_block(const struct gpupipe_call *call,
					const struct gpupipe_access *access,
					int index)
{
	enum gpupipe_slot slot = access->slot;
	const struct gpupipe_operand *op = &call->operand[slot];
	struct gpupipe_block block = {(char *) op->addr, op->count, op->type};

	switch (access->shape) {
	case GPUPIPE_ELEMENT:
		block.count = 1;
		break;
	case GPUPIPE_BLOCKS:
		block.count *= call->group.peers[slot];
		break;
	case GPUPIPE_PARTITIONS:
		block.count *= call->partitions > 0 ? call->partitions : 0;
		break;
	case GPUPIPE_VECTOR:
		block.count = gpupipe_call_count(call, slot, index);
		block.addr += gpupipe_call_displacement(call, access, index) *
			      gpupipe_type_extent(op->type);
		break;
	case GPUPIPE_TYPED:
		block.count = gpupipe_call_count(call, slot, index);
		block.addr += gpupipe_call_displacement(call, access, index);
		block.type = op->types[index];
		break;
	case GPUPIPE_ALL_BLOCKS:
		block.count *= call->group.size;
		break;
	case GPUPIPE_ALL_COUNTS:
		block.count = 0;
		for (int i = 0; i < call->group.size; i++)
			block.count += gpupipe_call_count(call, slot, i);
		break;
	case GPUPIPE_OWN_COUNT:
		block.count = gpupipe_call_count(call, slot, call->group.rank);
		break;
	case GPUPIPE_PACKED:
		block.addr += gpupipe_call_position(call);
		block.count = packed_len(call, slot);
		block.type = MPI_BYTE;
		break;
	default:
		break;
	}
	if (!gpupipe_type_ok(block.type) || block.count < 0)
		block.count = 0;
	return block;
}

size_t gpupipe_call_bytes(const struct gpupipe_call *call,
			  const struct gpupipe_access *access)
{
	size_t bytes = 0;

	for (int i = 0; i < access->blocks; i++) {
		struct gpupipe_block block =
			gpupipe_call_block(call, access, i);

		if (block.count)
			bytes += block.count * gpupipe_type_size(block.type);
	}
	return bytes;
}

static bool arguments_ok(const struct gpupipe_call *call,
			 const struct gpupipe_access *access)
{
	const struct gpupipe_operand *op = &call->operand[access->slot];

	switch (access->shape) {
	case GPUPIPE_TYPED:
		return op->counts && op->displs && op->types;
	case GPUPIPE_VECTOR:
		return op->counts && op->displs && gpupipe_type_ok(op->type);
	case GPUPIPE_ALL_COUNTS:
	case GPUPIPE_OWN_COUNT:
		return op->counts && gpupipe_type_ok(op->type);
	case GPUPIPE_PACKED:
		return call->position && gpupipe_call_position(call) >= 0;
	default:
		return gpupipe_type_ok(op->type);
	}
}

/* In place, the receive buffer holds the input too, in the input's shape. */
static void take_input(const struct gpupipe_call *call,
		       struct gpupipe_access *access)
{
	const struct gpupipe_form *form = call->entry->form;

	access->read = true;
	if (form->one_type)
		access->shape = form->use[GPUPIPE_SEND].shape;
}

bool gpupipe_call_access(const struct gpupipe_call *call,
			 enum gpupipe_slot slot, struct gpupipe_access *access)
{
	const struct gpupipe_form *form = call->entry->form;
	const struct gpupipe_use *use = &form->use[slot];

	if (use->shape == GPUPIPE_UNUSED ||
	    call->operand[slot].addr == MPI_IN_PLACE)
		return false;

	access->slot = slot;
	access->shape = use->shape;
	access->written = gpupipe_call_at(call, use->written);
	access->read = gpupipe_call_at(call, use->read) ||
		       (access->written && use->partial);
	if (slot == GPUPIPE_RECV && access->written &&
	    gpupipe_call_in_place(call))
		take_input(call, access);

	access->blocks = access->shape == GPUPIPE_VECTOR ||
					 access->shape == GPUPIPE_TYPED
				 ? call->group.peers[slot]
				 : 1;
	return (access->read || access->written) && arguments_ok(call, access);
}

int gpupipe_call_raise(const struct gpupipe_call *call)
{
	const char *name = call->entry->name;

	switch (call->entry->form->scope) {
	case GPUPIPE_WINDOW:
		return gpupipe_fault_raise_win(name, call->win);
	case GPUPIPE_FILE:
		return gpupipe_fault_raise_file(name, call->file);
	default:
		return gpupipe_fault_raise(name, call->comm);
	}
}
