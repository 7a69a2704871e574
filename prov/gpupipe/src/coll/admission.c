/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "coll/admission.h"
#include "coll/pipeline.h"

#define NOBODY UINT64_MAX

static struct gpupipe_coll_run *run_of(struct gpupipe_job *job)
{
	return gpupipe_container(job, struct gpupipe_coll_run, admission.job);
}

static uint64_t key_of(const struct gpupipe_coll_run *run)
{
	const struct gpupipe_conn_table *conns = &run->colls->endpoint->conns;

	return gpupipe_hash(conns->identity.process, conns->instance) >> 1;
}

static void post(struct gpupipe_coll_run *run, bool receives)
{
	struct gpupipe_admission *admission = &run->admission;
	uint32_t ranks = run->plan.nodes->ranks;
	uint32_t ahead =
		receives ? ranks - admission->distance : admission->distance;

	admission->messages[receives] = (struct gpupipe_coll_message){
		.buf = receives ? &admission->heard : &admission->lowest,
		.len = sizeof(admission->lowest),
		.rank = (run->plan.rank + ahead) % ranks,
		.label = admission->steps,
		.receives = receives,
		.on_host = true,
		.failure = admission->job.err,
	};
	gpupipe_job_post(&admission->job, &admission->messages[receives]);
}

/* Each step doubles the number of members whose keys we know of. */
static void step(struct gpupipe_job *job)
{
	struct gpupipe_coll_run *run = run_of(job);
	struct gpupipe_admission *admission = &run->admission;

	admission->lowest = gpupipe_min(admission->lowest, admission->heard);
	admission->distance = gpupipe_max(2 * admission->distance, 1);
	if (admission->distance >= run->plan.nodes->ranks) {
		admission->counted(run);
		return;
	}
	admission->steps++;
	post(run, false);
	if (!admission->leaving)
		post(run, true);
	gpupipe_job_wait(job, step);
}

static void vote(struct gpupipe_coll_run *run, uint64_t key,
		 void (*counted)(struct gpupipe_coll_run *run))
{
	struct gpupipe_admission *admission = &run->admission;

	admission->lowest = admission->heard = key;
	admission->distance = 0;
	admission->counted = counted;
	step(&admission->job);
}

static void admit(struct gpupipe_coll_run *run, int err)
{
	if (!run->err)
		run->err = err;
	run->admission.lacking = false;
	run->admission.events->admitted(run);
}

/* Others may have missed the failure, and gone on to the next vote. */
static bool leave_if_failed(struct gpupipe_coll_run *run)
{
	struct gpupipe_admission *admission = &run->admission;

	if (!admission->job.err)
		return false;
	gpupipe_admission_release(run);
	if (admission->lacking)
		admit(run, admission->job.err);
	admission->leaving = true;
	vote(run, NOBODY, admission->events->ended);
	return true;
}

static void settle(struct gpupipe_coll_run *run);

static void try_for_reserve(struct gpupipe_coll_run *run)
{
	struct gpupipe_colls *colls = run->colls;
	bool lacks;

	if (leave_if_failed(run))
		return;
	if (run->admission.lacking && gpupipe_pipeline_hold_from_pool(run)) {
		gpupipe_admission_release(run);
		admit(run, 0);
	}
	if (run->admission.lacking && !colls->reserve_holder)
		colls->reserve_holder = run;
	lacks = run->admission.lacking && colls->reserve_holder != run;
	vote(run, lacks ? key_of(run) : NOBODY, settle);
}

/* This vote only keeps the others back until the lowest has its reserve. */
static void let_others_try(struct gpupipe_job *job)
{
	vote(run_of(job), NOBODY, try_for_reserve);
}

static void settle(struct gpupipe_coll_run *run)
{
	struct gpupipe_admission *admission = &run->admission;
	struct gpupipe_colls *colls = run->colls;

	if (leave_if_failed(run))
		return;
	if (admission->lowest == NOBODY) {
		if (admission->lacking)
			admit(run, gpupipe_pipeline_hold_from_heap(run));
		admission->events->ended(run);
		return;
	}
	if (key_of(run) > admission->lowest)
		gpupipe_admission_release(run);
	if (key_of(run) == admission->lowest && colls->reserve_holder) {
		gpupipe_list_append(&colls->awaiting_reserve, &admission->link);
		return;
	}
	if (key_of(run) == admission->lowest)
		colls->reserve_holder = run;
	let_others_try(&admission->job);
}

void gpupipe_admission_release(struct gpupipe_coll_run *run)
{
	struct gpupipe_colls *colls = run->colls;

	if (colls->reserve_holder != run)
		return;
	colls->reserve_holder = NULL;
	if (gpupipe_list_empty(&colls->awaiting_reserve))
		return;
	colls->reserve_holder =
		gpupipe_list_pop(&colls->awaiting_reserve,
				 struct gpupipe_coll_run, admission.link);
	gpupipe_job_defer(&colls->reserve_holder->admission.job,
			  let_others_try);
}

static void first_vote(struct gpupipe_job *job)
{
	struct gpupipe_coll_run *run = run_of(job);

	vote(run, run->admission.lacking ? key_of(run) : NOBODY, settle);
}

/* The vote is queued behind the chunks, so that their messages leave first. */
void gpupipe_admission_start(struct gpupipe_coll_run *run,
			     const struct gpupipe_admission_events *events)
{
	struct gpupipe_admission *admission = &run->admission;

	admission->events = events;
	gpupipe_run_init_job(run, &admission->job, GPUPIPE_ADMISSION_JOB);
	admission->lacking = !gpupipe_pipeline_hold_from_pool(run);
	if (!admission->lacking)
		events->admitted(run);
	gpupipe_job_wait(&admission->job, first_vote);
}
