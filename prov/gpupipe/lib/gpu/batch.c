/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <limits.h>
#include <stdlib.h>

#include "gpu/batch.h"
#include "gpu/driver_copy.h"
#include "gpu/kernel.h"
#include "util/base.h"

/* From this many copies on, one launch is faster than a call for each. */
#define KERNEL_ON_DEVICE 2
#define KERNEL_OVER_PCIE 4
#define KERNEL_TIME_SLICED 40
/* A lone copy gains little, so it takes many to justify loading the kernel. */
#define LONE_COPIES_PER_MISS 1024

/* Writing more values than this takes as long as a copy. */
#define VALUES_MAX 2

/* A small copy that took this long has waited for our time slice. */
#define SLOW_NS (100 * GPUPIPE_USEC)
#define SLOW_POLLS 20
#define SLOW_IN_A_ROW 3
#define TIMED_MAX (8 * GPUPIPE_MIB)
/* A stream that has failed writes no signal, so we also ask the driver. */
#define QUERY_INTERVAL (50 * GPUPIPE_USEC)

static bool kernel_suits(const struct gpupipe_copy_stream *stream,
			 const struct gpupipe_piece *piece)
{
	const struct gpupipe_strided *strided = piece->strided;

	/* The driver is faster at a long, unaligned copy. */
	if (!strided && stream->direction == GPUPIPE_ON_DEVICE)
		return piece->len <= GPUPIPE_MIB ||
		       !(((uintptr_t) piece->to | (uintptr_t) piece->from) & 3);
	if (!strided)
		return !gpupipe_piece_is_long(piece);
	if (!gpupipe_side_on_gpu(&strided->to) ||
	    !gpupipe_side_on_gpu(&strided->from))
		return false;
	return stream->direction == GPUPIPE_ON_DEVICE ||
	       !gpupipe_gpu_takes_turns(stream->gpu) ||
	       !gpupipe_shape_suits_engine(&strided->to.shape, piece->len) ||
	       !gpupipe_shape_suits_engine(&strided->from.shape, piece->len);
}

static bool kernel_reaches(const struct gpupipe_copy_stream *stream,
			   const struct gpupipe_piece *piece)
{
	const struct gpupipe_gpu *gpu = stream->gpu;

	if (!piece->mapped_in || !kernel_suits(stream, piece))
		return false;
	if (stream->direction == GPUPIPE_ON_DEVICE)
		return piece->mapped_in->handle == gpu->context.handle;
	return gpupipe_gpu_reaches_host(gpu, piece->mapped_in);
}

/*
 * The fewest copies that are worth a launch. Within one GPU the driver would
 * launch a kernel too; between GPUs it uses a copy engine.
 */
static unsigned int kernel_threshold(const struct gpupipe_copy_stream *stream)
{
	if (stream->direction == GPUPIPE_ON_DEVICE)
		return stream->gpu->shared ? 1 : KERNEL_ON_DEVICE;
	if (!gpupipe_gpu_takes_turns(stream->gpu))
		return KERNEL_OVER_PCIE;
	/* If only receivers launch, one-way traffic needs no context switch. */
	return stream->direction == GPUPIPE_TO_DEVICE ? KERNEL_TIME_SLICED
						      : UINT_MAX;
}

inline struct gpupipe_batch *
gpupipe_batch_get(struct gpupipe_copy_stream *stream)
{
	struct gpupipe_batch *batch = stream->spare_batch;

	if (batch) {
		stream->spare_batch = batch->next_spare;
		batch->count = 0;
		batch->wants_kernel = batch->has_layouts = batch->cancellable =
			false;
	} else if ((batch = calloc(1, sizeof(*batch)))) {
		gpupipe_list_init(&batch->pieces);
		batch->stream = stream;
	}
	return batch;
}

/* Takes pieces that the kernel can all reach, or of which it can reach none. */
static GPUPIPE_RARE void gather_alike(struct gpupipe_copy_stream *stream,
				      struct gpupipe_batch *batch)
{
	struct gpupipe_piece *piece;
	unsigned int count = 0;
	bool reachable = false, plain_only = false;

	gpupipe_list_foreach_safe(&stream->queued, piece, link) {
		bool reaches = kernel_reaches(stream, piece);

		if (count && reaches != reachable)
			continue;
		plain_only |= count >= GPUPIPE_LAYOUT_COPIES ||
			      piece->len > GPUPIPE_STRIDED_MAX;
		if (plain_only && (batch->has_layouts || piece->strided))
			break;
		reachable = reaches;
		batch->has_layouts |= piece->strided != NULL;
		gpupipe_list_remove(&piece->link);
		gpupipe_list_append(&batch->pieces, &piece->link);
		if (++count == GPUPIPE_KERNEL_COPIES)
			break;
	}
	batch->count = count;
	batch->wants_kernel = reachable && (batch->has_layouts ||
					    count >= kernel_threshold(stream));
}

struct gpupipe_batch *gpupipe_batch_gather(struct gpupipe_copy_stream *stream)
{
	struct gpupipe_batch *batch = gpupipe_batch_get(stream);

	if (!batch)
		return NULL;
	/* A lone, plain copy between host and device never uses the kernel. */
	if (stream->queued_count == 1 &&
	    stream->direction != GPUPIPE_ON_DEVICE &&
	    !gpupipe_list_first(&stream->queued, struct gpupipe_piece, link)
		     ->strided) {
		gpupipe_list_append(&batch->pieces,
				    gpupipe_list_shift(&stream->queued));
		batch->count = 1;
	} else {
		gather_alike(stream, batch);
	}
	stream->queued_count -= batch->count;
	return batch;
}

/* Within one GPU, the driver's copy would wait for a multiprocessor too. */
static bool needs_gate(const struct gpupipe_copy_stream *stream)
{
	return stream->direction != GPUPIPE_ON_DEVICE ||
	       stream->gpu->has_neighbour;
}

static CUdeviceptr gate_word(const struct gpupipe_copy_stream *stream)
{
	_Static_assert(GPUPIPE_KERNEL_GATES == GPUPIPE_COPY_STREAMS,
		       "each stream has a gate");

	return stream->gpu->kernel->gates +
	       (stream - stream->gpu->streams) * sizeof(uint64_t);
}

/* With the highest priority, our kernel gets the next free multiprocessor. */
static GPUPIPE_RARE int create_stream(struct gpupipe_cuda_stream *stream)
{
	int least, greatest;
	int ret = GPUPIPE_CUDA(cuCtxGetStreamPriorityRange, &least, &greatest);
	CUstream handle;

	if (!ret)
		ret = GPUPIPE_CUDA(cuStreamCreateWithPriority, &handle,
				   CU_STREAM_NON_BLOCKING, greatest);
	if (!ret)
		stream->handle = handle;
	return ret;
}

static int run_on(struct gpupipe_batch *batch, struct gpupipe_cuda_stream *on)
{
	batch->runs_on = on;
	batch->seq = ++on->seq;
	return on->handle ? 0 : create_stream(on);
}

/* Writing a signal may block while an attached stream waits; events do not. */
static bool may_signal(const struct gpupipe_batch *batch)
{
	return batch->runs_on->signal && !batch->with_submitter;
}

static bool may_launch(struct gpupipe_copy_stream *stream,
		       const struct gpupipe_batch *batch, bool gated)
{
	struct gpupipe_gpu *gpu = stream->gpu;

	if (!gpu->kernel) {
		gpu->missed_launches +=
			batch->count > 1 ||
			!((stream->driver.seq + 1) % LONE_COPIES_PER_MISS);
		return false;
	}
	/* The gate's state belongs to the thread that polls. */
	return !gated ||
	       (!batch->with_submitter &&
		gpupipe_gate_is_open(&stream->gate, stream->kernel.handle));
}

static int launch_plain(const struct gpupipe_batch *batch,
			struct gpupipe_kernel_control *control)
{
	struct gpupipe_kernel_copy copies[GPUPIPE_KERNEL_COPIES];
	struct gpupipe_piece *piece;
	unsigned int count = 0;

	gpupipe_list_foreach(&batch->pieces, piece, link)
		copies[count++] = (struct gpupipe_kernel_copy){
			piece->to, piece->from, piece->len};
	return gpupipe_kernel_launch(batch->stream->gpu->kernel,
				     batch->runs_on->handle, copies, count,
				     batch->in_background, control);
}

static struct gpupipe_layout_copy describe(const struct gpupipe_piece *piece)
{
	struct gpupipe_layout_copy copy;

	if (!piece->strided)
		return gpupipe_strided_for_range(piece->to, piece->from,
						 piece->len);
	copy = gpupipe_strided_for_kernel(piece->strided, piece->len);
	if (piece->stream->direction == GPUPIPE_ON_DEVICE)
		gpupipe_strided_tile(&copy);
	return copy;
}

static int launch_layouts(const struct gpupipe_batch *batch,
			  struct gpupipe_kernel_control *control)
{
	struct gpupipe_layout_copy copies[GPUPIPE_LAYOUT_COPIES];
	struct gpupipe_gpu *gpu = batch->stream->gpu;
	struct gpupipe_piece *piece;
	unsigned int count = 0;

	gpupipe_list_foreach(&batch->pieces, piece, link)
		copies[count++] = describe(piece);
	control->blocks_done = (unsigned int *) gpu->kernel->blocks_done +
			       (batch->stream - gpu->streams);
	gpu->layout_kernels++;
	return gpupipe_kernel_launch_layouts(
		gpu->kernel, batch->runs_on->handle, copies, count, control);
}

static GPUPIPE_RARE bool launch(struct gpupipe_copy_stream *stream,
				struct gpupipe_batch *batch)
{
	struct gpupipe_kernel_control control = {0};
	bool gated = needs_gate(stream);

	if (!may_launch(stream, batch, gated) || run_on(batch, &stream->kernel))
		return false;
	control.seq = batch->seq;
	if (may_signal(batch))
		control.signal = (uint32_t *) stream->kernel.signal;
	if (gated) {
		control.gate = (void *) gate_word(stream);
		control.gate_value = gpupipe_gate_value(&stream->gate);
	}
	if (batch->has_layouts ? launch_layouts(batch, &control)
			       : launch_plain(batch, &control))
		return false;
	batch->signals = control.signal;
	if (gated) {
		batch->cancellable = true;
		batch->launch = ++stream->gate.launches;
	}
	return true;
}

static bool has_signalled(const struct gpupipe_cuda_stream *on, uint32_t seq)
{
	return (int32_t) (atomic_load(on->signal) - seq) >= 0;
}

static bool may_use_sentinel(const struct gpupipe_copy_stream *stream,
			     const struct gpupipe_batch *batch)
{
	return stream->sentinel.bytes && may_signal(batch) &&
	       batch->count == 1 && !gpupipe_batch_first(batch)->strided &&
	       gpupipe_batch_first(batch)->len <= GPUPIPE_SENTINEL_BYTES &&
	       !stream->running_count &&
	       has_signalled(&stream->driver, stream->sentinel.seq);
}

static bool may_write_values(const struct gpupipe_copy_stream *stream,
			     const struct gpupipe_batch *batch)
{
	const struct gpupipe_piece *piece = gpupipe_batch_first(batch);

	return stream->direction == GPUPIPE_TO_DEVICE &&
	       piece->len <= VALUES_MAX * sizeof(uint64_t) &&
	       batch->count == 1 && piece->unmanaged && !piece->strided &&
	       may_signal(batch) && gpupipe_cuda.cuStreamBatchMemOp &&
	       !gpupipe_gpu_takes_turns(stream->gpu);
}

static inline void set_value(CUstreamBatchMemOpParams *op, void *to,
			     const void *from, bool wide)
{
	op->writeValue.address = (CUdeviceptr) to;
	op->writeValue.flags = 0;
	op->writeValue.alias = 0;
	op->writeValue.value64 = 0;
	if (wide) {
		op->operation = CU_STREAM_MEM_OP_WRITE_VALUE_64;
		memcpy(&op->writeValue.value64, from, sizeof(uint64_t));
	} else {
		op->operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
		memcpy(&op->writeValue.value, from, sizeof(uint32_t));
	}
}

/* A scalar and its signal go in one call. Returns whether they have. */
static bool write_values(struct gpupipe_batch *batch)
{
	const struct gpupipe_piece *piece = gpupipe_batch_first(batch);
	const struct gpupipe_cuda_stream *on = batch->runs_on;
	uintptr_t alignment = (uintptr_t) piece->to | piece->len;
	bool wide = !(alignment % sizeof(uint64_t));
	size_t width = wide ? sizeof(uint64_t) : sizeof(uint32_t);
	CUstreamBatchMemOpParams ops[VALUES_MAX + 1];
	unsigned int count = 0;

	if (alignment % sizeof(uint32_t) || piece->len > VALUES_MAX * width)
		return false;
	for (size_t at = 0; at < piece->len; at += width)
		set_value(&ops[count++], (char *) piece->to + at,
			  (const char *) piece->from + at, wide);
	set_value(&ops[count++], (void *) on->signal, &batch->seq, false);
	batch->signals =
		!gpupipe_cuda.cuStreamBatchMemOp(on->handle, count, ops, 0);
	return batch->signals;
}

static int copy_by_driver(struct gpupipe_copy_stream *stream,
			  struct gpupipe_batch *batch, size_t joined)
{
	struct gpupipe_piece *piece;
	int ret = run_on(batch, &stream->driver);

	if (ret)
		return ret;
	if (!batch->count)
		return gpupipe_gate_close(&stream->gate, gate_word(stream),
					  stream->driver.handle);
	piece = gpupipe_batch_first(batch);
	if (joined)
		return gpupipe_driver_copy_joined(batch, joined);
	if (may_use_sentinel(stream, batch)) {
		piece->err = gpupipe_sentinel_start(
			&stream->sentinel, stream->driver.handle, piece->from,
			piece->len, batch->seq);
		batch->uses_sentinel = !piece->err;
		return 0;
	}
	if (may_write_values(stream, batch) && write_values(batch))
		return 0;
	gpupipe_driver_copy(batch);
	return 0;
}

/*
 * Writing a signal would delay a pipeline's next chunk, or the copies of others
 * who take turns on the GPU; an event does not.
 */
static bool is_chunk(const struct gpupipe_copy_stream *stream,
		     const struct gpupipe_batch *batch)
{
	size_t least = gpupipe_gpu_takes_turns(stream->gpu)
			       ? GPUPIPE_BATCH_SMALL + 1
			       : 256 * GPUPIPE_KIB;

	return stream->direction != GPUPIPE_ON_DEVICE && batch->count &&
	       gpupipe_batch_first(batch)->len >= least;
}

static void mark_end(struct gpupipe_copy_stream *stream,
		     struct gpupipe_batch *batch)
{
	const struct gpupipe_cuda_stream *on = batch->runs_on;

	if (batch->signals)
		return;
	batch->signals =
		may_signal(batch) && !is_chunk(stream, batch) &&
		!gpupipe_cuda.cuStreamWriteValue32(
			on->handle, (CUdeviceptr) on->signal, batch->seq, 0);
	if (!batch->signals)
		batch->recorded =
			!gpupipe_event_record(&batch->event, on->handle);
}

static bool worth_timing(const struct gpupipe_copy_stream *stream,
			 const struct gpupipe_batch *batch)
{
	const struct gpupipe_piece *piece = gpupipe_batch_first(batch);

	if (batch->count != 1 || piece->strided || stream->running_count ||
	    stream->gpu->device.mps)
		return false;
	if (stream->direction == GPUPIPE_ON_DEVICE)
		return piece->len <= TIMED_MAX;
	return stream->direction == GPUPIPE_TO_DEVICE && !stream->gpu->shared &&
	       piece->len <= GPUPIPE_BATCH_SMALL;
}

bool gpupipe_batch_start(struct gpupipe_batch *batch)
{
	struct gpupipe_copy_stream *stream = batch->stream;
	struct gpupipe_saved_context saved;
	size_t joined;
	bool launched;

	batch->signals = batch->recorded = false;
	batch->timed = batch->uses_sentinel = false;
	batch->polls = 0;
	batch->err = gpupipe_context_enter(&stream->gpu->context, &saved);
	if (batch->err)
		return false;

	joined = batch->count > 1 ? gpupipe_driver_joined_len(batch) : 0;
	launched = !joined && batch->wants_kernel && launch(stream, batch);
	if (!launched)
		batch->err = copy_by_driver(stream, batch, joined);
	if (!batch->err) {
		mark_end(stream, batch);
		batch->timed =
			!batch->with_submitter && worth_timing(stream, batch);
		batch->started_at = batch->queried_at = gpupipe_now();
	}
	gpupipe_context_leave(&saved);
	return launched;
}

/* If the application seldom polled, a long duration proves nothing. */
static void learn_from(struct gpupipe_copy_stream *stream,
		       const struct gpupipe_batch *batch)
{
	struct gpupipe_gpu *gpu = stream->gpu;
	uint64_t took = gpupipe_now() - batch->started_at;

	if (took > SLOW_NS && batch->polls < SLOW_POLLS)
		return;
	if (stream->direction == GPUPIPE_ON_DEVICE) {
		gpu->lone_copy_ns = (3 * gpu->lone_copy_ns + took) / 4;
		return;
	}
	gpu->slow_copies = took > SLOW_NS ? gpu->slow_copies + 1 : 0;
	if (gpu->slow_copies >= SLOW_IN_A_ROW)
		gpu->shared = true;
}

static CUresult query(struct gpupipe_batch *batch)
{
	CUresult result;

	if (batch->recorded) {
		result = gpupipe_cuda.cuEventQuery(batch->event);
		if (!result || result == CUDA_ERROR_NOT_READY)
			return result;
		batch->recorded = false;
	}
	return gpupipe_cuda.cuStreamQuery(batch->runs_on->handle);
}

static bool driver_says_finished(struct gpupipe_batch *batch)
{
	/* A CUresult, or a negative error if it cannot enter the context. */
	int ret =
		GPUPIPE_IN_CONTEXT(&batch->stream->gpu->context, query(batch));

	if (ret < 0) {
		/* Unless the context is gone, the copies may still run. */
		if (ret == -FI_ESHUTDOWN || batch->polls > UINT16_MAX)
			batch->err = ret;
		return batch->err;
	}
	if (ret && ret != CUDA_ERROR_NOT_READY)
		batch->err = gpupipe_cuda_failed(ret, "a copy");
	return ret != CUDA_ERROR_NOT_READY;
}

/* For a batch whose signal, if it has one, has not come. */
static GPUPIPE_RARE bool finished_unsignalled(struct gpupipe_batch *batch)
{
	if (!batch->signals)
		return driver_says_finished(batch);
	if (batch->uses_sentinel &&
	    gpupipe_sentinel_arrived(&batch->stream->sentinel))
		return true;
	if (gpupipe_now() - batch->queried_at < QUERY_INTERVAL)
		return false;
	batch->queried_at = gpupipe_now();
	return driver_says_finished(batch);
}

bool gpupipe_batch_finished(struct gpupipe_batch *batch)
{
	if (batch->with_submitter)
		return false;
	if (batch->err)
		return true;
	if (!(batch->signals && has_signalled(batch->runs_on, batch->seq)) &&
	    !finished_unsignalled(batch)) {
		batch->polls++;
		return false;
	}
	if (!batch->err && batch->uses_sentinel)
		gpupipe_sentinel_take(&batch->stream->sentinel,
				      gpupipe_batch_first(batch)->to);
	if (!batch->err && batch->timed)
		learn_from(batch->stream, batch);
	return true;
}
