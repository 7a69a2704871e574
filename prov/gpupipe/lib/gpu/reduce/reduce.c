/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "gpu/call.h"
#include "gpu/kernels/reduce.h"
#include "gpu/reduce/reduce.h"
#include "util/base.h"

#define WARP 32
#define THREADS 256
/* Past this many blocks in all, threads loop. */
#define BLOCKS_MAX 16384
/* A stream that has failed writes no signal, so we also ask the driver. */
#define QUERY_INTERVAL (50 * GPUPIPE_USEC)

_Static_assert(2 * GPUPIPE_REDUCE_OPERANDS <= GPUPIPE_REDUCE_POINTERS,
	       "any task fits in one launch");

struct gpupipe_reduce_queue {
	struct gpupipe_gpu *gpu;
	CUmodule module;
	CUfunction function;
	CUstream stream;
	/* Pinned. The GPU writes the seq of finished work here. */
	_Atomic uint32_t *signal;
	uint32_t seq;
	struct gpupipe_list running;
	uint64_t query_at;

	/* What has been added since the last launch. */
	struct gpupipe_reduce_launch next;
	unsigned int pointers;
	size_t longest;
	bool in_turn;
	unsigned int launches;
	int err;
};

static int create(struct gpupipe_reduce_queue *queue)
{
	int least, greatest;
	void *signal;
	int ret = GPUPIPE_CUDA(cuMemHostAlloc, &signal, sizeof(uint32_t),
			       CU_MEMHOSTALLOC_DEVICEMAP);

	if (ret)
		return ret;
	queue->signal = signal;
	*queue->signal = 0;
	ret = GPUPIPE_CUDA(cuCtxGetStreamPriorityRange, &least, &greatest);
	if (!ret)
		ret = GPUPIPE_CUDA(cuStreamCreateWithPriority, &queue->stream,
				   CU_STREAM_NON_BLOCKING, greatest);
	if (!ret)
		ret = GPUPIPE_CUDA(cuModuleLoadData, &queue->module,
				   gpupipe_reduce_ptx);
	return ret ? ret
		   : GPUPIPE_CUDA(cuModuleGetFunction, &queue->function,
				  queue->module, "gpupipe_reduce");
}

static int destroy(struct gpupipe_reduce_queue *queue)
{
	if (queue->stream) {
		GPUPIPE_CUDA(cuStreamSynchronize, queue->stream);
		GPUPIPE_CUDA(cuStreamDestroy, queue->stream);
	}
	if (queue->module)
		GPUPIPE_CUDA(cuModuleUnload, queue->module);
	if (queue->signal)
		GPUPIPE_CUDA(cuMemFreeHost, (void *) queue->signal);
	return 0;
}

int gpupipe_reduce_queue_open(struct gpupipe_gpu *gpu,
			      struct gpupipe_reduce_queue **opened)
{
	struct gpupipe_reduce_queue *queue;
	int ret;

	if (!gpupipe_cuda.has_kernels)
		return -FI_ENOSYS;
	queue = calloc(1, sizeof(*queue));
	if (!queue)
		return -FI_ENOMEM;
	queue->gpu = gpu;
	gpupipe_list_init(&queue->running);
	ret = GPUPIPE_IN_CONTEXT(&gpu->context, create(queue));
	if (ret)
		gpupipe_reduce_queue_close(queue);
	else
		*opened = queue;
	return ret;
}

void gpupipe_reduce_queue_close(struct gpupipe_reduce_queue *queue)
{
	GPUPIPE_IN_CONTEXT(&queue->gpu->context, destroy(queue));
	free(queue);
}

/* A lone block can write the signal itself, which is sooner. */
static int launch(struct gpupipe_reduce_queue *queue, bool last)
{
	struct gpupipe_reduce_launch *next = &queue->next;
	unsigned int rows = queue->in_turn ? 1 : next->count;
	size_t vectors =
		gpupipe_round_up(queue->longest,
				 (size_t) WARP * GPUPIPE_REDUCE_VECTOR) /
		GPUPIPE_REDUCE_VECTOR;
	bool lone = vectors * rows <= GPUPIPE_REDUCE_THREADS_MAX;
	size_t threads = lone ? vectors : gpupipe_min(vectors, THREADS);
	size_t blocks = gpupipe_min((vectors + threads - 1) / threads,
				    BLOCKS_MAX / rows);
	void *parameters[] = {next};

	next->signal = last && lone ? (uint32_t *) queue->signal : NULL;
	next->seq = queue->seq;
	return GPUPIPE_CUDA(cuLaunchKernel, queue->function,
			    (unsigned int) blocks, lone ? 1 : rows, 1,
			    (unsigned int) threads, lone ? rows : 1, 1, 0,
			    queue->stream, parameters, NULL);
}

/* Without a signal, the end is found by querying the stream. */
static int submit(struct gpupipe_reduce_queue *queue, bool last)
{
	int ret;

	queue->next.signal = NULL;
	if (queue->next.count) {
		ret = launch(queue, last);
		if (ret)
			return ret;
		queue->launches++;
	}
	if (last && !queue->next.signal && gpupipe_cuda.cuStreamWriteValue32)
		gpupipe_cuda.cuStreamWriteValue32(queue->stream,
						  (CUdeviceptr) queue->signal,
						  queue->seq, 0);
	return 0;
}

static void flush(struct gpupipe_reduce_queue *queue, bool last)
{
	if (!queue->err)
		queue->err = GPUPIPE_IN_CONTEXT(&queue->gpu->context,
						submit(queue, last));
	queue->next.count = 0;
	queue->pointers = 0;
	queue->longest = 0;
}

void gpupipe_reduce_begin(struct gpupipe_reduce_queue *queue,
			  enum gpupipe_reduction reduction, bool in_turn)
{
	queue->next.reduction = reduction;
	queue->in_turn = in_turn;
	queue->launches = 0;
	queue->err = 0;
	queue->seq++;
}

static uint32_t add_pointers(struct gpupipe_reduce_queue *queue,
			     char *const *pointers, unsigned int count)
{
	uintptr_t bits = 0;

	for (unsigned int i = 0; i < count; i++) {
		queue->next.pointers[queue->pointers++] = pointers[i];
		bits |= (uintptr_t) pointers[i];
	}
	return bits % GPUPIPE_REDUCE_VECTOR;
}

void gpupipe_reduce_add(struct gpupipe_reduce_queue *queue,
			const struct gpupipe_operands *operands)
{
	struct gpupipe_reduce_task *task;

	if (!operands->len || !operands->sources || !operands->destinations)
		return;
	if (queue->next.count == GPUPIPE_REDUCE_TASKS ||
	    queue->pointers + operands->sources + operands->destinations >
		    GPUPIPE_REDUCE_POINTERS)
		flush(queue, false);
	task = &queue->next.tasks[queue->next.count++];
	*task = (struct gpupipe_reduce_task){
		.len = operands->len,
		.first = (uint8_t) queue->pointers,
		.sources = (uint8_t) operands->sources,
		.destinations = (uint8_t) operands->destinations,
		.prefixes = operands->prefixes,
	};
	task->misalignment =
		add_pointers(queue, operands->from, operands->sources);
	task->misalignment |=
		add_pointers(queue, operands->to, operands->destinations);
	queue->longest = gpupipe_max(queue->longest, operands->len);
}

unsigned int gpupipe_reduce_end(struct gpupipe_reduce_queue *queue,
				struct gpupipe_reduce_work *work)
{
	flush(queue, true);
	work->seq = queue->seq;
	work->err = queue->err;
	if (gpupipe_list_empty(&queue->running))
		queue->query_at = gpupipe_now() + QUERY_INTERVAL;
	gpupipe_list_append(&queue->running, &work->link);
	return queue->launches;
}

bool gpupipe_reduce_busy(const struct gpupipe_reduce_queue *queue)
{
	return !gpupipe_list_empty(&queue->running);
}

/* Returns -FI_EAGAIN while the stream has work. */
static int query(struct gpupipe_reduce_queue *queue)
{
	CUresult result = gpupipe_cuda.cuStreamQuery(queue->stream);

	if (result == CUDA_ERROR_NOT_READY)
		return -FI_EAGAIN;
	return result ? gpupipe_cuda_failed(result, "a reduction") : 0;
}

/* A reset of the context frees the signal's memory. */
static int check(struct gpupipe_reduce_queue *queue,
		 const struct gpupipe_reduce_work *work)
{
	uint64_t now;

	if (!gpupipe_context_alive(&queue->gpu->context))
		return -FI_ESHUTDOWN;
	if ((int32_t) (atomic_load(queue->signal) - work->seq) >= 0)
		return 0;
	now = gpupipe_now();
	if (now < queue->query_at)
		return -FI_EAGAIN;
	queue->query_at = now + QUERY_INTERVAL;
	return GPUPIPE_IN_CONTEXT(&queue->gpu->context, query(queue));
}

bool gpupipe_reduce_poll(struct gpupipe_reduce_queue *queue)
{
	struct gpupipe_reduce_work *work;
	bool any = false;

	gpupipe_list_foreach_safe(&queue->running, work, link) {
		int ret = check(queue, work);

		if (ret == -FI_EAGAIN)
			break;
		gpupipe_list_remove(&work->link);
		if (!work->err)
			work->err = ret;
		work->done(work);
		any = true;
	}
	return any;
}
