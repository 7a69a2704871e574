/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "mpi/stage/defer.h"
#include "mpi/stage/orphan.h"
#include "mpi/util/fault.h"
#include "mpi/util/settings.h"

/* A list that need not be tested now is tested at this rate, for each call. */
#define TESTS_PER_CALL 8
#define FIRST_ROOM 16

/* In parallel arrays, as MPI_Testsome takes them. */
struct list {
	struct gpupipe_job **jobs;
	MPI_Request *requests;
	MPI_Status *statuses;
	int *indices;
	int count, room;
	int credit;
};

/* The MPI's progress may come back here, from a file operation. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct list sends, receives;
static bool reaping;
static atomic_size_t total;

bool gpupipe_orphan_any(void)
{
	return total;
}

static bool resize(void *array, int room, size_t size)
{
	void *grown = reallocarray(*(void **) array, room, size);

	if (grown)
		*(void **) array = grown;
	return grown;
}

static bool grow(struct list *list)
{
	int room = MAX(2 * list->room, FIRST_ROOM);

	if (!resize(&list->jobs, room, sizeof(struct gpupipe_job *)) ||
	    !resize(&list->requests, room, sizeof(MPI_Request)) ||
	    !resize(&list->statuses, room, sizeof(MPI_Status)) ||
	    !resize(&list->indices, room, sizeof(int)))
		return false;
	list->room = room;
	return true;
}

int gpupipe_orphan_add(struct gpupipe_job *job)
{
	struct list *list = job->bounce[GPUPIPE_RECV].written ||
					    job->bounce[GPUPIPE_RECV].mapped
				    ? &receives
				    : &sends;
	int ret = 0;

	pthread_mutex_lock(&lock);
	if (list->count < list->room || grow(list)) {
		list->jobs[list->count] = job;
		list->requests[list->count++] = job->request;
		total++;
	} else {
		ret = gpupipe_fault_no_memory();
	}
	pthread_mutex_unlock(&lock);
	return ret;
}

static void finish(struct list *list, int index, int error, MPI_Status *status)
{
	/* A persistent request outlives its completion. */
	if (list->requests[index] != MPI_REQUEST_NULL)
		REAL(Request_free)(&list->requests[index]);
	if (list->jobs[index]->scratch)
		gpupipe_deferred_await(list->jobs[index]);
	gpupipe_job_settle(list->jobs[index], error, status);
	gpupipe_job_close(list->jobs[index]);
	list->jobs[index] = NULL;
	total--;
}

static void test_all(struct list *list)
{
	int done = 0, kept = 0, error;

	list->credit = 0;
	if (!list->count)
		return;

	gpupipe_counters.freed_request_tests += list->count;
	error = REAL(Testsome)(list->count, list->requests, &done,
			       list->indices, list->statuses);
	if (error && gpupipe_error_class(error) != MPI_ERR_IN_STATUS)
		return;
	for (int i = 0; i < done; i++)
		finish(list, list->indices[i],
		       error ? list->statuses[i].MPI_ERROR : MPI_SUCCESS,
		       &list->statuses[i]);

	for (int i = 0; i < list->count; i++) {
		if (list->jobs[i]) {
			list->jobs[kept] = list->jobs[i];
			list->requests[kept++] = list->requests[i];
		}
	}
	list->count = kept;
}

static void test_if_due(struct list *list, bool now)
{
	list->credit += TESTS_PER_CALL;
	if (now || list->credit >= list->count)
		test_all(list);
}

/* A later message may complete while a freed receive is still unpacked. */
static void wait_for_provider(void)
{
	const struct gpupipe_view_hooks *views = gpupipe_provider_views();

	while (views && receives.count && views->counts->receiving)
		test_all(&receives);
}

/* The lock keeps another thread from going on before the data is in place. */
void gpupipe_orphan_reap(bool may_have_learnt)
{
	if (!total)
		return;

	pthread_mutex_lock(&lock);
	if (!reaping) {
		reaping = true;
		test_if_due(&sends, false);
		if (may_have_learnt)
			wait_for_provider();
		test_if_due(&receives, may_have_learnt);
		reaping = false;
	}
	pthread_mutex_unlock(&lock);
}

/* The jobs stay, since the MPI may yet use their bounce buffers. */
static void release(struct list *list)
{
	test_all(list);
	total -= list->count;
	while (list->count)
		REAL(Request_free)(&list->requests[--list->count]);
}

void gpupipe_orphan_release(void)
{
	pthread_mutex_lock(&lock);
	reaping = true;
	release(&sends);
	release(&receives);
	reaping = false;
	pthread_mutex_unlock(&lock);
}
