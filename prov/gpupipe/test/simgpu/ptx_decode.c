/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* From a mnemonic and its modifiers to an instruction. */

#include <stdio.h>
#include "ptx.h"

struct word {
	const char *text;
	uint64_t value;
};

static const struct word opcodes[] = {
	{"mov", PTX_MOV},     {"add", PTX_ADD},
	{"sub", PTX_SUB},     {"mul", PTX_MUL},
	{"mad", PTX_MAD},     {"fma", PTX_MAD},
	{"div", PTX_DIV},     {"rem", PTX_REM},
	{"neg", PTX_NEG},     {"abs", PTX_ABS},
	{"sqrt", PTX_SQRT},   {"min", PTX_MIN},
	{"max", PTX_MAX},     {"and", PTX_AND},
	{"or", PTX_OR},	      {"xor", PTX_XOR},
	{"not", PTX_NOT},     {"shl", PTX_SHL},
	{"shr", PTX_SHR},     {"inc", PTX_INC},
	{"exch", PTX_EXCH},   {"cas", PTX_CAS},
	{"selp", PTX_SELP},   {"setp", PTX_SETP},
	{"cvt", PTX_CVT},     {"cvta", PTX_CVTA},
	{"ld", PTX_LD},	      {"st", PTX_ST},
	{"atom", PTX_ATOM},   {"red", PTX_RED},
	{"bra", PTX_BRA},     {"bar", PTX_BAR},
	{"barrier", PTX_BAR}, {"membar", PTX_FENCE},
	{"fence", PTX_FENCE}, {"nanosleep", PTX_SLEEP},
	{"trap", PTX_TRAP},   {"ret", PTX_RET},
	{"exit", PTX_RET},    {NULL, 0},
};

static const struct word comparisons[] = {
	{"eq", PTX_EQUAL},
	{"ne", PTX_LESS | PTX_GREATER},
	{"lt", PTX_LESS},
	{"lo", PTX_LESS},
	{"le", PTX_LESS | PTX_EQUAL},
	{"ls", PTX_LESS | PTX_EQUAL},
	{"gt", PTX_GREATER},
	{"hi", PTX_GREATER},
	{"ge", PTX_GREATER | PTX_EQUAL},
	{"hs", PTX_GREATER | PTX_EQUAL},
	{"neu", PTX_LESS | PTX_GREATER | PTX_UNORDERED},
	{"nan", PTX_UNORDERED},
	{NULL, 0},
};

static const struct word spaces[] = {
	{"global", 0},
	{"param", PTX_PARAM_WINDOW},
	{"shared", PTX_SHARED_WINDOW},
	{NULL, 0},
};

/* Those that set no flag change nothing in an interpreter. */
static const struct word flags[] = {
	{"wide", PTX_WIDE},
	{"hi", PTX_HIGH},
	{"volatile", PTX_VOLATILE},
	{"acquire", PTX_VOLATILE},
	{"relaxed", PTX_VOLATILE},
	{"cv", PTX_VOLATILE},
	{"to", PTX_FROM_GENERIC},
	{"rni", PTX_NEAREST},
	{"lo", 0},
	{"rn", 0},
	{"rzi", 0},
	{"uni", 0},
	{"sync", 0},
	{"aligned", 0},
	{"cta", 0},
	{"gl", 0},
	{"gpu", 0},
	{"sys", 0},
	{"sc", 0},
	{"acq_rel", 0},
	{"release", 0},
	{"nc", 0},
	{"ca", 0},
	{"cg", 0},
	{"cs", 0},
	{"wb", 0},
	{"wt", 0},
	{NULL, 0},
};

static bool look_up(const struct word *words, const char *text, uint64_t *value)
{
	while (words->text && strcmp(words->text, text) != 0)
		words++;
	*value = words->value;
	return words->text;
}

bool ptx_decode_type(const char *name, struct ptx_type *type)
{
	char *end;
	long bits;

	if (!strcmp(name, "pred")) {
		*type = (struct ptx_type){'u', 1};
		return true;
	}
	if (!name[0] || !strchr("usbf", name[0]))
		return false;
	bits = strtol(name + 1, &end, 10);
	if (*end || (bits != 32 && bits != 64 &&
		     (name[0] == 'f' || (bits != 8 && bits != 16))))
		return false;
	*type = (struct ptx_type){(char) (name[0] == 'b' ? 'u' : name[0]),
				  bits};
	return true;
}

static bool decode_modifier(const char *text, struct ptx_instruction *in)
{
	bool atomic = in->opcode == PTX_ATOM || in->opcode == PTX_RED;
	uint64_t value;

	if (ptx_decode_type(text, in->type.kind ? &in->source : &in->type))
		return true;
	if (!strcmp(text, "v2") || !strcmp(text, "v4"))
		in->lanes = text[1] - '0';
	else if (in->opcode == PTX_SETP && look_up(comparisons, text, &value))
		in->comparison = value;
	else if (atomic && look_up(opcodes, text, &value))
		in->atomic = value;
	else if (look_up(spaces, text, &value))
		in->offset = value;
	else if (look_up(flags, text, &value))
		in->flags |= value;
	else
		return false;
	return true;
}

bool ptx_decode(const char *mnemonic, struct ptx_instruction *instruction)
{
	char copy[SIM_NAME_MAX], *rest = copy;
	uint64_t opcode;

	snprintf(copy, sizeof(copy), "%s", mnemonic);
	if (!look_up(opcodes, strsep(&rest, "."), &opcode))
		return false;
	instruction->opcode = opcode;
	instruction->lanes = 1;
	while (rest)
		if (!decode_modifier(strsep(&rest, "."), instruction))
			return false;
	return instruction->type.kind || opcode >= PTX_BRA;
}
