/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <rdma/fi_domain.h>
#include <rdma/fi_ext_gpupipe.h>

#include "gpu/reduce/reduction.h"
#include "util/base.h"

/* The running result stays in the first-level cache. */
#define TILE 4096

GPUPIPE_PAIR_TYPE(ld_ld, long double, long double);
GPUPIPE_PAIR_TYPE(ld_i32, long double, int32_t);
#define gpupipe_widen_ld(value) (value)
#define gpupipe_round_ld(value) (value)
#define GPUPIPE_TIMES_ld(a, b) ((a) * (b))

/* clang-format off */
#define ORDERED(t) [FI_MIN] = GPUPIPE_MIN_##t, [FI_MAX] = GPUPIPE_MAX_##t
#define REAL(t) ORDERED(t), [FI_SUM] = GPUPIPE_SUM_##t, \
	[FI_PROD] = GPUPIPE_PROD_##t
#define COMPLEX(t) [FI_SUM] = GPUPIPE_COMPLEX_SUM_##t, \
	[FI_PROD] = GPUPIPE_COMPLEX_PROD_##t
#define INTEGER(sign, n) ORDERED(sign##n), \
	[FI_SUM] = GPUPIPE_SUM_u##n, [FI_PROD] = GPUPIPE_PROD_u##n, \
	[FI_LAND] = GPUPIPE_LAND_u##n, [FI_LOR] = GPUPIPE_LOR_u##n, \
	[FI_LXOR] = GPUPIPE_LXOR_u##n, [FI_BAND] = GPUPIPE_BAND_bits, \
	[FI_BOR] = GPUPIPE_BOR_bits, [FI_BXOR] = GPUPIPE_BXOR_bits
#define PAIR(t) sizeof(struct gpupipe_##t), {ORDERED(t)}

static const struct datatype {
	int datatype;
	uint8_t size;
	uint8_t reductions[FI_BXOR + 1];
} datatypes[] = {
	{FI_INT8, 1, {INTEGER(i, 8)}}, {FI_UINT8, 1, {INTEGER(u, 8)}},
	{FI_INT16, 2, {INTEGER(i, 16)}}, {FI_UINT16, 2, {INTEGER(u, 16)}},
	{FI_INT32, 4, {INTEGER(i, 32)}}, {FI_UINT32, 4, {INTEGER(u, 32)}},
	{FI_INT64, 8, {INTEGER(i, 64)}}, {FI_UINT64, 8, {INTEGER(u, 64)}},
	{FI_FLOAT, 4, {REAL(f32)}}, {FI_DOUBLE, 8, {REAL(f64)}},
	{FI_GPUPIPE_FLOAT16, 2, {REAL(f16)}},
	{FI_GPUPIPE_BFLOAT16, 2, {REAL(bf16)}},
	{FI_FLOAT_COMPLEX, 8, {COMPLEX(f32)}},
	{FI_DOUBLE_COMPLEX, 16, {COMPLEX(f64)}},
	{FI_LONG_DOUBLE, sizeof(long double), {REAL(ld)}},
	{FI_LONG_DOUBLE_COMPLEX, 2 * sizeof(long double), {COMPLEX(ld)}},
	{FI_GPUPIPE_FLOAT_INT32, PAIR(f32_i32)},
	{FI_GPUPIPE_DOUBLE_INT32, PAIR(f64_i32)},
	{FI_GPUPIPE_LONG_DOUBLE_INT32, PAIR(ld_i32)},
	{FI_GPUPIPE_INT16_INT32, PAIR(i16_i32)},
	{FI_GPUPIPE_INT32_INT32, PAIR(i32_i32)},
	{FI_GPUPIPE_INT64_INT32, PAIR(i64_i32)},
	{FI_GPUPIPE_FLOAT_FLOAT, PAIR(f32_f32)},
	{FI_GPUPIPE_DOUBLE_DOUBLE, PAIR(f64_f64)},
};
/* clang-format on */

static const struct datatype *find(int datatype)
{
	for (size_t i = 0; i < sizeof(datatypes) / sizeof(*datatypes); i++) {
		if (datatypes[i].datatype == datatype)
			return &datatypes[i];
	}
	return NULL;
}

size_t gpupipe_element_size(int datatype)
{
	const struct datatype *found = find(datatype);

	return found ? found->size : 0;
}

enum gpupipe_reduction gpupipe_reduction_of(int datatype, int op)
{
	const struct datatype *found = find(datatype);

	return found && op >= 0 && op <= FI_BXOR ? found->reductions[op]
						 : GPUPIPE_NO_REDUCTION;
}

/* At -O2, gcc leaves a loop of unknown length as it is. */
#ifdef __clang__
#define VECTORISED
#else
#define VECTORISED                                                             \
	__attribute__((optimize("vect-cost-model=dynamic",                     \
				"tree-loop-vectorize", "no-trapping-math",     \
				"fp-contract=off")))
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): type is a type. */
#define DEFINE(op, t, type, how)                                               \
	VECTORISED static void apply_##op##_##t(                               \
		void *restrict tile, const char *restrict from, size_t len)    \
	{                                                                      \
		type *result = tile, operand;                                  \
                                                                               \
		for (size_t i = 0; i < len / sizeof(type); i++) {              \
			memcpy(&operand, from + i * sizeof(type),              \
			       sizeof(type));                                  \
			GPUPIPE_DO_##how(t, result[i], operand);               \
		}                                                              \
	}
/* NOLINTEND(bugprone-macro-parentheses) */
#define ROW(op, t, type, how) [GPUPIPE_##op##_##t] = apply_##op##_##t,

GPUPIPE_KERNEL_REDUCTIONS(DEFINE)
GPUPIPE_HOST_REDUCTIONS(DEFINE)

static void (*const appliers[GPUPIPE_REDUCTIONS_END])(void *, const char *,
						      size_t) = {
	GPUPIPE_KERNEL_REDUCTIONS(ROW) GPUPIPE_HOST_REDUCTIONS(ROW)};

void gpupipe_reduce_on_host(enum gpupipe_reduction reduction,
			    const struct gpupipe_operands *operands)
{
	_Alignas(64) char tile[TILE];

	for (size_t at = 0; at < operands->len; at += TILE) {
		size_t len = gpupipe_min(TILE, operands->len - at);

		memcpy(tile, operands->from[0] + at, len);
		for (unsigned int i = 1; i < operands->sources; i++)
			appliers[reduction](tile, operands->from[i] + at, len);
		memcpy(operands->to[0] + at, tile, len);
	}
}
