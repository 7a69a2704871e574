/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The kernel of one step. Row y of the grid, or of a lone block, copies piece
 * y, and the last block to finish hands the slot to the host. An inward kernel
 * may start early, so it polls for its turn. It reads its lengths from the
 * flag, since nobody knows them when it is enqueued.
 */

#include "gpu/stream_driver.h"
#include "gpu/stream_ring.h"

/* The PTX spells these out. */
_Static_assert(offsetof(struct gpupipe_ring_flag, lens) == 8, "lens");
_Static_assert(GPUPIPE_RING_PASS == 0x100000001, "the poll");
_Static_assert(sizeof(struct gpupipe_ring_piece) == 16, "a piece");
_Static_assert(GPUPIPE_RING_PIECES == 16, "pieces_arg");
_Static_assert(GPUPIPE_RING_ALIGN == 16, "a vector");

const char gpupipe_ring_ptx[] =
	".version 6.0\n"
	".target sm_60\n"
	".address_size 64\n"
	".visible .entry gpupipe_ring_step(\n"
	"  .param .u64 slot_arg, .param .u64 flag_arg,\n"
	"  .param .u64 blocks_done_arg, .param .u32 inward_arg,\n"
	"  .param .u32 to_device_arg, .param .u32 signal_arg,\n"
	"  .param .align 8 .b8 pieces_arg[256])\n"
	"{\n"
	"  .reg .pred p, inward, follower;\n"
	"  .reg .b32 piece, len, head, tail, me, all, at, t, u;\n"
	"  .reg .b64 flag, user, ring, from, to, a, x, y;\n"

	"  mov.u32 piece, %ctaid.y;\n"
	"  mov.u32 u, %tid.y;\n"
	"  add.u32 piece, piece, u;\n"
	"  mov.u32 me, %tid.x;\n"
	"  or.b32 u, u, me;\n"
	"  setp.ne.u32 follower, u, 0;\n"
	"  mov.u64 a, pieces_arg;\n"
	"  mad.wide.u32 a, piece, 16, a;\n"
	"  ld.param.u64 user, [a];\n"
	"  ld.param.u32 t, [a+8];\n"
	"  ld.param.u32 len, [a+12];\n"
	"  ld.param.u64 ring, [slot_arg];\n"
	"  mad.wide.u32 ring, t, 1, ring;\n"
	"  ld.param.u64 flag, [flag_arg];\n"
	"  ld.param.u32 t, [inward_arg];\n"
	"  setp.ne.u32 inward, t, 0;\n"
	"  selp.b64 from, ring, user, inward;\n"
	"  selp.b64 to, user, ring, inward;\n"

	"  mov.u32 t, %ctaid.x;\n"
	"  mov.u32 all, %ntid.x;\n"
	"  mad.lo.u32 me, t, all, me;\n"
	"  mov.u32 t, %nctaid.x;\n"
	"  mul.lo.u32 all, all, t;\n"

	"  cvt.u32.u64 head, user;\n"
	"  neg.s32 head, head;\n"
	"  and.b32 head, head, 15;\n"
	"  mad.lo.u32 at, me, 16, head;\n"

	"  @!inward bra copy;\n"
	"  @follower bra our_turn;\n"
	"poll:\n"
	"  ld.volatile.global.u64 x, [flag];\n"
	"  and.b64 x, x, 0x100000001;\n"
	"  setp.eq.u64 p, x, 0;\n"
	"  @p bra poll;\n"
	"our_turn:\n"
	"  bar.sync 0;\n"

	/* The true length and the first vector cross the bus together. */
	"copy:\n"
	"  mov.u32 t, len;\n"
	"  mad.wide.u32 a, piece, 4, flag;\n"
	"  @inward ld.volatile.global.u32 t, [a+8];\n"
	"  add.u32 u, at, 16;\n"
	"  setp.le.u32 p, u, len;\n"
	"  mad.wide.u32 a, at, 1, from;\n"
	"  @p ld.volatile.global.v2.u64 {x, y}, [a];\n"
	"  min.u32 len, len, t;\n"

	/* Bytes [head, tail) are aligned on both sides. */
	"  min.u32 head, head, len;\n"
	"  sub.u32 tail, len, head;\n"
	"  and.b32 tail, tail, -16;\n"
	"  add.u32 tail, tail, head;\n"
	"  setp.ge.u32 p, at, tail;\n"
	"  @p bra edges;\n"
	"next_vector:\n"
	"  mad.wide.u32 a, at, 1, to;\n"
	"  st.global.v2.u64 [a], {x, y};\n"
	"  mad.lo.u32 at, all, 16, at;\n"
	"  setp.ge.u32 p, at, tail;\n"
	"  @p bra edges;\n"
	"  mad.wide.u32 a, at, 1, from;\n"
	"  ld.volatile.global.v2.u64 {x, y}, [a];\n"
	"  bra next_vector;\n"

	/* The first 30 threads take one byte each, of the head or the tail. */
	"edges:\n"
	"  sub.u32 t, tail, head;\n"
	"  add.u32 t, t, me;\n"
	"  setp.lt.u32 p, me, head;\n"
	"  selp.b32 at, me, t, p;\n"
	"  setp.ge.u32 p, at, len;\n"
	"  @p bra copied;\n"
	"  mad.wide.u32 a, at, 1, from;\n"
	"  ld.volatile.global.u8 t, [a];\n"
	"  mad.wide.u32 a, at, 1, to;\n"
	"  st.global.u8 [a], t;\n"

	"copied:\n"
	"  bar.sync 0;\n"
	"  @follower ret;\n"
	"  mov.u32 t, %nctaid.x;\n"
	"  mov.u32 u, %nctaid.y;\n"
	"  mad.lo.u32 t, t, u, -1;\n"
	"  setp.eq.u32 p, t, 0;\n"
	"  @p bra signal;\n"
	/* This wraps to 0 at the last block, ready for the next kernel. */
	"  membar.gl;\n"
	"  ld.param.u64 a, [blocks_done_arg];\n"
	"  atom.global.inc.u32 u, [a], t;\n"
	"  setp.ne.u32 p, u, t;\n"
	"  @p ret;\n"
	"signal:\n"
	"  ld.param.u32 t, [to_device_arg];\n"
	"  setp.ne.u32 p, t, 0;\n"
	"  @p membar.gl;\n"
	"  @!p membar.sys;\n"
	"  ld.param.u32 t, [signal_arg];\n"
	"  st.volatile.global.u32 [flag], t;\n"
	"  ret;\n"
	"}\n";
