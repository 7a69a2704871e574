/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <pthread.h>
#include <stdlib.h>
#include <rdma/fi_errno.h>

#include "mpi/endpoint/endpoint.h"
#include "mpi/endpoint/provider.h"
#include "mpi/util/fault.h"
#include "util/base.h"

#define ENTRIES_PER_POLL 8
#define TURN_INTERVAL (100 * GPUPIPE_USEC)
/* The largest tag that every MPI has, which few messages do. */
#define RARE_TAG 32767

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static struct gpupipe_mpi_endpoint endpoints[GPUPIPE_SERVICES];
static _Atomic enum {
	UNTRIED,
	OPEN,
	CLOSED
} states[GPUPIPE_SERVICES];

/* Tagged messages are left out: they are how we recognise the MPI's endpoint.
 */
static const uint64_t capabilities[GPUPIPE_SERVICES] = {
	[GPUPIPE_COLLECTIVES] = FI_DIRECTED_RECV | FI_SOURCE,
	[GPUPIPE_WINDOWS] = FI_RMA | FI_ATOMIC | FI_RMA_EVENT,
};

static int open_parts(struct gpupipe_mpi_endpoint *own)
{
	struct fi_av_attr av = {.type = FI_AV_TABLE};
	struct fi_cq_attr cq = {.format = FI_CQ_FORMAT_TAGGED};
	int ret = fi_domain(own->fabric, own->info, &own->domain, NULL);

	if (!ret)
		ret = fi_av_open(own->domain, &av, &own->av, NULL);
	if (!ret)
		ret = fi_cq_open(own->domain, &cq, &own->cq, NULL);
	if (!ret)
		ret = fi_endpoint(own->domain, own->info, &own->ep, NULL);
	if (!ret)
		ret = fi_ep_bind(own->ep, &own->av->fid, 0);
	if (!ret)
		ret = fi_ep_bind(own->ep, &own->cq->fid, FI_TRANSMIT | FI_RECV);
	if (!ret)
		ret = fi_enable(own->ep);
	if (!ret)
		ret = fi_open_ops(&own->ep->fid, FI_GPUPIPE_COLL_OPS, 0,
				  (void **) &own->coll, NULL);
	return ret ? ret
		   : fi_open_ops(&own->ep->fid, FI_GPUPIPE_STREAM_OPS, 0,
				 (void **) &own->stream, NULL);
}

/* What the program has leaked keeps the endpoint open, and with it the rest. */
static void close_parts(const struct gpupipe_mpi_endpoint *own)
{
	void *parts[] = {own->ep, own->cq, own->av, own->domain, own->fabric};

	for (size_t i = 0; i < GPUPIPE_COUNT(parts); i++) {
		if (parts[i] && fi_close(parts[i]))
			return;
	}
}

static bool open_for(enum gpupipe_service service)
{
	struct gpupipe_mpi_endpoint *own = &endpoints[service];
	struct fi_info hints = {
		.caps = FI_COLLECTIVE | FI_HMEM | capabilities[service],
		.ep_attr = &(struct fi_ep_attr){.type = FI_EP_RDM},
		.domain_attr =
			&(struct fi_domain_attr){
				.threading = FI_THREAD_SAFE,
				.data_progress = FI_PROGRESS_AUTO,
			},
		.fabric_attr = &(struct fi_fabric_attr){0},
	};

	if (!gpupipe_provider_open(&hints, &own->info, &own->fabric) &&
	    !open_parts(own))
		return true;
	close_parts(own);
	return false;
}

const struct gpupipe_mpi_endpoint *
gpupipe_endpoint_get(enum gpupipe_service service)
{
	if (states[service] == UNTRIED) {
		pthread_mutex_lock(&opening);
		if (states[service] == UNTRIED)
			states[service] = open_for(service) ? OPEN : CLOSED;
		pthread_mutex_unlock(&opening);
	}
	return states[service] == OPEN ? &endpoints[service] : NULL;
}

void gpupipe_endpoints_close(void)
{
	for (int i = 0; i < GPUPIPE_SERVICES; i++) {
		if (states[i] != OPEN)
			continue;
		states[i] = CLOSED;
		close_parts(&endpoints[i]);
	}
}

/* Once it has ended, its owner may free it, unless it waits for on_end. */
void gpupipe_operation_end(struct gpupipe_operation *operation, int err)
{
	void (*on_end)(struct gpupipe_operation *) = operation->on_end;

	if (err)
		operation->err = err;
	operation->ended = true;
	if (on_end)
		on_end(operation);
}

void gpupipe_endpoint_poll(enum gpupipe_service service)
{
	struct fid_cq *cq =
		states[service] == OPEN ? endpoints[service].cq : NULL;
	struct fi_cq_tagged_entry entries[ENTRIES_PER_POLL];
	fi_addr_t sources[ENTRIES_PER_POLL];
	ssize_t count =
		cq ? fi_cq_readfrom(cq, entries, ENTRIES_PER_POLL, sources) : 0;

	for (ssize_t i = 0; i < count; i++) {
		struct gpupipe_operation *operation = entries[i].op_context;

		operation->len = entries[i].len;
		operation->tag = entries[i].tag;
		operation->source = sources[i];
		gpupipe_operation_end(operation, 0);
	}
	if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry failed = {0};

		if (fi_cq_readerr(cq, &failed, 0) == 1 && failed.op_context)
			gpupipe_operation_end(failed.op_context, failed.err);
	}
}

bool gpupipe_mpi_is_due(struct gpupipe_patience *patience)
{
	uint64_t now = gpupipe_now();
	bool due = patience->next_turn && now >= patience->next_turn;

	if (due || !patience->next_turn)
		patience->next_turn = now + TURN_INTERVAL;
	return due;
}

/*
 * A probe that finds nothing makes progress, in every MPI. The other group of
 * an intercommunicator may lack our rank.
 */
void gpupipe_mpi_take_turn(struct gpupipe_patience *patience, MPI_Comm comm)
{
	int source = 0, found;

	if (!gpupipe_mpi_is_due(patience))
		return;
	if (gpupipe_comm_is_intra(comm))
		REAL(Comm_rank)(comm, &source);
	(void) REAL(Iprobe)(source, RARE_TAG, comm, &found, MPI_STATUS_IGNORE);
}

void gpupipe_operation_wait(enum gpupipe_service service,
			    const struct gpupipe_operation *operation,
			    MPI_Comm comm)
{
	struct gpupipe_patience patience = {0};

	for (gpupipe_endpoint_poll(service); !operation->ended;
	     gpupipe_endpoint_poll(service))
		gpupipe_mpi_take_turn(&patience, comm);
}

struct fid_mc *gpupipe_lone_group(enum gpupipe_service service)
{
	const struct gpupipe_mpi_endpoint *own = &endpoints[service];
	struct fid_mc *group = NULL;

	own->coll->join(own->ep, &(struct fi_gpupipe_member){0}, 1, 0, 0,
			&group);
	return group;
}

struct fi_gpupipe_coll *gpupipe_lone_barrier(enum gpupipe_service service)
{
	const struct fi_gpupipe_coll_args args = {.kind = FI_GPUPIPE_BARRIER};
	struct fid_mc *group = gpupipe_lone_group(service);
	struct fi_gpupipe_coll *barrier = NULL;

	if (!group)
		return NULL;
	endpoints[service].coll->init(group, &args, &barrier);
	fi_close(&group->fid);
	return barrier;
}

int gpupipe_endpoint_check(int err)
{
	switch (abs(err)) {
	case 0:
		return 0;
	case FI_ENOMEM:
		return gpupipe_fault(
			MPI_ERR_NO_MEM,
			"a rank has run out of host or device memory");
	case FI_ETRUNC:
		return gpupipe_fault(
			MPI_ERR_TRUNCATE,
			"a rank has sent more than its peer receives");
	case FI_EMSGSIZE:
		return gpupipe_fault(
			MPI_ERR_COUNT,
			"a rank has sent less than its peer needs");
	case FI_ENOMSG:
		return gpupipe_fault(MPI_ERR_NOT_SAME,
				     "the ranks differ in the collective, its "
				     "root, its operation or its length");
	case FI_EINVAL:
		return gpupipe_fault(MPI_ERR_BUFFER,
				     "a rank's buffer is not valid, or runs "
				     "past its allocation");
	case FI_EIO:
	case FI_ESHUTDOWN:
		return gpupipe_fault(MPI_ERR_OTHER,
				     "a CUDA call or a transfer has failed at "
				     "a rank; FI_LOG_LEVEL=warn names it");
	case FI_ECANCELED:
		return gpupipe_fault(MPI_ERR_OTHER,
				     "the call has failed at another rank");
	case FI_ECONNRESET:
	case FI_EHOSTUNREACH:
	case FI_ETIMEDOUT:
		return gpupipe_fault(MPI_ERR_OTHER,
				     "a rank has died, or cannot be reached");
	default:
		return gpupipe_fault(MPI_ERR_OTHER,
				     "the provider has failed with error %d",
				     abs(err));
	}
}
