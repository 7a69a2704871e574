/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Arithmetic. A slot's bits above its type are junk, so operands are widened.
 */

#include <math.h>
#include "ptx.h"

union real {
	uint64_t bits;
	uint32_t low_bits;
	double f64;
	float f32;
};

static double to_real(uint64_t bits, struct ptx_type type)
{
	if (type.bits == 64)
		return (union real){.bits = bits}.f64;
	return (union real){.low_bits = bits}.f32;
}

/* Rounding twice is harmless for one basic operation on floats. */
static uint64_t from_real(double value, struct ptx_type type)
{
	if (type.bits == 64)
		return (union real){.f64 = value}.bits;
	return (union real){.f32 = (float) value}.low_bits;
}

static uint64_t compute_real(const struct ptx_instruction *in,
			     enum ptx_opcode opcode, double a, double b,
			     double c)
{
	switch (opcode) {
	case PTX_ADD:
		return from_real(a + b, in->type);
	case PTX_SUB:
		return from_real(a - b, in->type);
	case PTX_MUL:
		return from_real(a * b, in->type);
	case PTX_MAD:
		return from_real(
			in->type.bits == 64
				? fma(a, b, c)
				: fmaf((float) a, (float) b, (float) c),
			in->type);
	case PTX_DIV:
		return from_real(a / b, in->type);
	case PTX_NEG:
		return from_real(-a, in->type);
	case PTX_ABS:
		return from_real(fabs(a), in->type);
	case PTX_SQRT:
		return from_real(sqrt(a), in->type);
	case PTX_MIN:
		return from_real(fmin(a, b), in->type);
	case PTX_MAX:
		return from_real(fmax(a, b), in->type);
	default:
		return !!(in->comparison & (a < b    ? PTX_LESS
					    : a > b  ? PTX_GREATER
					    : a == b ? PTX_EQUAL
						     : PTX_UNORDERED));
	}
}

static uint64_t convert(const struct ptx_instruction *in, uint64_t value)
{
	double real;

	if (in->source.kind != 'f') {
		value = ptx_extend(value, in->source);
		if (in->type.kind != 'f')
			return ptx_extend(value, in->type);
		return from_real(in->source.kind == 's'
					 ? (double) (int64_t) value
					 : (double) value,
				 in->type);
	}
	real = to_real(value, in->source);
	if (in->flags & PTX_NEAREST)
		real = nearbyint(real);
	if (in->type.kind == 'f')
		return from_real(real, in->type);
	return real < 0 ? (uint64_t) (int64_t) real : (uint64_t) real;
}

static __int128 widen(uint64_t value, struct ptx_type type)
{
	value = ptx_extend(value, type);
	return type.kind == 's' ? (__int128) (int64_t) value : (__int128) value;
}

static uint64_t multiply(const struct ptx_instruction *in, __int128 a,
			 __int128 b)
{
	unsigned __int128 product = (unsigned __int128) a * b;

	return in->flags & PTX_HIGH ? product >> in->type.bits : product;
}

static uint64_t compute_integer(const struct ptx_instruction *in,
				enum ptx_opcode opcode, __int128 a, __int128 b,
				uint64_t c)
{
	switch (opcode) {
	case PTX_MUL:
		return multiply(in, a, b);
	case PTX_MAD:
		return multiply(in, a, b) + c;
	case PTX_DIV:
		return b ? a / b : -1;
	case PTX_REM:
		return b ? a % b : a;
	case PTX_NEG:
		return -a;
	case PTX_ABS:
		return a < 0 ? -a : a;
	case PTX_MIN:
		return a < b ? a : b;
	case PTX_MAX:
		return a > b ? a : b;
	case PTX_SHL:
		return (uint32_t) b < 64 ? (uint64_t) a << (uint32_t) b : 0;
	case PTX_SHR:
		return a >> sim_min((uint32_t) b, 64);
	case PTX_INC:
		return a >= b ? 0 : a + 1;
	case PTX_CAS:
		return a == b ? c : (uint64_t) a;
	default:
		return !!(in->comparison & (a < b   ? PTX_LESS
					    : a > b ? PTX_GREATER
						    : PTX_EQUAL));
	}
}

uint64_t ptx_compute(const struct ptx_instruction *in, enum ptx_opcode opcode,
		     uint64_t a, uint64_t b, uint64_t c)
{
	bool real = in->type.kind == 'f';

	switch (opcode) {
	case PTX_MOV:
		return a;
	case PTX_EXCH:
		return b;
	case PTX_SELP:
		return c & 1 ? a : b;
	case PTX_AND:
		return a & b;
	case PTX_OR:
		return a | b;
	case PTX_XOR:
		return a ^ b;
	case PTX_NOT:
		return ~a;
	case PTX_CVT:
		return convert(in, a);
	case PTX_CVTA:
		return in->flags & PTX_FROM_GENERIC ? a - in->offset
						    : a + in->offset;
	case PTX_ADD:
	case PTX_SUB:
		if (!real)
			return opcode == PTX_ADD ? a + b : a - b;
		break;
	default:
		break;
	}
	if (real)
		return compute_real(in, opcode, to_real(a, in->type),
				    to_real(b, in->type), to_real(c, in->type));
	return compute_integer(in, opcode, widen(a, in->type),
			       widen(b, in->type), c);
}
