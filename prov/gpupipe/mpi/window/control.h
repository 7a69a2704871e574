/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Signals, locks and barriers, all made of additions to a rank's control words.
 * A wait fails once a rank that it may depend on has died.
 */

#ifndef GPUPIPE_MPI_WINDOW_CONTROL_H
#define GPUPIPE_MPI_WINDOW_CONTROL_H

#include "mpi/window/transfer.h"

/* A word is named by GPUPIPE_WORD(). With old, as in struct gpupipe_route. */
int gpupipe_control_add(struct gpupipe_window *window,
			struct gpupipe_target *target, size_t word,
			uint64_t delta, uint64_t *old);

/* Adds 1. It has arrived once the window's transfers have ended. */
int gpupipe_control_signal(struct gpupipe_window *window,
			   struct gpupipe_target *target, size_t word);

/* Waits for a word of our own to reach a count. from is NULL for any rank. */
int gpupipe_control_wait(struct gpupipe_window *window,
			 const _Atomic uint64_t *word, uint64_t count,
			 struct gpupipe_target *from);

/* One step of such a wait. Gives 1 if the count has been reached. */
int gpupipe_control_test(struct gpupipe_window *window,
			 const _Atomic uint64_t *word, uint64_t count,
			 struct gpupipe_vigil *vigil);

/* Waits for a word of the target's to reach a count. */
int gpupipe_control_await(struct gpupipe_window *window,
			  struct gpupipe_target *target, size_t word,
			  uint64_t count);

/* Ranks get a lock in the order in which they ask, unless a writer is stuck. */
int gpupipe_control_lock(struct gpupipe_window *window,
			 struct gpupipe_target *target, size_t lock,
			 bool exclusive);
int gpupipe_control_unlock(struct gpupipe_window *window,
			   struct gpupipe_target *target, size_t lock,
			   bool exclusive);

int gpupipe_control_barrier(struct gpupipe_window *window);

/* A fault if it is a neighbour that has ended. It seldom looks. */
int gpupipe_neighbour_check(struct gpupipe_target *target);

void gpupipe_controls_unmap(struct gpupipe_window *window);

/* Collective. Fails at every rank, if ret is a fault at any. */
int gpupipe_ranks_agree(MPI_Comm comm, int ret);

#endif
