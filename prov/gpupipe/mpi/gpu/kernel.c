/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <sys/param.h>

#include "mpi/gpu/kernel.h"
#include "mpi/util/stats.h"

#define THREADS 256
#define REDUCER_BLOCKS_MAX 1024
#define NUMBER_KINDS 6
#define SEGMENTS_INDEX (GPUPIPE_OPERATIONS * NUMBER_KINDS)

_Static_assert(SEGMENTS_INDEX < GPUPIPE_KERNELS_MAX, "too many kernels");

static void load(struct gpupipe_gpu *gpu, int index, const char *text)
{
	CUmodule module;

	gpu->kernel_tried[index] = true;
	if (!gpupipe_cuda.cuModuleLoadData || !gpupipe_cuda.cuLaunchKernel ||
	    !gpupipe_cuda.cuModuleGetFunction ||
	    CUDA(cuModuleLoadData, &module, text) ||
	    CUDA(cuModuleGetFunction, &gpu->kernels[index], module, "kernel"))
		gpu->kernels[index] = NULL;
}

CUfunction gpupipe_reducer_load(struct gpupipe_gpu *gpu,
				const struct gpupipe_reducer *reducer)
{
	int kind = reducer->number == 'f' ? 0 : reducer->number == 's' ? 2 : 4;
	int index = (int) reducer->operation * NUMBER_KINDS + kind +
		    (reducer->width == 8);
	char text[GPUPIPE_PTX_MAX];

	if (!gpu->kernel_tried[index]) {
		gpupipe_ptx_reducer(reducer, text);
		load(gpu, index, text);
	}
	return gpu->kernels[index];
}

CUfunction gpupipe_segments_load(struct gpupipe_gpu *gpu)
{
	if (!gpu->kernel_tried[SEGMENTS_INDEX])
		load(gpu, SEGMENTS_INDEX, gpupipe_ptx_segments);
	return gpu->kernels[SEGMENTS_INDEX];
}

static int launch(struct gpupipe_gpu *gpu, CUfunction kernel, size_t blocks,
		  void **params)
{
	gpu->busy = true;
	gpupipe_stat_add(GPUPIPE_STAT_KERNELS, 1);
	return CUDA(cuLaunchKernel, kernel, blocks, 1, 1, THREADS, 1, 1, 0,
		    gpu->stream, params, NULL);
}

int gpupipe_reducer_launch(struct gpupipe_gpu *gpu, CUfunction kernel,
			   void *result, const void *own, const void *others,
			   uint64_t stride, uint64_t count, uint64_t len,
			   size_t width)
{
	void *params[] = {&result, &own, &others, &stride, &count, &len};
	size_t blocks = howmany(len / width, THREADS);

	return launch(gpu, kernel, MIN(blocks, REDUCER_BLOCKS_MAX), params);
}

int gpupipe_segments_launch(struct gpupipe_gpu *gpu, CUfunction kernel,
			    const void *segments, uint64_t count, void *packed,
			    uint64_t unpack)
{
	void *params[] = {&segments, &count, &packed, &unpack};

	return launch(gpu, kernel, howmany(count, THREADS), params);
}
