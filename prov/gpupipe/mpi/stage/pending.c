/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <pthread.h>
#include <utlist.h>

#include "mpi/stage/orphan.h"
#include "mpi/stage/pending.h"
#include "util/index.h"

/* The MPI's progress may come back here, from a file operation. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct gpupipe_job *by_request, *in_epochs;
static atomic_size_t request_count, epoch_count;

bool gpupipe_pending_any(void)
{
	return request_count || gpupipe_orphan_any();
}

/* uthash's own function is slow enough to show in a halo exchange. */
static unsigned int hash_of(MPI_Request request)
{
	return (unsigned int) gpupipe_hash(0, (uintptr_t) request);
}

/* Only a send's handle can be taken, and then that send is complete. */
void gpupipe_pending_add(struct gpupipe_job *job)
{
	unsigned int hash = hash_of(job->request);
	struct gpupipe_job *twin;
	bool locked = gpupipe_lock_calls(&lock);

	HASH_FIND_BYHASHVALUE(hh, by_request, &job->request,
			      sizeof(job->request), hash, twin);
	if (!twin) {
		HASH_ADD_BYHASHVALUE(hh, by_request, request,
				     sizeof(job->request), hash, job);
		request_count++;
	}
	gpupipe_unlock_calls(&lock, locked);

	if (twin)
		gpupipe_job_close(job);
}

/* Receives have a status, so each has a handle of its own. */
static bool may_share_result(const struct gpupipe_job *job)
{
	return job->entry->timing == GPUPIPE_NONBLOCKING &&
	       job->bounce[GPUPIPE_RECV].written &&
	       !job->entry->form->by_status;
}

int gpupipe_pending_start(struct gpupipe_job *job)
{
	MPI_Status status;
	int done = 0, ret;

	if (!may_share_result(job) ||
	    REAL(Request_get_status)(job->request, &done, &status) || !done) {
		gpupipe_pending_add(job);
		return 0;
	}
	ret = gpupipe_job_settle(job, MPI_SUCCESS, &status);
	gpupipe_job_close(job);
	return ret;
}

struct gpupipe_job *gpupipe_pending_take(MPI_Request request)
{
	struct gpupipe_job *job;
	bool locked = gpupipe_lock_calls(&lock);

	HASH_FIND_BYHASHVALUE(hh, by_request, &request, sizeof(request),
			      hash_of(request), job);
	if (job) {
		gpupipe_bounce_let_go(&job->bounce[GPUPIPE_RECV]);
		HASH_DEL(by_request, job);
		request_count--;
	}
	gpupipe_unlock_calls(&lock, locked);
	return job;
}

void gpupipe_pending_add_epoch(struct gpupipe_job *job)
{
	pthread_mutex_lock(&lock);
	LL_PREPEND(in_epochs, job);
	epoch_count++;
	pthread_mutex_unlock(&lock);
}

/* Reverses them, and so puts them in the order in which they were issued. */
struct gpupipe_job *gpupipe_pending_take_epoch(uintptr_t owner, int target)
{
	struct gpupipe_job **link = &in_epochs, *taken = NULL;

	if (!epoch_count)
		return NULL;

	pthread_mutex_lock(&lock);
	while (*link) {
		struct gpupipe_job *job = *link;

		if (job->owner != owner ||
		    (target != GPUPIPE_ALL_TARGETS && job->target != target)) {
			link = &job->next;
			continue;
		}
		*link = job->next;
		LL_PREPEND(taken, job);
		epoch_count--;
	}
	pthread_mutex_unlock(&lock);
	return taken;
}

int gpupipe_pending_end_epoch(struct gpupipe_job *jobs, int error)
{
	struct gpupipe_job *next;
	int ret = 0;

	for (struct gpupipe_job *job = jobs; job; job = next) {
		next = job->next;
		if (error) {
			gpupipe_pending_add_epoch(job);
			continue;
		}
		ret |= gpupipe_job_settle(job, MPI_SUCCESS, NULL);
		gpupipe_job_close(job);
	}
	return ret;
}

/* The jobs stay in the table, where another thread's wait must find them. */
int gpupipe_pending_settle_requests(MPI_Win win)
{
	struct gpupipe_job *job, *next;
	int ret = 0;

	gpupipe_orphan_reap(true);
	if (!request_count)
		return 0;

	pthread_mutex_lock(&lock);
	HASH_ITER(hh, by_request, job, next) {
		MPI_Status status;
		int done = 0;

		if (job->owner != (uintptr_t) win || !job->active ||
		    !job->bounce[GPUPIPE_RECV].written)
			continue;
		REAL(Request_get_status)(job->request, &done, &status);
		if (done)
			ret |= gpupipe_job_settle(job, MPI_SUCCESS, &status);
	}
	pthread_mutex_unlock(&lock);
	return ret;
}
