/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Reads PTX text into kernels. Names have the scope of their whole kernel. */

#include <ctype.h>
#include <stdio.h>
#include <utlist.h>
#include "ptx.h"

struct name {
	char text[SIM_NAME_MAX];
	uint16_t slot;
	bool defined;
};

struct parser {
	const char *next;
	char token[SIM_NAME_MAX];
	bool failed;
	struct ptx_kernel *kernel;
	struct name *names;
	size_t name_count;
};

static bool in_word(char c)
{
	return isalnum((unsigned char) c) || (c && strchr("_$%.", c));
}

static const char *skip_blanks(const char *at)
{
	for (;;) {
		at += strspn(at, " \t\r\n");
		if (!strncmp(at, "//", 2))
			at += strcspn(at, "\n");
		else if (!strncmp(at, "/*", 2) && strstr(at, "*/"))
			at = strstr(at, "*/") + 2;
		else
			return at;
	}
}

/* The token is empty at the end of the text, and after a failure. */
static void advance(struct parser *p)
{
	const char *start = skip_blanks(p->failed ? "" : p->next);
	int len = 0;

	while (in_word(start[len]))
		len++;
	if (!len && *start)
		len = 1;
	snprintf(p->token, sizeof(p->token), "%.*s", len, start);
	p->next = start + len;
}

static void fail(struct parser *p, const char *near)
{
	if (!p->failed)
		fprintf(stderr, "simgpu: cannot run the PTX at '%s'\n", near);
	p->failed = true;
	advance(p);
}

static bool accept(struct parser *p, const char *text)
{
	if (strcmp(p->token, text) != 0)
		return false;
	advance(p);
	return true;
}

static void expect(struct parser *p, const char *text)
{
	if (!accept(p, text))
		fail(p, p->token);
}

static void skip_past(struct parser *p, const char *text)
{
	while (p->token[0] && !accept(p, text))
		advance(p);
}

static uint16_t new_slot(struct parser *p, uint64_t value)
{
	struct ptx_kernel *kernel = p->kernel;

	kernel->slots = sim_grow(kernel->slots, kernel->slot_count + 1,
				 sizeof(*kernel->slots));
	kernel->slots[kernel->slot_count] = value;
	return kernel->slot_count++;
}

/* Registers get junk, as on a real GPU. */
static struct name *intern(struct parser *p, const char *text)
{
	struct name *name;

	for (size_t i = 0; i < p->name_count; i++)
		if (!strcmp(p->names[i].text, text))
			return &p->names[i];
	p->names = sim_grow(p->names, p->name_count + 1, sizeof(*p->names));
	name = &p->names[p->name_count++];
	snprintf(name->text, sizeof(name->text), "%s", text);
	name->slot = new_slot(p, 0xbad0bad0bad0bad0);
	name->defined = false;
	return name;
}

static void define(struct parser *p, const char *text, uint64_t value)
{
	struct name *name = intern(p, text);

	if (name->defined)
		fail(p, text);
	name->defined = true;
	p->kernel->slots[name->slot] = value;
}

static uint64_t parse_integer(struct parser *p)
{
	bool negative = accept(p, "-");
	bool bits = p->token[0] == '0' && p->token[1] &&
		    strchr("fFdD", p->token[1]);
	char *end;
	uint64_t value =
		strtoull(p->token + (bits ? 2 : 0), &end, bits ? 16 : 0);

	if (end == p->token || (*end && *end != 'U'))
		fail(p, p->token);
	advance(p);
	return negative ? -value : value;
}

static uint16_t parse_operand(struct parser *p, struct ptx_instruction *in)
{
	struct name *name;

	if (p->token[0] == '-' || isdigit((unsigned char) p->token[0]))
		return new_slot(p, parse_integer(p));
	if (accept(p, "%globaltimer") || accept(p, "%clock64")) {
		in->opcode = PTX_CLOCK;
		return PTX_SLOT_TRUE;
	}
	if (!in_word(p->token[0]))
		fail(p, p->token);
	name = intern(p, p->token);
	/* Whatever is written is a register. */
	if (in->opcode < PTX_BRA && in->opcode != PTX_ST &&
	    in->opcode != PTX_RED && !in->address &&
	    (!in->operands[0] || in->opcode == PTX_LD))
		name->defined = true;
	advance(p);
	return name->slot;
}

static void parse_operands(struct parser *p, struct ptx_instruction *in)
{
	size_t count = 0;

	while (p->token[0] && !accept(p, ";")) {
		if (accept(p, ",") ||
		    (in->lanes > 1 && (accept(p, "{") || accept(p, "}"))))
			continue;
		if (accept(p, "[")) {
			in->address =
				PTX_SLOT_TID; /* nothing more is written */
			in->address = parse_operand(p, in);
			if (accept(p, "+"))
				in->offset += parse_integer(p);
			expect(p, "]");
		} else if (count < PTX_MAX_OPERANDS) {
			in->operands[count] = parse_operand(p, in);
			count++;
		} else {
			fail(p, p->token);
		}
	}
}

static void parse_instruction(struct parser *p)
{
	struct ptx_instruction in = {.guard = PTX_SLOT_TRUE};
	struct ptx_kernel *kernel = p->kernel;

	if (accept(p, "@")) {
		in.skip_when = accept(p, "!");
		in.guard = intern(p, p->token)->slot;
		advance(p);
	}
	if (!ptx_decode(p->token, &in))
		fail(p, p->token);
	advance(p);
	parse_operands(p, &in);
	kernel->code =
		sim_grow(kernel->code, kernel->code_count + 1, sizeof(in));
	kernel->code[kernel->code_count++] = in;
}

/* Places a variable at the end of its space, and returns its size. */
static size_t parse_variable(struct parser *p, size_t *space_size)
{
	struct ptx_type type = {'u', 8};
	size_t alignment = 0, size;

	if (accept(p, ".align"))
		alignment = parse_integer(p);
	if (p->token[0] != '.' || !ptx_decode_type(p->token + 1, &type))
		fail(p, p->token);
	advance(p);
	size = (type.bits + 7) / 8;
	*space_size = sim_round_up(*space_size, alignment ? alignment : size);
	define(p, p->token, *space_size);
	advance(p);
	if (accept(p, "[")) {
		size *= parse_integer(p);
		expect(p, "]");
	}
	*space_size += size;
	return size;
}

static void parse_params(struct parser *p)
{
	struct ptx_kernel *kernel = p->kernel;

	expect(p, "(");
	while (kernel->param_count < PTX_MAX_PARAMS && accept(p, ".param")) {
		size_t size = parse_variable(p, &kernel->param_size);

		kernel->params[kernel->param_count].size = size;
		kernel->params[kernel->param_count++].offset =
			kernel->param_size - size;
		accept(p, ",");
	}
	expect(p, ")");
}

static void parse_body(struct parser *p)
{
	for (int depth = 1; depth && !p->failed;) {
		if (accept(p, "{")) {
			depth++;
		} else if (accept(p, "}")) {
			depth--;
		} else if (accept(p, ".reg") || accept(p, ".pragma")) {
			skip_past(p, ";");
		} else if (accept(p, ".shared")) {
			parse_variable(p, &p->kernel->shared_size);
			expect(p, ";");
		} else if (*skip_blanks(p->next) == ':') {
			define(p, p->token, p->kernel->code_count);
			skip_past(p, ":");
		} else {
			parse_instruction(p);
		}
	}
}

static void define_special_registers(struct parser *p)
{
	static const char *const names[] = {"tid", "ntid", "ctaid", "nctaid"};
	char text[SIM_NAME_MAX];

	new_slot(p, 1);
	for (size_t i = 0; i < 3 * SIM_COUNT(names); i++) {
		snprintf(text, sizeof(text), "%%%s.%c", names[i / 3],
			 "xyz"[i % 3]);
		define(p, text, 0);
	}
}

static void parse_kernel(struct parser *p)
{
	snprintf(p->kernel->name, sizeof(p->kernel->name), "%s", p->token);
	advance(p);
	p->name_count = 0;
	define_special_registers(p);
	parse_params(p);
	skip_past(p, "{");
	parse_body(p);
	for (size_t i = 0; i < p->name_count; i++)
		if (!p->names[i].defined)
			fail(p, p->names[i].text);
}

void ptx_free(struct ptx_kernel *kernels)
{
	for (struct ptx_kernel *next; kernels; kernels = next) {
		next = kernels->next;
		free(kernels->code);
		free(kernels->slots);
		free(kernels);
	}
}

struct ptx_kernel *ptx_parse(const char *text)
{
	struct ptx_kernel *kernels = NULL;
	struct parser p = {.next = text};

	for (advance(&p); p.token[0];) {
		if (accept(&p, ".version") || accept(&p, ".target") ||
		    accept(&p, ".address_size")) {
			advance(&p);
			continue;
		}
		accept(&p, ".visible");
		expect(&p, ".entry");
		p.kernel = sim_zalloc(sizeof(*p.kernel));
		LL_PREPEND(kernels, p.kernel);
		parse_kernel(&p);
	}
	free(p.names);
	if (!p.failed)
		return kernels;
	ptx_free(kernels);
	return NULL;
}
