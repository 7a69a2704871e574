/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* What every way of reaching a target shares: runs, completion and waiting. */

#ifndef GPUPIPE_MPI_WINDOW_TRANSFER_H
#define GPUPIPE_MPI_WINDOW_TRANSFER_H

#include <sys/uio.h>

#include "mpi/util/settings.h"
#include "mpi/window/window.h"

/* Consecutive bytes of an access, which all lie in one region. */
struct gpupipe_window_run {
	struct gpupipe_window *window;
	struct gpupipe_target *target;
	const struct gpupipe_window_region *region;
	/* The target's layout, and its origin as an offset into the region. */
	const struct gpupipe_layout *layout;
	int64_t origin;
	/* In packed bytes. */
	uint64_t position, len;
	/* If set, errors go here, and not to the next flush. */
	struct gpupipe_tally *tally;
};

#define GPUPIPE_BY_MPI (-1)

/* An accumulate or an atomic. Each view may be NULL. */
struct gpupipe_update {
	const struct gpupipe_view *operand, *compare, *result;
	/* An enum fi_op, and an enum fi_datatype or one of the provider's. */
	int op, datatype;
	/* The predefined type, and its packed size. */
	MPI_Datatype type;
	size_t size;
	/* If op is GPUPIPE_BY_MPI, the MPI does this arithmetic for us. */
	MPI_Op mpi_op;
};

/* How memory that is not mapped is reached. */
struct gpupipe_route {
	int (*expose)(struct gpupipe_window *window,
		      struct gpupipe_exposure *exposure);
	void (*hide)(struct gpupipe_window *window,
		     struct gpupipe_exposure *exposure);
	/*
	 * Adds to a word of the target's control. Given old, it waits, and
	 * reads that word and the next. Returns 0 or a positive FI_E* code.
	 */
	int (*add)(struct gpupipe_window *window, struct gpupipe_target *target,
		   size_t word, uint64_t delta, uint64_t *old);
	/* Optional, if add() waits. Starts adding 1, as a transfer. */
	int (*signal)(struct gpupipe_window *window,
		      struct gpupipe_target *target, size_t word);
	/* Starts copying between a run and a view, from a position of that on.
	 */
	int (*move)(const struct gpupipe_window_run *run,
		    const struct gpupipe_view *local, uint64_t position,
		    bool put);
	/* Optional. Has the target apply an update of one of fi_atomic's types.
	 */
	int (*update)(const struct gpupipe_window_run *run,
		      const struct gpupipe_update *update);
	void (*close)(struct gpupipe_window *window);
};

#define GPUPIPE_TRANSFER_VIEWS 3

/* A run that is under way. It ends with the last of its parts. */
struct gpupipe_transfer {
	struct gpupipe_operation operation;
	struct gpupipe_copy copy;
	atomic_size_t parts;
	struct gpupipe_window *window;
	struct gpupipe_target *target;
	struct gpupipe_tally *tally;
	/* What it keeps alive. */
	struct gpupipe_layout layouts[2];
	struct gpupipe_mapping *mapping;
	void *views[GPUPIPE_TRANSFER_VIEWS];
};

/* It starts with one part, the caller's. NULL after a fault. */
struct gpupipe_transfer *
gpupipe_transfer_open(const struct gpupipe_window_run *run);
void gpupipe_transfer_put(struct gpupipe_transfer *transfer);

void gpupipe_tally_put(struct gpupipe_tally *tally);

static inline void gpupipe_access_count(bool mapped)
{
	atomic_fetch_add_explicit(mapped ? &gpupipe_counters.mapped_accesses
					 : &gpupipe_counters.routed_accesses,
				  1, memory_order_relaxed);
}

/* Walks the rows of a run. */
struct gpupipe_cursor {
	struct gpupipe_shape shape;
	struct gpupipe_rows rows;
	uint64_t done, len, taken;
	int64_t origin;
};

struct gpupipe_row {
	int64_t offset;
	uint64_t len;
};

struct gpupipe_cursor gpupipe_cursor_of(const struct gpupipe_window_run *run);
/* Its offsets are addresses. */
struct gpupipe_cursor gpupipe_cursor_in(const struct gpupipe_view *view,
					uint64_t position, uint64_t len);
/* Takes at most so many bytes of the next row. There must be one. */
struct gpupipe_row gpupipe_cursor_next(struct gpupipe_cursor *cursor,
				       uint64_t most);
/* The same for two at once: it takes what both of their next rows have. */
struct gpupipe_row gpupipe_cursors_next(struct gpupipe_cursor *theirs,
					struct gpupipe_cursor *ours,
					uint64_t most, struct iovec *local);
/* The rows that a fresh cursor has. It stops counting beyond `most`. */
uint64_t gpupipe_cursor_rows(const struct gpupipe_cursor *cursor,
			     uint64_t most);

/* Progresses the GPU's copies, the endpoint and, now and then, the MPI. */
void gpupipe_window_poll(struct gpupipe_window *window,
			 struct gpupipe_spin *spin);

/* Waits for the count to reach 0. Takes the error, as a positive FI_E* code. */
int gpupipe_tally_wait(struct gpupipe_window *window,
		       struct gpupipe_tally *tally);

/* Makes a fault of a positive or negative FI_E* code, and passes 0 on. */
int gpupipe_target_check(struct gpupipe_target *target, int err);

#endif
