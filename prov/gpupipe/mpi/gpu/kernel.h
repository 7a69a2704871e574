/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Loads and launches our kernels. All of it needs the GPU entered. */

#ifndef GPUPIPE_MPI_KERNEL_H
#define GPUPIPE_MPI_KERNEL_H

#include "mpi/gpu/context.h"
#include "mpi/gpu/ptx.h"

/* Each gives NULL if the driver cannot load it; callers have another way. */
CUfunction gpupipe_reducer_load(struct gpupipe_gpu *gpu,
				const struct gpupipe_reducer *reducer);
CUfunction gpupipe_segments_load(struct gpupipe_gpu *gpu);

int gpupipe_reducer_launch(struct gpupipe_gpu *gpu, CUfunction kernel,
			   void *result, const void *own, const void *others,
			   uint64_t stride, uint64_t count, uint64_t len,
			   size_t width);
int gpupipe_segments_launch(struct gpupipe_gpu *gpu, CUfunction kernel,
			    const void *segments, uint64_t count, void *packed,
			    uint64_t unpack);

#endif
