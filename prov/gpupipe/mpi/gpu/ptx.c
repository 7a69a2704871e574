/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdio.h>

#include "mpi/gpu/ptx.h"

/* clang-format off */

#define HEADER ".version 6.3\n.target sm_50\n.address_size 64\n"

/* Takes the type, the instruction and the type's width. */
static const char reducer_format[] =
	HEADER
	".visible .entry kernel(.param .u64 result, .param .u64 own,\n"
	"    .param .u64 others, .param .u64 stride, .param .u64 count,\n"
	"    .param .u64 len)\n"
	"{\n"
	"  .reg .pred %%p;\n"
	"  .reg .u32 %%a, %%b, %%c;\n"
	"  .reg .u64 %%result, %%own, %%others, %%stride, %%len;\n"
	"  .reg .u64 %%at, %%step, %%from, %%end, %%span;\n"
	"  .reg .%1$s %%value, %%other;\n"
	"  ld.param.u64 %%result, [result];\n"
	"  ld.param.u64 %%own, [own];\n"
	"  ld.param.u64 %%others, [others];\n"
	"  ld.param.u64 %%stride, [stride];\n"
	"  ld.param.u64 %%span, [count];\n"
	"  ld.param.u64 %%len, [len];\n"
	"  mul.lo.u64 %%span, %%span, %%stride;\n"
	"  add.u64 %%end, %%others, %%span;\n"
	"  mov.u32 %%a, %%ctaid.x;\n"
	"  mov.u32 %%b, %%ntid.x;\n"
	"  mov.u32 %%c, %%tid.x;\n"
	"  mad.lo.u32 %%a, %%a, %%b, %%c;\n"
	"  mul.wide.u32 %%at, %%a, %3$zu;\n"
	"  mov.u32 %%a, %%nctaid.x;\n"
	"  mul.lo.u32 %%a, %%a, %%b;\n"
	"  mul.wide.u32 %%step, %%a, %3$zu;\n"
	"element:\n"
	"  setp.ge.u64 %%p, %%at, %%len;\n"
	"  @%%p bra done;\n"
	"  add.u64 %%from, %%own, %%at;\n"
	"  ld.global.%1$s %%value, [%%from];\n"
	"  add.u64 %%from, %%others, %%at;\n"
	"peer:\n"
	"  ld.global.%1$s %%other, [%%from];\n"
	"  %2$s.%1$s %%value, %%value, %%other;\n"
	"  add.u64 %%from, %%from, %%stride;\n"
	"  setp.lt.u64 %%p, %%from, %%end;\n"
	"  @%%p bra peer;\n"
	"  add.u64 %%from, %%result, %%at;\n"
	"  st.global.%1$s [%%from], %%value;\n"
	"  add.u64 %%at, %%at, %%step;\n"
	"  bra element;\n"
	"done:\n"
	"  ret;\n"
	"}\n";

const char gpupipe_ptx_segments[] =
	HEADER
	".visible .entry kernel(.param .u64 segments, .param .u64 count,\n"
	"    .param .u64 packed, .param .u64 unpack)\n"
	"{\n"
	"  .reg .pred %p;\n"
	"  .reg .u32 %a, %b, %c, %len, %value;\n"
	"  .reg .u64 %index, %x, %addr, %packed, %from, %to;\n"
	"  mov.u32 %a, %ctaid.x;\n"
	"  mov.u32 %b, %ntid.x;\n"
	"  mov.u32 %c, %tid.x;\n"
	"  mad.lo.u32 %a, %a, %b, %c;\n"
	"  cvt.u64.u32 %index, %a;\n"
	"  ld.param.u64 %x, [count];\n"
	"  setp.ge.u64 %p, %index, %x;\n"
	"  @%p bra done;\n"
	"  ld.param.u64 %x, [segments];\n"
	"  mad.lo.u64 %index, %index, 16, %x;\n"
	"  ld.global.u64 %addr, [%index];\n"
	"  ld.global.u32 %a, [%index+8];\n"
	"  ld.global.u32 %len, [%index+12];\n"
	"  ld.param.u64 %packed, [packed];\n"
	"  cvt.u64.u32 %x, %a;\n"
	"  add.u64 %packed, %packed, %x;\n"
	"  ld.param.u64 %x, [unpack];\n"
	"  setp.ne.u64 %p, %x, 0;\n"
	"  selp.u64 %from, %packed, %addr, %p;\n"
	"  selp.u64 %to, %addr, %packed, %p;\n"
	"  or.b64 %x, %from, %to;\n"
	"  cvt.u32.u64 %a, %x;\n"
	"  or.b32 %a, %a, %len;\n"
	"  and.b32 %a, %a, 3;\n"
	"  setp.ne.u32 %p, %a, 0;\n"
	"  @%p bra bytes;\n"
	"words:\n"
	"  ld.global.u32 %value, [%from];\n"
	"  st.global.u32 [%to], %value;\n"
	"  add.u64 %from, %from, 4;\n"
	"  add.u64 %to, %to, 4;\n"
	"  sub.u32 %len, %len, 4;\n"
	"  setp.ne.u32 %p, %len, 0;\n"
	"  @%p bra words;\n"
	"  bra done;\n"
	"bytes:\n"
	"  ld.global.u8 %value, [%from];\n"
	"  st.global.u8 [%to], %value;\n"
	"  add.u64 %from, %from, 1;\n"
	"  add.u64 %to, %to, 1;\n"
	"  sub.u32 %len, %len, 1;\n"
	"  setp.ne.u32 %p, %len, 0;\n"
	"  @%p bra bytes;\n"
	"done:\n"
	"  ret;\n"
	"}\n";

/* clang-format on */

void gpupipe_ptx_reducer(const struct gpupipe_reducer *reducer,
			 char text[GPUPIPE_PTX_MAX])
{
	static const char *const instructions[GPUPIPE_OPERATIONS] = {
		"add", "mul", "min", "max", "and", "or", "xor"};
	const char *instruction = instructions[reducer->operation];
	char type[sizeof("f64")];

	if (reducer->operation == GPUPIPE_PRODUCT && reducer->number != 'f')
		instruction = "mul.lo";
	snprintf(type, sizeof(type), "%c%s",
		 reducer->operation >= GPUPIPE_AND ? 'b' : reducer->number,
		 reducer->width == 4 ? "32" : "64");
	snprintf(text, GPUPIPE_PTX_MAX, reducer_format, type, instruction,
		 reducer->width);
}
