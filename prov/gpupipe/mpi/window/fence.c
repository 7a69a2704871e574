/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <rdma/fi_errno.h>

#include "mpi/util/fault.h"
#include "mpi/window/control.h"
#include "mpi/window/fence.h"
#include "util/base.h"
#include "util/index.h"

/* Among more ranks, the sums would cost more than an acknowledgement. */
#define RANKS_MAX 128
/* Larger puts are not eager, and longer runs are better off in a batch. */
#define BYTES_MAX (64 * GPUPIPE_KIB)
#define PUTS_MAX 4
/* In fences. Asking a target costs more than the acknowledgement would have. */
#define PAUSE_MIN 16
#define PAUSE_MAX 1024

/* The words that a fence sums. */
enum {
	/* Ranks that had to ask a target, and ranks that have lost count. */
	ASKED,
	LOST,
	/* The counted puts to each rank follow. */
	PUTS,
};

struct gpupipe_window_fence {
	struct fi_gpupipe_coll *coll;
	uint64_t number;

	/* Without words, nothing is counted and the collective is a barrier. */
	size_t words;
	_Atomic uint32_t next[PUTS + RANKS_MAX];
	uint32_t own[PUTS + RANKS_MAX], sums[PUTS + RANKS_MAX];
	/* Our counted puts, until their buffers are free. */
	struct gpupipe_tally tally;

	struct fid_mr *mr;
	struct fid_cntr *landed;
	uint64_t expected;
	bool lost;

	/* Puts are counted from that fence on. All ranks agree on these. */
	uint64_t counts_from, pause;
};

static int open_counter(struct gpupipe_window *window)
{
	const struct gpupipe_extent *extent = &window->memory.extent;
	struct fid_domain *domain =
		gpupipe_endpoint_get(GPUPIPE_WINDOWS)->domain;
	struct gpupipe_window_fence *fence = window->fence;
	int ret = fi_cntr_open(domain, &(struct fi_cntr_attr){0},
			       &fence->landed, NULL);

	if (!ret)
		ret = fi_mr_reg(domain, (void *) extent->address, extent->size,
				FI_REMOTE_WRITE, 0,
				extent->key + GPUPIPE_COUNTED_KEY, FI_RMA_EVENT,
				&fence->mr, NULL);
	if (!ret)
		ret = fi_mr_bind(fence->mr, &fence->landed->fid,
				 FI_REMOTE_WRITE);
	return ret ?: fi_mr_enable(fence->mr);
}

static int open_collective(struct gpupipe_window *window)
{
	const struct gpupipe_mpi_endpoint *own =
		gpupipe_endpoint_get(GPUPIPE_WINDOWS);
	struct gpupipe_window_fence *fence = window->fence;
	size_t len = fence->words * sizeof(*fence->own);
	const struct fi_gpupipe_coll_args barrier = {
		.kind = FI_GPUPIPE_BARRIER};
	const struct fi_gpupipe_coll_args sum = {.kind = FI_GPUPIPE_ALLREDUCE,
						 .send = {fence->own, len},
						 .recv = {fence->sums, len},
						 .datatype = FI_UINT32,
						 .op = FI_SUM};
	const struct gpupipe_target *first = window->targets;
	uint64_t id = gpupipe_hash(gpupipe_hash(0, first->process),
				   first->control_key);
	struct fid_mc *group;
	int ret = own->coll->join(own->ep, window->roster->members,
				  window->size, window->rank, id, &group);

	if (ret)
		return ret;
	ret = own->coll->init(group, len ? &sum : &barrier, &fence->coll);
	fi_close(&group->fid);
	return ret;
}

/* Only an acknowledgement tells an origin that memory has been detached. */
int gpupipe_fence_open(struct gpupipe_window *window)
{
	struct gpupipe_window_fence *fence = calloc(1, sizeof(*fence));
	int ret = 0;

	if (!fence)
		return gpupipe_fault(MPI_ERR_NO_MEM, "no memory for a window");
	window->fence = fence;
	if (window->size <= RANKS_MAX &&
	    window->flavor != MPI_WIN_FLAVOR_DYNAMIC)
		fence->words = PUTS + window->size;
	if (fence->words && window->len)
		ret = open_counter(window);
	return gpupipe_endpoint_check(ret ?: open_collective(window));
}

void gpupipe_fence_close(struct gpupipe_window *window)
{
	struct gpupipe_window_fence *fence = window->fence;

	if (!fence)
		return;
	if (fence->coll)
		gpupipe_endpoint_get(GPUPIPE_WINDOWS)->coll->free(fence->coll);
	if (fence->mr)
		fi_close(&fence->mr->fid);
	if (fence->landed)
		fi_close(&fence->landed->fid);
	free(fence);
}

struct gpupipe_tally *gpupipe_fence_tally(const struct gpupipe_window_run *run)
{
	struct gpupipe_window_fence *fence = run->window->fence;

	if (!fence || !fence->words || fence->number < fence->counts_from ||
	    run->target->epoch || run->tally || run->len > BYTES_MAX ||
	    !gpupipe_layout_dense(run->layout) ||
	    fence->next[PUTS + run->target->rank] >= PUTS_MAX)
		return NULL;
	return &fence->tally;
}

void gpupipe_fence_count(const struct gpupipe_window_run *run)
{
	run->window->fence->next[PUTS + run->target->rank]++;
	gpupipe_counters.counted_puts++;
}

/* The sums vouch for all other transfers, but may leave with counted puts. */
static int start_sum(struct gpupipe_window *window,
		     struct gpupipe_operation *operation)
{
	struct gpupipe_window_fence *fence = window->fence;
	struct gpupipe_spin spin = {0};

	for (size_t all; (all = window->tally.pending);
	     gpupipe_window_poll(window, &spin)) {
		if (all <= fence->tally.pending)
			break;
	}
	for (size_t i = 0; i < fence->words; i++)
		fence->own[i] = atomic_exchange(&fence->next[i], 0);
	fence->own[LOST] = fence->lost;
	return gpupipe_endpoint_get(GPUPIPE_WINDOWS)
		->coll->start(fence->coll, 0, operation);
}

/* The targets of our puts would wait for ever for one that has failed. */
static int finish_puts(struct gpupipe_window *window)
{
	struct gpupipe_window_fence *fence = window->fence;
	int err = gpupipe_tally_wait(window, &fence->tally);
	uint64_t old[2];

	for (int i = 0; err && i < window->size; i++) {
		if (fence->own[PUTS + i])
			gpupipe_control_add(window, &window->targets[i],
					    GPUPIPE_WORD(lost_puts), 1, old);
	}
	return gpupipe_endpoint_check(err);
}

/* After a loss, the counter no longer says which puts have landed. */
static int await_puts(struct gpupipe_window *window, uint32_t count)
{
	struct gpupipe_window_fence *fence = window->fence;
	const _Atomic uint64_t *lost = &window->control->lost_puts;
	struct gpupipe_vigil vigil = {.on_any = true};
	int ret = 0;

	fence->expected += count;
	while (!ret && !fence->lost &&
	       fi_cntr_read(fence->landed) < fence->expected) {
		ret = gpupipe_control_test(window, lost, 1, &vigil);
		if (!ret && vigil.spin.turns)
			ret = fi_cntr_readerr(fence->landed) > 0;
	}
	fence->lost |= ret || *lost;
	if (ret < 0 || !fence->lost)
		return ret;
	return gpupipe_fault(MPI_ERR_OTHER,
			     "a put to this rank has failed; "
			     "FI_LOG_LEVEL=warn names the cause");
}

/* A pause is twice the last, unless counting has long gone well. */
static void pause_counting(struct gpupipe_window_fence *fence)
{
	bool again = fence->number < fence->counts_from + PAUSE_MIN;

	fence->pause = again ? gpupipe_min(2 * fence->pause, PAUSE_MAX) : 0;
	fence->pause = gpupipe_max(fence->pause, PAUSE_MIN);
	fence->counts_from = fence->number + fence->pause;
}

static int take_sums(struct gpupipe_window *window)
{
	struct gpupipe_window_fence *fence = window->fence;
	const uint32_t *puts = &fence->sums[PUTS];

	if (fence->sums[LOST])
		fence->counts_from = UINT64_MAX;
	else if (fence->sums[ASKED] && fence->counts_from < fence->number)
		pause_counting(fence);
	for (int i = 0; i < window->size; i++)
		window->targets[i].unsettled = puts[i] && i != window->rank;
	return puts[window->rank] ? await_puts(window, puts[window->rank]) : 0;
}

int gpupipe_fence_run(struct gpupipe_window *window)
{
	struct gpupipe_window_fence *fence = window->fence;
	struct gpupipe_operation operation = {0};
	struct gpupipe_spin spin = {0};
	int err = start_sum(window, &operation);
	int ret = finish_puts(window);

	while (!err && !operation.ended)
		gpupipe_window_poll(window, &spin);
	err = err ?: operation.err;
	fence->number++;
	if (err)
		fence->lost = true;
	else if (fence->words)
		ret |= take_sums(window);
	window->control->fences = fence->number;
	return ret | gpupipe_endpoint_check(err);
}

int gpupipe_fence_settle(struct gpupipe_window *window,
			 struct gpupipe_target *target)
{
	struct gpupipe_window_fence *fence = window->fence;

	if (!target->control)
		fence->next[ASKED] = 1;
	if (gpupipe_control_await(window, target, GPUPIPE_WORD(fences),
				  fence->number))
		return -1;
	target->unsettled = false;
	return 0;
}
