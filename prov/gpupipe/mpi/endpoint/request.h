/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * MPI requests for operations on the companion's endpoint. While one is active,
 * a generalized request stands for it, which our wait and test calls complete.
 * So the progress thread makes no MPI call.
 */

#ifndef GPUPIPE_MPI_ENDPOINT_REQUEST_H
#define GPUPIPE_MPI_ENDPOINT_REQUEST_H

#include <uthash.h>

#include "mpi/endpoint/endpoint.h"

struct gpupipe_own_request;

/* Those that return int give 0, or -1 after a fault. */
struct gpupipe_request_ops {
	enum gpupipe_service service;
	/* Posts one operation, with &request->operation as its context. */
	int (*start)(struct gpupipe_own_request *request);
	/* Runs in the wait or test that finds the operation ended. */
	int (*finish)(struct gpupipe_own_request *request);
	/* Passes a code to the error handler of its communicator or window. */
	void (*raise)(struct gpupipe_own_request *request, int code);
	/* May be called from a poll, so it must make no MPI call. */
	void (*free)(struct gpupipe_own_request *request);
};

/* The owner embeds it, zeroed, and fills in ops and call. */
struct gpupipe_own_request {
	const struct gpupipe_request_ops *ops;
	/* The call's name, for errors. */
	const char *call;
	struct gpupipe_operation operation;

	/* One for the program, and one while the operation is under way. */
	atomic_int refs;
	bool persistent;
	/* What the program holds, and the generalized request if it is active.
	 */
	MPI_Request handle, active;
	bool finished;
	int code;
	UT_hash_handle hh;
};

/* Starts a generalized request that has nothing to report. */
int gpupipe_request_idle(MPI_Request *handle);

/* Both take the request over, even if they fail. The first starts it. */
int gpupipe_request_nonblocking(struct gpupipe_own_request *request,
				MPI_Request *handle);
int gpupipe_request_persistent(struct gpupipe_own_request *request,
			       MPI_Comm comm, MPI_Request *handle);

/* The rest is for the calls that start, complete and free requests. */
extern atomic_size_t gpupipe_own_requests;

/* Each returns false unless the request is ours, and else sets the call's
 * result. */
bool gpupipe_request_start(MPI_Request handle, int *error);
bool gpupipe_request_free(MPI_Request *handle, int *error);

#define GPUPIPE_WATCH_FEW 8

/* The requests of one wait or test call. */
struct gpupipe_watch {
	int count;
	/* For the MPI, in place of the program's array. */
	MPI_Request *handles;
	/* NULL for a request of the MPI's own. */
	struct gpupipe_own_request **ours;
	MPI_Request few_handles[GPUPIPE_WATCH_FEW];
	struct gpupipe_own_request *few_ours[GPUPIPE_WATCH_FEW];
};

/* Returns 1 if any is ours and active, and only then needs an end; or 0, or -1.
 */
int gpupipe_watch_begin(struct gpupipe_watch *watch, int count,
			const MPI_Request *requests);
/* Lets the MPI complete those that have ended. Returns whether all have. */
bool gpupipe_watch_poll(struct gpupipe_watch *watch);
void gpupipe_watch_wait(struct gpupipe_watch *watch);
/* The error code of a request that the MPI has reported, if it is ours. */
int gpupipe_watch_code(const struct gpupipe_watch *watch, int index);
void gpupipe_watch_raise(const struct gpupipe_watch *watch, int index,
			 int code);
/* Brings the program's array up to date. */
void gpupipe_watch_end(struct gpupipe_watch *watch, MPI_Request *requests);

#endif
