/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "gpu/reduce/reduction.h"
#include "coll/admission.h"
#include "coll/dispute.h"
#include "coll/fused/fusion.h"
#include "coll/pipeline.h"
#include "coll/run.h"
#include "coll/host_copy.h"
#include "coll/team.h"
#include "engine/reclaim.h"
#include "mem/layout.h"

/* So many of the largest allocations that peers map are checked for a free. */
#define SWEPT_AT_BARRIER 16

static struct gpupipe_coll_run *run_of(struct gpupipe_job *job)
{
	return gpupipe_container(job, struct gpupipe_coll_run, job);
}

static void end_device_op(struct gpupipe_coll_run *run)
{
	if (run->device_op)
		gpupipe_device_op_end();
	run->device_op = false;
}

void gpupipe_coll_run_stop(struct gpupipe_coll_run *run)
{
	for (int i = GPUPIPE_INPUT; i <= GPUPIPE_OUTPUT; i++) {
		if (run->waits[i].marker)
			gpupipe_marker_put(run->waits[i].markers,
					   run->waits[i].marker);
	}
	gpupipe_fusion_unmap(run);
	end_device_op(run);
}

void gpupipe_coll_run_free(struct gpupipe_coll_run *run)
{
	gpupipe_pipeline_abandon(run);
	gpupipe_fusion_free(run);
	gpupipe_host_copy_cleanup(run);
	gpupipe_list_remove(&run->link);
	gpupipe_coll_put(run->coll);
	gpupipe_pool_put(&run->colls->run_pool, run);
}

static void report(struct gpupipe_coll_run *run)
{
	gpupipe_coll_done_fn *done = run->done;

	run->done = NULL;
	end_device_op(run);
	if (!done)
		return;
	gpupipe_run_stats(run)->collectives++;
	gpupipe_run_stats(run)->collective_scratch_bytes =
		gpupipe_coll_scratch_peak();
	done(run->owner, run->context, run->err ? run->err : run->send_err);
}

static void end_part(struct gpupipe_coll_run *run)
{
	if (--run->parts)
		return;
	report(run);
	gpupipe_disputes_remember(run->coll->team, run->terms);
	gpupipe_coll_run_stop(run);
	gpupipe_coll_run_free(run);
}

static void stored(struct gpupipe_job *job)
{
	gpupipe_run_absorb(run_of(job), job);
	end_part(run_of(job));
}

static void piped(struct gpupipe_coll_run *run)
{
	gpupipe_admission_release(run);
	gpupipe_host_copy_store(run);
	gpupipe_job_wait(&run->job, stored);
}

static void start_pipeline(struct gpupipe_coll_run *run)
{
	gpupipe_pipeline_start(run, piped);
}

static const struct gpupipe_admission_events admission_events = {start_pipeline,
								 end_part};

static void loaded(struct gpupipe_job *job)
{
	struct gpupipe_coll_run *run = run_of(job);

	gpupipe_run_absorb(run, job);
	if (!run->coll->needs_admission) {
		start_pipeline(run);
		return;
	}
	run->parts++;
	gpupipe_admission_start(run, &admission_events);
}

/* A run that has failed touches no buffer, so it may outlast its report. */
static void run_schedules(struct gpupipe_coll_run *run, bool report_now)
{
	run->parts++;
	if (report_now)
		report(run);
	gpupipe_host_copy_load(run);
	gpupipe_job_wait(&run->job, loaded);
}

static const struct gpupipe_fusion_events fusion_events = {run_schedules,
							   end_part};

static void fail(struct gpupipe_coll_run *run, int err)
{
	if (!run->err)
		run->err = err;
}

static bool wants_kernel(const struct gpupipe_coll_run *run)
{
	return run->coll->may_fuse ||
	       (gpupipe_kind_reduces(run->plan.kind) &&
		run->plan.nodes->ranks > 1 &&
		gpupipe_kernel_does(run->coll->reduction) &&
		run->plan.len > GPUPIPE_STAGED_MAX);
}

static void begin_device_op(struct gpupipe_coll_run *run)
{
	if (!run->device_op)
		gpupipe_device_op_begin();
	run->device_op = true;
}

/*
 * Calls that wait for kernels are put off once this counts as a device
 * operation. The application's thread may make them first, and the progress
 * thread may not.
 */
static void prepare_device(struct gpupipe_coll_run *run)
{
	if (run->colls->endpoint->domain->background.polling)
		begin_device_op(run);
	for (int i = GPUPIPE_INPUT; !run->err && i <= GPUPIPE_OUTPUT; i++)
		fail(run, gpupipe_place_prepare(run->colls, &run->places[i],
						&run->spans[i]));
	if (!run->device->kernel && wants_kernel(run))
		gpupipe_coll_gpu_want_kernel(run->colls, run->device);
	begin_device_op(run);
}

static bool awaits_default_stream(struct gpupipe_coll_run *run)
{
	for (int i = GPUPIPE_INPUT; i <= GPUPIPE_OUTPUT; i++) {
		struct gpupipe_wait *wait = &run->waits[i];
		int ret = wait->marker ? gpupipe_marker_test(wait->markers,
							     wait->marker)
				       : 0;

		if (ret == -FI_EAGAIN)
			return true;
		wait->marker = NULL;
		fail(run, ret);
	}
	return false;
}

/* As with a message, a barrier after cudaFree() finds the memory returned. */
static bool awaits_unmapping(const struct gpupipe_coll_run *run)
{
	const struct gpupipe_endpoint *endpoint = run->colls->endpoint;

	return run->coll->is_barrier && endpoint->revocations &&
	       gpupipe_now() < endpoint->revocation_deadline;
}

static void begin(struct gpupipe_job *job)
{
	struct gpupipe_coll_run *run = run_of(job);

	if (awaits_default_stream(run) || awaits_unmapping(run)) {
		gpupipe_job_defer(job, begin);
		return;
	}
	if (run->device && !run->err)
		prepare_device(run);
	if (!run->fusion) {
		run_schedules(run, false);
		return;
	}
	run->parts++;
	gpupipe_fusion_start(run, &fusion_events);
}

static int locate(struct gpupipe_coll_run *run, enum gpupipe_space space,
		  bool follows)
{
	struct gpupipe_wait *wait = &run->waits[space];
	struct gpupipe_coll_gpu *device;
	int ret = gpupipe_place_find(run->colls, &run->plan.sides[space],
				     &run->places[space], &run->spans[space]);

	if (ret || !run->places[space].gpu)
		return ret;
	device = gpupipe_coll_gpu_get(run->colls, run->places[space].gpu);
	if (!device)
		return -FI_ENOMEM;
	if (device == run->device)
		return 0;
	if (!run->device)
		run->device = device;
	wait->markers = &device->markers;
	return follows ? gpupipe_marker_set(wait->markers, &wait->marker) : 0;
}

static void find_buffers(struct gpupipe_coll_run *run,
			 const struct gpupipe_coll_start *start)
{
	if (start->packed)
		fail(run, gpupipe_host_copy_repoint(run, start->input,
						    start->output));
	for (int i = GPUPIPE_INPUT;
	     !start->packed && !run->err && i <= GPUPIPE_OUTPUT; i++)
		run->err = locate(
			run, i, start->flags & FI_GPUPIPE_AFTER_DEFAULT_STREAM);
}

int gpupipe_coll_start(struct gpupipe_coll *coll,
		       const struct gpupipe_coll_start *start)
{
	struct gpupipe_colls *colls = coll->team->colls;
	struct gpupipe_domain *domain = colls->endpoint->domain;
	struct gpupipe_coll_run *run = gpupipe_pool_get(&colls->run_pool);

	if (!run)
		return -FI_ENOMEM;
	*run = (struct gpupipe_coll_run){
		.coll = coll,
		.colls = colls,
		.done = start->done,
		.owner = start->owner,
		.context = start->context,
		.err = start->flags & FI_GPUPIPE_FAILED ? -FI_ECANCELED
							: coll->flaw,
		.plan = coll->plan,
	};
	if (coll->may_fuse && gpupipe_fusion_alloc(run)) {
		gpupipe_pool_put(&colls->run_pool, run);
		return -FI_ENOMEM;
	}
	coll->refs++;
	run->terms = (struct gpupipe_terms){
		gpupipe_hash(coll->id, coll->starts++), coll->signature};
	run->tag = run->terms.run ^ coll->operation;
	gpupipe_list_init(&run->chunks);
	gpupipe_list_append(&colls->runs, &run->link);
	gpupipe_job_init(&run->job, coll->team, &run->terms, 0);
	if (coll->is_barrier)
		gpupipe_reclaim_sweep(colls->endpoint, SWEPT_AT_BARRIER);
	find_buffers(run, start);
	gpupipe_list_enlist(&domain->hooks, &colls->hook.link);
	begin(&run->job);
	gpupipe_jobs_resume(colls);
	gpupipe_domain_touch(domain);
	/* Starting may take as long as a pause, but the caller was not away. */
	if (!domain->background.polling)
		domain->background.returned_at = gpupipe_now();
	return 0;
}

int gpupipe_coll_start_once(struct gpupipe_team *team,
			    const struct fi_gpupipe_coll_args *args,
			    const struct gpupipe_coll_start *start)
{
	struct gpupipe_coll *coll;
	int ret = gpupipe_coll_open(team, args, &coll);

	if (ret)
		return ret;
	ret = gpupipe_coll_start(coll, start);
	if (ret)
		team->inits--;
	gpupipe_coll_put(coll);
	return ret;
}
