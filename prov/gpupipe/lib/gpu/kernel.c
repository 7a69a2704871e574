/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "gpu/kernel.h"
#include "util/base.h"

#define THREADS 256U
/* One word for each thread is fastest; past this many blocks they loop. */
#define BLOCKS_MAX 65535U
/*
 * So many eighths of a GPU's threads copy at most 8% slower. Any more would
 * keep the application's kernels from starting, once two ranks share the GPU.
 */
#define EIGHTHS_OF_GPU 3
/* The last of so many can signal sooner than a separate write would. */
#define COUNTED_BLOCKS_MAX 128
#define BYTES_PER_BLOCK (THREADS * 16UL)

static int find(const struct gpupipe_kernel *kernel, CUfunction *function,
		const char *name)
{
	return GPUPIPE_CUDA(cuModuleGetFunction, function, kernel->module,
			    name);
}

static bool find_symbols(struct gpupipe_kernel *kernel)
{
	return !find(kernel, &kernel->function, "gpupipe_copy") &&
	       !find(kernel, &kernel->modest, "gpupipe_copy_modest") &&
	       !find(kernel, &kernel->for_some, "gpupipe_copy_some") &&
	       !find(kernel, &kernel->for_few, "gpupipe_copy_few") &&
	       !find(kernel, &kernel->for_layouts, "gpupipe_layouts") &&
	       !find(kernel, &kernel->for_few_layouts, "gpupipe_layouts_few") &&
	       !GPUPIPE_CUDA(cuModuleGetGlobal, &kernel->blocks_done, NULL,
			     kernel->module, "gpupipe_blocks_done") &&
	       !GPUPIPE_CUDA(cuModuleGetGlobal, &kernel->gates, NULL,
			     kernel->module, "gpupipe_gates");
}

struct gpupipe_kernel *gpupipe_kernel_load(const struct gpupipe_device *device)
{
	struct gpupipe_kernel *kernel = malloc(sizeof(*kernel));

	if (kernel && gpupipe_cuda.has_kernels &&
	    gpupipe_cuda.cuModuleGetGlobal &&
	    !GPUPIPE_CUDA(cuModuleLoadData, &kernel->module,
			  gpupipe_copy_ptx)) {
		kernel->modest_blocks =
			device->threads * EIGHTHS_OF_GPU / 8 / THREADS;
		if (find_symbols(kernel))
			return kernel;
		GPUPIPE_CUDA(cuModuleUnload, kernel->module);
	}
	free(kernel);
	return NULL;
}

static CUfunction function_for(const struct gpupipe_kernel *kernel,
			       unsigned int count)
{
	if (count <= GPUPIPE_KERNEL_FEW_COPIES)
		return kernel->for_few;
	return count <= GPUPIPE_KERNEL_SOME_COPIES ? kernel->for_some
						   : kernel->function;
}

int gpupipe_kernel_launch(
	const struct gpupipe_kernel *kernel, CUstream stream,
	struct gpupipe_kernel_copy copies[GPUPIPE_KERNEL_COPIES],
	unsigned int count, bool leaves_room,
	struct gpupipe_kernel_control *control)
{
	void *parameters[] = {control, copies};
	CUfunction function = function_for(kernel, count);
	size_t longest = 1, total = 0, blocks, threads;

	for (unsigned int i = 0; i < count; i++) {
		longest = gpupipe_max(longest, copies[i].len);
		total += copies[i].len;
	}
	blocks = gpupipe_min((longest + BYTES_PER_BLOCK - 1) / BYTES_PER_BLOCK,
			     BLOCKS_MAX / gpupipe_max(count, 1));
	/* Every copy gets as many, but a short one's end at once. */
	if (leaves_room && total > kernel->modest_blocks * BYTES_PER_BLOCK) {
		function = kernel->modest;
		blocks =
			gpupipe_max(kernel->modest_blocks * longest / total, 1);
	}
	threads = gpupipe_min(gpupipe_round_up(longest, 512) / 16, THREADS);
	/* With several blocks, a separate write beats counting them. */
	if (blocks * count > 1)
		control->signal = NULL;
	return GPUPIPE_CUDA(cuLaunchKernel, function, (unsigned int) blocks,
			    count, 1, (unsigned int) threads, 1, 1, 0, stream,
			    parameters, NULL);
}

int gpupipe_kernel_launch_layouts(
	const struct gpupipe_kernel *kernel, CUstream stream,
	struct gpupipe_layout_copy copies[GPUPIPE_LAYOUT_COPIES],
	unsigned int count, struct gpupipe_kernel_control *control)
{
	void *parameters[] = {control, copies};
	unsigned int threads,
		blocks = gpupipe_strided_plan(copies, count, &threads);

	if (blocks > COUNTED_BLOCKS_MAX)
		control->signal = NULL;
	if (blocks == 1)
		control->blocks_done = NULL;
	return GPUPIPE_CUDA(
		cuLaunchKernel,
		count <= GPUPIPE_LAYOUT_FEW_COPIES ? kernel->for_few_layouts
						   : kernel->for_layouts,
		blocks, 1, 1, threads, 1, 1, 0, stream, parameters, NULL);
}
