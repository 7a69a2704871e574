/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "mpi/coll/arguments.h"
#include "mpi/coll/reduction.h"
#include "mpi/stage/bounce.h"
#include "mpi/stage/topology.h"
#include "mpi/type/datatype.h"
#include "mpi/util/fault.h"

/* The blocks of one buffer, as the program has described them. */
struct side {
	const struct gpupipe_call *call;
	struct gpupipe_arguments *arguments;
	struct gpupipe_access access;
	int count;
	/* Of a neighbourhood: each block's rank, and whether pairs are swapped.
	 */
	int *ranks;
	bool swapped;
};

static enum fi_gpupipe_coll_kind kind_of(const struct gpupipe_call *call)
{
	return call->entry->form->kind;
}

static bool reduces(const struct gpupipe_call *call)
{
	return call->entry->form->one_type;
}

static bool is_needed(const struct gpupipe_call *call, enum gpupipe_slot slot)
{
	const struct gpupipe_use *use = &call->entry->form->use[slot];

	if (kind_of(call) == FI_GPUPIPE_EXSCAN && slot == GPUPIPE_RECV)
		return call->group.rank || gpupipe_call_in_place(call);
	return gpupipe_call_at(call, use->read) ||
	       gpupipe_call_at(call, use->written);
}

static bool may_be_in_place(const struct gpupipe_call *call,
			    enum gpupipe_slot slot)
{
	enum fi_gpupipe_coll_kind kind = kind_of(call);
	enum gpupipe_slot other =
		slot == GPUPIPE_SEND ? GPUPIPE_RECV : GPUPIPE_SEND;

	if (call->group.inter || kind == FI_GPUPIPE_BROADCAST ||
	    kind == FI_GPUPIPE_NEIGHBORS ||
	    (slot == GPUPIPE_RECV) != (kind == FI_GPUPIPE_SCATTER))
		return false;
	return is_needed(call, other);
}

static bool counts_are_valid(const struct gpupipe_call *call,
			     const struct gpupipe_access *access)
{
	const struct gpupipe_operand *operand = &call->operand[access->slot];
	int counts = reduces(call) ? call->group.size
				   : call->group.peers[access->slot];

	if (!operand->counts)
		return operand->count >= 0;
	for (int i = 0; i < counts; i++) {
		MPI_Count count = gpupipe_call_count(call, access->slot, i);

		if (count < 0 || (count && operand->types &&
				  !gpupipe_type_ok(operand->types[i])))
			return false;
	}
	return true;
}

static bool is_null(const struct gpupipe_call *call,
		    const struct gpupipe_access *access)
{
	const struct gpupipe_operand *operand = &call->operand[access->slot];

	return !operand->addr && access->shape != GPUPIPE_TYPED &&
	       !gpupipe_type_first_byte(operand->type) &&
	       gpupipe_call_bytes(call, access);
}

static bool buffer_is_valid(const struct gpupipe_call *call,
			    enum gpupipe_slot slot)
{
	struct gpupipe_access access;

	if (!is_needed(call, slot) ||
	    (kind_of(call) == FI_GPUPIPE_NEIGHBORS && !call->group.peers[slot]))
		return true;
	if (call->operand[slot].addr == MPI_IN_PLACE)
		return may_be_in_place(call, slot);
	/* MPICH asks for no type here. */
	if (kind_of(call) == FI_GPUPIPE_BROADCAST && !call->operand[slot].count)
		return true;
	return gpupipe_call_access(call, slot, &access) &&
	       counts_are_valid(call, &access) && !is_null(call, &access);
}

bool gpupipe_arguments_valid(const struct gpupipe_call *call)
{
	if (call->group.inter && kind_of(call) >= FI_GPUPIPE_SCAN)
		return false;
	return (call->request || call->entry->timing == GPUPIPE_BLOCKING) &&
	       buffer_is_valid(call, GPUPIPE_SEND) &&
	       buffer_is_valid(call, GPUPIPE_RECV);
}

/*
 * Between groups, a rank with no part in a reduce need not know its type or
 * operation, and so may go another way than the rest. That does no harm to a
 * blocking call, but the MPI numbers the others.
 */
static bool may_go_apart(const struct gpupipe_call *call)
{
	return call->group.inter && kind_of(call) == FI_GPUPIPE_REDUCE &&
	       call->entry->timing != GPUPIPE_BLOCKING;
}

bool gpupipe_arguments_fit(const struct gpupipe_call *call,
			   struct gpupipe_arguments *arguments)
{
	struct fi_gpupipe_coll_args *args = &arguments->args;

	*arguments = (struct gpupipe_arguments){
		.args = {.kind = kind_of(call), .root = (size_t) call->root}};
	if (call->group.inter)
		args->root = call->root == MPI_ROOT
				     ? call->group.peers[GPUPIPE_SEND]
				     : call->group.size;
	return !reduces(call) ||
	       (!may_go_apart(call) &&
		gpupipe_reduction_find(call->operand[GPUPIPE_RECV].type,
				       call->op, &args->datatype, &args->op));
}

/* Nothing passes to or from MPI_PROC_NULL. */
static struct gpupipe_block block_of(const struct side *side, int index)
{
	const struct gpupipe_operand *operand =
		&side->call->operand[side->access.slot];
	struct gpupipe_block block = {(char *) operand->addr, operand->count,
				      operand->type};

	index ^= side->swapped;
	if (side->access.shape == GPUPIPE_BLOCKS)
		block.addr +=
			index * block.count * gpupipe_type_extent(block.type);
	else if (side->access.shape != GPUPIPE_BLOCK)
		block = gpupipe_call_block(side->call, &side->access, index);
	if (side->ranks && side->ranks[index] == MPI_PROC_NULL)
		block.count = 0;
	return block;
}

static size_t bytes_in(struct gpupipe_block block)
{
	return block.count ? block.count * gpupipe_type_size(block.type) : 0;
}

static int map(const struct side *side, const struct gpupipe_layout *layout,
	       unsigned int flags, struct iovec *range)
{
	const struct gpupipe_view_hooks *hooks = gpupipe_provider_hooks();
	struct gpupipe_mapped *mapped =
		&side->arguments->mapped[side->access.slot];
	void *address;
	int ret;

	if (!hooks)
		return gpupipe_fault(MPI_ERR_OTHER,
				     "the provider is of another release than "
				     "the companion");
	if (!mapped->addresses &&
	    !(mapped->addresses = calloc(side->count, sizeof(void *))))
		return gpupipe_fault_no_memory();
	ret = hooks->map(layout, range->iov_base,
			 flags | GPUPIPE_VIEW_LOADS_KERNEL, &address);
	if (!ret) {
		range->iov_base = mapped->addresses[mapped->count++] = address;
		return 0;
	}
	/* A run that has failed touches nothing, so any address will do. */
	range->iov_base = mapped;
	side->arguments->failure = ret;
	return 0;
}

/* Gives a block's bytes as one range, in the order in which they are sent. */
static int find_range(const struct side *side, struct gpupipe_block block,
		      bool plain, struct iovec *range)
{
	struct gpupipe_layout layout;
	struct gpupipe_type *type;
	int ret;

	*range = (struct iovec){block.addr, bytes_in(block)};
	if (plain || !range->iov_len)
		return 0;
	type = gpupipe_type_get(block.type);
	ret = type ? gpupipe_type_layout(type, block.count, &layout) : -1;
	if (!ret) {
		if (gpupipe_layout_dense(&layout) && !type->separate)
			range->iov_base = (void *) ((uintptr_t) block.addr +
						    layout.offset);
		else
			ret = map(side, &layout, gpupipe_type_view_flags(type),
				  range);
		gpupipe_layout_put(&layout);
	}
	gpupipe_type_put(type);
	return ret;
}

/* All blocks of a regular buffer are described together. */
static int find_ranges(const struct side *side, struct iovec *list,
		       struct fi_gpupipe_coll_buffer *buffer)
{
	const struct gpupipe_operand *operand =
		&side->call->operand[side->access.slot];
	bool plain = side->access.shape != GPUPIPE_TYPED &&
		     gpupipe_type_plain(operand->type);
	struct iovec all;
	int ret = 0;

	for (int i = 0; list && !ret && i < side->count; i++)
		ret = find_range(side, block_of(side, i), plain, &list[i]);
	if (list)
		return ret;
	ret = find_range(side, gpupipe_call_block(side->call, &side->access, 0),
			 plain, &all);
	buffer->buf = all.iov_base;
	buffer->len = all.iov_len / side->count;
	return ret;
}

/*
 * On a grid, what goes one way arrives from the other. That matters where both
 * neighbours in a dimension are the same rank.
 */
static int list_neighbors(struct side *side, uint32_t *ranks)
{
	const struct gpupipe_call *call = side->call;
	bool receives = side->access.slot == GPUPIPE_RECV;
	int kind;

	side->ranks = gpupipe_topology_neighbors(call->comm, receives);
	if (!side->ranks)
		return gpupipe_fault_no_memory();
	REAL(Topo_test)(call->comm, &kind);
	side->swapped = receives && kind == MPI_CART;
	for (int i = 0; i < side->count; i++) {
		int rank = side->ranks[i ^ side->swapped];

		ranks[i] = rank == MPI_PROC_NULL ? call->group.rank : rank;
	}
	return 0;
}

static const void *find_device(const struct gpupipe_call *call,
			       const struct gpupipe_access *access)
{
	return gpupipe_gpu_in_use() ? gpupipe_bounce_needed(call, access)
				    : NULL;
}

/* What the v forms receive is listed, so that less may arrive. */
static bool is_listed(const struct gpupipe_call *call, enum gpupipe_slot slot)
{
	return call->operand[slot].counts ||
	       (kind_of(call) == FI_GPUPIPE_SCATTER &&
		call->entry->form->use[GPUPIPE_SEND].shape == GPUPIPE_VECTOR);
}

static bool has_block_for_each(const struct gpupipe_call *call,
			       const struct gpupipe_access *access)
{
	return access->shape != GPUPIPE_BLOCK ||
	       kind_of(call) == FI_GPUPIPE_NEIGHBORS ||
	       (call->group.inter && kind_of(call) == FI_GPUPIPE_ALLGATHER);
}

/* For a collective that only moves data. */
static int describe(const struct gpupipe_call *call, enum gpupipe_slot slot,
		    struct gpupipe_arguments *arguments,
		    struct fi_gpupipe_coll_buffer *buffer)
{
	bool neighbors = kind_of(call) == FI_GPUPIPE_NEIGHBORS;
	struct side side = {call, arguments, .count = call->group.peers[slot]};
	struct iovec *list = NULL;
	/* Between groups, the members of our own have empty blocks. */
	int empty = 0, ret = 0;

	if (!side.count || !gpupipe_call_access(call, slot, &side.access))
		return 0;
	if (!has_block_for_each(call, &side.access))
		side.count = 1;
	else if (call->group.inter)
		empty = call->group.size;
	if (neighbors || empty || is_listed(call, slot)) {
		list = calloc(side.count + empty,
			      sizeof(*list) + sizeof(*buffer->ranks));
		if (!list)
			return gpupipe_fault_no_memory();
		buffer->blocks = arguments->lists[slot] = list;
		list += arguments->first_peer;
	}
	if (neighbors) {
		buffer->count = side.count;
		buffer->ranks = (uint32_t *) (list + side.count);
		ret = list_neighbors(&side, (uint32_t *) (list + side.count));
	}
	if (!arguments->on_device)
		arguments->on_device = find_device(call, &side.access);
	if (!ret)
		ret = find_ranges(&side, list, buffer);
	free(side.ranks);
	return ret;
}

static struct fi_gpupipe_coll_buffer
own_block(const struct fi_gpupipe_coll_buffer *all, int rank)
{
	if (all->blocks)
		return (struct fi_gpupipe_coll_buffer){
			.buf = all->blocks[rank].iov_base,
			.len = all->blocks[rank].iov_len};
	return (struct fi_gpupipe_coll_buffer){
		.buf = (char *) all->buf + rank * all->len, .len = all->len};
}

static int describe_moves(const struct gpupipe_call *call,
			  struct gpupipe_arguments *arguments)
{
	struct fi_gpupipe_coll_args *args = &arguments->args;
	int rank = call->group.rank;

	if (args->kind == FI_GPUPIPE_BROADCAST &&
	    gpupipe_call_at(call, GPUPIPE_AT_ROOT))
		return describe(call, GPUPIPE_RECV, arguments, &args->send);
	if (describe(call, GPUPIPE_SEND, arguments, &args->send) ||
	    describe(call, GPUPIPE_RECV, arguments, &args->recv))
		return -1;
	if (call->group.inter && args->kind == FI_GPUPIPE_ALLGATHER)
		args->kind = FI_GPUPIPE_ALLTOALL;
	if (call->group.inter)
		return 0;
	if (gpupipe_call_in_place(call) && is_needed(call, GPUPIPE_SEND))
		args->send = args->kind == FI_GPUPIPE_ALLTOALL
				     ? args->recv
				     : own_block(&args->recv, rank);
	else if (args->kind == FI_GPUPIPE_SCATTER &&
		 call->operand[GPUPIPE_RECV].addr == MPI_IN_PLACE)
		args->recv = own_block(&args->send, rank);
	return 0;
}

/* A pair of a value and a location is reduced with its padding. */
static int describe_reduction(const struct gpupipe_call *call,
			      struct gpupipe_arguments *arguments)
{
	const struct gpupipe_operand *recv = &call->operand[GPUPIPE_RECV];
	struct fi_gpupipe_coll_args *args = &arguments->args;
	size_t extent = gpupipe_type_extent(recv->type);
	bool sends = !gpupipe_call_in_place(call) && call->root != MPI_ROOT;
	char *at = (char *) call->operand[sends ? GPUPIPE_SEND : GPUPIPE_RECV]
			   .addr;
	struct iovec *list;

	args->send = (struct fi_gpupipe_coll_buffer){
		.buf = at, .len = recv->count * extent};
	args->recv = (struct fi_gpupipe_coll_buffer){.buf = (void *) recv->addr,
						     .len = args->send.len};
	if (gpupipe_gpu_in_use() && gpupipe_on_device(at))
		arguments->on_device = at;
	if (!recv->counts)
		return 0;
	list = calloc(call->group.size, sizeof(*list));
	if (!list)
		return gpupipe_fault_no_memory();
	for (int i = 0; i < call->group.size; i++) {
		list[i] = (struct iovec){
			at, gpupipe_call_count(call, GPUPIPE_RECV, i) * extent};
		at += list[i].iov_len;
	}
	args->send.blocks = arguments->lists[GPUPIPE_SEND] = list;
	args->recv.len = list[call->group.rank].iov_len;
	return 0;
}

int gpupipe_arguments_make(const struct gpupipe_call *call,
			   struct gpupipe_arguments *arguments)
{
	return reduces(call) ? describe_reduction(call, arguments)
			     : describe_moves(call, arguments);
}

int gpupipe_arguments_renew(const struct gpupipe_arguments *arguments)
{
	int ret = arguments->failure;

	for (int slot = GPUPIPE_SEND; slot <= GPUPIPE_RECV; slot++) {
		const struct gpupipe_mapped *mapped = &arguments->mapped[slot];

		for (int i = 0; !ret && i < mapped->count; i++)
			ret = gpupipe_view_renew(gpupipe_provider_hooks()->find(
				mapped->addresses[i], 0));
	}
	return ret;
}

void gpupipe_arguments_cleanup(struct gpupipe_arguments *arguments)
{
	for (int slot = GPUPIPE_SEND; slot <= GPUPIPE_RECV; slot++) {
		struct gpupipe_mapped *mapped = &arguments->mapped[slot];

		for (int i = 0; i < mapped->count; i++)
			gpupipe_provider_hooks()->unmap(mapped->addresses[i]);
		free(mapped->addresses);
		free(arguments->lists[slot]);
	}
}
