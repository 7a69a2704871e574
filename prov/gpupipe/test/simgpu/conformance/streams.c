/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The order of work in streams, and graphs. */

#include <sched.h>
#include <string.h>
#include <unistd.h>
#include "conformance.h"

#define SETTLE_US 30000

static void check_order(volatile uint32_t *pinned, CUdeviceptr memory)
{
	uint32_t pageable = 5;
	struct gate gate;
	CUstream other;
	CUevent event;
	double deadline = ft_deadline();

	FT_CU(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
	FT_CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
	EXPECT(ft_cu.cuEventQuery(event), CUDA_SUCCESS);
	*pinned = 0;
	gate_close(&gate, CU_STREAM_NON_BLOCKING);

	/* A small pageable source is read before the call returns. */
	FT_CU(cuMemcpyHtoDAsync(memory, &pageable, 4, gate.stream));
	pageable = 6;
	FT_CU(cuEventRecord(event, gate.stream));
	FT_CU(cuStreamWaitEvent(other, event, 0));
	FT_CU(cuMemcpyDtoHAsync((void *) pinned, memory, 4, other));
	usleep(SETTLE_US);
	EXPECT(ft_cu.cuEventQuery(event), CUDA_ERROR_NOT_READY);
	EXPECT(ft_cu.cuStreamQuery(other), CUDA_ERROR_NOT_READY);
	EXPECT(*pinned, 0);

	/* Work goes on with no further call. */
	*gate.word = 1;
	while (!*pinned && ft_now() < deadline)
		sched_yield();
	EXPECT(*pinned, 5);
	gate_open(&gate);
	FT_CU(cuStreamSynchronize(other));
	FT_CU(cuEventDestroy(event));
	FT_CU(cuStreamDestroy(other));
}

static void check_default_stream(volatile uint32_t *pinned)
{
	struct gate gate;
	CUevent event;

	FT_CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
	*pinned = 0;
	gate_close(&gate, CU_STREAM_DEFAULT);
	FT_CU(cuStreamWriteValue32(NULL, address(pinned), 1, 0));
	FT_CU(cuEventRecord(event, CU_STREAM_LEGACY));
	usleep(SETTLE_US);
	EXPECT(*pinned, 0);
	EXPECT(ft_cu.cuEventQuery(event), CUDA_ERROR_NOT_READY);
	gate_open(&gate);
	FT_CU(cuEventDestroy(event));
	FT_CU(cuStreamSynchronize(NULL));
	EXPECT(*pinned, 1);
}

/* An event on a blocking stream follows the default stream, and no other. */
static void check_blocking_stream_event(volatile uint32_t *pinned)
{
	CUevent before, after;
	struct gate gate;
	CUstream stream;

	FT_CU(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
	FT_CU(cuEventCreate(&before, CU_EVENT_DISABLE_TIMING));
	FT_CU(cuEventCreate(&after, CU_EVENT_DISABLE_TIMING));
	gate_close(&gate, CU_STREAM_DEFAULT);
	FT_CU(cuEventRecord(before, stream));
	FT_CU(cuStreamWriteValue32(NULL, address(pinned), 1, 0));
	FT_CU(cuEventRecord(after, stream));
	usleep(SETTLE_US);
	EXPECT(ft_cu.cuEventQuery(before), CUDA_SUCCESS);
	EXPECT(ft_cu.cuEventQuery(after), CUDA_ERROR_NOT_READY);
	gate_open(&gate);
	FT_CU(cuStreamSynchronize(stream));
	FT_CU(cuEventDestroy(before));
	FT_CU(cuEventDestroy(after));
	FT_CU(cuStreamDestroy(stream));
}

static void check_two_rows(CUdeviceptr memory)
{
	CUDA_MEMCPY2D copy = {
		.srcMemoryType = CU_MEMORYTYPE_HOST,
		.srcHost = "abcdef",
		.srcPitch = 3,
		.dstMemoryType = CU_MEMORYTYPE_DEVICE,
		.dstDevice = memory,
		.dstPitch = 4,
		.WidthInBytes = 3,
		.Height = 2,
	};
	char back[8];

	FT_CU(cuMemsetD8(memory, '.', sizeof(back)));
	FT_CU(cuMemcpy2DAsync(&copy, NULL));
	FT_CU(cuMemcpyDtoH(back, memory, sizeof(back)));
	EXPECT(memcmp(back, "abc.def.", sizeof(back)), 0);
	copy.srcPitch = 2;
	EXPECT(ft_cu.cuMemcpy2DAsync(&copy, NULL), CUDA_ERROR_INVALID_VALUE);
}

static void count_call(void *count)
{
	++*(int *) count;
}

static void check_graph(uint32_t *pinned, CUdeviceptr memory)
{
	CUgraphExec exec;
	CUstream stream;
	CUgraph graph;
	int calls = 0;

	FT_CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	FT_CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	FT_CU(cuStreamWaitValue32(stream, address(pinned), 1,
				  CU_STREAM_WAIT_VALUE_GEQ));
	FT_CU(cuMemcpyHtoDAsync(memory, pinned, 4, stream));
	FT_CU(cuMemcpyDtoHAsync(pinned + 1, memory, 4, stream));
	FT_CU(cuLaunchHostFunc(stream, count_call, &calls));
	FT_CU(cuStreamEndCapture(stream, &graph));
	FT_CU(cuGraphInstantiate(&exec, graph, 0));
	FT_CU(cuGraphDestroy(graph));
	for (int round = 1; round <= 3; round++) {
		pinned[0] = round;
		FT_CU(cuGraphLaunch(exec, stream));
		FT_CU(cuStreamSynchronize(stream));
		EXPECT(pinned[1], round);
		EXPECT(calls, round);
	}
	FT_CU(cuGraphExecDestroy(exec));

	FT_CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	EXPECT(ft_cu.cuStreamSynchronize(stream),
	       CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	EXPECT(ft_cu.cuStreamEndCapture(stream, &graph),
	       CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
	FT_CU(cuStreamDestroy(stream));
}

static void check_legacy_stream_beside_capture(void)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	CUstreamCaptureStatus status;
	CUstream stream;
	CUgraph graph;

	FT_CU(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
	FT_CU(cuStreamBeginCapture(stream, mode));
	EXPECT(ft_cu.cuStreamIsCapturing(CU_STREAM_LEGACY, &status),
	       CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
	FT_CU(cuStreamEndCapture(stream, &graph));
	FT_CU(cuGraphDestroy(graph));

	FT_CU(cuStreamBeginCapture(stream, mode));
	EXPECT(ft_cu.cuStreamQuery(CU_STREAM_LEGACY),
	       CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
	EXPECT(ft_cu.cuStreamEndCapture(stream, &graph),
	       CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
	EXPECT(ft_cu.cuStreamIsCapturing(CU_STREAM_LEGACY, &status), 0);
	FT_CU(cuStreamDestroy(stream));
}

void check_streams(void)
{
	CUdeviceptr memory;
	uint32_t *pinned;

	FT_CU(cuMemAlloc(&memory, FT_KIB));
	FT_CU(cuMemHostAlloc((void **) &pinned, FT_KIB, 0));
	check_order(pinned, memory);
	check_default_stream(pinned);
	check_blocking_stream_event(pinned);
	check_two_rows(memory);
	check_graph(pinned, memory);
	check_legacy_stream_beside_capture();
	FT_CU(cuMemFreeHost(pinned));
	FT_CU(cuMemFree(memory));
}
