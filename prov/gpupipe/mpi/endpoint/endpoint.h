/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The companion's own endpoints of the provider. They do not depend on which
 * transport the MPI uses, and their progress threads work while the program is
 * inside the MPI. Any thread may use them.
 */

#ifndef GPUPIPE_MPI_ENDPOINT_ENDPOINT_H
#define GPUPIPE_MPI_ENDPOINT_ENDPOINT_H

#include <rdma/fi_domain.h>
#include <rdma/fi_ext_gpupipe.h>

#include "mpi/util/real.h"

/*
 * Each has an endpoint. A window's target must be woken by the core, which
 * would slow every message of a collective.
 */
enum gpupipe_service {
	/* Streams too. */
	GPUPIPE_COLLECTIVES,
	GPUPIPE_WINDOWS,
	GPUPIPE_SERVICES,
};

struct gpupipe_mpi_endpoint {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	const struct fi_gpupipe_ops_coll *coll;
	const struct fi_gpupipe_ops_stream *stream;
};

/* The context of everything that is posted to one. */
struct gpupipe_operation {
	atomic_bool ended;
	/* 0, or a positive FI_E* code. */
	int err;
	/* Of a message that has arrived. */
	size_t len;
	uint64_t tag;
	fi_addr_t source;
	/* If set, a poll calls this last of all. It must make no MPI call. */
	void (*on_end)(struct gpupipe_operation *operation);
};

/* Opens it at first need. NULL if that fails, and after it has closed. */
const struct gpupipe_mpi_endpoint *
gpupipe_endpoint_get(enum gpupipe_service service);

/* At the end of the job, once all groups and regions are closed. */
void gpupipe_endpoints_close(void);

/* Makes progress, and ends the operations that are complete. */
void gpupipe_endpoint_poll(enum gpupipe_service service);

/* Several posts may share an operation. It then keeps the error of any. */
void gpupipe_operation_end(struct gpupipe_operation *operation, int err);

/* For a loop that polls. Starts zeroed. */
struct gpupipe_patience {
	uint64_t next_turn;
};

/*
 * Whether the MPI is due a turn. A peer may need one of its messages before it
 * gets to our operation, but most waits end sooner than a turn is worth.
 */
bool gpupipe_mpi_is_due(struct gpupipe_patience *patience);

/* Progresses the MPI, if it is due. comm is any that we are in. */
void gpupipe_mpi_take_turn(struct gpupipe_patience *patience, MPI_Comm comm);

/* Progresses the MPI and that endpoint until the operation ends. */
void gpupipe_operation_wait(enum gpupipe_service service,
			    const struct gpupipe_operation *operation,
			    MPI_Comm comm);

/* Each is of this process alone, or NULL. The endpoint must be open. */
struct fid_mc *gpupipe_lone_group(enum gpupipe_service service);
struct fi_gpupipe_coll *gpupipe_lone_barrier(enum gpupipe_service service);

/* Makes a fault of a positive or negative FI_E* code, and passes 0 on. */
int gpupipe_endpoint_check(int err);

#endif
