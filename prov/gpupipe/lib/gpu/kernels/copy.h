/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* What the copy kernel and the host agree on. */

#ifndef GPUPIPE_GPU_KERNELS_COPY_H
#define GPUPIPE_GPU_KERNELS_COPY_H

#include <stdint.h>

#define GPUPIPE_KERNEL_COPIES 128
/* A shorter list of parameters launches a microsecond sooner. */
#define GPUPIPE_KERNEL_SOME_COPIES 64
#define GPUPIPE_KERNEL_FEW_COPIES 8

#define GPUPIPE_KERNEL_GATES 4

struct gpupipe_kernel_control {
	/* If not NULL, the last block ends by writing seq here. */
	uint32_t *signal;
	/* If not NULL, the launch runs only if this opens. See gpu/gate.h. */
	unsigned long long *gate;
	uint64_t gate_value;
	/* It counts the blocks for that, if there are several. */
	unsigned int *blocks_done;
	uint32_t seq;
};

struct gpupipe_kernel_copy {
	char *to;
	const char *from;
	uint64_t len;
};

#ifndef __CUDACC__
extern const char gpupipe_copy_ptx[];
#endif

#endif
