/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "coll/fused/execute.h"
#include "coll/fused/judge.h"

struct view {
	const struct gpupipe_mappings *mappings;
	const struct gpupipe_plan *plan;
	const struct gpupipe_order *order;
	uint32_t ranks;
	/* The ranks on our GPU. */
	uint32_t ours;
	struct gpupipe_operands task;
};

static bool blocks_fit(const struct gpupipe_order *order, uint32_t rank,
		       uint32_t ranks, enum gpupipe_space space, size_t size)
{
	const struct gpupipe_card_block *blocks = order->cards[rank].blocks;

	for (uint32_t i = 0; i < ranks; i++) {
		if (!gpupipe_within(
			    blocks[i].offset[space],
			    gpupipe_min(blocks[i].left[space], order->window),
			    size))
			return false;
	}
	return true;
}

/* A process cannot open its own handles, and has no need to. */
static bool is_own(const struct gpupipe_card_allocation *allocation,
		   const struct gpupipe_gpu *gpu)
{
	struct gpupipe_memory memory;

	return !gpupipe_pointer_query((void *) allocation->base, &memory) &&
	       memory.kind == GPUPIPE_MEMORY_DEVICE &&
	       memory.id == allocation->id && memory.base == allocation->base &&
	       memory.size == allocation->size &&
	       memory.context == gpu->context.handle;
}

static int map_one(struct gpupipe_mappings *mappings,
		   const struct gpupipe_coll_run *run,
		   const struct gpupipe_order *order, uint32_t rank,
		   enum gpupipe_space space)
{
	const struct gpupipe_conn_table *conns = &run->colls->endpoint->conns;
	const struct gpupipe_card *card = &order->cards[rank];
	const struct gpupipe_card_allocation *from = &card->allocations[space];
	struct gpupipe_identity owner = {.process = card->process,
					 .pid = card->pid};
	struct gpupipe_import *import;
	size_t size = from->size;
	int ret;

	mappings->bases[rank][space] = (char *) from->base;
	if (size && card->process != conns->identity.process) {
		ret = gpupipe_import_device(
			&owner, from->id, from->handle, size, run->device->gpu,
			conns->settings->ipc_cache_size, &import);
		if (ret)
			return ret == -FI_ENOSPC ? GPUPIPE_CANNOT_NOW
						 : GPUPIPE_CANNOT_REACH;
		mappings->imports[rank][space] = import;
		mappings->bases[rank][space] = import->base;
		size = import->size;
	} else if (size && rank != run->plan.rank &&
		   !is_own(from, run->device->gpu)) {
		return GPUPIPE_CANNOT_NOW;
	}
	return blocks_fit(order, rank, run->plan.nodes->ranks, space, size)
		       ? 0
		       : GPUPIPE_CANNOT_NOW;
}

int gpupipe_execute_map(struct gpupipe_mappings *mappings,
			struct gpupipe_coll_run *run,
			const struct gpupipe_order *order)
{
	uint32_t ranks = run->plan.nodes->ranks;
	int ret = 0;

	if (mappings->kernel)
		return 0;
	if (run->device)
		mappings->kernel = gpupipe_coll_gpu_kernel(run->device);
	if (!mappings->kernel)
		return GPUPIPE_CANNOT_NOW;
	memset(mappings->imports, 0, ranks * sizeof(*mappings->imports));
	for (uint32_t i = 0; !ret && i < 2 * ranks; i++)
		ret = map_one(mappings, run, order, i / 2, i % 2);
	if (ret) {
		gpupipe_fell_back(run->colls->endpoint,
				  ret == GPUPIPE_CANNOT_REACH
					  ? GPUPIPE_FALLBACK_IPC_OPEN
					  : GPUPIPE_FALLBACK_IPC_CACHE);
		gpupipe_execute_unmap(mappings, run);
	}
	return ret;
}

void gpupipe_execute_unmap(struct gpupipe_mappings *mappings,
			   const struct gpupipe_coll_run *run)
{
	bool uncached =
		!gpupipe_settings_of(run->colls->endpoint)->ipc_cache_size;

	for (uint32_t i = 0; mappings->kernel && i < 2 * run->plan.nodes->ranks;
	     i++) {
		if (mappings->imports[i / 2][i % 2])
			gpupipe_import_put(mappings->imports[i / 2][i % 2],
					   uncached);
	}
	mappings->kernel = NULL;
}

static size_t len_of(const struct view *view, uint32_t rank,
		     enum gpupipe_space space, uint32_t block)
{
	return gpupipe_min(view->order->cards[rank].blocks[block].left[space],
			   view->order->window);
}

static char *address_of(const struct view *view, uint32_t rank,
			enum gpupipe_space space, uint32_t block)
{
	return view->mappings->bases[rank][space] +
	       view->order->cards[rank].blocks[block].offset[space];
}

static void add_source(struct view *view, uint32_t rank, uint32_t block)
{
	view->task.from[view->task.sources++] =
		address_of(view, rank, GPUPIPE_INPUT, block);
}

static void add_destination(struct view *view, uint32_t rank, uint32_t block)
{
	if (len_of(view, rank, GPUPIPE_OUTPUT, block))
		view->task.to[view->task.destinations++] =
			address_of(view, rank, GPUPIPE_OUTPUT, block);
}

static void submit(struct view *view, size_t len)
{
	view->task.len = len;
	gpupipe_reduce_add(view->mappings->kernel, &view->task);
	view->task.sources = view->task.destinations = 0;
}

/* Submits our share of the task. A mask of executors split `whole` bytes
 * evenly. */
static void submit_share(struct view *view, size_t len, size_t whole,
			 uint32_t executors)
{
	struct gpupipe_operands *task = &view->task;
	size_t shares = __builtin_popcount(executors);
	size_t each = gpupipe_operand_stride((whole + shares - 1) / shares);
	size_t offset = gpupipe_min(
		each * __builtin_popcount(executors &
					  ((1U << view->plan->rank) - 1)),
		len);

	for (unsigned int i = 0; i < task->sources; i++)
		task->from[i] += offset;
	for (unsigned int i = 0; i < task->destinations; i++)
		task->to[i] += offset;
	submit(view, gpupipe_min(each, len - offset));
}

/* In an exscan, the last rank's input and the first rank's output play no part.
 */
static void reduce(struct view *view)
{
	enum fi_gpupipe_coll_kind kind = view->plan->kind;
	size_t len = len_of(view, 0, GPUPIPE_INPUT, 0);

	view->task.prefixes =
		kind == FI_GPUPIPE_SCAN || kind == FI_GPUPIPE_EXSCAN;
	for (uint32_t rank = 0; rank < view->ranks; rank++) {
		add_source(view, rank, 0);
		add_destination(view, rank, 0);
	}
	view->task.sources -= kind == FI_GPUPIPE_EXSCAN;
	if (!view->task.prefixes ||
	    view->task.destinations == view->task.sources)
		submit_share(view, len, len, view->order->executors);
}

/* Tasks that run in turn are all cut at the same offsets. */
static void reduce_scatter(struct view *view, bool in_turn)
{
	uint32_t executors =
		in_turn ? view->order->executors : 1U << view->plan->rank;
	size_t longest = 0;

	for (uint32_t to = 0; to < view->ranks; to++)
		longest = gpupipe_max(longest,
				      len_of(view, to, GPUPIPE_OUTPUT, 0));
	for (uint32_t to = 0; to < view->ranks; to++) {
		if (!in_turn && !(view->ours >> to & 1))
			continue;
		for (uint32_t from = 0; from < view->ranks; from++)
			add_source(view, from, to);
		add_destination(view, to, 0);
		submit_share(view, len_of(view, to, GPUPIPE_OUTPUT, 0), longest,
			     executors);
	}
}

/* Each GPU fetches its own ranks' blocks. One that several want is read once.
 */
static void copy_from(struct view *view, uint32_t from, uint32_t wanted)
{
	enum fi_gpupipe_coll_kind kind = view->plan->kind;
	bool shared =
		kind == FI_GPUPIPE_BROADCAST || kind == FI_GPUPIPE_ALLGATHER;

	for (uint32_t to = 0; to < view->ranks; to++) {
		struct gpupipe_edge edge =
			gpupipe_plan_edge(view->plan, from, to);

		if (edge.exists && wanted >> to & 1 &&
		    address_of(view, to, GPUPIPE_OUTPUT, edge.to_block) !=
			    address_of(view, from, GPUPIPE_INPUT,
				       edge.from_block))
			add_destination(view, to, edge.to_block);
		if (shared && to + 1 < view->ranks)
			continue;
		add_source(view, from, edge.from_block);
		submit(view,
		       len_of(view, from, GPUPIPE_INPUT, edge.from_block));
	}
}

/* The two GPUs swap half of the blocks each. */
static void swap(struct view *view, uint32_t a, uint32_t b)
{
	const struct gpupipe_card *cards = view->order->cards;
	size_t len = len_of(view, a, GPUPIPE_INPUT, b);

	view->task.prefixes = true;
	add_source(view, a, b);
	add_source(view, b, a);
	add_destination(view, b, a);
	add_destination(view, a, b);
	submit_share(view, len, len,
		     1U << gpupipe_cards_executor(cards, a) |
			     1U << gpupipe_cards_executor(cards, b));
	view->task.prefixes = false;
}

static void move(struct view *view)
{
	for (uint32_t from = 0; from < view->ranks; from++) {
		copy_from(view, from,
			  view->ours &
				  (view->plan->in_place ? 1U << from : ~0U));
		for (uint32_t to = 0; view->plan->in_place && to < from; to++) {
			if (view->ours & (1U << from | 1U << to))
				swap(view, from, to);
		}
	}
}

void gpupipe_execute_launch(const struct gpupipe_mappings *mappings,
			    const struct gpupipe_coll_run *run,
			    const struct gpupipe_order *order,
			    struct gpupipe_job *job)
{
	const struct gpupipe_plan *plan = &run->plan;
	struct view view = {mappings, plan, order, .ranks = plan->nodes->ranks};
	bool scatters = plan->kind == FI_GPUPIPE_REDUCE_SCATTER,
	     in_turn = false;

	for (uint32_t rank = 0; rank < view.ranks; rank++) {
		if (gpupipe_cards_executor(order->cards, rank) == plan->rank)
			view.ours |= 1U << rank;
		in_turn |= scatters && order->cards[rank].in_place;
	}
	gpupipe_reduce_begin(mappings->kernel, run->coll->reduction, in_turn);
	if (scatters)
		reduce_scatter(&view, in_turn);
	else if (gpupipe_kind_reduces(plan->kind))
		reduce(&view);
	else
		move(&view);
	gpupipe_job_launch(job, mappings->kernel);
}
