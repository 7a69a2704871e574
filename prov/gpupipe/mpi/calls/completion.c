/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The calls that start, complete and free requests. */

#include <stdlib.h>

#include "mpi/endpoint/request.h"
#include "mpi/stage/defer.h"
#include "mpi/stage/orphan.h"
#include "mpi/stage/partition.h"
#include "mpi/stage/pass.h"
#include "mpi/stage/pending.h"
#include "mpi/stage/self.h"
#include "mpi/util/fault.h"

#define FEW 16

/* The arguments of any wait, test or status call; those it lacks are NULL. */
struct completion {
	const char *name;
	int (*invoke)(const struct completion *c);
	/* Of a call that waits for any one request: the same as a test. */
	int (*test)(const struct completion *c);
	int count;
	MPI_Request *requests;
	MPI_Status *statuses;
	bool many;  /* statuses is an array */
	bool tests; /* it does not block */
	bool peeks; /* and frees no request */
	int *flag, *index, *outcount, *indices;
};

static int settle(const struct completion *c, struct gpupipe_job *job,
		  int error, MPI_Status *status)
{
	gpupipe_deferred_await(job);
	job->reported = !c->peeks;
	return gpupipe_job_settle(job, error, status);
}

/* Settles the jobs of the requests that the call reports as complete. */
static int finish_reported(const struct completion *c,
			   struct gpupipe_job **jobs, int error)
{
	int class = gpupipe_error_class(error);
	int count = c->outcount ? *c->outcount : c->count;
	int ret = 0;

	if (!c->many) {
		int index = c->index ? *c->index : 0;

		if ((c->flag && !*c->flag) ||
		    (error && class != MPI_ERR_TRUNCATE) || index < 0 ||
		    !jobs[index])
			return 0;
		return settle(c, jobs[index], error, c->statuses);
	}

	if (error ? class != MPI_ERR_IN_STATUS : c->flag && !*c->flag)
		return 0;
	for (int i = 0; i < count; i++) {
		int own = error ? c->statuses[i].MPI_ERROR : MPI_SUCCESS;
		int index = c->indices ? c->indices[i] : i;

		if (own != MPI_ERR_PENDING && jobs[index])
			ret |= settle(c, jobs[index], own, &c->statuses[i]);
	}
	return ret;
}

static bool take_jobs(const struct completion *c, struct gpupipe_job **jobs)
{
	bool any = false;

	for (int i = 0; i < c->count; i++) {
		jobs[i] = gpupipe_pending_take(c->requests[i]);
		any |= jobs[i] != NULL;
	}
	return any;
}

static void return_jobs(const struct completion *c, struct gpupipe_job **jobs)
{
	for (int i = 0; i < c->count; i++) {
		if (jobs[i] && jobs[i]->one_shot && jobs[i]->reported &&
		    c->requests[i] != MPI_REQUEST_NULL)
			REAL(Request_free)(&c->requests[i]);
		if (jobs[i] && c->requests[i] == MPI_REQUEST_NULL)
			gpupipe_job_close(jobs[i]);
		else if (jobs[i])
			gpupipe_pending_add(jobs[i]);
	}
}

static int complete_with(struct completion c, struct gpupipe_job **jobs,
			 MPI_Status *spare)
{
	int error, ret;

	if (!take_jobs(&c, jobs))
		return c.invoke(&c);

	if (c.statuses == MPI_STATUS_IGNORE)
		c.statuses = spare;
	error = c.invoke(&c);
	ret = finish_reported(&c, jobs, error);
	return_jobs(&c, jobs);
	if (ret && !error)
		return gpupipe_fault_raise(c.name, MPI_COMM_NULL);
	return error;
}

static int complete_many(const struct completion *c)
{
	struct gpupipe_job **jobs = calloc(c->count, sizeof(*jobs));
	MPI_Status *spare = calloc(c->count, sizeof(*spare));
	int error;

	if (jobs && spare) {
		error = complete_with(*c, jobs, spare);
	} else {
		(void) gpupipe_fault_no_memory();
		error = gpupipe_fault_raise(c->name, MPI_COMM_NULL);
	}
	free(spare);
	free(jobs);
	return error;
}

/* Whether a test has been answered "not yet", because a send is deferred. */
static bool is_held(const struct completion *c)
{
	int first = 0;

	while (first < c->count && c->requests[first] == MPI_REQUEST_NULL)
		first++;
	if (first == c->count || !gpupipe_deferred_progress(!c->tests))
		return false;
	if (c->flag)
		*c->flag = 0;
	if (c->index)
		*c->index = MPI_UNDEFINED;
	if (c->outcount)
		*c->outcount = 0;
	return true;
}

static int complete(const struct completion *c)
{
	struct gpupipe_job *jobs[FEW];
	MPI_Status spare[FEW];
	int error;

	if (c->count <= 0 || !c->requests)
		return c->invoke(c);

	if (gpupipe_deferred_any() && is_held(c))
		return MPI_SUCCESS;

	error = c->count <= FEW ? complete_with(*c, jobs, spare)
				: complete_many(c);
	gpupipe_orphan_reap(error || !c->flag || *c->flag);
	return error;
}

/* Which request the call's nth status is for, or a negative number. */
static int reported_index(const struct completion *c, int nth)
{
	if (c->indices)
		return c->indices[nth];
	return c->index ? *c->index : nth;
}

static int reported_count(const struct completion *c)
{
	if (c->flag && !*c->flag)
		return 0;
	if (c->outcount)
		return *c->outcount;
	return c->many ? c->count : 1;
}

/* The MPI has seen requests of ours succeed, whatever became of them. */
static int add_own_errors(const struct completion *c,
			  const struct gpupipe_watch *watch, int error)
{
	int count = reported_count(c), failed = -1;

	if (error && gpupipe_error_class(error) != MPI_ERR_IN_STATUS)
		return error;
	for (int i = 0; i < count && failed < 0; i++) {
		if (gpupipe_watch_code(watch, reported_index(c, i)))
			failed = reported_index(c, i);
	}
	if (failed < 0)
		return error;
	for (int i = 0;
	     c->many && c->statuses != MPI_STATUSES_IGNORE && i < count; i++) {
		int code = gpupipe_watch_code(watch, reported_index(c, i));

		if (code || !error)
			c->statuses[i].MPI_ERROR = code;
	}
	gpupipe_watch_raise(watch, failed, gpupipe_watch_code(watch, failed));
	return c->many ? MPI_ERR_IN_STATUS : gpupipe_watch_code(watch, failed);
}

static int wait_for_any(struct completion c, struct gpupipe_watch *watch)
{
	int done = 0, error = MPI_SUCCESS;

	c.invoke = c.test;
	c.tests = true;
	c.flag = c.outcount ? NULL : &done;
	while (!error && !done) {
		gpupipe_watch_poll(watch);
		error = complete(&c);
		if (!error && c.outcount)
			done = *c.outcount;
	}
	return error;
}

/* The MPI cannot wait for our requests, since only we complete them. */
static int complete_ours_too(const struct completion *c)
{
	struct completion inner = *c;
	struct gpupipe_watch watch;
	int error = gpupipe_own_requests && c->count > 0 && c->requests
			    ? gpupipe_watch_begin(&watch, c->count, c->requests)
			    : 0;

	if (error <= 0)
		return error ? gpupipe_fault_raise(c->name, MPI_COMM_NULL)
			     : complete(c);
	inner.requests = watch.handles;
	if (c->flag || c->outcount || c->index)
		gpupipe_watch_poll(&watch);
	else
		gpupipe_watch_wait(&watch);
	error = c->test ? wait_for_any(inner, &watch) : complete(&inner);
	error = add_own_errors(c, &watch, error);
	gpupipe_watch_end(&watch, c->requests);
	return error;
}

/* clang-format off */

/*
 * `args` names the parameters, `kept` the same values in the completion c. The
 * name of a call begins with Wait, Test or Request_get_status.
 */
#define COMPLETION(call, params, args, kept, ...) \
	int MPI_##call(LIST params); \
	static int invoke_##call(const struct completion *c) \
	{ \
		return REAL(call)(LIST kept); \
	} \
	INTERCEPT(MPI_##call, LIST params) \
	{ \
		if (!gpupipe_pending_any() && !gpupipe_own_requests && \
		    !gpupipe_deferred_any()) \
			return REAL(call)(LIST args); \
		return complete_ours_too(&(struct completion){ \
			.name = "MPI_" #call, .invoke = invoke_##call, \
			.tests = #call[0] != 'W', .peeks = #call[0] == 'R', \
			.statuses = statuses, __VA_ARGS__}); \
	}

#define ARRAY .count = count, .requests = (MPI_Request *) requests

#define ALL(call, constness) \
	COMPLETION(call, \
		   (int count, constness MPI_Request *requests, int *flag, \
		    MPI_Status *statuses), \
		   (count, requests, flag, statuses), \
		   (c->count, c->requests, c->flag, c->statuses), \
		   ARRAY, .many = true, .flag = flag)

#define ANY(call, constness) \
	COMPLETION(call, \
		   (int count, constness MPI_Request *requests, int *index, \
		    int *flag, MPI_Status *statuses), \
		   (count, requests, index, flag, statuses), \
		   (c->count, c->requests, c->index, c->flag, c->statuses), \
		   ARRAY, .index = index, .flag = flag)

#define SOME(call, constness, ...) \
	COMPLETION(call, \
		   (int count, constness MPI_Request *requests, int *outcount, \
		    int *indices, MPI_Status *statuses), \
		   (count, requests, outcount, indices, statuses), \
		   (c->count, c->requests, c->outcount, c->indices, \
		    c->statuses), \
		   ARRAY, .many = true, .outcount = outcount, \
		   .indices = indices, __VA_ARGS__)

COMPLETION(Wait, (MPI_Request *request, MPI_Status *statuses),
	   (request, statuses), (c->requests, c->statuses),
	   .count = 1, .requests = request)
COMPLETION(Test, (MPI_Request *request, int *flag, MPI_Status *statuses),
	   (request, flag, statuses), (c->requests, c->flag, c->statuses),
	   .count = 1, .requests = request, .flag = flag)
COMPLETION(Request_get_status,
	   (MPI_Request request, int *flag, MPI_Status *statuses),
	   (request, flag, statuses),
	   (c->requests ? *c->requests : MPI_REQUEST_NULL, c->flag, c->statuses),
	   .count = 1, .requests = &request, .flag = flag)
COMPLETION(Waitall, (int count, MPI_Request *requests, MPI_Status *statuses),
	   (count, requests, statuses), (c->count, c->requests, c->statuses),
	   ARRAY, .many = true)
ANY(Testany, )
COMPLETION(Waitany,
	   (int count, MPI_Request *requests, int *index, MPI_Status *statuses),
	   (count, requests, index, statuses),
	   (c->count, c->requests, c->index, c->statuses),
	   ARRAY, .index = index, .test = invoke_Testany)
ALL(Testall, )
SOME(Testsome, , )
SOME(Waitsome, , .test = invoke_Testsome)

ALL(Request_get_status_all, const)
ANY(Request_get_status_any, const)
SOME(Request_get_status_some, const, )

/* clang-format on */

/* Gives 1 if the request is to be started later. */
static int load_persistent(MPI_Request request)
{
	struct gpupipe_job *job = gpupipe_pending_take(request);
	bool deferrable = job && job->to_self && job->entry->form->persist;
	int ret = 0;

	/* Without a job, it may be a send to this rank from host memory. */
	if (!job || (job->to_self && !deferrable))
		gpupipe_deferred_start(true);
	if (!job)
		return 0;
	if (job->entry->timing == GPUPIPE_PERSISTENT && !job->active) {
		for (int slot = 0; !ret && slot < GPUPIPE_SLOTS; slot++)
			ret = gpupipe_bounce_renew(&job->bounce[slot]);
		if (!ret && deferrable)
			ret = gpupipe_defer_needed(job);
		if (!ret)
			ret = gpupipe_job_load(job, !deferrable);
	}
	gpupipe_pending_add(job);
	if (ret > 0)
		gpupipe_defer(job);
	return ret;
}

static int start(const char *name, MPI_Request *request)
{
	int ret = 0;

	if (gpupipe_own_requests && gpupipe_request_start(*request, &ret))
		return ret;
	if (gpupipe_pending_any())
		ret = load_persistent(*request);
	if (ret < 0)
		return gpupipe_fault_raise(name, MPI_COMM_NULL);
	return ret ? MPI_SUCCESS : REAL(Start)(request);
}

static int start_all(const char *name, int count, MPI_Request *requests)
{
	const struct gpupipe_view_hooks *views = gpupipe_pass_begin(count == 1);
	int error = MPI_SUCCESS;

	for (int i = 0; i < count && !error; i++)
		error = start(name, &requests[i]);
	gpupipe_pass_end(views);
	return error;
}

INTERCEPT(MPI_Start, MPI_Request *request)
{
	return request ? start_all("MPI_Start", 1, request)
		       : REAL(Start)(request);
}

INTERCEPT(MPI_Startall, int count, MPI_Request *requests)
{
	if (!(gpupipe_pending_any() || gpupipe_own_requests) || !requests ||
	    count <= 0)
		return REAL(Startall)(count, requests);
	return start_all("MPI_Startall", count, requests);
}

INTERCEPT(MPI_Cancel, MPI_Request *request)
{
	gpupipe_deferred_start(true);
	gpupipe_self_stop();
	return REAL(Cancel)(request);
}

INTERCEPT(MPI_Request_free, MPI_Request *request)
{
	struct gpupipe_job *job = NULL;
	int error;

	if (gpupipe_own_requests && request &&
	    gpupipe_request_free(request, &error))
		return error;
	gpupipe_deferred_start(true);
	if (gpupipe_pending_any() && request)
		job = gpupipe_pending_take(*request);
	if (!job)
		return REAL(Request_free)(request);

	if (!job->active) {
		gpupipe_job_close(job);
		return REAL(Request_free)(request);
	}

	gpupipe_partition_forget(job);
	if (gpupipe_orphan_add(job)) {
		gpupipe_pending_add(job);
		return gpupipe_fault_raise("MPI_Request_free", MPI_COMM_NULL);
	}
	*request = MPI_REQUEST_NULL;
	gpupipe_orphan_reap(false);
	return MPI_SUCCESS;
}
