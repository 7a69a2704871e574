/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "mpi/endpoint/settle.h"

static atomic_bool prepared[GPUPIPE_SERVICES];
static struct fi_gpupipe_coll *_Atomic barriers[GPUPIPE_SERVICES];

void gpupipe_settle_prepare(enum gpupipe_service service)
{
	if (!prepared[service] && !atomic_exchange(&prepared[service], true))
		barriers[service] = gpupipe_lone_barrier(service);
}

void gpupipe_settle(MPI_Comm comm)
{
	for (int i = 0; i < GPUPIPE_SERVICES; i++) {
		struct gpupipe_operation operation = {0};

		if (barriers[i] && gpupipe_comm_ok(comm) &&
		    !gpupipe_endpoint_get(i)->coll->start(barriers[i], 0,
							  &operation))
			gpupipe_operation_wait(i, &operation, comm);
	}
}

void gpupipe_settle_close(void)
{
	for (int i = 0; i < GPUPIPE_SERVICES; i++) {
		struct fi_gpupipe_coll *barrier =
			atomic_exchange(&barriers[i], NULL);

		if (barrier)
			gpupipe_endpoint_get(i)->coll->free(barrier);
	}
}
