/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <sched.h>
#include <stdlib.h>
#include <rdma/fi_errno.h>

#include "mpi/util/fault.h"
#include "mpi/window/region.h"
#include "mpi/window/transfer.h"
#include "util/base.h"

struct gpupipe_transfer *
gpupipe_transfer_open(const struct gpupipe_window_run *run)
{
	struct gpupipe_transfer *transfer = malloc(sizeof(*transfer));

	if (!transfer) {
		(void) gpupipe_fault(MPI_ERR_NO_MEM, "no memory for an access");
		return NULL;
	}
	*transfer = (struct gpupipe_transfer){.parts = 1,
					      .window = run->window,
					      .target = run->target,
					      .tally = run->tally};
	run->window->tally.pending++;
	run->target->tally.pending++;
	if (run->tally)
		run->tally->pending++;
	return transfer;
}

/* A waiter may free the tally as soon as its count is 0. */
void gpupipe_tally_put(struct gpupipe_tally *tally)
{
	struct gpupipe_operation *operation = tally->operation;

	if (!--tally->pending && operation)
		gpupipe_operation_end(operation, tally->err);
}

static void release(struct gpupipe_transfer *transfer)
{
	for (int i = 0; i < 2; i++) {
		if (transfer->layouts[i].table)
			gpupipe_layout_put(&transfer->layouts[i]);
	}
	gpupipe_mapping_put(transfer->mapping);
	for (int i = 0; i < GPUPIPE_TRANSFER_VIEWS; i++) {
		if (transfer->views[i])
			gpupipe_provider_hooks()->unmap(transfer->views[i]);
	}
}

void gpupipe_transfer_put(struct gpupipe_transfer *transfer)
{
	int err;

	if (--transfer->parts)
		return;
	release(transfer);
	err = transfer->operation.err ?: -transfer->copy.err;
	if (err && transfer->tally)
		transfer->tally->err = err;
	else if (err)
		transfer->window->tally.err = transfer->target->tally.err = err;

	if (transfer->tally)
		gpupipe_tally_put(transfer->tally);
	transfer->target->tally.pending--;
	transfer->window->tally.pending--;
	free(transfer);
}

struct gpupipe_cursor gpupipe_cursor_of(const struct gpupipe_window_run *run)
{
	struct gpupipe_cursor cursor = {
		.shape = gpupipe_layout_shape(run->layout, NULL, run->position),
		.len = run->len};

	cursor.origin = run->origin + (intptr_t) cursor.shape.base;
	return cursor;
}

struct gpupipe_cursor gpupipe_cursor_in(const struct gpupipe_view *view,
					uint64_t position, uint64_t len)
{
	return gpupipe_cursor_of(
		&(struct gpupipe_window_run){.layout = &view->layout,
					     .origin = (intptr_t) view->origin,
					     .position = position,
					     .len = len});
}

static uint64_t rest_of_row(struct gpupipe_cursor *cursor)
{
	if (!cursor->rows.count)
		cursor->rows = gpupipe_shape_rows(&cursor->shape, cursor->done,
						  cursor->len - cursor->done);
	return cursor->rows.len - cursor->taken;
}

struct gpupipe_row gpupipe_cursor_next(struct gpupipe_cursor *cursor,
				       uint64_t most)
{
	struct gpupipe_rows *rows = &cursor->rows;
	uint64_t rest = rest_of_row(cursor);
	struct gpupipe_row row;

	row.offset = cursor->origin + rows->offset + (int64_t) cursor->taken;
	row.len = gpupipe_min(rest, most);
	cursor->done += row.len;
	cursor->taken += row.len;
	if (cursor->taken == rows->len) {
		cursor->taken = 0;
		rows->offset += rows->stride;
		rows->count--;
	}
	return row;
}

struct gpupipe_row gpupipe_cursors_next(struct gpupipe_cursor *theirs,
					struct gpupipe_cursor *ours,
					uint64_t most, struct iovec *local)
{
	struct gpupipe_row row = gpupipe_cursor_next(
		theirs, gpupipe_min(rest_of_row(ours), most));

	*local = (struct iovec){
		(void *) gpupipe_cursor_next(ours, row.len).offset, row.len};
	return row;
}

uint64_t gpupipe_cursor_rows(const struct gpupipe_cursor *cursor, uint64_t most)
{
	uint64_t count = 0;

	for (uint64_t at = 0; at < cursor->len && count <= most;) {
		struct gpupipe_rows rows = gpupipe_shape_rows(
			&cursor->shape, at, cursor->len - at);

		count += rows.count;
		at += rows.count * rows.len;
	}
	return count;
}

/* After a turn, the wait is a long one, and ranks may be sharing a core. */
void gpupipe_window_poll(struct gpupipe_window *window,
			 struct gpupipe_spin *spin)
{
	int done;

	gpupipe_device_poll();
	if (window->roster)
		gpupipe_endpoint_poll(GPUPIPE_WINDOWS);
	if (gpupipe_mpi_is_due(&spin->patience) || window->proxy) {
		REAL(Request_get_status)
		(window->idle, &done, MPI_STATUS_IGNORE);
		spin->turns++;
	}
	if (spin->turns && !window->roster)
		sched_yield();
}

int gpupipe_tally_wait(struct gpupipe_window *window,
		       struct gpupipe_tally *tally)
{
	struct gpupipe_spin spin = {0};

	while (tally->pending)
		gpupipe_window_poll(window, &spin);
	return tally->err ? atomic_exchange(&tally->err, 0) : 0;
}

int gpupipe_target_check(struct gpupipe_target *target, int err)
{
	switch (abs(err)) {
	case 0:
		return 0;
	case FI_ENOKEY:
	case FI_EACCES:
		return gpupipe_fault(MPI_ERR_RMA_RANGE,
				     "the target has detached that memory");
	case FI_ECONNRESET:
	case FI_EHOSTUNREACH:
	case FI_ETIMEDOUT:
		return gpupipe_fault(MPI_ERR_OTHER,
				     "rank %d has died, or cannot be reached",
				     target->rank);
	default:
		return gpupipe_endpoint_check(err);
	}
}
