/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "mpi/window/barrier.h"
#include "mpi/window/window.h"
#include "util/base.h"

/* Most barriers end sooner, and polls would only delay them. */
#define POLL_AFTER (20 * GPUPIPE_USEC)

static atomic_uint life;
static int key;

static int delete_nothing(MPI_Comm comm, int keyval, void *value, void *extra)
{
	return MPI_SUCCESS;
}

static void create_key(void)
{
	key = gpupipe_comm_key(delete_nothing);
}

/* The mark stays, since ranks could not agree on when a window has gone. */
void gpupipe_barrier_mark(MPI_Comm comm)
{
	gpupipe_once_in_life(&life, create_key);
	REAL(Comm_set_attr)(comm, key, NULL);
}

static bool is_marked(MPI_Comm comm)
{
	int found = 0;
	void *value;

	if (!life || !gpupipe_comm_ok(comm))
		return false;
	gpupipe_once_in_life(&life, create_key);
	if (key != MPI_KEYVAL_INVALID)
		REAL(Comm_get_attr)(comm, key, &value, &found);
	return found;
}

/* A kernel may be waiting for a put, so the poll must wait for no kernel. */
static void serve(void)
{
	const struct gpupipe_view_hooks *provider = gpupipe_provider_hooks();

	if (!provider || !gpupipe_window_count)
		return;
	provider->device_op_begin();
	gpupipe_endpoint_poll(GPUPIPE_WINDOWS);
	provider->device_op_end();
}

int gpupipe_barrier_serve(MPI_Comm comm)
{
	MPI_Request request;
	uint64_t start;
	int error, done = 0;

	if (!is_marked(comm))
		return REAL(Barrier)(comm);
	start = gpupipe_now();
	error = REAL(Ibarrier)(comm, &request);
	while (!error && !done) {
		if (gpupipe_now() - start > POLL_AFTER)
			serve();
		error = REAL(Test)(&request, &done, MPI_STATUS_IGNORE);
	}
	return error;
}
