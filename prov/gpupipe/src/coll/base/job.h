/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Messages, copies and kernels that are under way together. When the last has
 * ended, the job is resumed from progress.
 *
 * A failure never stops a schedule. From then on the rank sends its error in
 * place of data, and discards what it receives. So the error reaches exactly
 * the ranks that depend on it, and none is left waiting.
 */

#ifndef GPUPIPE_COLL_BASE_JOB_H
#define GPUPIPE_COLL_BASE_JOB_H

#include "coll/base/place.h"

struct gpupipe_job;
typedef void gpupipe_resume_fn(struct gpupipe_job *job);

/* The caller fills in the first members, and keeps it until the job resumes. */
struct gpupipe_coll_message {
	void *buf;
	/* When a receive ends, this becomes the length that has arrived. */
	size_t len;
	uint32_t rank;
	uint32_t label;
	bool receives;
	bool on_host;
	/* If not 0: the error to send, or a reason to discard. */
	int failure;
	/* Of a send: its data is not there until gpupipe_job_adopt(). */
	bool announced;
	struct gpupipe_lane lane;

	struct gpupipe_job *job;
	struct gpupipe_list link;
	/* In ticks: how long it has waited, and when its peer was last told. */
	uint32_t age;
	uint32_t asked_at;
	/* Of a receive: its peer has said that it will send no more. */
	bool overdue;
};

struct gpupipe_job {
	struct gpupipe_list link;
	const struct gpupipe_team *team;
	const struct gpupipe_terms *terms;
	/* A message's tag is this plus its label. */
	uint64_t tag;
	gpupipe_resume_fn *resume;
	unsigned int pending;
	/* The first failure that has spoilt data, and the first failed send. */
	int err;
	int send_err;
	struct gpupipe_copy copy;
	struct gpupipe_reduce_work work;
};

void gpupipe_job_init(struct gpupipe_job *job, const struct gpupipe_team *team,
		      const struct gpupipe_terms *terms, uint64_t tag);

static inline void gpupipe_job_fail(struct gpupipe_job *job, int err)
{
	if (!job->err)
		job->err = err;
}

void gpupipe_job_post(struct gpupipe_job *job,
		      struct gpupipe_coll_message *message);
/*
 * Takes over what another job has posted, which are among these messages. Its
 * announced sends go on, or fail with err.
 */
void gpupipe_job_adopt(struct gpupipe_job *job, const struct gpupipe_job *other,
		       struct gpupipe_coll_message *messages, size_t count,
		       int err);
void gpupipe_job_copy(struct gpupipe_job *job, char *to,
		      struct gpupipe_place to_place, char *from,
		      struct gpupipe_place from_place, size_t len);
/* Launches the tasks since gpupipe_reduce_begin(). Once between two waits. */
void gpupipe_job_launch(struct gpupipe_job *job,
			struct gpupipe_reduce_queue *kernel);

/* Has the job resumed when all of that has ended, and never from this call. */
void gpupipe_job_wait(struct gpupipe_job *job, gpupipe_resume_fn *resume);
/* Has a job with nothing under way resumed at the next poll. */
void gpupipe_job_defer(struct gpupipe_job *job, gpupipe_resume_fn *resume);

/*
 * Moves the next message from one list to the other, or gives NULL. This walk
 * is safe when any message may end on the way, as one may whenever we send.
 */
static inline struct gpupipe_coll_message *
gpupipe_message_next(struct gpupipe_list *unseen, struct gpupipe_list *seen)
{
	struct gpupipe_coll_message *message;

	if (gpupipe_list_empty(unseen))
		return NULL;
	message = gpupipe_list_pop(unseen, struct gpupipe_coll_message, link);
	gpupipe_list_append(seen, &message->link);
	return message;
}

/* Sends a message's peer the terms of its run. */
void gpupipe_message_notify(const struct gpupipe_coll_message *message);
/* From now on, each message under these terms fails, and none is posted. */
void gpupipe_jobs_dispute(struct gpupipe_colls *colls,
			  struct gpupipe_terms *terms);

/* Fails the receives under these terms that the peer has not matched. */
void gpupipe_jobs_expect_no_more(struct gpupipe_colls *colls,
				 const struct gpupipe_terms *terms,
				 fi_addr_t peer);

/* Resumes the jobs that are ready, and returns whether there were any. */
bool gpupipe_jobs_resume(struct gpupipe_colls *colls);
/* The same after a look at all that jobs are waiting for. */
bool gpupipe_jobs_poll(struct gpupipe_colls *colls);
/* Whether jobs are waiting for something that wakes nobody. */
bool gpupipe_jobs_need_polling(const struct gpupipe_colls *colls);

#endif
