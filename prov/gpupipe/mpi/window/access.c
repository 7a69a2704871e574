/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "mpi/endpoint/request.h"
#include "mpi/type/datatype.h"
#include "mpi/util/fault.h"
#include "mpi/window/access.h"
#include "mpi/window/burst.h"
#include "mpi/window/directory.h"
#include "mpi/window/epoch.h"
#include "mpi/window/move.h"
#include "mpi/window/region.h"
#include "mpi/window/update.h"
#include "util/base.h"

struct access {
	const struct gpupipe_call *call;
	struct gpupipe_window_run run;
	struct gpupipe_layout layout;
	/* By slot. NULL for a buffer that the call does not use. */
	struct gpupipe_view *views[GPUPIPE_SLOTS];
	struct gpupipe_view room[GPUPIPE_SLOTS];
};

struct request {
	struct gpupipe_own_request own;
	struct gpupipe_tally tally;
	MPI_Win handle;
	int rank;
	/* Only while it is being started. */
	const struct gpupipe_call *call;
};

/* The thread's last predefined type. It is never freed, so this stays true. */
static _Thread_local struct {
	MPI_Datatype handle;
	size_t size;
} latest;

/* The bytes of so many of that type; 0 for any other. */
static size_t known_size(MPI_Datatype handle, MPI_Count count)
{
	return latest.handle == handle && count > 0 && count <= INT32_MAX
		       ? count * latest.size
		       : 0;
}

static int layout_of(MPI_Datatype handle, MPI_Count count,
		     struct gpupipe_layout *layout, unsigned int *flags)
{
	size_t size = known_size(handle, count);
	struct gpupipe_type *type;
	int ret;

	*layout = gpupipe_layout_bytes(size);
	*flags = 0;
	if (size)
		return 0;
	if (count < 0)
		return gpupipe_fault(MPI_ERR_COUNT, "a count is negative");
	if (!gpupipe_type_ok(handle))
		return count ? gpupipe_fault(MPI_ERR_TYPE,
					     "a datatype is not valid")
			     : 0;
	type = gpupipe_type_get(handle);
	if (!type)
		return -1;
	if (type->has_basic && type->basic == handle) {
		latest.handle = handle;
		latest.size = type->layout.size;
	}
	*flags = gpupipe_type_view_flags(type);
	ret = gpupipe_type_layout(type, count, layout);
	gpupipe_type_put(type);
	return ret;
}

static int init_view(struct gpupipe_view *view,
		     const struct gpupipe_layout *layout, const void *origin,
		     unsigned int flags)
{
	uintptr_t low = (uintptr_t) origin + layout->low;
	const struct gpupipe_memory *known =
		gpupipe_burst_find(low, (uintptr_t) origin + layout->high);

	if (layout->size && !low)
		return gpupipe_fault(MPI_ERR_BUFFER, "a buffer is NULL");
	if (!known && gpupipe_gpu_in_use() &&
	    gpupipe_layout_find_device(layout, origin, flags))
		return gpupipe_layout_check(
			gpupipe_view_init(view, layout, origin, flags));
	gpupipe_view_in(view, layout, origin, known);
	view->flags = flags;
	return 0;
}

static int add_view(struct access *access, enum gpupipe_slot slot)
{
	const struct gpupipe_call *call = access->call;
	const struct gpupipe_form *form = call->entry->form;
	const struct gpupipe_operand *operand = &call->operand[slot];
	struct gpupipe_layout layout;
	unsigned int flags;
	int ret;

	if (!form->use[slot].shape ||
	    (slot == GPUPIPE_SEND && form->updates && call->op == MPI_NO_OP))
		return 0;
	ret = form->one_type ? layout_of(call->operand[GPUPIPE_RECV].type, 1,
					 &layout, &flags)
			     : layout_of(operand->type, operand->count, &layout,
					 &flags);
	if (!ret)
		ret = init_view(&access->room[slot], &layout, operand->addr,
				flags);
	gpupipe_layout_put(&layout);
	if (!ret)
		access->views[slot] = &access->room[slot];
	return ret;
}

static MPI_Datatype target_type_of(const struct gpupipe_call *call)
{
	return call->entry->form->one_type ? call->operand[GPUPIPE_RECV].type
					   : call->target_type;
}

static int check_sizes(const struct access *access)
{
	const struct gpupipe_view *source = access->views[GPUPIPE_SEND];
	const struct gpupipe_view *result = access->views[GPUPIPE_RECV];

	if (source && source->layout.size > access->layout.size)
		return gpupipe_fault(MPI_ERR_TYPE, "the origin has more data "
						   "than the target takes");
	if (result && result->layout.size < access->layout.size)
		return gpupipe_fault(MPI_ERR_TYPE, "the target has more data "
						   "than the origin takes");
	return 0;
}

static int describe(struct access *access)
{
	const struct gpupipe_call *call = access->call;
	struct gpupipe_window_run *run = &access->run;
	unsigned int flags;

	if (layout_of(target_type_of(call),
		      call->entry->form->one_type ? 1 : call->target_count,
		      &access->layout, &flags))
		return -1;
	for (int slot = 0; slot < GPUPIPE_SLOTS; slot++) {
		if (add_view(access, slot))
			return -1;
	}
	if (call->target_disp < 0 &&
	    run->window->flavor != MPI_WIN_FLAVOR_DYNAMIC)
		return gpupipe_fault(MPI_ERR_DISP,
				     "the displacement is negative");
	if (__builtin_mul_overflow(call->target_disp, run->target->unit,
				   &run->origin))
		run->origin = INT64_MAX;
	return check_sizes(access);
}

/* Some programs pass a buffer that the default stream is still using. */
static int catch_up(const struct access *access)
{
	for (int slot = 0; slot < GPUPIPE_SLOTS; slot++) {
		const struct gpupipe_view *view = access->views[slot];

		if (view && view->allocation_count &&
		    gpupipe_burst_catch_up(view->device_byte,
					   view->allocations))
			return -1;
	}
	return access->run.target->rank == access->run.window->rank
		       ? gpupipe_window_catch_up(access->run.window)
		       : 0;
}

static int move_run(const struct gpupipe_window_run *run, const void *argument)
{
	struct gpupipe_view *const *views = argument;
	bool put = views[GPUPIPE_SEND];

	gpupipe_access_count(run->region->base);
	return gpupipe_run_move(run, views[put ? GPUPIPE_SEND : GPUPIPE_RECV],
				run->position, put);
}

/* What lies beyond a short operand is only fetched. */
static int update_run(const struct gpupipe_window_run *run,
		      const void *argument)
{
	const struct gpupipe_update *update = argument;
	uint64_t end = update->operand ? update->operand->layout.size : 0;
	struct gpupipe_window_run part = *run;
	struct gpupipe_update fetch = *update;

	part.len = end > run->position
			   ? gpupipe_min(end - run->position, run->len)
			   : 0;
	if (part.len && gpupipe_run_update(&part, update))
		return -1;
	part.position += part.len;
	part.len = run->len - part.len;
	fetch.op = FI_ATOMIC_READ;
	fetch.operand = NULL;
	return part.len ? gpupipe_run_update(&part, &fetch) : 0;
}

static int start_update(struct access *access)
{
	const struct gpupipe_call *call = access->call;
	bool compares = access->views[GPUPIPE_COMPARE];
	struct gpupipe_update update;

	if (!compares && call->op == MPI_OP_NULL)
		return gpupipe_fault(MPI_ERR_OP, "the operation is null");
	if (gpupipe_update_init(&update, target_type_of(call),
				compares ? MPI_OP_NULL : call->op))
		return -1;
	update.operand = access->views[GPUPIPE_SEND];
	update.compare = access->views[GPUPIPE_COMPARE];
	update.result = access->views[GPUPIPE_RECV];
	if ((update.operand && update.operand->layout.size % update.size) ||
	    (compares && access->run.len != update.size))
		return gpupipe_fault(MPI_ERR_TYPE, "the origin's datatype does "
						   "not suit the target's");
	return gpupipe_each_run(&access->run, update.size, update_run, &update);
}

static int start(struct access *access)
{
	const struct gpupipe_view *source = access->views[GPUPIPE_SEND];
	struct gpupipe_window_run *run = &access->run;

	run->len = access->views[GPUPIPE_RECV] ? access->layout.size
		   : source		       ? source->layout.size
					       : 0;
	if (gpupipe_window_admit(run->window, run->target))
		return -1;
	if (!run->len)
		return 0;
	if (catch_up(access))
		return -1;
	return access->call->entry->form->updates
		       ? start_update(access)
		       : gpupipe_each_run(run, 1, move_run, access->views);
}

/* Device memory is known only within a burst, once it has caught up. */
static bool lies_with_target(const struct gpupipe_window_run *run,
			     const void *addr)
{
	const struct gpupipe_gpu *gpu = run->region->gpu;
	const struct gpupipe_memory *known;

	if (!gpu)
		return addr &&
		       !(gpupipe_gpu_in_use() && gpupipe_on_device(addr));
	known = gpupipe_burst_find((uintptr_t) addr,
				   (uintptr_t) addr + run->len);
	return known && known->context == gpu->context.handle &&
	       !gpupipe_gpu_takes_turns(gpu) &&
	       run->target->rank != run->window->rank;
}

/*
 * A plain put or get on mapped memory takes less time than describing it would.
 * Gives 1 for any other access, and for bad ones.
 */
static int copy_plain(const struct gpupipe_window_run *access,
		      const struct gpupipe_call *call)
{
	bool put = call->entry->form->use[GPUPIPE_SEND].shape;
	const struct gpupipe_operand *own =
		&call->operand[put ? GPUPIPE_SEND : GPUPIPE_RECV];
	struct gpupipe_window_run run = *access;
	uint64_t offset;
	char *ends[2];

	if (run.window->flavor == MPI_WIN_FLAVOR_DYNAMIC ||
	    call->entry->form->updates)
		return 1;
	run.region = run.target->regions;
	run.len = known_size(call->target_type, call->target_count);
	if (!run.region->base || !run.len ||
	    run.len != known_size(own->type, own->count) ||
	    __builtin_mul_overflow(call->target_disp, run.target->unit,
				   &offset) ||
	    !gpupipe_within(offset, run.len, run.region->extent.size) ||
	    !lies_with_target(&run, own->addr))
		return 1;
	if (gpupipe_window_admit(run.window, run.target))
		return -1;
	gpupipe_access_count(true);
	ends[!put] = (char *) own->addr;
	ends[put] = run.region->base + offset;
	return gpupipe_run_copy(&run, ends[1], ends[0]);
}

static int issue(struct gpupipe_window *window, const struct gpupipe_call *call,
		 struct gpupipe_tally *tally)
{
	struct access access;
	int ret;

	if (call->target == MPI_PROC_NULL)
		return 0;
	access.call = call;
	access.run = (struct gpupipe_window_run){
		.window = window,
		.target = gpupipe_window_target(window, call->target),
		.layout = &access.layout,
		.tally = tally};
	ret = access.run.target ? copy_plain(&access.run, call) : -1;
	if (ret <= 0)
		return ret;
	for (int slot = 0; slot < GPUPIPE_SLOTS; slot++)
		access.views[slot] = NULL;

	ret = describe(&access) ?: start(&access);
	for (int slot = 0; slot < GPUPIPE_SLOTS; slot++) {
		if (access.views[slot])
			gpupipe_view_cleanup(access.views[slot]);
	}
	gpupipe_layout_put(&access.layout);
	return ret;
}

static struct request *request_of(struct gpupipe_own_request *own)
{
	return gpupipe_container(own, struct request, own);
}

/* After a fault the request is freed, so nothing may be left under way. */
static int start_request(struct gpupipe_own_request *own)
{
	struct request *request = request_of(own);
	struct gpupipe_window *window = gpupipe_window_find(request->handle);
	struct gpupipe_tally *tally = &request->tally;
	struct gpupipe_spin spin = {0};

	tally->pending = 1;
	tally->operation = &own->operation;
	if (!issue(window, request->call, tally)) {
		gpupipe_tally_put(tally);
		return 0;
	}
	while (tally->pending > 1)
		gpupipe_window_poll(window, &spin);
	return -1;
}

static int finish_request(struct gpupipe_own_request *own)
{
	struct gpupipe_target target = {.rank = request_of(own)->rank};

	return gpupipe_target_check(&target, own->operation.err);
}

static void raise_error(struct gpupipe_own_request *own, int code)
{
	MPI_Win handle = request_of(own)->handle;

	if (gpupipe_window_find(handle))
		REAL(Win_call_errhandler)(handle, code);
	else
		gpupipe_code_raise(code, MPI_COMM_NULL);
}

static void free_request(struct gpupipe_own_request *own)
{
	free(request_of(own));
}

static const struct gpupipe_request_ops request_ops = {
	GPUPIPE_WINDOWS, start_request, finish_request, raise_error,
	free_request};

static int make_request(const struct gpupipe_call *call)
{
	struct request *request;

	if (!call->request)
		return gpupipe_fault(MPI_ERR_ARG, "the request is NULL");
	request = calloc(1, sizeof(*request));
	if (!request)
		return gpupipe_fault(MPI_ERR_NO_MEM, "no memory for a request");
	request->own.ops = &request_ops;
	request->own.call = call->entry->name;
	request->handle = call->win;
	request->rank = call->target;
	request->call = call;
	return gpupipe_request_nonblocking(&request->own, call->request);
}

bool gpupipe_access_try(const struct gpupipe_call *call, int *error)
{
	struct gpupipe_window *window = gpupipe_window_find(call->win);
	int ret;

	if (!window)
		return false;
	gpupipe_burst_enter();
	ret = call->entry->timing == GPUPIPE_NONBLOCKING
		      ? make_request(call)
		      : issue(window, call, NULL);
	gpupipe_burst_leave();
	*error = ret ? gpupipe_fault_raise_win(call->entry->name, call->win)
		     : MPI_SUCCESS;
	return true;
}
