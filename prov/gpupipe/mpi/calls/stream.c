/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* MPICH's stream calls. */

#include <string.h>

#include "mpi/calls/table.h"
#include "mpi/coll/collective.h"
#include "mpi/stream/enqueue.h"
#include "mpi/stream/wait.h"
#include "mpi/util/fault.h"

#ifdef MPICH_VERSION

/* clang-format off */

#define SEND sbuf, scount, stype, dest, stag, comm
#define RECV rbuf, rcount, rtype, source, rtag, comm

/* These choose among streams of the MPI's own, and are staged. */
FORM(send, LOCAL, SENDS(BLOCK, EVERYWHERE, PACKS))
FORM(recv, LOCAL, GETS(BLOCK, EVERYWHERE, PACKS), .by_status = true)
CALL(MPIX_Stream_send, send, BLOCKING, SEND, sstream, rstream)
CALL(MPIX_Stream_isend, send, NONBLOCKING, SEND, sstream, rstream, request)
CALL(MPIX_Stream_recv, recv, BLOCKING, RECV, sstream, rstream, status)
CALL(MPIX_Stream_irecv, recv, NONBLOCKING, RECV, sstream, rstream, request)

FORM(enqueued_send, STREAM, SENDS(BLOCK, EVERYWHERE))
FORM(enqueued_recv, STREAM, GETS(BLOCK, EVERYWHERE))
FORM(enqueued_reduce, STREAM, SENDS(BLOCK, EVERYWHERE), GETS(BLOCK, EVERYWHERE), ONE_TYPE)
CALL(MPIX_Send_enqueue, enqueued_send, BLOCKING, SEND)
CALL(MPIX_Isend_enqueue, enqueued_send, NONBLOCKING, SEND, request)
CALL(MPIX_Recv_enqueue, enqueued_recv, BLOCKING, RECV, status)
CALL(MPIX_Irecv_enqueue, enqueued_recv, NONBLOCKING, RECV, request)
CALL(MPIX_Allreduce_enqueue, enqueued_reduce, BLOCKING,
     sbuf, rbuf, rcount, rtype, op, comm)

/* The ordinary calls that those are made of. */
FORM(to_self, LOCAL, SENDS(BLOCK, EVERYWHERE, PACKS),
     GETS(BLOCK, EVERYWHERE, PACKS), .by_status = true)
FORM(allreduce, GROUP, SENDS(BLOCK, EVERYWHERE), GETS(BLOCK, EVERYWHERE),
     ONE_TYPE, .kind = FI_GPUPIPE_ALLREDUCE)

/* clang-format on */

#if MPI_VERSION < 4
int MPI_Allreduce_c(const void *, void *, MPI_Count, MPI_Datatype, MPI_Op,
		    MPI_Comm);
int MPI_Sendrecv_c(const void *, MPI_Count, MPI_Datatype, int, int, void *,
		   MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Status *);
#endif

static int invoke_allreduce(const struct gpupipe_call *call)
{
	return REAL(Allreduce_c)(call->TX.addr, (void *) call->RX.addr,
				 call->RX.count, call->RX.type, call->op,
				 call->comm);
}

/* Threads must not get each other's data, so each call has its own tag. */
static int invoke_to_self(const struct gpupipe_call *call)
{
	static atomic_uint calls;
	int tag = (int) (calls++ & INT16_MAX), rank;

	REAL(Comm_rank)(call->comm, &rank);
	return REAL(Sendrecv_c)(call->TX.addr, call->TX.count, call->TX.type,
				rank, tag, (void *) call->RX.addr,
				call->RX.count, call->RX.type, rank, tag,
				call->comm, call->status);
}

/* No message of the program's is in the MPI's part of such a communicator. */
static int convert(MPI_Comm comm, struct gpupipe_block from,
		   struct gpupipe_block to, MPI_Status *status)
{
	static const struct gpupipe_entry entry = {"MPI_Sendrecv", &to_self,
						   GPUPIPE_BLOCKING, true,
						   invoke_to_self};

	return gpupipe_dispatch(&(struct gpupipe_call){
		.entry = &entry,
		.TX = {from.addr, from.count, from.type},
		.RX = {to.addr, to.count, to.type},
		.comm = comm,
		.status = status,
	});
}

static int enqueue_send(const struct gpupipe_call *call,
			const struct gpupipe_stream_comm *on)
{
	struct gpupipe_message message = {*on, call->TX, convert};
	struct fi_gpupipe_stream_op op;
	int ret = gpupipe_message_check(&message, false);

	if (!ret && call->TX.peer != MPI_PROC_NULL)
		ret = gpupipe_message_as_op(&message, false, &op)
			      ? gpupipe_enqueue_messages(on->stream, &op, 1)
			      : gpupipe_stream_catch_up(on) ||
					gpupipe_message_send(&message);
	return ret || (call->request &&
		       gpupipe_stream_request_open(NULL, call->request));
}

static int enqueue_receive(const struct gpupipe_call *call,
			   const struct gpupipe_stream_comm *on)
{
	struct gpupipe_message message = {*on, call->RX, convert};
	MPI_Request request;
	MPI_Comm comm;

	if (gpupipe_message_check(&message, true) ||
	    gpupipe_stream_request_open(&message, call->request ? call->request
								: &request))
		return -1;
	return !call->request &&
	       gpupipe_stream_requests_wait(
		       1, &request,
		       call->status == MPI_STATUS_IGNORE ? NULL : call->status,
		       &comm);
}

/* What the stream cannot do alone is an ordinary call, once it has caught up.
 */
static int enqueue_allreduce(struct gpupipe_call call,
			     const struct gpupipe_stream_comm *on, int *error)
{
	const struct gpupipe_entry entry = {call.entry->name, &allreduce,
					    GPUPIPE_BLOCKING, true,
					    invoke_allreduce};
	struct fi_gpupipe_coll *coll = NULL;
	int ret = 0;

	call.entry = &entry;
	if (gpupipe_stream_reaches(call.RX.addr) &&
	    (gpupipe_call_in_place(&call) ||
	     gpupipe_stream_reaches(call.TX.addr)))
		ret = gpupipe_collective_init(&call, &coll);
	if (coll) {
		ret = gpupipe_enqueue_collective(on->stream, coll);
		gpupipe_endpoint_get(GPUPIPE_COLLECTIVES)->coll->free(coll);
	} else if (!ret && !(ret = gpupipe_stream_catch_up(on))) {
		*error = gpupipe_dispatch(&call);
	}
	return ret;
}

static int enqueue(const struct gpupipe_call *call,
		   const struct gpupipe_stream_comm *on, int *error)
{
	const struct gpupipe_form *form = call->entry->form;

	if (!on->stream)
		return gpupipe_fault(
			MPI_ERR_COMM,
			"this rank has no CUDA stream in the communicator");
	if (call->entry->timing == GPUPIPE_NONBLOCKING && !call->request)
		return gpupipe_fault(MPI_ERR_ARG, "the request is NULL");
	if (form == &enqueued_reduce)
		return enqueue_allreduce(*call, on, error);
	return form == &enqueued_send ? enqueue_send(call, on)
				      : enqueue_receive(call, on);
}

static bool is_named(const struct gpupipe_call *call, const char *name)
{
	size_t len = strlen(call->entry->name) -
		     (call->entry->large ? strlen("_c") : 0);

	return len == strlen(name) && !strncmp(call->entry->name, name, len);
}

/* Left to the MPI, any other call would wait for ever for an enqueued one. */
static int exchange(const struct gpupipe_call *call,
		    const struct gpupipe_stream_comm *on)
{
	struct gpupipe_message out = {*on, call->TX, convert},
			       in = {*on, call->RX, convert};
	bool sends =
		is_named(call, "MPI_Send") || is_named(call, "MPI_Sendrecv");
	bool receives =
		is_named(call, "MPI_Recv") || is_named(call, "MPI_Sendrecv");

	if (!sends && !receives)
		return gpupipe_fault(MPI_ERR_COMM,
				     "a communicator with a CUDA stream takes "
				     "only MPI_Send, MPI_Recv, MPI_Sendrecv "
				     "and the enqueue calls");
	return (sends && gpupipe_message_check(&out, false)) ||
	       (receives && gpupipe_message_check(&in, true)) ||
	       (sends && gpupipe_message_send(&out)) ||
	       (receives && gpupipe_message_receive(&in, call->status));
}

bool gpupipe_stream_call_try(struct gpupipe_call *call, int *error)
{
	enum gpupipe_scope scope = call->entry->form->scope;
	struct gpupipe_stream_comm on;
	int ret;

	if (scope != GPUPIPE_STREAM && scope != GPUPIPE_PAIR)
		return false;
	if (!gpupipe_stream_comm_find(call->comm, &on))
		return false;
	*error = MPI_SUCCESS;
	ret = scope == GPUPIPE_STREAM ? enqueue(call, &on, error)
				      : exchange(call, &on);
	if (ret || (!*error && gpupipe_enqueued_check()))
		*error = gpupipe_call_raise(call);
	return true;
}

static int wait_for(const char *name, int count, MPI_Request *requests,
		    MPI_Status *statuses)
{
	MPI_Comm comm = MPI_COMM_NULL;

	if (gpupipe_stream_requests_wait(
		    count, requests,
		    statuses == MPI_STATUS_IGNORE ? NULL : statuses, &comm))
		return gpupipe_fault_raise(name, comm);
	return MPI_SUCCESS;
}

INTERCEPT(MPIX_Wait_enqueue, MPI_Request *request, MPI_Status *status)
{
	if (!gpupipe_stream_requests_among(1, request))
		return REAL_SYMBOL(MPIX_Wait_enqueue)(request, status);
	return wait_for("MPIX_Wait_enqueue", 1, request, status);
}

INTERCEPT(MPIX_Waitall_enqueue, int count, MPI_Request *requests,
	  MPI_Status *statuses)
{
	if (!gpupipe_stream_requests_among(count, requests))
		return REAL_SYMBOL(MPIX_Waitall_enqueue)(count, requests,
							 statuses);
	return wait_for("MPIX_Waitall_enqueue", count, requests, statuses);
}

#else

bool gpupipe_stream_call_try(struct gpupipe_call *call, int *error)
{
	return false;
}

#endif
