/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "mpi/coll/collective.h"
#include "mpi/calls/dispatch.h"
#include "mpi/stage/defer.h"
#include "mpi/stage/orphan.h"
#include "mpi/stage/partition.h"
#include "mpi/stage/pass.h"
#include "mpi/stage/pending.h"
#include "mpi/stage/reuse.h"
#include "mpi/stage/self.h"
#include "mpi/util/fault.h"
#include "mpi/util/settings.h"
#include "mpi/window/access.h"

struct findings {
	struct gpupipe_access access[GPUPIPE_SLOTS];
	/* Within each buffer that the MPI must not be given. */
	const void *unsafe[GPUPIPE_SLOTS];
	struct gpupipe_memory first[GPUPIPE_SLOTS];
	/* Within one that it gets once the default stream has caught up. */
	const void *follows;
};

static const void *check_buffer(struct gpupipe_call *call,
				enum gpupipe_slot slot, struct findings *found)
{
	struct gpupipe_access *access = &found->access[slot];
	const void *on_device;

	if (!gpupipe_call_access(call, slot, access))
		return NULL;
	if (call->entry->form->scope == GPUPIPE_PAIR &&
	    call->operand[slot].peer == MPI_PROC_NULL &&
	    call->entry->form->use[slot].passes)
		return NULL;

	if (!gpupipe_pass_as_is(call, access)) {
		on_device = gpupipe_bounce_locate(call, access,
						  &found->first[slot]);
		return on_device && gpupipe_call_bytes(call, access) ? on_device
								     : NULL;
	}
	if (!found->follows)
		found->follows = gpupipe_pass_must_follow(call, access);
	return NULL;
}

static bool find_unsafe(struct gpupipe_call *call, struct findings *found)
{
	bool any = false;

	found->follows = NULL;
	for (int slot = 0; slot < GPUPIPE_SLOTS; slot++) {
		found->unsafe[slot] = check_buffer(call, slot, found);
		any |= found->unsafe[slot] != NULL;
	}
	return any;
}

/* Gives 1 if the buffer is staged, and 0 if it is mapped. */
static int replace_buffer(struct gpupipe_call *call,
			  const struct findings *found, enum gpupipe_slot slot,
			  struct gpupipe_job *job)
{
	const struct gpupipe_access *access = &found->access[slot];
	const void *on_device = found->unsafe[slot];
	struct gpupipe_bounce *bounce = &job->bounce[slot];
	unsigned int flags = 0;
	int ret = gpupipe_pass_as_view(call, access, &flags)
			  ? gpupipe_bounce_map(bounce, call, access, on_device,
					       &found->first[slot], flags)
			  : 1;

	return ret > 0 && gpupipe_bounce_init(bounce, call, access, on_device)
		       ? -1
		       : ret;
}

/*
 * Gives a send to this rank its receiver, if both are on a device. The receive
 * must have room, and a status in which we can put the length.
 */
static int find_receiver(struct gpupipe_call *call, struct findings *found,
			 struct gpupipe_job *job)
{
	const struct gpupipe_access *access = &found->access[GPUPIPE_SEND];
	const void *on_device = found->unsafe[GPUPIPE_SEND];
	size_t room;
	struct gpupipe_job *receiver = gpupipe_self_post(
		call,
		found->unsafe[GPUPIPE_RECV] && call->entry->form->by_status
			? job
			: NULL);

	if (!receiver || !on_device)
		return 0;
	room = receiver == job
		       ? gpupipe_call_bytes(call, &found->access[GPUPIPE_RECV])
		       : receiver->bounce[GPUPIPE_RECV]
				 .pieces->view.layout.size;
	if (gpupipe_call_bytes(call, access) > room)
		return 0;
	job->receiver = receiver;
	found->unsafe[GPUPIPE_SEND] = NULL;
	return gpupipe_bounce_withhold(&job->bounce[GPUPIPE_SEND], call, access,
				       on_device);
}

static int make_safe(struct gpupipe_call *call, const struct findings *found,
		     struct gpupipe_job *job)
{
	bool staged = false, mapped = false;
	int ret;

	for (int slot = 0; slot < GPUPIPE_SLOTS; slot++) {
		if (!found->unsafe[slot])
			continue;
		ret = replace_buffer(call, found, slot, job);
		if (ret < 0)
			return ret;
		*(ret ? &staged : &mapped) = true;
	}
	if (staged)
		gpupipe_counters.staged_calls++;
	if (mapped)
		gpupipe_counters.mapped_calls++;
	return 0;
}

/* Only as much of a packed buffer is written as the position has moved. */
static int run_packing(struct gpupipe_call *call, struct gpupipe_job *job)
{
	MPI_Count start = gpupipe_call_position(call);
	int error = call->entry->invoke(call);

	if (!error && gpupipe_bounce_store(&job->bounce[GPUPIPE_RECV], 0,
					   gpupipe_call_position(call) - start))
		return gpupipe_call_raise(call);
	return error;
}

static int invoke(const struct gpupipe_call *call,
		  const struct gpupipe_job *job)
{
	int error = call->entry->invoke(call);

	if (!error)
		gpupipe_job_await_receiver(job);
	return error;
}

static int run_blocking(struct gpupipe_call *call, struct gpupipe_job *job)
{
	const struct gpupipe_form *form = call->entry->form;
	MPI_Status status = {0};
	int error;

	if (form->use[GPUPIPE_RECV].shape == GPUPIPE_PACKED && call->position)
		return run_packing(call, job);

	if (form->by_status && call->status == MPI_STATUS_IGNORE)
		call->status = &status;
	error = invoke(call, job);
	gpupipe_deferred_await(job);
	if (gpupipe_job_settle(job, error, call->status) && !error)
		error = gpupipe_call_raise(call);
	call->status = NULL;
	return error;
}

/* Takes over the job. */
static int run(struct gpupipe_call *call, struct gpupipe_job *job)
{
	enum gpupipe_timing timing = call->entry->timing;
	int error = timing == GPUPIPE_BLOCKING ? run_blocking(call, job)
					       : invoke(call, job);

	if (error || timing == GPUPIPE_BLOCKING) {
		gpupipe_job_close(job);
	} else if (timing == GPUPIPE_EPOCH) {
		gpupipe_pending_add_epoch(job);
	} else {
		job->request = *call->request;
		if (job->partitions)
			gpupipe_partition_enlist(job);
		if (gpupipe_pending_start(job))
			return gpupipe_call_raise(call);
	}
	return error;
}

/* Takes over the job. */
static int run_deferred(struct gpupipe_call *call, struct gpupipe_job *job)
{
	int error = call->entry->form->persist(call);

	if (error) {
		gpupipe_job_close(job);
		return error;
	}
	job->request = *call->request;
	job->one_shot = true;
	gpupipe_pending_add(job);
	gpupipe_defer(job);
	return MPI_SUCCESS;
}

/* Loads the job, unless that is for later. Gives 1 if it must be deferred. */
static int load(const struct gpupipe_call *call, struct gpupipe_job *job,
		bool deferrable)
{
	if (call->entry->timing == GPUPIPE_PERSISTENT)
		return 0;
	/* Held by the provider, it would hold up other threads' sends. */
	if (call->entry->timing == GPUPIPE_BLOCKING &&
	    gpupipe_thread_level() == MPI_THREAD_MULTIPLE &&
	    gpupipe_gpu_catch_up(job->bounce[GPUPIPE_SEND].follows))
		return -1;
	if (!deferrable)
		return gpupipe_job_load(job, true);
	return gpupipe_defer_needed(job) ?: gpupipe_job_load(job, false);
}

static int stage(struct gpupipe_call *call)
{
	const struct gpupipe_entry *entry = call->entry;
	struct gpupipe_job *job = NULL;
	struct findings found;
	bool unsafe = find_unsafe(call, &found),
	     queued = gpupipe_deferred_to_self();
	bool to_self = (unsafe || queued) && gpupipe_sends_to_self(call);
	bool deferrable = to_self && entry->form->persist &&
			  entry->timing != GPUPIPE_BLOCKING;
	int ret;

	if (queued && entry->form->scope == GPUPIPE_PAIR && !deferrable &&
	    (to_self || entry->timing == GPUPIPE_BLOCKING))
		gpupipe_deferred_start(true);
	if (gpupipe_gpu_catch_up(found.follows))
		return gpupipe_call_raise(call);
	if (!unsafe && !deferrable && !call->scratch) {
		gpupipe_self_post(call, NULL);
		return entry->invoke(call);
	}

	if (!gpupipe_mpi_settings_check())
		job = gpupipe_job_open(call);
	if (!job)
		return gpupipe_call_raise(call);
	job->to_self = to_self;
	ret = find_receiver(call, &found, job) || make_safe(call, &found, job)
		      ? -1
		      : load(call, job, deferrable);
	if (ret >= 0)
		return ret ? run_deferred(call, job) : run(call, job);
	gpupipe_job_close(job);
	return gpupipe_call_raise(call);
}

static bool try_reuse(struct gpupipe_call *call, int *error)
{
	struct gpupipe_job *job =
		gpupipe_deferred_to_self() ? NULL : gpupipe_reuse_take(call);

	if (!job)
		return false;
	gpupipe_counters.mapped_calls++;
	job->active = true;
	*error = run(call, job);
	return true;
}

static int dispatch(struct gpupipe_call *call)
{
	int error;

	if (call->entry->form->scope == GPUPIPE_WINDOW &&
	    gpupipe_access_try(call, &error))
		return error;
	if (gpupipe_stream_comms_seen && gpupipe_stream_call_try(call, &error))
		return error;
	if (!gpupipe_form_is_collective(call->entry->form) ||
	    !gpupipe_collective_try(call, gpupipe_dispatch, &error)) {
		if (!gpupipe_gpu_in_use() || !gpupipe_call_prepare(call))
			return call->entry->invoke(call);
		if (!try_reuse(call, &error) &&
		    (!call->entry->form->on_gpu ||
		     !call->entry->form->on_gpu(call, &error)))
			error = stage(call);
	}
	gpupipe_orphan_reap(call->entry->timing == GPUPIPE_BLOCKING);
	return error;
}

int gpupipe_dispatch(struct gpupipe_call *call)
{
	const struct gpupipe_view_hooks *views =
		call->entry->form->scope == GPUPIPE_PAIR
			? gpupipe_pass_begin(call->entry->timing ==
					     GPUPIPE_NONBLOCKING)
			: NULL;
	int error = dispatch(call);

	gpupipe_pass_end(views);
	if (error && call->entry->form->scope == GPUPIPE_PAIR)
		gpupipe_self_give_up(call->comm);
	return error;
}
