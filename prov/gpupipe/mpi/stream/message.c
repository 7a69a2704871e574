/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <limits.h>
#include <stdlib.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include "mpi/stream/enqueue.h"
#include "mpi/stream/message.h"
#include "mpi/type/datatype.h"
#include "mpi/util/fault.h"
#include "util/index.h"

/* The rest of a tag tells the communicator. */
#define TAG_BITS ((uint64_t) INT_MAX)

static struct gpupipe_block block_of(const struct gpupipe_message *message)
{
	const struct gpupipe_operand *operand = &message->operand;

	return (struct gpupipe_block){(char *) operand->addr, operand->count,
				      operand->type};
}

static struct fi_gpupipe_stream_op
describe(const struct gpupipe_message *message, bool receives)
{
	const struct gpupipe_operand *operand = &message->operand;
	const struct gpupipe_mpi_team *team = message->on.team;

	return (struct fi_gpupipe_stream_op){
		.verb = receives ? FI_GPUPIPE_TRECV : FI_GPUPIPE_TSEND,
		.buf = (void *) operand->addr,
		.len = operand->count * gpupipe_type_size(operand->type),
		.peer = operand->peer < 0
				? FI_ADDR_UNSPEC
				: team->roster->members[operand->peer].addr,
		.tag = (gpupipe_hash(1, team->id) & ~TAG_BITS) |
		       (operand->tag & TAG_BITS),
		.ignore = operand->tag == MPI_ANY_TAG ? TAG_BITS : 0,
	};
}

int gpupipe_message_check(const struct gpupipe_message *message, bool receives)
{
	const struct gpupipe_operand *operand = &message->operand;
	int peer = operand->peer;

	if (operand->count < 0)
		return gpupipe_fault(MPI_ERR_COUNT, "the count is negative");
	if (!gpupipe_type_ok(operand->type))
		return gpupipe_fault(MPI_ERR_TYPE, "the datatype is not valid");
	if (operand->tag < 0 && !(receives && operand->tag == MPI_ANY_TAG))
		return gpupipe_fault(MPI_ERR_TAG, "the tag is negative");
	if ((peer < 0 || peer >= message->on.team->roster->size) &&
	    peer != MPI_PROC_NULL && !(receives && peer == MPI_ANY_SOURCE))
		return gpupipe_fault(MPI_ERR_RANK, "there is no rank %d", peer);
	return 0;
}

bool gpupipe_message_as_op(const struct gpupipe_message *message, bool receives,
			   struct fi_gpupipe_stream_op *op)
{
	*op = describe(message, receives);
	return !op->len || (gpupipe_type_plain(message->operand.type) &&
			    gpupipe_stream_reaches(op->buf));
}

static int convert(const struct gpupipe_message *message,
		   struct gpupipe_block from, struct gpupipe_block to,
		   MPI_Status *status)
{
	if (message->convert(message->on.comm, from, to, status))
		return gpupipe_fault(MPI_ERR_BUFFER, "cannot copy the buffer");
	return 0;
}

int gpupipe_message_send(const struct gpupipe_message *message)
{
	struct fi_gpupipe_stream_op op = describe(message, false);
	struct gpupipe_block packed = {NULL, (MPI_Count) op.len, MPI_PACKED};

	if (message->operand.peer == MPI_PROC_NULL)
		return 0;
	packed.addr = malloc(op.len + 1);
	if (!packed.addr)
		return gpupipe_fault_no_memory();
	if (!convert(message, block_of(message), packed, MPI_STATUS_IGNORE))
		return gpupipe_send_and_free(packed.addr, op.len, op.peer,
					     op.tag);
	free(packed.addr);
	return -1;
}

static int await(const struct gpupipe_message *message,
		 const struct fi_gpupipe_stream_op *op,
		 struct gpupipe_operation *arrival)
{
	struct fid_ep *ep = gpupipe_endpoint_get(GPUPIPE_COLLECTIVES)->ep;
	ssize_t ret;

	while ((ret = fi_trecv(ep, op->buf, op->len, NULL, op->peer, op->tag,
			       op->ignore, arrival)) == -FI_EAGAIN)
		gpupipe_endpoint_poll(GPUPIPE_COLLECTIVES);
	if (!ret)
		gpupipe_operation_wait(GPUPIPE_COLLECTIVES, arrival,
				       message->on.comm);
	return gpupipe_endpoint_check(ret ? (int) ret : arrival->err);
}

static int source_of(const struct gpupipe_message *message,
		     const struct gpupipe_operation *arrival)
{
	const struct gpupipe_roster *roster = message->on.team->roster;
	int rank = message->operand.peer;

	for (int i = 0; rank == MPI_ANY_SOURCE && i < roster->size; i++) {
		if (roster->members[i].addr == arrival->source)
			rank = i;
	}
	return rank;
}

int gpupipe_message_receive(const struct gpupipe_message *message,
			    MPI_Status *status)
{
	struct fi_gpupipe_stream_op op = describe(message, true);
	bool from_nobody = message->operand.peer == MPI_PROC_NULL;
	struct gpupipe_operation arrival = {0};
	int ret;

	op.buf = malloc(op.len + 1);
	if (!op.buf)
		return gpupipe_fault_no_memory();
	ret = from_nobody ? 0 : await(message, &op, &arrival);
	if (!ret)
		ret = convert(message,
			      (struct gpupipe_block){op.buf,
						     (MPI_Count) arrival.len,
						     MPI_PACKED},
			      block_of(message), status);
	free(op.buf);
	if (ret || status == MPI_STATUS_IGNORE)
		return ret;
	status->MPI_SOURCE = source_of(message, &arrival);
	status->MPI_TAG =
		from_nobody ? MPI_ANY_TAG : (int) (arrival.tag & TAG_BITS);
	return 0;
}
