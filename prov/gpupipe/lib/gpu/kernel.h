/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* A kernel that does many copies for the price of one launch. */

#ifndef GPUPIPE_GPU_KERNEL_H
#define GPUPIPE_GPU_KERNEL_H

#include "gpu/call.h"
#include "gpu/device.h"
#include "gpu/kernels/copy.h"
#include "gpu/strided.h"

struct gpupipe_kernel {
	CUmodule module;
	CUfunction function;
	CUfunction modest;
	CUfunction for_some;
	CUfunction for_few;
	CUfunction for_layouts;
	CUfunction for_few_layouts;
	CUdeviceptr blocks_done;
	/* GPUPIPE_KERNEL_GATES words of device memory. */
	CUdeviceptr gates;
	/* So many at work leave room for other kernels. */
	size_t modest_blocks;
};

/* Waits for running kernels. Returns NULL if it fails. */
struct gpupipe_kernel *gpupipe_kernel_load(const struct gpupipe_device *device);

/* Clears control->signal if the kernel will not write it. */
int gpupipe_kernel_launch(
	const struct gpupipe_kernel *kernel, CUstream stream,
	struct gpupipe_kernel_copy copies[GPUPIPE_KERNEL_COPIES],
	unsigned int count, bool leaves_room,
	struct gpupipe_kernel_control *control);

int gpupipe_kernel_launch_layouts(
	const struct gpupipe_kernel *kernel, CUstream stream,
	struct gpupipe_layout_copy copies[GPUPIPE_LAYOUT_COPIES],
	unsigned int count, struct gpupipe_kernel_control *control);

#endif
