/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "mpi/util/fault.h"
#include "mpi/window/control.h"
#include "mpi/window/directory.h"
#include "mpi/window/epoch.h"
#include "mpi/window/fence.h"
#include "mpi/window/queue.h"
#include "mpi/window/region.h"

#define EPOCH_LOCK GPUPIPE_WORD(epoch_lock)
#define CALLS_PER_POLL 16

#define out_of_turn(...) gpupipe_fault(MPI_ERR_RMA_SYNC, __VA_ARGS__)

struct gpupipe_target *gpupipe_window_target(struct gpupipe_window *window,
					     int rank)
{
	if (rank >= 0 && rank < window->size)
		return &window->targets[rank];
	(void) gpupipe_fault(MPI_ERR_RANK, "the window has no such rank");
	return NULL;
}

static bool is_locked(const struct gpupipe_target *target)
{
	return target->epoch >= GPUPIPE_EPOCH_SHARED;
}

static int check_no_access(const struct gpupipe_window *window)
{
	if (window->started)
		return out_of_turn("MPI_Win_start has not been completed");
	return window->locks ? out_of_turn("a rank is still locked") : 0;
}

static int check_no_epoch(const struct gpupipe_window *window)
{
	if (window->posted)
		return out_of_turn("MPI_Win_post has not been waited for");
	return check_no_access(window);
}

/* A program may loop over calls that never wait, while a peer needs us. */
static void take_turn(struct gpupipe_window *window)
{
	static _Thread_local struct gpupipe_patience patience;
	static _Thread_local unsigned int calls;
	struct gpupipe_spin spin;

	if (++calls % CALLS_PER_POLL)
		return;
	spin = (struct gpupipe_spin){.patience = patience};
	gpupipe_window_poll(window, &spin);
	patience = spin.patience;
}

static int begin_flush(struct gpupipe_window *window)
{
	if (window->copies)
		window->last_copies = atomic_exchange(&window->copies, 0);
	return gpupipe_updates_drain(window);
}

static int complete_target(struct gpupipe_window *window,
			   struct gpupipe_target *target)
{
	int ret = begin_flush(window);

	ret |= gpupipe_target_check(target,
				    gpupipe_tally_wait(window, &target->tally));
	atomic_thread_fence(memory_order_seq_cst);
	return ret;
}

static int complete_transfers(struct gpupipe_window *window)
{
	bool failed = gpupipe_tally_wait(window, &window->tally);
	int ret = 0;

	for (int i = 0; failed && i < window->size; i++)
		ret |= complete_target(window, &window->targets[i]);
	atomic_thread_fence(memory_order_seq_cst);
	return ret;
}

static int complete_all(struct gpupipe_window *window)
{
	int ret = begin_flush(window);

	return ret | complete_transfers(window);
}

static void tidy(struct gpupipe_window *window)
{
	gpupipe_directory_tidy(window);
	gpupipe_mappings_trim();
}

/* After a fault too, the other ranks are waiting for us. */
static int synchronise(struct gpupipe_window *window)
{
	int ret = gpupipe_window_catch_up(window);

	ret |= begin_flush(window);
	if (window->fence)
		ret |= gpupipe_fence_run(window);
	ret |= complete_transfers(window);
	if (!window->fence)
		ret |= gpupipe_control_barrier(window);
	tidy(window);
	return ret;
}

int gpupipe_window_fence(int mode, struct gpupipe_window *window)
{
	if (check_no_epoch(window))
		return -1;
	window->fenced = !(mode & MPI_MODE_NOSUCCEED);
	return synchronise(window);
}

int gpupipe_window_quiesce(struct gpupipe_window *window)
{
	return check_no_epoch(window) ?: synchronise(window);
}

static int acquire(struct gpupipe_window *window, struct gpupipe_target *target)
{
	int ret;

	if (target->epoch == GPUPIPE_EPOCH_STARTED) {
		ret = gpupipe_control_wait(
			window, &window->control->from[target->rank].posts,
			target->starts, target);
	} else {
		ret = gpupipe_control_lock(window, target, EPOCH_LOCK,
					   target->epoch ==
						   GPUPIPE_EPOCH_EXCLUSIVE);
		target->holds_lock = !ret;
	}
	target->admitted = !ret;
	return ret;
}

int gpupipe_window_admit(struct gpupipe_window *window,
			 struct gpupipe_target *target)
{
	int ret;

	if (!target->epoch &&
	    (!window->fenced || window->started || window->locks))
		return out_of_turn("no epoch gives access to the target");
	if (gpupipe_neighbour_check(target) ||
	    (target->unsettled && gpupipe_fence_settle(window, target)))
		return -1;
	if (!target->epoch || target->admitted)
		return 0;
	pthread_mutex_lock(&target->lock);
	ret = target->admitted ? 0 : acquire(window, target);
	pthread_mutex_unlock(&target->lock);
	return ret;
}

/* The window's ranks of a group, which the caller frees. NULL after a fault. */
static int *ranks_of(const struct gpupipe_window *window, MPI_Group group,
		     int *count)
{
	bool valid = GPUPIPE_HANDLE_OK(group, MPI_GROUP_NULL) &&
		     !REAL(Group_size)(group, count);
	int *ranks = valid ? calloc(2 * *count + 1, sizeof(int)) : NULL;

	if (valid && !ranks) {
		(void) gpupipe_fault(MPI_ERR_NO_MEM, "no memory for a group");
		return NULL;
	}
	for (int i = 0; valid && i < *count; i++)
		ranks[*count + i] = i;
	if (valid && *count)
		valid = !REAL(Group_translate_ranks)(
			group, *count, ranks + *count, window->group, ranks);
	for (int i = 0; valid && i < *count; i++)
		valid = ranks[i] != MPI_UNDEFINED;
	if (valid)
		return ranks;
	free(ranks);
	(void) gpupipe_fault(MPI_ERR_GROUP,
			     "the group is not part of the window's");
	return NULL;
}

int gpupipe_window_post(MPI_Group group, int mode,
			struct gpupipe_window *window)
{
	int *ranks, count, ret;

	if (window->posted)
		return out_of_turn("MPI_Win_post has not been waited for");
	ranks = ranks_of(window, group, &count);
	if (!ranks)
		return -1;
	window->posted = true;
	window->completes += count;
	window->tests = (struct gpupipe_vigil){.on_any = true};
	ret = gpupipe_window_catch_up(window);
	for (int i = 0; i < count; i++)
		ret |= gpupipe_control_add(
			window, &window->targets[ranks[i]],
			GPUPIPE_WORD(from[window->rank].posts), 1, NULL);
	free(ranks);
	return ret;
}

/* A target's post is awaited only at the first access to it. */
int gpupipe_window_start(MPI_Group group, int mode,
			 struct gpupipe_window *window)
{
	if (check_no_access(window))
		return -1;
	window->start_ranks = ranks_of(window, group, &window->start_count);
	if (!window->start_ranks)
		return -1;
	window->started = true;
	for (int i = 0; i < window->start_count; i++) {
		struct gpupipe_target *target =
			&window->targets[window->start_ranks[i]];

		target->starts++;
		target->admitted = false;
		target->epoch = GPUPIPE_EPOCH_STARTED;
	}
	return 0;
}

/*
 * Told before its post, a target could count us for an earlier epoch. We wait
 * until it has been told, since our next message may have it test the window.
 */
int gpupipe_window_complete(struct gpupipe_window *window)
{
	int ret;

	if (!window->started)
		return out_of_turn("MPI_Win_start has not been called");
	ret = complete_all(window);
	for (int i = 0; i < window->start_count; i++) {
		struct gpupipe_target *target =
			&window->targets[window->start_ranks[i]];

		ret |= gpupipe_window_admit(window, target)
			       ?: gpupipe_control_signal(
					  window, target,
					  GPUPIPE_WORD(completes));
		target->epoch = GPUPIPE_EPOCH_NONE;
	}
	ret |= complete_transfers(window);
	free(window->start_ranks);
	window->start_ranks = NULL;
	window->started = false;
	tidy(window);
	return ret;
}

static int check_posted(const struct gpupipe_window *window)
{
	return window->posted ? 0
			      : out_of_turn("MPI_Win_post has not been called");
}

int gpupipe_window_wait(struct gpupipe_window *window)
{
	if (check_posted(window))
		return -1;
	window->posted = false;
	return gpupipe_control_wait(window, &window->control->completes,
				    window->completes, NULL);
}

int gpupipe_window_test(struct gpupipe_window *window, int *done)
{
	int ret;

	if (!done)
		return gpupipe_fault(MPI_ERR_ARG, "the flag is NULL");
	if (check_posted(window))
		return -1;
	ret = gpupipe_control_test(window, &window->control->completes,
				   window->completes, &window->tests);
	window->posted = !ret;
	*done = ret > 0;
	return ret < 0 ? ret : 0;
}

static int open_lock(struct gpupipe_window *window,
		     struct gpupipe_target *target, enum gpupipe_epoch epoch,
		     int mode, bool at_once)
{
	target->admitted = mode & MPI_MODE_NOCHECK;
	target->holds_lock = false;
	target->epoch = epoch;
	window->locks++;
	return at_once ? gpupipe_window_admit(window, target) : 0;
}

static int close_lock(struct gpupipe_window *window,
		      struct gpupipe_target *target)
{
	bool exclusive = target->epoch == GPUPIPE_EPOCH_EXCLUSIVE;
	bool held = target->holds_lock;
	int ret = target->rank == window->rank ? gpupipe_window_catch_up(window)
					       : 0;

	target->epoch = GPUPIPE_EPOCH_NONE;
	window->locks--;
	if (held)
		ret |= gpupipe_control_unlock(window, target, EPOCH_LOCK,
					      exclusive);
	return ret;
}

int gpupipe_window_lock(int type, int rank, int mode,
			struct gpupipe_window *window)
{
	struct gpupipe_target *target;

	if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE)
		return gpupipe_fault(MPI_ERR_LOCKTYPE,
				     "a lock is shared or exclusive");
	if (rank == MPI_PROC_NULL)
		return 0;
	target = gpupipe_window_target(window, rank);
	if (!target)
		return -1;
	if (window->started)
		return check_no_access(window);
	if (target->epoch)
		return out_of_turn("the target is locked already");
	if (!open_lock(window, target,
		       type == MPI_LOCK_SHARED ? GPUPIPE_EPOCH_SHARED
					       : GPUPIPE_EPOCH_EXCLUSIVE,
		       mode, true))
		return 0;
	close_lock(window, target);
	return -1;
}

static int close_locks(struct gpupipe_window *window)
{
	int ret = 0;

	for (int i = 0; i < window->size && window->targets[i].epoch; i++)
		ret |= close_lock(window, &window->targets[i]);
	window->locked_all = false;
	return ret;
}

/* The lock of a rank on another node is taken at the first access to it. */
int gpupipe_window_lock_all(int mode, struct gpupipe_window *window)
{
	int ret = 0;

	if (check_no_access(window))
		return -1;
	window->locked_all = true;
	for (int i = 0; i < window->size && !ret; i++) {
		struct gpupipe_target *target = &window->targets[i];

		ret = open_lock(window, target, GPUPIPE_EPOCH_SHARED, mode,
				target->control || i == window->rank);
	}
	if (ret)
		close_locks(window);
	return ret;
}

/* NULL after a fault. */
static struct gpupipe_target *locked_target(struct gpupipe_window *window,
					    int rank)
{
	struct gpupipe_target *target = gpupipe_window_target(window, rank);

	if (!target || is_locked(target))
		return target;
	(void) out_of_turn("the target is not locked");
	return NULL;
}

int gpupipe_window_unlock(int rank, struct gpupipe_window *window)
{
	struct gpupipe_target *target;
	int ret;

	if (rank == MPI_PROC_NULL)
		return 0;
	target = locked_target(window, rank);
	if (!target)
		return -1;
	if (window->locked_all)
		return out_of_turn("the target was locked by MPI_Win_lock_all");
	ret = complete_target(window, target);
	ret |= close_lock(window, target);
	take_turn(window);
	tidy(window);
	return ret;
}

int gpupipe_window_unlock_all(struct gpupipe_window *window)
{
	int ret;

	if (!window->locked_all)
		return out_of_turn("MPI_Win_lock_all has not been called");
	ret = complete_all(window);
	ret |= close_locks(window);
	take_turn(window);
	tidy(window);
	return ret;
}

int gpupipe_window_flush(int rank, struct gpupipe_window *window)
{
	struct gpupipe_target *target;

	if (rank == MPI_PROC_NULL)
		return 0;
	target = locked_target(window, rank);
	if (!target)
		return -1;
	take_turn(window);
	gpupipe_directory_tidy(window);
	return complete_target(window, target);
}

int gpupipe_window_flush_all(struct gpupipe_window *window)
{
	if (!window->locks)
		return out_of_turn("no rank is locked");
	take_turn(window);
	gpupipe_directory_tidy(window);
	return complete_all(window);
}

int gpupipe_window_sync(struct gpupipe_window *window)
{
	take_turn(window);
	atomic_thread_fence(memory_order_seq_cst);
	return gpupipe_window_catch_up(window);
}
