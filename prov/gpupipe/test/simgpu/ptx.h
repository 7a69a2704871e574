/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* An interpreter for the part of PTX that hand-written kernels use. */

#ifndef SIMGPU_PTX_H
#define SIMGPU_PTX_H

#include "engine.h"

#define PTX_MAX_OPERANDS 5
#define PTX_MAX_PARAMS 64

/* Where parameters and shared memory lie among generic addresses. */
#define PTX_PARAM_WINDOW (1ULL << 61)
#define PTX_SHARED_WINDOW (1ULL << 62)

enum ptx_opcode {
	PTX_MOV,
	PTX_ADD,
	PTX_SUB,
	PTX_MUL,
	PTX_MAD,
	PTX_DIV,
	PTX_REM,
	PTX_NEG,
	PTX_ABS,
	PTX_SQRT,
	PTX_MIN,
	PTX_MAX,
	PTX_AND,
	PTX_OR,
	PTX_XOR,
	PTX_NOT,
	PTX_SHL,
	PTX_SHR,
	PTX_INC,  /* only as an atomic */
	PTX_EXCH, /* only as an atomic */
	PTX_CAS,  /* only as an atomic */
	PTX_SELP,
	PTX_SETP,
	PTX_CVT,
	PTX_CVTA,
	PTX_CLOCK,
	PTX_LD,
	PTX_ST,
	PTX_ATOM,
	PTX_RED,
	PTX_BRA,
	PTX_BAR,
	PTX_FENCE,
	PTX_SLEEP,
	PTX_TRAP,
	PTX_RET,
};

/* A comparison is the set of outcomes that make it true. */
enum {
	PTX_LESS = 1,
	PTX_EQUAL = 2,
	PTX_GREATER = 4,
	PTX_UNORDERED = 8,
};

enum {
	PTX_WIDE = 1,
	PTX_HIGH = 2,
	PTX_VOLATILE = 4,
	PTX_FROM_GENERIC = 8,
	PTX_NEAREST = 16,
};

/* Constants and special registers have slots too, so all operands are alike. */
enum {
	PTX_SLOT_TRUE,
	PTX_SLOT_TID,
	PTX_SLOT_NTID = PTX_SLOT_TID + 3,
	PTX_SLOT_CTAID = PTX_SLOT_NTID + 3,
	PTX_SLOT_NCTAID = PTX_SLOT_CTAID + 3,
	PTX_SLOT_FIRST_FREE = PTX_SLOT_NCTAID + 3,
};

struct ptx_type {
	char kind; /* 'u', 's' or 'f' */
	uint8_t bits;
};

struct ptx_instruction {
	enum ptx_opcode opcode;
	enum ptx_opcode atomic;
	struct ptx_type type;
	struct ptx_type source; /* of a cvt */
	uint8_t flags;
	uint8_t comparison;
	uint8_t lanes;
	bool skip_when; /* the guard has this value */
	uint16_t guard;
	uint16_t address;
	uint16_t operands[PTX_MAX_OPERANDS];
	uint64_t offset; /* added to the address */
};

struct ptx_kernel {
	char name[SIM_NAME_MAX];
	struct ptx_instruction *code;
	size_t code_count;
	uint64_t *slots; /* as each thread starts */
	size_t slot_count;
	struct {
		size_t offset, size;
	} params[PTX_MAX_PARAMS];
	size_t param_count;
	size_t param_size;
	size_t shared_size;
	struct ptx_kernel *next;
};

/* Says on stderr what it does not understand, and returns NULL. */
struct ptx_kernel *ptx_parse(const char *text);
void ptx_free(struct ptx_kernel *kernels);
/* Decodes a word such as "ld.global.v2.u64". */
bool ptx_decode(const char *mnemonic, struct ptx_instruction *instruction);
bool ptx_decode_type(const char *name, struct ptx_type *type);

/* The result of an instruction that only computes. */
uint64_t ptx_compute(const struct ptx_instruction *instruction,
		     enum ptx_opcode opcode, uint64_t a, uint64_t b,
		     uint64_t c);

/* Returns an operation that runs the kernel, with a copy of `params`. */
struct sim_op *ptx_launch(const struct ptx_kernel *kernel,
			  const unsigned int grid[3],
			  const unsigned int block[3], void **params);

/* Widens the low bits of `value` to 64, as its type says. */
static inline uint64_t ptx_extend(uint64_t value, struct ptx_type type)
{
	unsigned int spare = 64 - type.bits;

	return type.kind == 's'
		       ? (uint64_t) ((int64_t) (value << spare) >> spare)
		       : value << spare >> spare;
}

#endif
