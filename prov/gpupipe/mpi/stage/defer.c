/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <sched.h>
#include <unistd.h>
#include <utlist.h>

#include "mpi/stage/defer.h"
#include "mpi/util/settings.h"
#include "util/thread.h"

#define NAP_US 50

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpupipe_job *queue;
static atomic_size_t queued;
static bool has_thread;

static bool provider_defers(void)
{
	const struct gpupipe_view_hooks *views =
		gpupipe_counters.mapped_calls ? gpupipe_provider_views() : NULL;

	return views && views->counts->deferred;
}

bool gpupipe_deferred_any(void)
{
	return queued || provider_defers();
}

bool gpupipe_deferred_to_self(void)
{
	return queued;
}

int gpupipe_defer_needed(const struct gpupipe_job *job)
{
	const void *input = gpupipe_job_input(job);
	int busy = input ? gpupipe_gpu_follow(input, job) : 0;

	return busy ? busy : queued > 0;
}

/* The receive must end even if the load fails. The send reports the fault. */
static bool start_due(void)
{
	struct gpupipe_job *job;

	while ((job = queue) && !gpupipe_gpu_holds(job)) {
		MPI_Request request = job->request;

		LL_DELETE(queue, job);
		job->failed = gpupipe_job_load(job, false);
		job->active = true;
		if (REAL(Start)(&request))
			job->failed = true;
		else
			gpupipe_job_await_receiver(job);
		queued--;
	}
	return queue;
}

void gpupipe_deferred_start(bool wait)
{
	while (queued) {
		pthread_mutex_lock(&lock);
		start_due();
		pthread_mutex_unlock(&lock);
		if (!wait)
			return;
		sched_yield();
	}
}

static void *start_all(void *unused)
{
	for (bool more = true; more;) {
		usleep(NAP_US);
		pthread_mutex_lock(&lock);
		more = has_thread = start_due();
		pthread_mutex_unlock(&lock);
	}
	return NULL;
}

/* Another thread may be receiving already, and this one may not call again. */
void gpupipe_defer(struct gpupipe_job *job)
{
	int level = gpupipe_thread_level();
	pthread_t thread;

	gpupipe_counters.deferred_sends++;
	pthread_mutex_lock(&lock);
	LL_APPEND(queue, job);
	queued++;
	if (level == MPI_THREAD_MULTIPLE && !has_thread &&
	    !gpupipe_thread_start(&thread, start_all, NULL)) {
		has_thread = true;
		pthread_detach(thread);
	}
	pthread_mutex_unlock(&lock);
	/* A session does not tell whether a thread of ours may call the MPI. */
	if (level < 0)
		gpupipe_deferred_start(true);
}

static int query_nothing(void *state, MPI_Status *status)
{
	return MPI_SUCCESS;
}

static int free_nothing(void *state)
{
	return MPI_SUCCESS;
}

static int cancel_nothing(void *state, int complete)
{
	return MPI_SUCCESS;
}

/*
 * Testing a request that is not complete makes the MPI poll the provider. Given
 * a count, this goes on until that is 0.
 */
static void poll_provider(const atomic_size_t *deferred)
{
	MPI_Request request;
	int done;

	if (REAL(Grequest_start)(query_nothing, free_nothing, cancel_nothing,
				 NULL, &request))
		return;
	do
		REAL(Test)(&request, &done, MPI_STATUS_IGNORE);
	while (deferred && *deferred);
	REAL(Grequest_complete)(request);
	REAL(Wait)(&request, MPI_STATUS_IGNORE);
}

bool gpupipe_deferred_progress(bool wait)
{
	gpupipe_deferred_start(wait);
	if (wait && provider_defers())
		poll_provider(&gpupipe_provider_hooks()->counts->deferred);
	else if (!wait && gpupipe_deferred_any())
		poll_provider(NULL);
	return !wait && gpupipe_deferred_any();
}

void gpupipe_deferred_await(const struct gpupipe_job *job)
{
	void *mapped = job->bounce[GPUPIPE_SEND].mapped;

	if (mapped && provider_defers())
		poll_provider(
			&gpupipe_provider_hooks()->find(mapped, 0)->deferred);
}
