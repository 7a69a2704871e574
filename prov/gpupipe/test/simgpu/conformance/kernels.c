/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* A kernel that uses each family of instructions, checked against C. */

#include <math.h>
#include "conformance.h"

#define BLOCKS 3
#define THREADS 32

struct inputs {
	int32_t values[THREADS];
};

struct outputs {
	struct {
		int64_t integer;
		double real;
	} of_thread[BLOCKS * THREADS];
	uint32_t threads;
};

const char kernel_ptx[] =
	".version 7.0\n"
	".target sm_70\n"
	".address_size 64\n"
	".visible .entry mix(.param .u64 out, .param .align 4 .b8 in[128])\n"
	"{\n"
	"  .reg .pred p;\n"
	"  .reg .b32 t, i, v, w, s, n;\n"
	"  .reg .b64 a, o, x, y;\n"
	"  .reg .f64 f;\n"
	"  .shared .align 4 .b8 mirror[128];\n"
	"  mov.u32 t, %tid.x;\n"
	"  mov.u32 i, %ctaid.x;\n"
	"  mov.u32 n, %ntid.x;\n"
	"  mad.lo.u32 i, i, n, t;\n"
	"  mov.u64 a, in;\n"
	"  mad.wide.u32 a, t, 4, a;\n"
	"  ld.param.s32 v, [a];\n"
	"  mov.u32 s, mirror;\n"
	"  mad.lo.u32 w, t, 4, s;\n"
	"  st.shared.u32 [w], v;\n"
	"  bar.sync 0;\n"
	"  xor.b32 w, t, 31;\n"
	"  shl.b32 w, w, 2;\n"
	"  add.u32 w, w, s;\n"
	"  ld.shared.u32 w, [w];\n"
	"  min.s32 n, v, w;\n"
	"  shr.s32 n, n, 3;\n"
	"  mul.wide.s32 x, n, v;\n"
	"  setp.lt.s32 p, v, -5;\n"
	"  @!p bra positive;\n"
	"  div.s64 x, x, -7;\n"
	"positive:\n"
	"  cvt.rn.f64.s32 f, w;\n"
	"  fma.rn.f64 f, f, 0d3FB999999999999A, f;\n"
	"  mov.b64 y, f;\n"
	"  ld.param.u64 o, [out];\n"
	"  cvta.to.global.u64 o, o;\n"
	"  mad.wide.u32 a, i, 16, o;\n"
	"  st.global.v2.b64 [a], {x, y};\n"
	"  membar.sys;\n"
	"  atom.global.add.u32 n, [o+1536], 1;\n"
	"  ret;\n"
	"}\n";

static void compare(const struct inputs *in, const struct outputs *out)
{
	for (int i = 0; i < BLOCKS * THREADS; i++) {
		int32_t own = in->values[i % THREADS];
		int32_t other = in->values[THREADS - 1 - i % THREADS];
		int64_t product =
			(int64_t) ((own < other ? own : other) >> 3) * own;

		EXPECT(out->of_thread[i].integer,
		       own < -5 ? product / -7 : product);
		EXPECT(out->of_thread[i].real == fma(other, 0.1, other), true);
	}
	EXPECT(out->threads, BLOCKS * THREADS);
}

void check_kernels(void)
{
	struct outputs out;
	struct inputs in;
	CUdeviceptr memory;
	void *params[] = {&memory, &in};
	CUfunction function;
	uint64_t seed = 1;
	CUmodule module;

	for (int i = 0; i < THREADS; i++)
		in.values[i] = (int32_t) ft_random(&seed);
	FT_CU(cuMemAlloc(&memory, sizeof(out)));
	FT_CU(cuMemsetD8(memory, 0, sizeof(out)));
	FT_CU(cuModuleLoadData(&module, kernel_ptx));
	EXPECT(ft_cu.cuModuleGetFunction(&function, module, "absent"),
	       CUDA_ERROR_NOT_FOUND);
	FT_CU(cuModuleGetFunction(&function, module, "mix"));
	FT_CU(cuLaunchKernel(function, BLOCKS, 1, 1, THREADS, 1, 1, 0, NULL,
			     params, NULL));
	FT_CU(cuMemcpyDtoH(&out, memory, sizeof(out)));
	compare(&in, &out);
	FT_CU(cuModuleUnload(module));
	FT_CU(cuMemFree(memory));
}
