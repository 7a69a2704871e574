/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Host functions. Each gets a thread, since it may block for as long as it
 * likes. */

#include "engine.h"

struct host_op {
	struct sim_op op;
	CUhostFn function;
	void *argument;
	bool started;
	bool returned;
};

static void *call_function(void *argument)
{
	struct host_op *host = argument;

	sim_in_host_function = true;
	host->function(host->argument);
	sim_lock();
	host->returned = true;
	sim_advance();
	sim_wake_engine();
	sim_unlock();
	return NULL;
}

static enum sim_step step_host(struct sim_op *op, CUcontext context)
{
	struct host_op *host = (struct host_op *) op;
	pthread_t thread;

	if (!host->started) {
		if (context->fault)
			return SIM_DONE;
		host->started = true;
		if (pthread_create(&thread, NULL, call_function, host))
			abort();
		pthread_detach(thread);
	}
	return host->returned ? SIM_DONE : SIM_BLOCKED;
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData)
{
	struct host_op *host;

	SIM_CALL(SIM_INIT);
	SIM_REQUIRE(fn, INVALID_VALUE);
	host = sim_op_new(sizeof(*host), step_host);
	host->function = fn;
	host->argument = userData;
	return sim_enqueue(hStream, &host->op);
}
