/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <pthread.h>
#include <stdlib.h>

#include "mpi/endpoint/request.h"
#include "mpi/stage/device.h"
#include "mpi/util/fault.h"
#include "util/list.h"

atomic_size_t gpupipe_own_requests;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpupipe_own_request *by_handle;

static void add(struct gpupipe_own_request *request)
{
	pthread_mutex_lock(&lock);
	HASH_ADD(hh, by_handle, handle, sizeof(request->handle), request);
	pthread_mutex_unlock(&lock);
}

static struct gpupipe_own_request *find_locked(MPI_Request handle)
{
	struct gpupipe_own_request *request;

	HASH_FIND(hh, by_handle, &handle, sizeof(handle), request);
	return request;
}

static struct gpupipe_own_request *find(MPI_Request handle)
{
	struct gpupipe_own_request *request;

	pthread_mutex_lock(&lock);
	request = find_locked(handle);
	pthread_mutex_unlock(&lock);
	return request;
}

/* Once the MPI frees a handle, another thread may get it. So it goes first. */
static void withdraw(struct gpupipe_own_request *request)
{
	pthread_mutex_lock(&lock);
	HASH_DEL(by_handle, request);
	pthread_mutex_unlock(&lock);
}

static void put(struct gpupipe_own_request *request)
{
	if (!--request->refs)
		request->ops->free(request);
}

static void forget(struct gpupipe_own_request *request)
{
	gpupipe_own_requests--;
	put(request);
}

static void operation_ended(struct gpupipe_operation *operation)
{
	put(gpupipe_container(operation, struct gpupipe_own_request,
			      operation));
}

/* An error given here would go to the handler of MPI_COMM_WORLD. */
static int query(void *state, MPI_Status *status)
{
	status->MPI_SOURCE = MPI_ANY_SOURCE;
	status->MPI_TAG = MPI_ANY_TAG;
	REAL(Status_set_cancelled)(status, 0);
	REAL(Status_set_elements)(status, MPI_BYTE, 0);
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

static void discard_active(struct gpupipe_own_request *request)
{
	if (!request->finished)
		REAL(Grequest_complete)(request->active);
	REAL(Request_free)(&request->active);
}

int gpupipe_request_idle(MPI_Request *handle)
{
	if (!REAL(Grequest_start)(query, free_nothing, cancel_nothing, NULL,
				  handle))
		return 0;
	*handle = MPI_REQUEST_NULL;
	return gpupipe_fault(MPI_ERR_OTHER, "the MPI has no request to give");
}

static int activate(struct gpupipe_own_request *request)
{
	if (gpupipe_request_idle(&request->active))
		return -1;
	request->finished = false;
	request->operation =
		(struct gpupipe_operation){.on_end = operation_ended};
	request->refs++;
	if (!request->ops->start(request))
		return 0;
	request->refs--;
	discard_active(request);
	return -1;
}

static int hand_out(struct gpupipe_own_request *request, int ret,
		    MPI_Request *handle)
{
	if (ret) {
		put(request);
		return ret;
	}
	gpupipe_own_requests++;
	add(request);
	*handle = request->handle;
	return 0;
}

int gpupipe_request_nonblocking(struct gpupipe_own_request *request,
				MPI_Request *handle)
{
	int ret;

	request->refs = 1;
	ret = activate(request);
	request->handle = request->active;
	return hand_out(request, ret, handle);
}

/* Its handle is a persistent request of the MPI's that is never started. */
int gpupipe_request_persistent(struct gpupipe_own_request *request,
			       MPI_Comm comm, MPI_Request *handle)
{
	int ret = 0;

	request->refs = 1;
	request->persistent = true;
	request->active = MPI_REQUEST_NULL;
	if (REAL(Recv_init)(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, comm,
			    &request->handle))
		ret = gpupipe_fault(MPI_ERR_OTHER,
				    "the MPI has no request to give");
	return hand_out(request, ret, handle);
}

bool gpupipe_request_start(MPI_Request handle, int *error)
{
	struct gpupipe_own_request *request = find(handle);
	int ret;

	if (!request)
		return false;
	ret = request->active == MPI_REQUEST_NULL
		      ? activate(request)
		      : gpupipe_fault(MPI_ERR_REQUEST,
				      "the request is active already");
	*error = ret ? gpupipe_fault_code(request->call) : MPI_SUCCESS;
	if (ret)
		request->ops->raise(request, *error);
	return true;
}

bool gpupipe_request_free(MPI_Request *handle, int *error)
{
	struct gpupipe_own_request *request = find(*handle);

	if (!request)
		return false;
	withdraw(request);
	if (request->active != MPI_REQUEST_NULL)
		discard_active(request);
	*error = request->persistent ? REAL(Request_free)(handle) : MPI_SUCCESS;
	*handle = MPI_REQUEST_NULL;
	forget(request);
	return true;
}

static void free_arrays(struct gpupipe_watch *watch)
{
	if (watch->ours == watch->few_ours)
		return;
	free(watch->handles);
	free(watch->ours);
}

static bool take_ours(struct gpupipe_watch *watch, const MPI_Request *requests)
{
	bool any = false;

	pthread_mutex_lock(&lock);
	for (int i = 0; i < watch->count; i++) {
		struct gpupipe_own_request *request = find_locked(requests[i]);

		watch->ours[i] = NULL;
		watch->handles[i] = requests[i];
		if (!request || request->active == MPI_REQUEST_NULL)
			continue;
		HASH_DEL(by_handle, request);
		watch->ours[i] = request;
		watch->handles[i] = request->active;
		any = true;
	}
	pthread_mutex_unlock(&lock);
	return any;
}

int gpupipe_watch_begin(struct gpupipe_watch *watch, int count,
			const MPI_Request *requests)
{
	int ret;

	watch->count = count;
	watch->handles = watch->few_handles;
	watch->ours = watch->few_ours;
	if (count > GPUPIPE_WATCH_FEW) {
		watch->handles = calloc(count, sizeof(MPI_Request));
		watch->ours =
			calloc(count, sizeof(struct gpupipe_own_request *));
	}
	ret = watch->handles && watch->ours ? take_ours(watch, requests)
					    : gpupipe_fault_no_memory();
	if (ret <= 0)
		free_arrays(watch);
	return ret;
}

static void finish(struct gpupipe_own_request *request)
{
	request->code = request->ops->finish(request)
				? gpupipe_fault_code(request->call)
				: MPI_SUCCESS;
	request->finished = true;
	REAL(Grequest_complete)(request->active);
}

/* Returns one that is still under way, or NULL. */
static struct gpupipe_own_request *poll_all(struct gpupipe_watch *watch)
{
	struct gpupipe_own_request *pending = NULL;
	bool polled[GPUPIPE_SERVICES] = {false};

	gpupipe_device_poll();
	for (int i = 0; i < watch->count; i++) {
		struct gpupipe_own_request *request = watch->ours[i];

		if (!request || request->finished)
			continue;
		if (!polled[request->ops->service])
			gpupipe_endpoint_poll(request->ops->service);
		polled[request->ops->service] = true;
		if (request->operation.ended)
			finish(request);
		else
			pending = request;
	}
	return pending;
}

bool gpupipe_watch_poll(struct gpupipe_watch *watch)
{
	return !poll_all(watch);
}

/* Asking about a request that is not complete makes the MPI progress. */
void gpupipe_watch_wait(struct gpupipe_watch *watch)
{
	struct gpupipe_patience patience = {0};
	struct gpupipe_own_request *pending;
	int done;

	while ((pending = poll_all(watch))) {
		if (gpupipe_mpi_is_due(&patience))
			(void) REAL(Request_get_status)(pending->active, &done,
							MPI_STATUS_IGNORE);
	}
}

int gpupipe_watch_code(const struct gpupipe_watch *watch, int index)
{
	const struct gpupipe_own_request *request =
		index >= 0 ? watch->ours[index] : NULL;

	return request && request->finished ? request->code : MPI_SUCCESS;
}

void gpupipe_watch_raise(const struct gpupipe_watch *watch, int index, int code)
{
	watch->ours[index]->ops->raise(watch->ours[index], code);
}

void gpupipe_watch_end(struct gpupipe_watch *watch, MPI_Request *requests)
{
	for (int i = 0; i < watch->count; i++) {
		struct gpupipe_own_request *request = watch->ours[i];
		MPI_Request now = watch->handles[i];

		if (request)
			request->active = now;
		if (request &&
		    (request->persistent || now != MPI_REQUEST_NULL)) {
			add(request);
			continue;
		}
		/* The array of a call that frees nothing may be constant. */
		if (requests[i] != now)
			requests[i] = now;
		if (request)
			forget(request);
	}
	free_arrays(watch);
}
