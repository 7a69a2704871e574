/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Runs a kernel: one block at a time, and in it one thread at a time, until
 * that ends, meets a barrier or is seen to poll. So a block must not wait for
 * a later one, which CUDA does not promise either.
 */

#include "ptx.h"
#include "region.h"

#define BRANCHES_PER_STEP 20000
#define THREAD_COST 4 /* in branches */
#define CACHED_RANGES 4

enum state {
	RUNNING,
	POLLING,
	AT_BARRIER,
	ENDED,
};

struct thread {
	enum state state;
	size_t pc;
	/* Its last volatile load or clock read. */
	const struct ptx_instruction *polled_at;
	uint64_t polled_addr;
	uint64_t *slots;
};

struct range {
	uint64_t base;
	size_t size;
	char *data;
};

struct launch {
	struct sim_op op;
	const struct ptx_kernel *kernel;
	unsigned int grid[3], block[3];
	size_t thread_count;
	size_t block_index;
	size_t next_thread;
	struct thread *threads;
	uint64_t *slots;
	char *shared;
	/* Valid for one step, since memory may come and go between them. */
	CUcontext context;
	struct range ranges[CACHED_RANGES];
	size_t range_count;
	long budget;
	bool stored;
	_Alignas(16) char params[];
};

static bool find_range(struct launch *run, uint64_t addr, struct range *range)
{
	const struct sim_region *region;

	if (addr & PTX_SHARED_WINDOW) {
		*range = (struct range){PTX_SHARED_WINDOW,
					run->kernel->shared_size, run->shared};
	} else if (addr & PTX_PARAM_WINDOW) {
		*range = (struct range){PTX_PARAM_WINDOW,
					run->kernel->param_size, run->params};
	} else {
		region = sim_region_find(addr);
		if (!region || !sim_kernel_may_access(run->context, region))
			return false;
		*range = (struct range){region->base, region->size, NULL};
		range->data = sim_resolve(range->base, &range->size);
	}
	return true;
}

static inline bool covers(const struct range *range, uint64_t addr, size_t len)
{
	return addr - range->base < range->size &&
	       addr - range->base + len <= range->size;
}

static char *translate(struct launch *run, uint64_t addr, size_t len)
{
	struct range *range = run->ranges;

	if (addr & (len - 1)) {
		run->context->fault = CUDA_ERROR_MISALIGNED_ADDRESS;
		return NULL;
	}
	for (int i = 0; i < CACHED_RANGES; i++, range++)
		if (covers(range, addr, len))
			return range->data + (addr - range->base);

	range = &run->ranges[run->range_count++ % CACHED_RANGES];
	if (find_range(run, addr, range) && covers(range, addr, len))
		return range->data + (addr - range->base);
	run->context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
	return NULL;
}

/* The host may be using the same words, as flags. */
static inline uint64_t load(const char *at, unsigned int bits)
{
	switch (bits) {
	case 8:
		return __atomic_load_n((uint8_t *) at, __ATOMIC_ACQUIRE);
	case 16:
		return __atomic_load_n((uint16_t *) at, __ATOMIC_ACQUIRE);
	case 32:
		return __atomic_load_n((uint32_t *) at, __ATOMIC_ACQUIRE);
	default:
		return __atomic_load_n((uint64_t *) at, __ATOMIC_ACQUIRE);
	}
}

static inline void store(char *at, unsigned int bits, uint64_t value)
{
	switch (bits) {
	case 8:
		__atomic_store_n((uint8_t *) at, value, __ATOMIC_RELEASE);
		break;
	case 16:
		__atomic_store_n((uint16_t *) at, value, __ATOMIC_RELEASE);
		break;
	case 32:
		__atomic_store_n((uint32_t *) at, value, __ATOMIC_RELEASE);
		break;
	default:
		__atomic_store_n((uint64_t *) at, value, __ATOMIC_RELEASE);
	}
}

static void note_poll(struct thread *thread, const struct ptx_instruction *in,
		      uint64_t addr)
{
	if (thread->polled_at == in && thread->polled_addr == addr)
		thread->state = POLLING;
	thread->polled_at = in;
	thread->polled_addr = addr;
}

static void update(const struct ptx_instruction *in, char *at, uint64_t *slots)
{
	const uint16_t *sources = in->operands + (in->opcode == PTX_ATOM);
	uint64_t old = load(at, in->type.bits);

	store(at, in->type.bits,
	      ptx_compute(in, in->atomic, old, slots[sources[0]],
			  slots[sources[1]]));
	if (in->opcode == PTX_ATOM)
		slots[in->operands[0]] = old;
}

static void access_memory(struct launch *run, struct thread *thread,
			  const struct ptx_instruction *in)
{
	uint64_t *slots = thread->slots, addr = slots[in->address] + in->offset;
	size_t width = in->type.bits / 8;
	char *at = translate(run, addr, width * in->lanes);

	if (!at) {
		thread->state = ENDED;
	} else if (in->opcode == PTX_LD) {
		for (size_t i = 0; i < in->lanes; i++)
			slots[in->operands[i]] = ptx_extend(
				load(at + i * width, in->type.bits), in->type);
		if (in->flags & PTX_VOLATILE)
			note_poll(thread, in, addr);
	} else if (in->opcode == PTX_ST) {
		for (size_t i = 0; i < in->lanes; i++)
			store(at + i * width, in->type.bits,
			      slots[in->operands[i]]);
		run->stored = true;
	} else {
		update(in, at, slots);
		run->stored = true;
	}
}

/* Returns with the thread still RUNNING only when the budget is spent. */
static void run_thread(struct launch *run, struct thread *thread)
{
	const struct ptx_instruction *code = run->kernel->code;
	const struct ptx_instruction *end = code + run->kernel->code_count;
	const struct ptx_instruction *next = code + thread->pc;
	uint64_t *slots = thread->slots;

	while (thread->state == RUNNING && next < end) {
		const struct ptx_instruction *in = next++;
		const uint16_t *op = in->operands;

		if ((slots[in->guard] & 1) == in->skip_when)
			continue;
		if (in->opcode < PTX_CLOCK) {
			slots[op[0]] = ptx_compute(in, in->opcode, slots[op[1]],
						   slots[op[2]], slots[op[3]]);
		} else if (in->opcode == PTX_BRA) {
			next = code + slots[op[0]];
			if (--run->budget < 0)
				break;
		} else if (in->opcode == PTX_CLOCK) {
			slots[op[0]] = sim_now_ns();
			note_poll(thread, in, 0);
		} else if (in->opcode < PTX_BRA) {
			access_memory(run, thread, in);
		} else if (in->opcode == PTX_BAR) {
			thread->state = AT_BARRIER;
		} else if (in->opcode >= PTX_TRAP) {
			if (in->opcode == PTX_TRAP)
				run->context->fault = CUDA_ERROR_LAUNCH_FAILED;
			thread->state = ENDED;
		}
	}
	thread->pc = next - code;
	if (next == end)
		thread->state = ENDED;
}

static void set_index(uint64_t *slots, size_t index, const unsigned int dim[3])
{
	slots[0] = index % dim[0];
	slots[1] = index / dim[0] % dim[1];
	slots[2] = index / dim[0] / dim[1];
}

static void start_block(struct launch *run)
{
	uint64_t index[3];

	set_index(index, run->block_index, run->grid);
	for (size_t i = 0; i < run->thread_count; i++) {
		uint64_t *slots = run->slots + i * run->kernel->slot_count;

		run->threads[i] = (struct thread){.slots = slots};
		memcpy(slots + PTX_SLOT_CTAID, index, sizeof(index));
	}
}

static void start_kernel(struct launch *run)
{
	const struct ptx_kernel *kernel = run->kernel;
	size_t bytes = kernel->slot_count * sizeof(uint64_t);

	run->threads = sim_grow(NULL, run->thread_count, sizeof(struct thread));
	run->slots = sim_grow(NULL, run->thread_count, bytes);
	run->shared = sim_zalloc(kernel->shared_size);
	for (size_t i = 0; i < run->thread_count; i++) {
		uint64_t *slots = run->slots + i * kernel->slot_count;

		memcpy(slots, kernel->slots, bytes);
		set_index(slots + PTX_SLOT_TID, i, run->block);
		for (int axis = 0; axis < 3; axis++) {
			slots[PTX_SLOT_NTID + axis] = run->block[axis];
			slots[PTX_SLOT_NCTAID + axis] = run->grid[axis];
		}
	}
	start_block(run);
}

static size_t resume(struct launch *run, enum state state)
{
	size_t count = 0;

	for (size_t i = 0; i < run->thread_count; i++) {
		if (run->threads[i].state == state) {
			run->threads[i].state = RUNNING;
			count++;
		}
	}
	return count;
}

static enum sim_step run_blocks(struct launch *run)
{
	size_t blocks = (size_t) run->grid[0] * run->grid[1] * run->grid[2];

	for (;;) {
		while (run->next_thread < run->thread_count) {
			struct thread *thread = &run->threads[run->next_thread];

			if (run->context->fault)
				return SIM_DONE;
			if (run->budget < 0)
				return SIM_MORE;
			if (thread->state == RUNNING) {
				run_thread(run, thread);
				run->budget -= THREAD_COST;
			}
			run->next_thread += thread->state != RUNNING;
		}
		run->next_thread = 0;
		if (resume(run, POLLING))
			return run->stored ? SIM_MORE : SIM_BLOCKED;
		if (resume(run, AT_BARRIER))
			continue;
		if (++run->block_index == blocks)
			return SIM_DONE;
		start_block(run);
	}
}

static enum sim_step step_kernel(struct sim_op *op, CUcontext context)
{
	struct launch *run = (struct launch *) op;
	enum sim_step step;

	if (!run->threads)
		start_kernel(run);
	run->context = context;
	run->budget = BRANCHES_PER_STEP;
	run->stored = false;
	memset(run->ranges, 0, sizeof(run->ranges));
	step = run_blocks(run);
	if (step == SIM_DONE) {
		free(run->threads);
		free(run->slots);
		free(run->shared);
	}
	return step;
}

struct sim_op *ptx_launch(const struct ptx_kernel *kernel,
			  const unsigned int grid[3],
			  const unsigned int block[3], void **params)
{
	struct launch *run =
		sim_op_new(sizeof(*run) + kernel->param_size, step_kernel);

	run->kernel = kernel;
	memcpy(run->grid, grid, sizeof(run->grid));
	memcpy(run->block, block, sizeof(run->block));
	run->thread_count = (size_t) block[0] * block[1] * block[2];
	for (size_t i = 0; i < kernel->param_count; i++)
		memcpy(run->params + kernel->params[i].offset, params[i],
		       kernel->params[i].size);
	return &run->op;
}
