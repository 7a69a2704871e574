/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Turns a row of the table into intercepted calls. A row lists a call's
 * parameters by the names below, and then fills in a struct gpupipe_form.
 */

#ifndef GPUPIPE_MPI_TABLE_H
#define GPUPIPE_MPI_TABLE_H

#include "mpi/stage/device.h"
#include "mpi/calls/dispatch.h"

/* clang-format off */

/* A parameter's type, its type in large-count calls, and where it is kept. */
#define SAME(type, field) type, type, field
#define TX operand[GPUPIPE_SEND]
#define RX operand[GPUPIPE_RECV]

#define PARAM_sbuf	SAME(const void *, TX.addr)
#define PARAM_scount	int, MPI_Count, TX.count
#define PARAM_scounts	const int *, const MPI_Count *, TX.counts
#define PARAM_sdispls	const int *, const MPI_Aint *, TX.displs
#define PARAM_soffsets	SAME(const MPI_Aint *, TX.displs)
#define PARAM_ssize	MPI_Aint, MPI_Count, TX.count
#define PARAM_stype	SAME(MPI_Datatype, TX.type)
#define PARAM_stypes	SAME(const MPI_Datatype *, TX.types)
#define PARAM_dest	SAME(int, TX.peer)
#define PARAM_stag	SAME(int, TX.tag)
#define PARAM_rbuf	SAME(void *, RX.addr)
#define PARAM_rcount	int, MPI_Count, RX.count
#define PARAM_rcounts	const int *, const MPI_Count *, RX.counts
#define PARAM_rdispls	const int *, const MPI_Aint *, RX.displs
#define PARAM_roffsets	SAME(const MPI_Aint *, RX.displs)
#define PARAM_rsize	MPI_Aint, MPI_Count, RX.count
#define PARAM_rtype	SAME(MPI_Datatype, RX.type)
#define PARAM_rtypes	SAME(const MPI_Datatype *, RX.types)
#define PARAM_source	SAME(int, RX.peer)
#define PARAM_rtag	SAME(int, RX.tag)
#define PARAM_compare	SAME(const void *, operand[GPUPIPE_COMPARE].addr)
#define PARAM_comm	SAME(MPI_Comm, comm)
#define PARAM_op	SAME(MPI_Op, op)
#define PARAM_root	SAME(int, root)
#define PARAM_info	SAME(MPI_Info, info)
#define PARAM_request	SAME(MPI_Request *, request)
#define PARAM_status	SAME(MPI_Status *, status)
#define PARAM_message	SAME(MPI_Message *, message)
#define PARAM_position	int *, MPI_Count *, position
#define PARAM_xposition	MPI_Aint *, MPI_Count *, position
#define PARAM_datarep	SAME(const char *, datarep)
#define PARAM_parts	SAME(int, partitions)
#define PARAM_spart	SAME(MPI_Count, TX.count)
#define PARAM_rpart	SAME(MPI_Count, RX.count)
#define PARAM_sstream	SAME(int, streams[0])
#define PARAM_rstream	SAME(int, streams[1])
#define PARAM_win	SAME(MPI_Win, win)
#define PARAM_target	SAME(int, target)
#define PARAM_disp	SAME(MPI_Aint, target_disp)
#define PARAM_tcount	int, MPI_Count, target_count
#define PARAM_ttype	SAME(MPI_Datatype, target_type)
#define PARAM_file	SAME(MPI_File, file)
#define PARAM_offset	SAME(MPI_Offset, offset)

/* EACH(f, a, b) is f(a), f(b). */
#define EACH_1(f, a) f(a)
#define EACH_2(f, a, ...) f(a), EACH_1(f, __VA_ARGS__)
#define EACH_3(f, a, ...) f(a), EACH_2(f, __VA_ARGS__)
#define EACH_4(f, a, ...) f(a), EACH_3(f, __VA_ARGS__)
#define EACH_5(f, a, ...) f(a), EACH_4(f, __VA_ARGS__)
#define EACH_6(f, a, ...) f(a), EACH_5(f, __VA_ARGS__)
#define EACH_7(f, a, ...) f(a), EACH_6(f, __VA_ARGS__)
#define EACH_8(f, a, ...) f(a), EACH_7(f, __VA_ARGS__)
#define EACH_9(f, a, ...) f(a), EACH_8(f, __VA_ARGS__)
#define EACH_10(f, a, ...) f(a), EACH_9(f, __VA_ARGS__)
#define EACH_11(f, a, ...) f(a), EACH_10(f, __VA_ARGS__)
#define EACH_12(f, a, ...) f(a), EACH_11(f, __VA_ARGS__)
#define EACH_13(f, a, ...) f(a), EACH_12(f, __VA_ARGS__)
#define EACH_PICK(a, b, c, d, e, f, g, h, i, j, k, l, m, each, ...) each
#define EACH(f, ...) \
	EACH_PICK(__VA_ARGS__, EACH_13, EACH_12, EACH_11, EACH_10, EACH_9, \
		  EACH_8, EACH_7, EACH_6, EACH_5, EACH_4, EACH_3, EACH_2, \
		  EACH_1, )(f, __VA_ARGS__)

#define SPREAD(f, ...) f(__VA_ARGS__)
#define PICK_TYPE(type, large_type, field) type
#define PICK_LARGE_TYPE(type, large_type, field) large_type
#define PICK_FIELD(type, large_type, field) field

#define DECLARE_false(p) SPREAD(PICK_TYPE, PARAM_##p) p
#define DECLARE_true(p) SPREAD(PICK_LARGE_TYPE, PARAM_##p) p
#define STORE(p) .SPREAD(PICK_FIELD, PARAM_##p) = (p)
#define LOAD_false(p) \
	(SPREAD(PICK_TYPE, PARAM_##p)) call->SPREAD(PICK_FIELD, PARAM_##p)
#define LOAD_true(p) \
	(SPREAD(PICK_LARGE_TYPE, PARAM_##p)) call->SPREAD(PICK_FIELD, PARAM_##p)
#define CALL_OF(...) \
	(struct gpupipe_call){.entry = &entry, EACH(STORE, __VA_ARGS__)}

/*
 * Until CUDA is initialised no buffer is on a device, and a call goes straight
 * on, unless other ranks may need us in it.
 */
#define DEFINE(symbol, form, timing, large, ...) \
	int symbol(EACH(DECLARE_##large, __VA_ARGS__)); \
	static int invoke_##symbol(const struct gpupipe_call *call) \
	{ \
		return REAL_SYMBOL(symbol)(EACH(LOAD_##large, __VA_ARGS__)); \
	} \
	INTERCEPT(symbol, EACH(DECLARE_##large, __VA_ARGS__)) \
	{ \
		static const struct gpupipe_entry entry = { \
			#symbol, &(form), GPUPIPE_##timing, large, \
			invoke_##symbol}; \
		int error; \
		if (!gpupipe_form_is_shared(&(form)) && \
		    !gpupipe_gpu_in_use()) \
			return REAL_SYMBOL(symbol)(__VA_ARGS__); \
		if (!gpupipe_call_passes(&CALL_OF(__VA_ARGS__))) \
			return gpupipe_dispatch(&CALL_OF(__VA_ARGS__)); \
		error = REAL_SYMBOL(symbol)(__VA_ARGS__); \
		gpupipe_orphan_reap(GPUPIPE_##timing == GPUPIPE_BLOCKING); \
		return error; \
	}

/* A call that has no large-count twin. */
#define ONLY(symbol, form, timing, ...) \
	DEFINE(symbol, form, timing, false, __VA_ARGS__)

#if GPUPIPE_HAVE_LARGE_COUNTS
#define CALL(symbol, form, timing, ...) \
	DEFINE(symbol, form, timing, false, __VA_ARGS__) \
	DEFINE(symbol##_c, form, timing, true, __VA_ARGS__)
#else
#define CALL ONLY
#endif

#define FORM(name, where, ...) \
	static const struct gpupipe_form name = { \
		.scope = GPUPIPE_##where, __VA_ARGS__};

/* A buffer's shape, who reads it, who writes it, and more of gpupipe_use. */
#define USE(slot, shape_, read_, written_, ...) \
	.use[GPUPIPE_##slot] = {.shape = GPUPIPE_##shape_, \
				.read = GPUPIPE_##read_, \
				.written = GPUPIPE_##written_, __VA_ARGS__}
#define SENDS(shape, ranks, ...) USE(SEND, shape, ranks, NOWHERE, __VA_ARGS__)
#define GETS(shape, ranks, ...) USE(RECV, shape, NOWHERE, ranks, __VA_ARGS__)
#define UPDATES(shape, ...) \
	USE(RECV, shape, EVERYWHERE, EVERYWHERE, __VA_ARGS__)

#define PASSES .passes = true
#define PACKS .packs = true
#define PARTIAL .partial = true
#define ONE_TYPE .one_type = true

/* clang-format on */

#endif
