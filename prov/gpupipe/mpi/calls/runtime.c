/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Probes, barriers and the end of the job. */

#include "mpi/coll/team.h"
#include "mpi/endpoint/settle.h"
#include "mpi/stage/defer.h"
#include "mpi/stage/orphan.h"
#include "mpi/stage/pass.h"
#include "mpi/stage/self.h"
#include "mpi/stream/enqueue.h"
#include "mpi/util/fault.h"
#include "mpi/util/settings.h"
#include "mpi/window/barrier.h"
#include "mpi/window/create.h"
#include "mpi/window/region.h"

INTERCEPT(MPI_Iprobe, int source, int tag, MPI_Comm comm, int *flag,
	  MPI_Status *status)
{
	gpupipe_deferred_start(false);
	return REAL(Iprobe)(source, tag, comm, flag, status);
}

INTERCEPT(MPI_Probe, int source, int tag, MPI_Comm comm, MPI_Status *status)
{
	gpupipe_deferred_start(true);
	return REAL(Probe)(source, tag, comm, status);
}

static void note_match(MPI_Comm comm, const MPI_Status *status)
{
	if (gpupipe_pass_note_probe(comm, status->MPI_SOURCE))
		gpupipe_self_give_up(comm);
}

INTERCEPT(MPI_Improbe, int source, int tag, MPI_Comm comm, int *flag,
	  MPI_Message *message, MPI_Status *status)
{
	MPI_Status spare;
	int error;

	if (status == MPI_STATUS_IGNORE)
		status = &spare;
	gpupipe_deferred_start(false);
	error = REAL(Improbe)(source, tag, comm, flag, message, status);
	if (!error && *flag)
		note_match(comm, status);
	return error;
}

INTERCEPT(MPI_Mprobe, int source, int tag, MPI_Comm comm, MPI_Message *message,
	  MPI_Status *status)
{
	MPI_Status spare;
	int error;

	if (status == MPI_STATUS_IGNORE)
		status = &spare;
	gpupipe_deferred_start(true);
	error = REAL(Mprobe)(source, tag, comm, message, status);
	if (!error)
		note_match(comm, status);
	return error;
}

/* Programs often order their windows' accesses with a barrier alone. */
INTERCEPT(MPI_Barrier, MPI_Comm comm)
{
	int ret, error;

	gpupipe_team_meet(comm);
	if (!gpupipe_gpu_seen)
		return gpupipe_barrier_serve(comm);

	gpupipe_settle(comm);
	ret = gpupipe_windows_catch_up();
	error = gpupipe_barrier_serve(comm);
	gpupipe_orphan_reap(true);
	gpupipe_mappings_trim();
	return ret && !error ? gpupipe_fault_raise("MPI_Barrier", comm) : error;
}

INTERCEPT(MPI_Finalize, void)
{
	int error;

	gpupipe_deferred_progress(true);
	gpupipe_orphan_release();
	error = gpupipe_enqueued_finish()
			? gpupipe_fault_raise("MPI_Finalize", MPI_COMM_NULL)
			: MPI_SUCCESS;
	error = REAL(Finalize)() ?: error;
	/* Not before, as callbacks on MPI_COMM_SELF may run collectives. */
	gpupipe_windows_close();
	gpupipe_settle_close();
	gpupipe_teams_close();
	gpupipe_endpoints_close();
	gpupipe_counters_report();
	return error;
}
