/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include "gpu/pointer.h"
#include "gpu/stream/ring.h"
#include "mpi/stream/enqueue.h"
#include "mpi/util/fault.h"
#include "mpi/util/settings.h"
#include "util/base.h"

/* The context of one operation. */
struct errand {
	struct gpupipe_operation operation;
	void *data;
};

static atomic_size_t unfinished;
static atomic_int first_error;

/* Each launch of a graph reports again, so all that is captured shares this. */
static void note_error(struct gpupipe_operation *operation);
static struct gpupipe_operation captured = {.on_end = note_error};

static void note_error(struct gpupipe_operation *operation)
{
	int err = operation->err;

	if (!err)
		return;
	/* The next launch of a graph must not report it again. */
	operation->err = 0;
	atomic_compare_exchange_strong(&first_error, &(int){0}, err);
}

static void discard(struct gpupipe_operation *operation)
{
	if (!operation || operation == &captured)
		return;
	free(gpupipe_container(operation, struct errand, operation)->data);
	free(operation);
	unfinished--;
}

static void errand_ended(struct gpupipe_operation *operation)
{
	note_error(operation);
	discard(operation);
}

static struct gpupipe_operation *new_errand(void *data)
{
	struct errand *errand = malloc(sizeof(*errand));

	if (!errand)
		return NULL;
	*errand = (struct errand){{.on_end = errand_ended}, data};
	unfinished++;
	return &errand->operation;
}

static struct gpupipe_operation *
context_on(const struct gpupipe_mpi_stream *stream)
{
	return gpupipe_cuda_stream_is_captured(stream->cuda_stream)
		       ? &captured
		       : new_errand(NULL);
}

/* Repeats a call while the endpoint is too busy for it. */
#define PERSIST(call)                                                          \
	({                                                                     \
		int ret_;                                                      \
		while ((ret_ = (int) (call)) == -FI_EAGAIN)                    \
			gpupipe_endpoint_poll(GPUPIPE_COLLECTIVES);            \
		ret_;                                                          \
	})

bool gpupipe_stream_reaches(const void *addr)
{
	struct gpupipe_memory memory;

	return !gpupipe_pointer_query(addr, &memory) &&
	       memory.kind != GPUPIPE_MEMORY_HOST;
}

int gpupipe_enqueue_messages(const struct gpupipe_mpi_stream *stream,
			     struct fi_gpupipe_stream_op *ops, size_t count)
{
	const struct gpupipe_mpi_endpoint *own =
		gpupipe_endpoint_get(GPUPIPE_COLLECTIVES);
	int ret = 0;

	for (size_t i = 0; i < count; i++) {
		ops[i].context = context_on(stream);
		if (!ops[i].context)
			ret = -FI_ENOMEM;
	}
	if (!ret)
		ret = PERSIST(own->stream->group(stream->attached, ops, count));
	for (size_t i = 0; ret && i < count; i++)
		discard(ops[i].context);
	gpupipe_counters.enqueued += ret ? 0 : count;
	return gpupipe_endpoint_check(ret);
}

int gpupipe_enqueue_collective(const struct gpupipe_mpi_stream *stream,
			       struct fi_gpupipe_coll *coll)
{
	const struct gpupipe_mpi_endpoint *own =
		gpupipe_endpoint_get(GPUPIPE_COLLECTIVES);
	struct gpupipe_operation *context = context_on(stream);
	int ret = context ? PERSIST(own->coll->enqueue(coll, stream->attached,
						       context))
			  : -FI_ENOMEM;

	if (ret)
		discard(context);
	gpupipe_counters.enqueued += !ret;
	return gpupipe_endpoint_check(ret);
}

int gpupipe_send_and_free(void *data, size_t len, fi_addr_t peer, uint64_t tag)
{
	const struct gpupipe_mpi_endpoint *own =
		gpupipe_endpoint_get(GPUPIPE_COLLECTIVES);
	struct gpupipe_operation *context = new_errand(data);
	int ret;

	if (!context) {
		free(data);
		return gpupipe_fault_no_memory();
	}
	ret = PERSIST(fi_tsend(own->ep, data, len, NULL, peer, tag, context));
	if (ret)
		discard(context);
	return gpupipe_endpoint_check(ret);
}

/* Unlike cuStreamSynchronize(), this also follows the stream's earlier sends.
 */
int gpupipe_stream_catch_up(const struct gpupipe_stream_comm *on)
{
	const struct gpupipe_mpi_endpoint *own =
		gpupipe_endpoint_get(GPUPIPE_COLLECTIVES);
	struct gpupipe_operation reached = {0};
	int ret;

	if (gpupipe_cuda_stream_is_captured(on->stream->cuda_stream))
		return gpupipe_fault(MPI_ERR_OTHER,
				     "a graph takes no host memory, gaps, "
				     "status or user's operation");
	ret = PERSIST(own->coll->enqueue(on->stream->mark, on->stream->attached,
					 &reached));
	if (!ret)
		gpupipe_operation_wait(GPUPIPE_COLLECTIVES, &reached, on->comm);
	return gpupipe_endpoint_check(ret ? ret : reached.err);
}

int gpupipe_enqueued_check(void)
{
	gpupipe_endpoint_poll(GPUPIPE_COLLECTIVES);
	return gpupipe_endpoint_check(atomic_exchange(&first_error, 0));
}

int gpupipe_enqueued_finish(void)
{
	struct gpupipe_patience patience = {0};

	if (!gpupipe_stream_comms_seen)
		return 0;
	while (unfinished) {
		gpupipe_endpoint_poll(GPUPIPE_COLLECTIVES);
		gpupipe_mpi_take_turn(&patience, MPI_COMM_SELF);
	}
	return gpupipe_enqueued_check();
}
