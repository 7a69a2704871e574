/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <signal.h>
#include <utlist.h>
#include "engine.h"

#define QUEUE_DEPTH 1020
#define MIN_POLL_NS 20000
#define MAX_POLL_NS 2000000

static struct sim_stream *busy_streams;
static uint64_t last_serial;
static uint64_t last_progress_ns;
static uint64_t engine_wakes_ns; /* 0 while it is awake */
static unsigned int draining[SIM_MAX_DEVICES];
static pthread_cond_t work_added = PTHREAD_COND_INITIALIZER;
static pthread_cond_t work_done = PTHREAD_COND_INITIALIZER;

static uint64_t random_delay_ns(void)
{
	static uint64_t draws;
	uint64_t x = ++draws + ((uint64_t) sim_options[SIMGPU_SEED] << 32);

	x *= 0x9e3779b97f4a7c15;
	x = (x ^ x >> 31) * 0xbf58476d1ce4e5b9;
	return (x >> 20) % (sim_options[SIMGPU_DELAY_US] * 1000 + 1);
}

/* The legacy stream and the blocking streams take turns. */
static bool take_turns(const struct sim_stream *a, const struct sim_stream *b)
{
	return (sim_is_legacy(a) || sim_is_legacy(b)) &&
	       !((a->flags | b->flags) & CU_STREAM_NON_BLOCKING);
}

bool sim_has_work_ahead(const struct sim_stream *stream)
{
	for (struct sim_stream *other = busy_streams; other;
	     other = other->next) {
		if (other == stream ||
		    (other->object.context == stream->object.context &&
		     take_turns(stream, other)))
			return true;
	}
	return false;
}

static bool holds_queue_before(const struct sim_stream *stream, uint64_t serial)
{
	for (struct sim_op *op = stream->ops; op && op->serial < serial;
	     op = op->next)
		if (op->holds_queue)
			return true;
	return false;
}

static bool held_up(const struct sim_stream *stream)
{
	uint64_t serial = stream->ops->serial;

	for (struct sim_stream *other = busy_streams; other;
	     other = other->next) {
		if (other->object.context != stream->object.context ||
		    other->ops->serial >= serial)
			continue;
		if (take_turns(stream, other) ||
		    (other->queue == stream->queue &&
		     holds_queue_before(other, serial)))
			return true;
	}
	return false;
}

static void retire(struct sim_stream *stream)
{
	struct sim_op *op = stream->ops;

	DL_DELETE(stream->ops, op);
	free(op);
	if (!--stream->depth) {
		DL_DELETE(busy_streams, stream);
		if (stream->destroyed)
			free(stream);
	}
	pthread_cond_broadcast(&work_done);
}

/* Blocked work is polled the less often, the longer nothing has happened. */
static uint64_t next_poll_ns(uint64_t now)
{
	return now +
	       sim_min(MIN_POLL_NS + (now - last_progress_ns) / 4, MAX_POLL_NS);
}

/* Returns when to run again: 0 for at once, UINT64_MAX if there is no work. */
static uint64_t run_streams(void)
{
	uint64_t now = sim_now_ns(), again = UINT64_MAX;

	for (struct sim_stream *stream = busy_streams, *next; stream;
	     stream = next) {
		struct sim_op *op = stream->ops;
		enum sim_step step = SIM_BLOCKED;

		next = stream->next;
		if (op->due_ns > now) {
			again = sim_min(again, op->due_ns);
			continue;
		}
		if (!held_up(stream))
			step = op->step(op, stream->object.context);
		if (step == SIM_BLOCKED) {
			again = sim_min(again, next_poll_ns(now));
			continue;
		}
		if (step == SIM_DONE)
			retire(stream);
		last_progress_ns = now;
		again = 0;
	}
	return again;
}

void sim_advance(void)
{
	if (busy_streams)
		run_streams();
}

static void *run_engine(void *unused)
{
	sim_lock();
	for (;;) {
		uint64_t again = run_streams();

		engine_wakes_ns = again;
		if (again)
			sim_sleep(&work_added, again == UINT64_MAX ? 0 : again);
		else
			sim_share_lock();
	}
	return NULL;
}

static void start_engine(void)
{
	sigset_t all, saved;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	if (pthread_create(&thread, NULL, run_engine, NULL))
		abort();
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	pthread_setname_np(thread, "simgpu");
	pthread_detach(thread);
}

void sim_wake_engine(void)
{
	static pthread_once_t started = PTHREAD_ONCE_INIT;

	pthread_once(&started, start_engine);
	last_progress_ns = sim_now_ns();
	if (engine_wakes_ns > last_progress_ns + 4ULL * MIN_POLL_NS) {
		engine_wakes_ns = 0;
		pthread_cond_signal(&work_added);
	}
}

/* One round of a wait. The caller looks at its condition again after it. */
static void help(void)
{
	uint64_t again = run_streams();

	if (again && again != UINT64_MAX)
		sim_sleep(&work_done, again);
	else
		sim_share_lock();
}

void *sim_op_new(size_t size,
		 enum sim_step (*step)(struct sim_op *op, CUcontext context))
{
	struct sim_op *op = sim_zalloc(size);

	op->size = size;
	op->step = step;
	return op;
}

CUresult sim_admit(CUstream handle, struct sim_stream **stream)
{
	for (;;) {
		SIM_TRY(sim_stream_get(handle, stream));
		SIM_TRY(sim_capture_forbid_implicit(*stream));
		if ((*stream)->capture ||
		    ((*stream)->depth < QUEUE_DEPTH &&
		     !draining[(*stream)->object.context->device]))
			return CUDA_SUCCESS;
		help();
	}
}

void sim_append(struct sim_stream *stream, struct sim_op *op)
{
	op->serial = stream->last_serial = ++last_serial;
	op->due_ns = sim_now_ns() + random_delay_ns();
	if (op->memop_len)
		op->due_ns += sim_options[SIMGPU_MEMOP_DELAY_US] * 1000;
	DL_APPEND(stream->ops, op);
	if (!stream->depth++)
		DL_APPEND(busy_streams, stream);
	sim_wake_engine();
}

CUresult sim_enqueue(CUstream handle, struct sim_op *op)
{
	struct sim_stream *stream;
	CUresult result = sim_admit(handle, &stream);

	if (result)
		free(op);
	else if (stream->capture)
		result = sim_capture_op(stream->capture, op);
	else
		sim_append(stream, op);
	return result;
}

static struct sim_stream *find_pending(CUstream handle, uint64_t serial)
{
	struct sim_stream *stream = busy_streams;

	while (stream && stream->object.handle != handle)
		stream = stream->next;
	return stream && stream->ops->serial <= serial ? stream : NULL;
}

bool sim_pending(CUstream handle, uint64_t serial)
{
	return find_pending(handle, serial);
}

void sim_await(CUstream handle, uint64_t serial)
{
	struct sim_stream *stream;

	/* Being late shows nothing to a caller that waits. */
	while ((stream = find_pending(handle, serial))) {
		stream->ops->due_ns = 0;
		help();
	}
}

CUresult sim_await_stream(CUstream handle)
{
	struct sim_stream *stream;
	CUcontext context;

	SIM_TRY(sim_stream_get(handle, &stream));
	SIM_TRY(sim_capture_forbid(stream));
	context = stream->object.context;
	sim_await(stream->object.handle, stream->last_serial);
	return sim_result(context->fault);
}

void sim_await_device(int device)
{
	uint64_t serial = last_serial;
	struct sim_stream *stream = busy_streams;

	while (stream) {
		if (sim_on_device(stream->object.context->device, device) &&
		    stream->ops->serial <= serial) {
			sim_await(stream->object.handle, serial);
			stream = busy_streams;
		} else {
			stream = stream->next;
		}
	}
}

void sim_drain(int device)
{
	for (int each = 0; each < SIM_MAX_DEVICES; each++)
		draining[each] += sim_on_device(each, device);
	sim_await_device(device);
	for (int each = 0; each < SIM_MAX_DEVICES; each++)
		draining[each] -= sim_on_device(each, device);
	pthread_cond_broadcast(&work_done);
}

void sim_await_drains(int device)
{
	while (draining[device])
		help();
}

static const struct sim_op *find_memop(uint64_t addr, size_t len,
				       CUstream *handle)
{
	for (struct sim_stream *stream = busy_streams; stream;
	     stream = stream->next) {
		*handle = stream->object.handle;
		for (struct sim_op *op = stream->ops; op; op = op->next)
			if (op->memop_addr < addr + len &&
			    addr < op->memop_addr + op->memop_len)
				return op;
	}
	return NULL;
}

bool sim_memops_pending(uint64_t addr, size_t len)
{
	CUstream handle;

	return find_memop(addr, len, &handle);
}

void sim_await_memops(uint64_t addr, size_t len)
{
	const struct sim_op *op;
	CUstream handle;

	while ((op = find_memop(addr, len, &handle)))
		sim_await(handle, op->serial);
}

uint64_t sim_queued_ops(int device)
{
	uint64_t count = 0;

	for (struct sim_stream *each = busy_streams; each; each = each->next)
		if (sim_on_device(each->object.context->device, device))
			count += each->depth;
	return count;
}
