/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <sys/mman.h>
#include <rdma/fi_errno.h>

#include "mpi/util/fault.h"
#include "mpi/window/control.h"
#include "util/base.h"
#include "util/identity.h"

#define WRITER 1ULL
#define READER (1ULL << 32)
#define CHECK_INTERVAL (50 * GPUPIPE_MSEC)
#define PROBE_INTERVAL (250 * GPUPIPE_MSEC)
#define FIRST_PATIENCE (10 * GPUPIPE_MSEC)

int gpupipe_control_add(struct gpupipe_window *window,
			struct gpupipe_target *target, size_t word,
			uint64_t delta, uint64_t *old)
{
	_Atomic uint64_t *words;
	uint64_t first;

	if (!target->control)
		return gpupipe_target_check(
			target,
			window->route->add(window, target, word, delta, old));
	words = (_Atomic uint64_t *) ((char *) target->control + word);
	first = delta ? atomic_fetch_add(words, delta) : *words;
	if (old) {
		old[0] = first;
		old[1] = words[1];
	}
	return 0;
}

int gpupipe_control_signal(struct gpupipe_window *window,
			   struct gpupipe_target *target, size_t word)
{
	return target->control || !window->route->signal
		       ? gpupipe_control_add(window, target, word, 1, NULL)
		       : window->route->signal(window, target, word);
}

int gpupipe_neighbour_check(struct gpupipe_target *target)
{
	uint64_t now;

	if (!target->pid)
		return 0;
	now = gpupipe_coarse_now();
	if (!target->dead && now >= target->check_at) {
		target->check_at = now + CHECK_INTERVAL;
		target->dead = gpupipe_process_gone(target->pid);
	}
	return target->dead ? gpupipe_target_check(target, FI_EHOSTUNREACH) : 0;
}

/* A rank that has just freed the window refuses the key, but is alive. */
static int probe(struct gpupipe_window *window, struct gpupipe_target *target)
{
	uint64_t old[2];
	int err;

	if (target->pid || target->control)
		return gpupipe_neighbour_check(target);
	err = window->route->add(window, target, GPUPIPE_WORD(completes), 0,
				 old);
	return err == FI_ENOKEY ? 0 : gpupipe_target_check(target, err);
}

/* Probes the awaited rank, and one other in turn. */
static int keep_watch(struct gpupipe_window *window,
		      struct gpupipe_vigil *vigil)
{
	uint64_t now;
	int other;

	gpupipe_window_poll(window, &vigil->spin);
	if (!vigil->spin.turns)
		return 0;
	now = gpupipe_coarse_now();
	if (!vigil->probe_at)
		vigil->probe_at = now + PROBE_INTERVAL;
	if (now < vigil->probe_at)
		return 0;
	vigil->probe_at = 0;
	if (vigil->awaited && probe(window, vigil->awaited))
		return -1;
	other = (window->rank + ++vigil->probes) % window->size;
	return vigil->on_any ? probe(window, &window->targets[other]) : 0;
}

static int wait_for(struct gpupipe_window *window, const _Atomic uint64_t *word,
		    uint64_t count, struct gpupipe_vigil vigil)
{
	while (*word < count) {
		if (keep_watch(window, &vigil))
			return *word < count ? -1 : 0;
	}
	return 0;
}

int gpupipe_control_wait(struct gpupipe_window *window,
			 const _Atomic uint64_t *word, uint64_t count,
			 struct gpupipe_target *from)
{
	return wait_for(
		window, word, count,
		(struct gpupipe_vigil){.awaited = from, .on_any = !from});
}

int gpupipe_control_test(struct gpupipe_window *window,
			 const _Atomic uint64_t *word, uint64_t count,
			 struct gpupipe_vigil *vigil)
{
	int ret;

	/* The program has work between its tests, so none of them yields. */
	vigil->spin.turns = 0;
	ret = *word < count ? keep_watch(window, vigil) : 0;
	return *word < count ? ret : 1;
}

int gpupipe_control_await(struct gpupipe_window *window,
			  struct gpupipe_target *target, size_t word,
			  uint64_t count)
{
	struct gpupipe_vigil vigil = {.awaited = target};
	uint64_t words[2];

	while (!gpupipe_control_add(window, target, word, 0, words)) {
		if (words[0] >= count)
			return 0;
		if (keep_watch(window, &vigil))
			break;
	}
	return -1;
}

/*
 * A writer waits for all who asked earlier, and a reader for the writers. Those
 * who give way may have passed a reader before it looks.
 */
static bool is_served(uint64_t ticket, uint64_t released, bool exclusive)
{
	return exclusive ? released == ticket
			 : (int32_t) (released - ticket) >= 0;
}

/* The writer waits only for readers, and others have asked after it. */
static bool holds_up_readers(uint64_t ticket, const uint64_t *words)
{
	return (uint32_t) words[1] == (uint32_t) ticket &&
	       words[0] / READER != ticket / READER;
}

/* Gives 1 if a writer has waited so long that it should give way. */
static int queue_for(struct gpupipe_window *window, size_t lock, bool exclusive,
		     uint64_t patience, struct gpupipe_vigil *vigil)
{
	uint64_t ticket, words[2], since = 0;

	if (gpupipe_control_add(window, vigil->awaited, lock,
				exclusive ? WRITER : READER, words))
		return -1;
	for (ticket = words[0]; !is_served(ticket, words[1], exclusive);) {
		if (exclusive && holds_up_readers(ticket, words)) {
			since = since ?: gpupipe_now();
			if (gpupipe_now() - since > patience)
				return 1;
		}
		if (keep_watch(window, vigil) ||
		    gpupipe_control_add(window, vigil->awaited, lock, 0, words))
			return -1;
	}
	return 0;
}

/*
 * The readers ahead of a writer may be waiting for those behind it, as when two
 * ranks are each halfway through MPI_Win_lock_all. So the writer goes to the
 * back after a while. It waits ever longer, so that it cannot starve.
 */
int gpupipe_control_lock(struct gpupipe_window *window,
			 struct gpupipe_target *target, size_t lock,
			 bool exclusive)
{
	struct gpupipe_vigil vigil = {.awaited = target, .on_any = true};

	for (uint64_t patience = FIRST_PATIENCE;; patience *= 2) {
		int ret = queue_for(window, lock, exclusive, patience, &vigil);

		if (ret <= 0)
			return ret;
		if (gpupipe_control_unlock(window, target, lock, true))
			return -1;
	}
}

int gpupipe_control_unlock(struct gpupipe_window *window,
			   struct gpupipe_target *target, size_t lock,
			   bool exclusive)
{
	return gpupipe_control_add(
		window, target,
		lock + offsetof(struct gpupipe_ticket_lock, released),
		exclusive ? WRITER : READER, NULL);
}

/* The dissemination barrier. */
int gpupipe_control_barrier(struct gpupipe_window *window)
{
	struct gpupipe_target *targets = window->targets;
	uint64_t count = ++window->barriers;
	long rank = window->rank, size = window->size;

	for (long round = 0, step = 1; step < size; round++, step *= 2) {
		struct gpupipe_vigil vigil = {
			.awaited = &targets[(rank + size - step) % size],
			.on_any = true};

		if (gpupipe_control_add(window, &targets[(rank + step) % size],
					GPUPIPE_WORD(rounds[round]), 1, NULL) ||
		    wait_for(window, &window->control->rounds[round], count,
			     vigil))
			return -1;
	}
	return 0;
}

void gpupipe_controls_unmap(struct gpupipe_window *window)
{
	for (int i = 0; i < window->size; i++) {
		if (window->targets[i].control)
			munmap(window->targets[i].control,
			       window->control_size);
		window->targets[i].control = NULL;
	}
}

int gpupipe_ranks_agree(MPI_Comm comm, int ret)
{
	int failed = ret != 0;
	int error = gpupipe_comm_max(comm, &failed);

	if (ret || (!error && !failed))
		return ret;
	return gpupipe_fault(MPI_ERR_OTHER,
			     "the call has failed at another rank");
}
