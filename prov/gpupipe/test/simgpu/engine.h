/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Streams, and the engine that runs their work. Work runs in short steps under
 * the lock, on the engine's thread or on any thread that queries or waits.
 */

#ifndef SIMGPU_ENGINE_H
#define SIMGPU_ENGINE_H

#include "context.h"
#include "object.h"

#define SIM_GREATEST_PRIORITY (-5)

enum sim_step {
	SIM_DONE,
	SIM_MORE,
	SIM_BLOCKED, /* until memory, the time or other work changes */
};

/* The first member of each operation. Graphs clone unstarted ones bytewise. */
struct sim_op {
	struct sim_op *prev, *next;
	size_t size;
	enum sim_step (*step)(struct sim_op *op, CUcontext context);
	uint64_t serial;
	uint64_t due_ns;
	bool holds_queue; /* later work in its hardware queue stalls behind it
			   */
	/* What a blocking call that has already returned is still to write. */
	uint64_t memop_addr;
	size_t memop_len;
};

struct sim_stream {
	struct sim_object object;
	unsigned int flags;
	unsigned int queue;
	bool high_priority;
	struct sim_op *ops;
	size_t depth;
	uint64_t last_serial;
	bool destroyed; /* freed when its work ends */
	struct sim_graph *capture;
	struct sim_stream *prev, *next;
};

struct sim_stream *sim_stream_new(CUcontext context, unsigned int flags);
CUresult sim_stream_get(CUstream handle, struct sim_stream **stream);
uint64_t sim_high_priority_streams(int device);

static inline bool sim_is_legacy(const struct sim_stream *stream)
{
	return stream->object.handle == stream->object.context->legacy_stream;
}

void *sim_op_new(size_t size,
		 enum sim_step (*step)(struct sim_op *op, CUcontext context));
/* Takes `op`, even on failure. Blocks where the real driver does. */
CUresult sim_enqueue(CUstream handle, struct sim_op *op);
/* The two halves of that, for a call that enqueues several operations. */
CUresult sim_admit(CUstream handle, struct sim_stream **stream);
void sim_append(struct sim_stream *stream, struct sim_op *op);

/* Runs one step of each stream that is ready. */
void sim_advance(void);
void sim_wake_engine(void);
/* Whether a new operation of the stream would have any to wait for. */
bool sim_has_work_ahead(const struct sim_stream *stream);
/* Whether the operation `serial` of a stream has yet to finish. */
bool sim_pending(CUstream handle, uint64_t serial);
bool sim_memops_pending(uint64_t addr, size_t len);
uint64_t sim_queued_ops(int device);

/* These drop the lock while they wait. */
void sim_await(CUstream handle, uint64_t serial);
CUresult sim_await_stream(CUstream handle);
void sim_await_device(int device);
void sim_await_memops(uint64_t addr, size_t len);
/* As sim_await_device(), but other threads cannot enqueue meanwhile. */
void sim_drain(int device);
void sim_await_drains(int device);

/* Takes `op` into the graph that is being captured. */
CUresult sim_capture_op(struct sim_graph *graph, struct sim_op *op);
/* Fails, and spoils the capture, if `stream` is being captured. */
CUresult sim_capture_forbid(struct sim_stream *stream);
/* The same for the legacy stream, while a blocking one is being captured. */
CUresult sim_capture_forbid_implicit(const struct sim_stream *stream);
CUgraph sim_capture_handle(const struct sim_stream *stream);
CUresult sim_capture_join(struct sim_stream *stream, CUgraph handle);

#endif
