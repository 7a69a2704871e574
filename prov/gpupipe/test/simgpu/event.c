/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* An event names an operation of a stream. */

#include "engine.h"

struct mark {
	CUstream stream;
	uint64_t serial;
};

struct event {
	struct sim_object object;
	unsigned int flags;
	struct mark mark;
	CUgraph captured_in;
	uint64_t reached_ns;
};

struct record_op {
	struct sim_op op;
	CUevent event;
};

struct wait_op {
	struct sim_op op;
	struct mark mark;
};

CUresult cuEventCreate(CUevent *phEvent, unsigned int Flags)
{
	struct event *event;

	SIM_CALL(SIM_UNDRAINED);
	SIM_REQUIRE(phEvent, INVALID_VALUE);
	SIM_REQUIRE(!(Flags & CU_EVENT_INTERPROCESS), NOT_SUPPORTED);
	event = sim_object_new(SIM_EVENT, sizeof(*event), sim_current(), free);
	event->flags = Flags;
	*phEvent = event->object.handle;
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent)
{
	SIM_CALL(SIM_INIT);
	return sim_object_destroy(SIM_EVENT, hEvent);
}

static enum sim_step step_record(struct sim_op *op, CUcontext context)
{
	struct event *event =
		sim_object_find(SIM_EVENT, ((struct record_op *) op)->event);

	if (event)
		event->reached_ns = sim_now_ns();
	return SIM_DONE;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
	struct sim_stream *stream;
	struct record_op *record;
	struct event *event;

	SIM_CALL(SIM_INIT);
	SIM_TRY(sim_admit(hStream, &stream));
	event = sim_object_find(SIM_EVENT, hEvent);
	SIM_REQUIRE(event && event->object.context == stream->object.context,
		    INVALID_HANDLE);
	event->captured_in = sim_capture_handle(stream);
	if (event->captured_in)
		return CUDA_SUCCESS;

	if (!(event->flags & CU_EVENT_DISABLE_TIMING) ||
	    sim_has_work_ahead(stream)) {
		record = sim_op_new(sizeof(*record), step_record);
		record->event = hEvent;
		sim_append(stream, &record->op);
	}
	event->mark = (struct mark){stream->object.handle, stream->last_serial};
	return CUDA_SUCCESS;
}

static CUresult get_recorded(CUevent handle, const struct event **event)
{
	*event = sim_object_find(SIM_EVENT, handle);
	SIM_REQUIRE(*event, INVALID_HANDLE);
	SIM_REQUIRE(!(*event)->captured_in, CAPTURED_EVENT);
	return sim_result((*event)->object.context->fault);
}

static CUresult get_reached(CUevent handle, const struct event **event)
{
	SIM_TRY(get_recorded(handle, event));
	SIM_REQUIRE(!sim_pending((*event)->mark.stream, (*event)->mark.serial),
		    NOT_READY);
	return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent)
{
	const struct event *event;

	SIM_CALL(SIM_INIT);
	sim_advance();
	return get_reached(hEvent, &event);
}

CUresult cuEventSynchronize(CUevent hEvent)
{
	const struct event *event;

	SIM_CALL(SIM_INIT);
	SIM_TRY(get_recorded(hEvent, &event));
	sim_await(event->mark.stream, event->mark.serial);
	return get_recorded(hEvent, &event);
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd)
{
	const struct event *start, *end;

	SIM_CALL(SIM_INIT);
	SIM_TRY(get_reached(hStart, &start));
	SIM_TRY(get_reached(hEnd, &end));
	SIM_REQUIRE(start->reached_ns && end->reached_ns &&
			    !((start->flags | end->flags) &
			      CU_EVENT_DISABLE_TIMING),
		    INVALID_HANDLE);
	*pMilliseconds =
		(float) (int64_t) (end->reached_ns - start->reached_ns) / 1e6F;
	return CUDA_SUCCESS;
}

static enum sim_step step_wait(struct sim_op *op, CUcontext context)
{
	const struct mark *mark = &((struct wait_op *) op)->mark;

	return sim_pending(mark->stream, mark->serial) ? SIM_BLOCKED : SIM_DONE;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned int Flags)
{
	const struct event *event;
	struct sim_stream *stream;
	struct wait_op *wait;

	SIM_CALL(SIM_INIT);
	SIM_TRY(sim_admit(hStream, &stream));
	event = sim_object_find(SIM_EVENT, hEvent);
	SIM_REQUIRE(event, INVALID_HANDLE);
	if (event->captured_in)
		return sim_capture_join(stream, event->captured_in);
	SIM_TRY(sim_capture_forbid(stream));

	wait = sim_op_new(sizeof(*wait), step_wait);
	wait->mark = event->mark;
	sim_append(stream, &wait->op);
	return CUDA_SUCCESS;
}
