/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Many copies in one launch. For plain ones, row y of the grid does copy y. */

#include "copy.h"
#include "layout.h"

__device__ unsigned long long gpupipe_gates[GPUPIPE_KERNEL_GATES];
__device__ unsigned int gpupipe_blocks_done[GPUPIPE_KERNEL_GATES];

template <int count, int loads = 1> struct copy_list {
	gpupipe_kernel_copy copies[count];
};

template <int count> struct layout_list {
	gpupipe_layout_copy copies[count];
};

/*
 * Copies the whole words from byte `start` on, and returns where they end. A
 * thread keeps so many loads in flight.
 */
template <typename word, int loads>
static __device__ uint64_t copy_words(const gpupipe_kernel_copy &copy,
				      uint64_t start)
{
	uint64_t thread = blockIdx.x * blockDim.x + threadIdx.x;
	uint64_t stride = gridDim.x * blockDim.x * sizeof(word);
	uint64_t end = copy.len - copy.len % sizeof(word);
	uint64_t at = start + thread * sizeof(word);

#pragma unroll 1
	for (; loads > 1 && at + (loads - 1) * stride < end;
	     at += loads * stride) {
		word words[loads];

		for (int i = 0; i < loads; i++)
			words[i] =
				*(const word *) (copy.from + at + i * stride);
		for (int i = 0; i < loads; i++)
			*(word *) (copy.to + at + i * stride) = words[i];
	}
#pragma unroll 1
	for (; at < end; at += stride)
		*(word *) (copy.to + at) = *(const word *) (copy.from + at);
	return end;
}

template <int loads>
static __device__ void copy_bytes(const gpupipe_kernel_copy copy)
{
	uintptr_t both = (uintptr_t) copy.to | (uintptr_t) copy.from;
	uint64_t done = 0;

	if (both % sizeof(uint4) == 0)
		done = copy_words<uint4, loads>(copy, 0);
	else if (both % sizeof(uint2) == 0)
		done = copy_words<uint2, loads>(copy, 0);
	else if (both % sizeof(uint32_t) == 0)
		done = copy_words<uint32_t, loads>(copy, 0);
	copy_words<char, loads>(copy, done);
}

/* The first block to get here decides for the whole launch. */
static __device__ bool passes(unsigned long long *gate, uint64_t expected)
{
	uint32_t launch = (uint32_t) expected + 1;
	bool passed = false;

	if (threadIdx.x == 0) {
		uint64_t seen = atomicCAS(gate, expected,
					  expected >> 32 << 32 | launch);

		passed = seen == expected || (uint32_t) seen == launch;
	}
	return __syncthreads_or(passed);
}

template <int count, int loads>
static __device__ void copy_all(const copy_list<count, loads> &list)
{
	copy_bytes<loads>(list.copies[blockIdx.y]);
}

template <int count>
static __device__ void copy_all(const layout_list<count> &list)
{
	gpupipe_copy_layouts(list.copies, NULL);
}

template <typename list_type>
static __device__ void run(const gpupipe_kernel_control &control,
			   const list_type &list)
{
	if (control.gate && !passes(control.gate, control.gate_value))
		return;
	copy_all(list);
	if (!control.signal)
		return;
	__syncthreads();
	if (threadIdx.x != 0)
		return;
	if (control.blocks_done) {
		__threadfence();
		if (atomicInc(control.blocks_done, gridDim.x - 1) !=
		    gridDim.x - 1)
			return;
	}
	__threadfence_system();
	*(volatile uint32_t *) control.signal = control.seq;
}

extern "C" __global__ void
gpupipe_copy(const gpupipe_kernel_control control,
	     const copy_list<GPUPIPE_KERNEL_COPIES> list)
{
	run(control, list);
}

/* For a grid that is much smaller than its copies. */
extern "C" __global__ void
gpupipe_copy_modest(const gpupipe_kernel_control control,
		    const copy_list<GPUPIPE_KERNEL_COPIES, 4> list)
{
	run(control, list);
}

extern "C" __global__ void
gpupipe_copy_some(const gpupipe_kernel_control control,
		  const copy_list<GPUPIPE_KERNEL_SOME_COPIES> list)
{
	run(control, list);
}

extern "C" __global__ void
gpupipe_copy_few(const gpupipe_kernel_control control,
		 const copy_list<GPUPIPE_KERNEL_FEW_COPIES> list)
{
	run(control, list);
}

extern "C" __global__ void
gpupipe_layouts(const gpupipe_kernel_control control,
		const layout_list<GPUPIPE_LAYOUT_COPIES> list)
{
	run(control, list);
}

extern "C" __global__ void
gpupipe_layouts_few(const gpupipe_kernel_control control,
		    const layout_list<GPUPIPE_LAYOUT_FEW_COPIES> list)
{
	run(control, list);
}
