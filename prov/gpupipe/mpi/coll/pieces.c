/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <sys/param.h>

#include "mpi/coll/pieces.h"
#include "mpi/endpoint/endpoint.h"
#include "mpi/stage/device.h"
#include "mpi/type/datatype.h"
#include "mpi/util/fault.h"
#include "mpi/util/settings.h"
#include "util/base.h"

#define PIECE (2 * GPUPIPE_MIB)
/* One is loaded, one reduced and one stored. */
#define SLOTS 3

struct pipeline {
	const struct gpupipe_call *call;
	/* Of this process alone. Its allgather is a copy that does not block.
	 */
	struct fid_mc *group;
	struct gpupipe_host host;
	/* Each slot has room for an input and a result, and one copy under way.
	 */
	size_t room;
	struct gpupipe_operation copies[SLOTS];
	bool gets_result;
	int err;
};

static MPI_Count per_piece(const struct gpupipe_call *call)
{
	return MAX(PIECE / gpupipe_type_size(call->operand[GPUPIPE_RECV].type),
		   1);
}

bool gpupipe_pieces_suit(const struct gpupipe_call *call)
{
	const struct gpupipe_operand *recv = &call->operand[GPUPIPE_RECV];

	/* Some ranks are then not told the length. */
	if (call->group.inter && gpupipe_call_has_root(call))
		return false;
	return call->entry->timing == GPUPIPE_BLOCKING &&
	       call->entry->form->one_type &&
	       call->entry->form->kind != FI_GPUPIPE_REDUCE_SCATTER &&
	       gpupipe_type_ok(recv->type) && gpupipe_type_size(recv->type) &&
	       recv->count > 2 * per_piece(call);
}

static size_t count_pieces(const struct gpupipe_call *call)
{
	return howmany(call->operand[GPUPIPE_RECV].count, per_piece(call));
}

static struct gpupipe_call piece_of(const struct gpupipe_call *call,
				    size_t index)
{
	MPI_Count first = (MPI_Count) index * per_piece(call);
	struct gpupipe_call piece = *call;

	for (int slot = GPUPIPE_SEND; slot <= GPUPIPE_RECV; slot++) {
		struct gpupipe_operand *operand = &piece.operand[slot];

		operand->count = MIN(operand->count - first, per_piece(call));
		if (operand->addr != MPI_IN_PLACE)
			operand->addr =
				(void *) ((uintptr_t) operand->addr +
					  first * gpupipe_type_extent(
							  operand->type));
	}
	return piece;
}

static enum gpupipe_slot input_of(const struct gpupipe_call *call)
{
	return gpupipe_call_in_place(call) ? GPUPIPE_RECV : GPUPIPE_SEND;
}

static char *host_of(const struct pipeline *pipeline, size_t index,
		     enum gpupipe_slot slot)
{
	return pipeline->host.addr +
	       (2 * (index % SLOTS) + slot) * pipeline->room;
}

static void await(struct pipeline *pipeline, size_t index)
{
	struct gpupipe_operation *copy = &pipeline->copies[index % SLOTS];

	gpupipe_operation_wait(GPUPIPE_COLLECTIVES, copy, pipeline->call->comm);
	if (!pipeline->err)
		pipeline->err = copy->err;
}

static void start_copy(struct pipeline *pipeline, size_t index, bool stores)
{
	const struct fi_gpupipe_ops_coll *ops =
		gpupipe_endpoint_get(GPUPIPE_COLLECTIVES)->coll;
	enum gpupipe_slot slot =
		stores ? GPUPIPE_RECV : input_of(pipeline->call);
	struct gpupipe_operand user =
		piece_of(pipeline->call, index).operand[slot];
	struct gpupipe_operation *operation = &pipeline->copies[index % SLOTS];
	size_t len = user.count * gpupipe_type_size(user.type);
	void *ends[] = {(void *) user.addr, host_of(pipeline, index, slot)};
	struct fi_gpupipe_coll_args args = {
		.kind = FI_GPUPIPE_ALLGATHER,
		.send = {.buf = ends[stores], .len = len},
		.recv = {.buf = ends[!stores], .len = len}};
	struct fi_gpupipe_coll *copy;

	await(pipeline, index);
	if (!pipeline->err)
		pipeline->err = -ops->init(pipeline->group, &args, &copy);
	if (pipeline->err)
		return;
	operation->ended = false;
	pipeline->err = -ops->start(copy, 0, operation);
	if (pipeline->err)
		operation->ended = true;
	ops->free(copy);
	gpupipe_counters.staged_bytes += len;
}

/* After a failed copy it goes on, since the other ranks do. */
static int pump(struct pipeline *pipeline)
{
	size_t count = count_pieces(pipeline->call);
	int error = MPI_SUCCESS;

	for (size_t i = 0; i < SLOTS; i++)
		pipeline->copies[i].ended = true;
	start_copy(pipeline, 0, false);
	for (size_t i = 0; i < count && !error; i++) {
		struct gpupipe_call piece = piece_of(pipeline->call, i);

		if (i + 1 < count)
			start_copy(pipeline, i + 1, false);
		await(pipeline, i);
		piece.operand[input_of(&piece)].addr =
			host_of(pipeline, i, input_of(&piece));
		piece.operand[GPUPIPE_RECV].addr =
			host_of(pipeline, i, GPUPIPE_RECV);
		error = piece.entry->invoke(&piece);
		if (!error && pipeline->gets_result)
			start_copy(pipeline, i, true);
	}
	for (size_t i = 0; i < SLOTS; i++)
		await(pipeline, i);
	return error;
}

/* False unless the buffers have no gaps, and one is on a device. */
static bool open_pipeline(struct pipeline *pipeline)
{
	const struct gpupipe_call *call = pipeline->call;
	const struct gpupipe_operand *recv = &call->operand[GPUPIPE_RECV];
	const void *device = call->operand[input_of(call)].addr;
	struct gpupipe_gpu *gpu;

	pipeline->gets_result =
		gpupipe_call_at(call,
				call->entry->form->use[GPUPIPE_RECV].written) &&
		(call->group.rank ||
		 call->entry->form->kind != FI_GPUPIPE_EXSCAN);
	if (pipeline->gets_result && !gpupipe_on_device(device))
		device = recv->addr;
	if (recv->addr == MPI_IN_PLACE || !gpupipe_type_plain(recv->type) ||
	    !gpupipe_on_device(device) || gpupipe_gpu_catch_up(device) ||
	    !(gpu = gpupipe_gpu_of(device)))
		return false;
	pipeline->room = gpupipe_round_up(per_piece(call) *
						  gpupipe_type_size(recv->type),
					  GPUPIPE_PINNED_ALIGN);
	if (gpupipe_host_get(&pipeline->host, gpu, pipeline->room * 2 * SLOTS,
			     false))
		return false;
	pipeline->group = gpupipe_lone_group(GPUPIPE_COLLECTIVES);
	return pipeline->group;
}

int gpupipe_pieces_run(const struct gpupipe_call *call,
		       int (*whole)(struct gpupipe_call *call))
{
	struct pipeline pipeline = {.call = call};
	int error = MPI_SUCCESS;

	if (open_pipeline(&pipeline)) {
		gpupipe_counters.staged_calls++;
		error = pump(&pipeline);
		fi_close(&pipeline.group->fid);
	} else {
		for (size_t i = 0; i < count_pieces(call) && !error; i++) {
			struct gpupipe_call piece = piece_of(call, i);

			error = whole(&piece);
		}
	}
	gpupipe_host_put(&pipeline.host);
	if (error)
		return error;
	error = gpupipe_comm_max(call->comm, &pipeline.err);
	return gpupipe_endpoint_check(pipeline.err) ? gpupipe_call_raise(call)
						    : error;
}
