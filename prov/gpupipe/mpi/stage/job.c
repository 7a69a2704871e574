/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/device_block.h"
#include "mpi/stage/job.h"
#include "mpi/stage/partition.h"
#include "mpi/stage/reuse.h"
#include "mpi/util/fault.h"

/* Enough for the messages of a halo, which malloc() would slow down. */
#define SPARE_MAX 256

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpupipe_job *spare[SPARE_MAX];
static size_t spare_count;

static struct gpupipe_job *get(void)
{
	struct gpupipe_job *job;
	bool locked = gpupipe_lock_calls(&lock);

	job = spare_count ? spare[--spare_count] : malloc(sizeof(*job));
	gpupipe_unlock_calls(&lock, locked);
	return job ? memset(job, 0, sizeof(*job)) : NULL;
}

static void put(struct gpupipe_job *job)
{
	bool locked = gpupipe_lock_calls(&lock);

	if (spare_count < SPARE_MAX)
		spare[spare_count++] = job;
	else
		free(job);
	gpupipe_unlock_calls(&lock, locked);
}

struct gpupipe_job *gpupipe_job_open(struct gpupipe_call *call)
{
	int partitions = call->partitions > 0 ? call->partitions : 0;
	struct gpupipe_job *job = get();

	if (!job ||
	    (partitions &&
	     !(job->stored = calloc(partitions, sizeof(*job->stored))))) {
		free(job);
		(void) gpupipe_fault_no_memory();
		return NULL;
	}
	job->entry = call->entry;
	gpupipe_reuse_label(job, call);
	job->owner =
		call->file ? (uintptr_t) call->file : (uintptr_t) call->win;
	job->target = call->target;
	job->partitions = partitions;
	job->scratch = call->scratch;
	call->scratch = NULL;
	return job;
}

void gpupipe_job_close(struct gpupipe_job *job)
{
	job = gpupipe_reuse_keep(job);
	if (!job)
		return;
	gpupipe_partition_forget(job);
	for (int slot = 0; slot < GPUPIPE_SLOTS; slot++)
		gpupipe_bounce_cleanup(&job->bounce[slot]);
	if (job->scratch)
		gpupipe_device_block_put(job->scratch);
	free(job->stored);
	put(job);
}

const void *gpupipe_job_input(const struct gpupipe_job *job)
{
	const struct gpupipe_bounce *bounce = &job->bounce[GPUPIPE_SEND];

	return bounce->read && !job->partitions ? bounce->on_device : NULL;
}

static int load(const struct gpupipe_job *job,
		const struct gpupipe_bounce *bounce)
{
	if (!job->receiver || bounce != &job->bounce[GPUPIPE_SEND])
		return gpupipe_bounce_load(bounce, 0, SIZE_MAX);
	if (gpupipe_bounce_forward(bounce,
				   &job->receiver->bounce[GPUPIPE_RECV]))
		return -1;
	job->receiver->copied = bounce->pieces->view.layout.size;
	return 0;
}

int gpupipe_job_load(struct gpupipe_job *job, bool catch_up)
{
	for (int i = 0; i < job->partitions; i++)
		job->stored[i] = false;
	for (int slot = 0; slot < GPUPIPE_SLOTS && !job->partitions; slot++) {
		const struct gpupipe_bounce *bounce = &job->bounce[slot];

		if ((catch_up && bounce->read &&
		     gpupipe_gpu_catch_up(bounce->on_device)) ||
		    load(job, bounce))
			return -1;
	}
	job->active = true;
	return 0;
}

/* Until then, cancelling a receive could give the empty message to another. */
void gpupipe_job_await_receiver(const struct gpupipe_job *job)
{
	int done = !job->receiver || job->receiver == job;

	while (!done && !REAL(Request_get_status)(job->receiver->request, &done,
						  MPI_STATUS_IGNORE))
		;
}

int gpupipe_error_class(int error)
{
	int class = error;

	if (error)
		REAL(Error_class)(error, &class);
	return class;
}

size_t gpupipe_bytes_received(const MPI_Status *status)
{
	MPI_Count bytes = 0;
	int cancelled = 0;

	REAL(Test_cancelled)(status, &cancelled);
	if (!cancelled)
		REAL(Get_elements_x)(status, MPI_BYTE, &bytes);
	return bytes < 0 ? 0 : bytes;
}

static int store(const struct gpupipe_job *job, int error,
		 const MPI_Status *status)
{
	const struct gpupipe_bounce *bounce = &job->bounce[GPUPIPE_RECV];
	bool by_status = job->entry->form->by_status;

	/* A bounce buffer that was loaded first holds nothing stale. */
	if (!bounce->written || job->copied ||
	    (error && !bounce->read &&
	     !(by_status && gpupipe_error_class(error) == MPI_ERR_TRUNCATE)))
		return 0;
	if (job->partitions)
		return gpupipe_partition_store_rest(job);
	return gpupipe_bounce_store(bounce, 0,
				    by_status ? gpupipe_bytes_received(status)
					      : SIZE_MAX);
}

int gpupipe_job_settle(struct gpupipe_job *job, int error, MPI_Status *status)
{
	int ret;

	if (job->copied)
		REAL(Status_set_elements_x)
	(status, MPI_BYTE, (MPI_Count) job->copied);
	if (!job->active)
		return 0;
	job->active = false;
	ret = job->failed
		      ? gpupipe_fault(MPI_ERR_OTHER,
				      "a send to this rank could not read its "
				      "device buffer, or could not start")
		      : store(job, error, status);
	job->failed = false;
	gpupipe_bounce_reset(&job->bounce[GPUPIPE_RECV]);
	return ret;
}
