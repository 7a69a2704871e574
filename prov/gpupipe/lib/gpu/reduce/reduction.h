/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Which reduction a type and an operation mean, and doing it on the CPU. */

#ifndef GPUPIPE_GPU_REDUCTION_H
#define GPUPIPE_GPU_REDUCTION_H

#include "gpu/reduce/reduce.h"

/* Bytes in one element; 0 for a datatype that we lack. */
size_t gpupipe_element_size(int datatype);

/* GPUPIPE_NO_REDUCTION if the operation does not apply to the type. */
enum gpupipe_reduction gpupipe_reduction_of(int datatype, int op);

static inline bool gpupipe_kernel_does(enum gpupipe_reduction reduction)
{
	return reduction < GPUPIPE_KERNEL_REDUCTIONS_END;
}

/* For one destination, without prefixes. No pointer needs to be aligned. */
void gpupipe_reduce_on_host(enum gpupipe_reduction reduction,
			    const struct gpupipe_operands *operands);

#endif
