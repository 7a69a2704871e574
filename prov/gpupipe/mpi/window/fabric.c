/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "mpi/endpoint/roster.h"
#include "mpi/endpoint/settle.h"
#include "mpi/type/datatype.h"
#include "mpi/util/fault.h"
#include "mpi/window/fabric.h"
#include "mpi/window/fence.h"
#include "mpi/window/region.h"

#define FLAGS (FI_COMPLETION | FI_DELIVERY_COMPLETE)
#define RANGES_MAX 4
/* A row of the target may be cut into so many pieces, to spare it a layout. */
#define PIECES_MAX 4
/* Operations under way with a target. It keeps a copy of each atomic. */
#define MOVES_MAX 4096
#define ATOMICS_MAX 256

/* Makes a call on `ep` until the provider has room for it. */
#define POST(window, call)                                                     \
	({                                                                     \
		struct fid_ep *ep = gpupipe_endpoint_get(GPUPIPE_WINDOWS)->ep; \
		struct gpupipe_spin spin_ = {0};                               \
		ssize_t ret_;                                                  \
                                                                               \
		while ((ret_ = (call)) == -FI_EAGAIN)                          \
			gpupipe_window_poll(window, &spin_);                   \
		(int) ret_;                                                    \
	})

static int expose(struct gpupipe_window *window,
		  struct gpupipe_exposure *exposure)
{
	const struct gpupipe_extent *extent = &exposure->extent;

	if (!extent->size)
		return 0;
	return gpupipe_endpoint_check(
		fi_mr_reg(gpupipe_endpoint_get(GPUPIPE_WINDOWS)->domain,
			  (void *) extent->address, extent->size,
			  FI_REMOTE_READ | FI_REMOTE_WRITE, 0, extent->key, 0,
			  &exposure->mr, NULL));
}

static void hide(struct gpupipe_window *window,
		 struct gpupipe_exposure *exposure)
{
	if (exposure->mr)
		fi_close(&exposure->mr->fid);
	exposure->mr = NULL;
}

static int add(struct gpupipe_window *window, struct gpupipe_target *target,
	       size_t word, uint64_t delta, uint64_t *old)
{
	struct gpupipe_operation operation = {0};
	const uint64_t deltas[] = {delta, 0};
	struct gpupipe_spin spin = {0};
	int ret;

	if (!old)
		return -POST(window,
			     fi_inject_atomic(ep, deltas, 1, target->addr, word,
					      target->control_key, FI_UINT64,
					      FI_SUM));
	ret = POST(window,
		   fi_fetch_atomic(ep, deltas, 2, NULL, old, NULL, target->addr,
				   word, target->control_key, FI_UINT64, FI_SUM,
				   &operation));
	while (!ret && !operation.ended)
		gpupipe_window_poll(window, &spin);
	return ret ? -ret : operation.err;
}

static void part_ended(struct gpupipe_operation *operation)
{
	struct gpupipe_transfer *transfer = gpupipe_container(
		operation, struct gpupipe_transfer, operation);

	transfer->target->posted--;
	gpupipe_transfer_put(transfer);
}

static void *add_part(struct gpupipe_transfer *transfer, size_t most)
{
	struct gpupipe_spin spin = {0};

	while (transfer->target->posted >= most)
		gpupipe_window_poll(transfer->window, &spin);
	transfer->target->posted++;
	transfer->parts++;
	return &transfer->operation;
}

/* Takes back the part of a post that has failed. */
static int check_part(struct gpupipe_transfer *transfer, int ret)
{
	if (ret) {
		transfer->target->posted--;
		transfer->parts--;
	}
	return gpupipe_target_check(transfer->target, ret);
}

/* NULL after a fault. */
static struct gpupipe_transfer *
open_transfer(const struct gpupipe_window_run *run)
{
	struct gpupipe_transfer *transfer = gpupipe_transfer_open(run);

	if (transfer)
		transfer->operation.on_end = part_ended;
	return transfer;
}

static int signal_word(struct gpupipe_window *window,
		       struct gpupipe_target *target, size_t word)
{
	static const uint64_t one = 1;
	struct gpupipe_window_run run = {.window = window, .target = target};
	struct gpupipe_transfer *transfer = open_transfer(&run);
	struct fi_msg_atomic msg = {
		.msg_iov = &(struct fi_ioc){(void *) &one, 1},
		.iov_count = 1,
		.addr = target->addr,
		.rma_iov = &(struct fi_rma_ioc){word, 1, target->control_key},
		.rma_iov_count = 1,
		.datatype = FI_UINT64,
		.op = FI_SUM};
	int ret;

	if (!transfer)
		return -1;
	msg.context = add_part(transfer, ATOMICS_MAX);
	ret = check_part(transfer, POST(window, fi_atomicmsg(ep, &msg, FLAGS)));
	gpupipe_transfer_put(transfer);
	return ret;
}

/* Gives the address by which the provider knows a position of a view. */
static int address_of(const struct gpupipe_view *view, uint64_t position,
		      void **mapped, char **address)
{
	const struct gpupipe_view_hooks *hooks;

	if (!view || gpupipe_view_plain(view)) {
		*address = view ? gpupipe_view_base(view) + position : NULL;
		return 0;
	}
	hooks = gpupipe_provider_hooks();
	if (!hooks)
		return gpupipe_fault(MPI_ERR_OTHER,
				     "the provider is of another release");
	if (gpupipe_layout_check(hooks->map(&view->layout, view->origin,
					    view->flags, mapped)))
		return -1;
	*address = (char *) ((uintptr_t) *mapped + position);
	return 0;
}

static int post_rows(struct gpupipe_transfer *transfer,
		     const struct gpupipe_window_run *run,
		     struct gpupipe_cursor ours, bool put)
{
	struct gpupipe_cursor cursor = gpupipe_cursor_of(run);
	struct fi_rma_iov remote = {.key = run->region->extent.key};
	struct iovec iov;
	struct fi_msg_rma msg = {.msg_iov = &iov,
				 .iov_count = 1,
				 .addr = run->target->addr,
				 .rma_iov = &remote,
				 .rma_iov_count = 1};
	int ret = 0;

	while (!ret && cursor.done < cursor.len) {
		struct gpupipe_row row =
			gpupipe_cursors_next(&cursor, &ours, run->len, &iov);
		uint64_t flags = FLAGS | (cursor.done < run->len ? FI_MORE : 0);

		remote.addr = row.offset;
		remote.len = row.len;
		msg.context = add_part(transfer, MOVES_MAX);
		ret = POST(run->window, put ? fi_writemsg(ep, &msg, flags)
					    : fi_readmsg(ep, &msg, flags));
		ret = check_part(transfer, ret);
	}
	return ret;
}

/*
 * Each row of the target is an operation. The provider batches those on plain
 * memory, but not those on a layout.
 */
static bool goes_by_rows(const struct gpupipe_window_run *run,
			 const struct gpupipe_view *local,
			 const struct gpupipe_cursor *ours)
{
	struct gpupipe_cursor theirs;
	uint64_t most;

	if (gpupipe_view_plain(local))
		return true;
	/* A row may go on from one allocation into the next. */
	if (gpupipe_layout_dense(run->layout) ||
	    local->allocation_count + local->has_host > 1)
		return false;
	theirs = gpupipe_cursor_of(run);
	most = PIECES_MAX * gpupipe_cursor_rows(&theirs, UINT64_MAX);
	return gpupipe_cursor_rows(ours, most) <= most;
}

static int post_from_layout(struct gpupipe_transfer *transfer,
			    const struct gpupipe_window_run *run,
			    const struct gpupipe_view *local, uint64_t position,
			    bool put)
{
	struct gpupipe_view packed;
	char *address;

	if (address_of(local, position, transfer->views, &address))
		return -1;
	gpupipe_view_of_bytes(&packed, address, run->len, NULL);
	return post_rows(transfer, run, gpupipe_cursor_in(&packed, 0, run->len),
			 put);
}

static int put_counted(struct gpupipe_window_run run,
		       struct gpupipe_tally *tally, struct gpupipe_cursor ours)
{
	struct gpupipe_cursor theirs = gpupipe_cursor_of(&run);
	struct iovec iov;
	struct gpupipe_row row =
		gpupipe_cursors_next(&theirs, &ours, run.len, &iov);
	struct fi_rma_iov remote = {row.offset, row.len,
				    run.region->extent.key +
					    GPUPIPE_COUNTED_KEY};
	struct fi_msg_rma msg = {.msg_iov = &iov,
				 .iov_count = 1,
				 .addr = run.target->addr,
				 .rma_iov = &remote,
				 .rma_iov_count = 1};
	uint64_t flags = FI_COMPLETION | FI_GPUPIPE_UNANSWERED;
	struct gpupipe_transfer *transfer;
	int ret;

	run.tally = tally;
	transfer = open_transfer(&run);
	if (!transfer)
		return -1;
	msg.context = add_part(transfer, MOVES_MAX);
	ret = check_part(transfer,
			 POST(run.window, fi_writemsg(ep, &msg, flags)));
	if (!ret)
		gpupipe_fence_count(&run);
	gpupipe_transfer_put(transfer);
	return ret;
}

static int move(const struct gpupipe_window_run *run,
		const struct gpupipe_view *local, uint64_t position, bool put)
{
	struct gpupipe_cursor ours =
		gpupipe_cursor_in(local, position, run->len);
	struct gpupipe_tally *counted = put && gpupipe_view_plain(local)
						? gpupipe_fence_tally(run)
						: NULL;
	struct gpupipe_transfer *transfer;
	int ret;

	if (counted)
		return put_counted(*run, counted, ours);
	transfer = open_transfer(run);
	if (!transfer)
		return -1;
	ret = goes_by_rows(run, local, &ours)
		      ? post_rows(transfer, run, ours, put)
		      : post_from_layout(transfer, run, local, position, put);
	gpupipe_transfer_put(transfer);
	return ret;
}

enum {
	OPERAND,
	COMPARE,
	RESULT
};

static ssize_t post_atomic(struct fid_ep *ep, const struct fi_msg_atomic *msg,
			   struct fi_ioc *local,
			   const struct gpupipe_update *update, uint64_t flags)
{
	if (update->compare)
		return fi_compare_atomicmsg(ep, msg, &local[COMPARE], NULL, 1,
					    &local[RESULT], NULL, 1, flags);
	if (update->result)
		return fi_fetch_atomicmsg(ep, msg, &local[RESULT], NULL, 1,
					  flags);
	return fi_atomicmsg(ep, msg, flags);
}

/* Fills in the ranges of one atomic, and returns how many there are. */
static size_t take_ranges(struct gpupipe_cursor *cursor, size_t room,
			  size_t size, uint64_t key, struct fi_rma_ioc *ranges)
{
	size_t count = 0;

	while (room && count < RANGES_MAX && cursor->done < cursor->len) {
		struct gpupipe_row row = gpupipe_cursor_next(cursor, room);

		ranges[count++] =
			(struct fi_rma_ioc){row.offset, row.len / size, key};
		room -= row.len;
	}
	return count;
}

static int post_atomics(struct gpupipe_transfer *transfer,
			const struct gpupipe_window_run *run,
			const struct gpupipe_update *update,
			char *const *addresses)
{
	struct gpupipe_cursor cursor = gpupipe_cursor_of(run);
	struct fi_ioc local[GPUPIPE_TRANSFER_VIEWS];
	struct fi_rma_ioc ranges[RANGES_MAX];
	struct fi_msg_atomic msg = {.msg_iov = local,
				    .iov_count = 1,
				    .addr = run->target->addr,
				    .rma_iov = ranges,
				    .datatype = update->datatype,
				    .op = update->op};
	size_t most;
	int ret = gpupipe_endpoint_check(
		fi_atomicvalid(gpupipe_endpoint_get(GPUPIPE_WINDOWS)->ep,
			       msg.datatype, FI_SUM, &most));

	while (!ret && cursor.done < cursor.len) {
		uint64_t at = cursor.done, flags;

		msg.rma_iov_count =
			take_ranges(&cursor, most * update->size, update->size,
				    run->region->extent.key, ranges);
		for (int i = 0; i < GPUPIPE_TRANSFER_VIEWS; i++)
			local[i] = (struct fi_ioc){
				(void *) ((uintptr_t) addresses[i] + at),
				(cursor.done - at) / update->size};
		flags = FLAGS | (cursor.done < cursor.len ? FI_MORE : 0);
		msg.context = add_part(transfer, ATOMICS_MAX);
		ret = POST(run->window,
			   post_atomic(ep, &msg, local, update, flags));
		ret = check_part(transfer, ret);
	}
	return ret;
}

static int update_run(const struct gpupipe_window_run *run,
		      const struct gpupipe_update *update)
{
	const struct gpupipe_view *views[] = {update->operand, update->compare,
					      update->result};
	struct gpupipe_transfer *transfer = open_transfer(run);
	char *addresses[GPUPIPE_TRANSFER_VIEWS];
	int ret = 0;

	if (!transfer)
		return -1;
	for (int i = 0; i < GPUPIPE_TRANSFER_VIEWS && !ret; i++)
		ret = address_of(views[i], run->position, &transfer->views[i],
				 &addresses[i]);
	if (!ret)
		ret = post_atomics(transfer, run, update, addresses);
	gpupipe_transfer_put(transfer);
	return ret;
}

static void close_route(struct gpupipe_window *window)
{
	gpupipe_fence_close(window);
	gpupipe_roster_put(window->roster);
}

static const struct gpupipe_route route = {
	expose, hide, add, signal_word, move, update_run, close_route};

void gpupipe_fabric_route_open(struct gpupipe_window *window, MPI_Comm comm)
{
	window->roster = gpupipe_roster_open(comm, GPUPIPE_WINDOWS, true);
	if (!window->roster)
		return;
	for (int i = 0; i < window->size; i++)
		window->targets[i].addr = window->roster->members[i].addr;
	gpupipe_settle_prepare(GPUPIPE_WINDOWS);
	window->route = &route;
}
