/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Puts and gets. Memory that is mapped here is copied by this process. */

#ifndef GPUPIPE_MPI_WINDOW_MOVE_H
#define GPUPIPE_MPI_WINDOW_MOVE_H

#include "mpi/window/transfer.h"

/* Starts copying between a run and a view, from a position of that on. */
int gpupipe_run_move(const struct gpupipe_window_run *run,
		     const struct gpupipe_view *local, uint64_t position,
		     bool put);

/* The same between two ranges, which both lie in the run's kind of memory. */
int gpupipe_run_copy(const struct gpupipe_window_run *run, char *to,
		     char *from);

/* Copies between two views, each from a position on, and waits. */
int gpupipe_views_copy(const struct gpupipe_view *to, uint64_t to_position,
		       const struct gpupipe_view *from, uint64_t from_position,
		       size_t len);

#endif
