/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <rdma/fi_errno.h>

#include "gpu/kernel.h"
#include "util/base.h"

#define THREADS 256U
/* A shorter list of parameters launches a microsecond sooner. */
#define FEW_COPIES 8
/* One word for each thread is fastest; past this many blocks they loop. */
#define BLOCKS_MAX 65535U
#define BYTES_PER_BLOCK (THREADS * 16UL)

/* Copies words of one width from %at up to %end, a grid's width apart. */
#define COPY_LOOP(label, type, value)                                          \
	label ":\n"                                                            \
	      "  setp.ge.u64 %p, %at, %end;\n"                                 \
	      "  @%p bra " label "_done;\n"                                    \
	      "  add.u64 %a, %from, %at;\n"                                    \
	      "  ld.global." type " " value ", [%a];\n"                        \
	      "  add.u64 %a, %to, %at;\n"                                      \
	      "  st.global." type " [%a], " value ";\n"                        \
	      "  add.u64 %at, %at, %step;\n"                                   \
	      "  bra " label ";\n" label "_done:\n"

/* If both ends allow it, copies in words of a width all that fills one. */
#define COPY_ALIGNED(label, mask, shift, type, value)                          \
	"  and.b64 %a, %both, " mask ";\n"                                     \
	"  setp.ne.u64 %p, %a, 0;\n"                                           \
	"  @%p bra " label "_skip;\n"                                          \
	"  shr.u64 %end, %len, " shift ";\n"                                   \
	"  shl.b64 %end, %end, " shift ";\n"                                   \
	"  shl.b64 %at, %thread, " shift ";\n"                                 \
	"  shl.b64 %step, %threads, " shift                                    \
	";\n" COPY_LOOP(label, type, value) "  bra tail;\n" label "_skip:\n"

/*
 * Row y of the grid does copy y. A grid of one block can write the signal
 * itself; with more, counting them costs more than a separate write.
 */
/* clang-format off */
#define ENTRY(name, bytes)                                                     \
	".visible .entry " name "(.param .u64 signal, .param .u32 ticket,\n"   \
	"  .param .align 8 .b8 copies[" bytes "])\n"                           \
	"{\n"                                                                  \
	"  .reg .pred %p;\n"                                                   \
	"  .reg .b32 %r<4>;\n"                                                 \
	"  .reg .b64 %a, %to, %from, %len, %both, %at, %end, %step;\n"         \
	"  .reg .b64 %thread, %threads;\n"                                     \
	"  mov.u32 %r0, %ctaid.y;\n"                                           \
	"  mul.wide.u32 %at, %r0, 24;\n"                                       \
	"  mov.u64 %a, copies;\n"                                              \
	"  add.u64 %a, %a, %at;\n"                                             \
	"  ld.param.u64 %to, [%a];\n"                                          \
	"  ld.param.u64 %from, [%a+8];\n"                                      \
	"  ld.param.u64 %len, [%a+16];\n"                                      \
	"  mov.u32 %r0, %ctaid.x;\n"                                           \
	"  mov.u32 %r1, %ntid.x;\n"                                            \
	"  mov.u32 %r2, %tid.x;\n"                                             \
	"  mov.u32 %r3, %nctaid.x;\n"                                          \
	"  mad.lo.u32 %r0, %r0, %r1, %r2;\n"                                   \
	"  cvt.u64.u32 %thread, %r0;\n"                                        \
	"  mul.wide.u32 %threads, %r3, %r1;\n"                                 \
	"  or.b64 %both, %to, %from;\n"                                        \
	"  mov.u64 %end, 0;\n"                                                 \
	COPY_ALIGNED("by16", "15", "4", "v4.u32", "{%r0, %r1, %r2, %r3}")      \
	COPY_ALIGNED("by8", "7", "3", "v2.u32", "{%r0, %r1}")                  \
	COPY_ALIGNED("by4", "3", "2", "u32", "%r0")                            \
	"tail:\n"                                                              \
	"  add.u64 %at, %end, %thread;\n"                                      \
	"  mov.u64 %end, %len;\n"                                              \
	"  mov.u64 %step, %threads;\n"                                         \
	COPY_LOOP("by1", "u8", "%r0")                                          \
	"  ld.param.u64 %a, [signal];\n"                                       \
	"  setp.eq.u64 %p, %a, 0;\n"                                           \
	"  @%p ret;\n"                                                         \
	"  bar.sync 0;\n"                                                      \
	"  setp.ne.u64 %p, %thread, 0;\n"                                      \
	"  @%p ret;\n"                                                         \
	"  ld.param.u32 %r0, [ticket];\n"                                      \
	"  membar.sys;\n"                                                      \
	"  st.volatile.global.u32 [%a], %r0;\n"                                \
	"  ret;\n"                                                             \
	"}\n"

static const char source[] =
	".version 6.0\n"
	".target sm_50\n"
	".address_size 64\n"
	ENTRY("gpupipe_copy_few", "192")
	ENTRY("gpupipe_copy", "3072");
/* clang-format on */

_Static_assert(
	sizeof(struct gpupipe_kernel_copy[FEW_COPIES]) == 192 &&
		sizeof(struct gpupipe_kernel_copy[GPUPIPE_KERNEL_COPIES]) ==
			3072,
	"the parameters' sizes are spelt out in the PTX");

int gpupipe_kernel_load(struct gpupipe_kernel *kernel)
{
	CUfunction function, for_few;
	CUmodule module;
	int ret;

	if (!gpupipe_cuda.cuModuleLoadData || !gpupipe_cuda.cuModuleUnload ||
	    !gpupipe_cuda.cuModuleGetFunction || !gpupipe_cuda.cuLaunchKernel)
		return -FI_ENOSYS;
	ret = GPUPIPE_CUDA(cuModuleLoadData, &module, source);
	if (ret)
		return ret;
	ret = GPUPIPE_CUDA(cuModuleGetFunction, &function, module,
			   "gpupipe_copy");
	if (!ret)
		ret = GPUPIPE_CUDA(cuModuleGetFunction, &for_few, module,
				   "gpupipe_copy_few");
	if (ret) {
		GPUPIPE_CUDA(cuModuleUnload, module);
		return ret;
	}
	kernel->module = module;
	kernel->for_few = for_few;
	kernel->function = function;
	return 0;
}

void gpupipe_kernel_unload(struct gpupipe_kernel *kernel)
{
	if (kernel->function)
		GPUPIPE_CUDA(cuModuleUnload, kernel->module);
}

bool gpupipe_kernel_can_signal(const struct gpupipe_kernel_copy *copies,
			       unsigned int count)
{
	return count == 1 && copies->len <= BYTES_PER_BLOCK;
}

int gpupipe_kernel_launch(
	const struct gpupipe_kernel *kernel, CUstream stream,
	struct gpupipe_kernel_copy copies[GPUPIPE_KERNEL_COPIES],
	unsigned int count, CUdeviceptr signal, uint32_t ticket)
{
	void *parameters[] = {&signal, &ticket, copies};
	size_t longest = 1, blocks, threads;

	for (unsigned int i = 0; i < count; i++)
		longest = gpupipe_max(longest, copies[i].len);
	blocks = gpupipe_min((longest + BYTES_PER_BLOCK - 1) / BYTES_PER_BLOCK,
			     BLOCKS_MAX / gpupipe_max(count, 1));
	threads = gpupipe_min(gpupipe_round_up(longest, 512) / 16, THREADS);
	return GPUPIPE_CUDA(
		cuLaunchKernel,
		count <= FEW_COPIES ? kernel->for_few : kernel->function,
		(unsigned int) blocks, count, 1, (unsigned int) threads, 1, 1,
		0, stream, parameters, NULL);
}
