/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <limits.h>

#include "coll/base/job.h"
#include "coll/base/layout.h"
#include "engine/endpoint.h"
#include "request/binding.h"
#include "request/peer.h"
#include "send/announce.h"
#include "util/bulk.h"

static void end_one(struct gpupipe_job *job)
{
	if (!--job->pending)
		gpupipe_list_append(&job->team->colls->ready, &job->link);
}

static void copied(struct gpupipe_copy *copy)
{
	struct gpupipe_job *job =
		gpupipe_container(copy, struct gpupipe_job, copy);

	gpupipe_job_fail(job, copy->err);
	end_one(job);
}

static void reduced(struct gpupipe_reduce_work *work)
{
	struct gpupipe_job *job =
		gpupipe_container(work, struct gpupipe_job, work);

	gpupipe_job_fail(job, work->err);
	end_one(job);
}

/* One count of pending is the owner's, until it waits. */
void gpupipe_job_init(struct gpupipe_job *job, const struct gpupipe_team *team,
		      const struct gpupipe_terms *terms, uint64_t tag)
{
	*job = (struct gpupipe_job){.team = team,
				    .terms = terms,
				    .tag = tag,
				    .pending = 1,
				    .copy.done = copied,
				    .work.done = reduced};
}

static bool is_disputed(const struct gpupipe_coll_message *message)
{
	return message->job->terms->signature == GPUPIPE_DISPUTED;
}

static void end_receive(struct gpupipe_coll_message *message, int err)
{
	gpupipe_list_remove(&message->link);
	if (!message->failure)
		gpupipe_job_fail(message->job, err);
	end_one(message->job);
}

/* The receiver may have seen nothing of a failed send, so it is told. */
static void end_send(struct gpupipe_coll_message *message, int err)
{
	struct gpupipe_job *job = message->job;

	gpupipe_list_remove(&message->link);
	if (!err || message->failure) {
		end_one(job);
		return;
	}
	message->failure = err;
	if (!job->send_err)
		job->send_err = err;
	gpupipe_list_append(&job->team->colls->unposted, &message->link);
}

static void received(const struct gpupipe_result *result)
{
	struct gpupipe_coll_message *message = result->context;
	int err = -result->err;

	if (err == -FI_ECANCELED)
		err = message->overdue ? -FI_EMSGSIZE : -FI_ECONNRESET;
	if (result->flags & FI_REMOTE_CQ_DATA)
		err = result->data && result->data < INT16_MAX
			      ? -(int) result->data
			      : -FI_EIO;
	message->len = result->len;
	end_receive(message, err);
}

static void sent(const struct gpupipe_result *result)
{
	end_send(result->context, -result->err);
}

static bool has_gone(const struct gpupipe_coll_message *message)
{
	const struct gpupipe_team *team = message->job->team;
	struct gpupipe_peer *peer;

	return !gpupipe_peer_get(team->colls->endpoint,
				 team->addrs[message->rank], &peer) &&
	       gpupipe_conn_dead(&peer->conn);
}

void gpupipe_message_notify(const struct gpupipe_coll_message *message)
{
	const struct gpupipe_job *job = message->job;
	struct gpupipe_notice notice = {
		.terms = *job->terms,
		.unmatched = message->receives ? 0 : job->tag + message->label,
	};

	gpupipe_notice_send(job->team->colls->endpoint,
			    job->team->addrs[message->rank], notice);
}

static ssize_t post_receive(struct gpupipe_colls *colls,
			    struct gpupipe_coll_message *message,
			    struct gpupipe_op *op)
{
	ssize_t ret;

	if (has_gone(message))
		colls->check_at = 0;
	op->done = received;
	/* It may end before the call returns. */
	gpupipe_list_append(&colls->receives, &message->link);
	ret = gpupipe_post_receive(colls->queue, colls->endpoint,
				   &gpupipe_unbound, op);
	if (ret)
		gpupipe_list_remove(&message->link);
	return ret;
}

/* An inject ends at once, without waiting for the core's completion. */
static ssize_t post_send(struct gpupipe_colls *colls,
			 struct gpupipe_coll_message *message,
			 struct gpupipe_op *op)
{
	ssize_t ret = -FI_EAGAIN;

	if (has_gone(message))
		return -FI_EHOSTUNREACH;
	op->done = sent;
	gpupipe_list_append(&colls->sends, &message->link);
	op->rx_index = GPUPIPE_OP_RX_COLLECTIVES;
	if (message->failure) {
		op->flags |= FI_REMOTE_CQ_DATA;
		op->data = (uint64_t) -message->failure;
	} else if (message->announced) {
		op->flags |= GPUPIPE_OP_ANNOUNCE | FI_MORE;
		colls->endpoint->conns.stats.announced_sends++;
	} else if (message->on_host && message->len <= GPUPIPE_OP_INJECT_MAX) {
		op->flags |= FI_INJECT;
		ret = gpupipe_post_transmit(colls->endpoint, &gpupipe_unbound,
					    op);
		op->flags &= ~FI_INJECT;
	}
	if (ret == -FI_EAGAIN)
		ret = gpupipe_post_transmit(colls->endpoint, &gpupipe_unbound,
					    op);
	if (ret)
		gpupipe_list_remove(&message->link);
	return ret;
}

static void try_to_post(struct gpupipe_colls *colls,
			struct gpupipe_coll_message *message)
{
	const struct gpupipe_job *job = message->job;
	struct iovec iov = {message->buf, message->failure ? 0 : message->len};
	struct gpupipe_op op = {
		.verb = GPUPIPE_VERB_TAGGED,
		.local = {.iov = &iov, .count = 1},
		.addr = job->team->addrs[message->rank],
		.lane = message->lane,
		.tag = job->tag + message->label,
		.flags = message->on_host ? GPUPIPE_OP_HOST : 0,
		.context = message,
	};
	int ret;

	if (is_disputed(message)) {
		gpupipe_message_notify(message);
		gpupipe_job_fail(message->job, -FI_ENOMSG);
		end_one(message->job);
		return;
	}
	ret = (int) (message->receives ? post_receive(colls, message, &op)
				       : post_send(colls, message, &op));
	if (!ret)
		return;
	if (ret == -FI_EAGAIN || (ret == -FI_ENOMEM && message->failure)) {
		gpupipe_list_append(&colls->unposted, &message->link);
	} else if (!message->receives) {
		end_send(message, ret);
	} else if (message->failure) {
		end_receive(message, ret);
	} else {
		/* The sender may be waiting for a match. */
		gpupipe_job_fail(message->job, message->failure = ret);
		gpupipe_list_append(&colls->unposted, &message->link);
	}
}

void gpupipe_job_post(struct gpupipe_job *job,
		      struct gpupipe_coll_message *message)
{
	message->job = job;
	gpupipe_list_init(&message->link);
	job->pending++;
	try_to_post(job->team->colls, message);
}

static void release(struct gpupipe_coll_message *message, int err)
{
	const struct gpupipe_team *team = message->job->team;
	struct gpupipe_peer *peer;

	message->announced = false;
	if (!message->failure)
		message->failure = err;
	if (!gpupipe_peer_get(team->colls->endpoint, team->addrs[message->rank],
			      &peer))
		gpupipe_announce_release(peer, message, err);
}

void gpupipe_job_adopt(struct gpupipe_job *job, const struct gpupipe_job *other,
		       struct gpupipe_coll_message *messages, size_t count,
		       int err)
{
	job->pending += other->pending - 1;
	gpupipe_job_fail(job, other->err);
	if (!job->send_err)
		job->send_err = other->send_err;
	for (size_t i = 0; i < count; i++)
		messages[i].job = job;
	for (size_t i = 0; i < count; i++) {
		if (messages[i].announced)
			release(&messages[i], err);
	}
}

void gpupipe_job_copy(struct gpupipe_job *job, char *to,
		      struct gpupipe_place to_place, char *from,
		      struct gpupipe_place from_place, size_t len)
{
	struct gpupipe_colls *colls = job->team->colls;
	struct gpupipe_copier *copier = colls->endpoint->domain->copier;
	int ret = 0;

	if (gpupipe_is_view(to) || gpupipe_is_view(from)) {
		gpupipe_job_fail(job,
				 gpupipe_coll_copy_layout(
					 colls, &job->copy,
					 (struct gpupipe_coll_end){
						 to, to_place.mapped_in},
					 (struct gpupipe_coll_end){
						 from, from_place.mapped_in},
					 len));
		return;
	}
	if (to_place.scattered)
		ret = gpupipe_place_resolve(colls, to, len, &to_place);
	if (!ret && from_place.scattered)
		ret = gpupipe_place_resolve(colls, from, len, &from_place);
	job->copy.unmanaged = to_place.unmanaged;
	if (ret)
		gpupipe_job_fail(job, ret);
	else if (from_place.gpu && !(to_place.gpu && !to_place.mapped_in))
		gpupipe_copier_add(copier, from_place.gpu, &job->copy, from,
				   &(struct gpupipe_span){to, len, to_place.gpu,
							  to_place.mapped_in,
							  NULL},
				   true);
	else if (to_place.gpu)
		gpupipe_copier_add(
			copier, to_place.gpu, &job->copy, to,
			&(struct gpupipe_span){from, len, from_place.gpu,
					       from_place.mapped_in, NULL},
			false);
	else
		gpupipe_bulk_copy(to, from, len);
}

void gpupipe_job_launch(struct gpupipe_job *job,
			struct gpupipe_reduce_queue *kernel)
{
	job->pending++;
	job->team->colls->endpoint->conns.stats.collective_kernels +=
		gpupipe_reduce_end(kernel, &job->work);
}

void gpupipe_job_wait(struct gpupipe_job *job, gpupipe_resume_fn *resume)
{
	job->resume = resume;
	gpupipe_job_fail(job, job->copy.err);
	if (!job->copy.pending)
		end_one(job);
	else
		gpupipe_copier_start(job->team->colls->endpoint->domain->copier,
				     UINT_MAX);
}

void gpupipe_job_defer(struct gpupipe_job *job, gpupipe_resume_fn *resume)
{
	job->resume = resume;
	gpupipe_list_append(&job->team->colls->later, &job->link);
}

static void resume_first(struct gpupipe_list *jobs)
{
	struct gpupipe_job *job =
		gpupipe_list_pop(jobs, struct gpupipe_job, link);

	job->pending = 1;
	job->copy.err = 0;
	job->resume(job);
}

bool gpupipe_jobs_resume(struct gpupipe_colls *colls)
{
	bool any = !gpupipe_list_empty(&colls->ready);

	while (!gpupipe_list_empty(&colls->ready))
		resume_first(&colls->ready);
	return any;
}

/* A send ends once its peer has discarded it. */
static void withdraw(struct gpupipe_colls *colls, struct gpupipe_list *messages,
		     const struct gpupipe_terms *terms)
{
	struct gpupipe_coll_message *message;
	struct gpupipe_list unseen;

	gpupipe_list_init(&unseen);
	gpupipe_list_splice(&unseen, messages);
	while ((message = gpupipe_message_next(&unseen, messages))) {
		if (message->job->terms != terms)
			continue;
		gpupipe_job_fail(message->job, -FI_ENOMSG);
		gpupipe_message_notify(message);
		if (message->receives)
			gpupipe_queue_cancel(colls->queue, message);
	}
}

void gpupipe_jobs_dispute(struct gpupipe_colls *colls,
			  struct gpupipe_terms *terms)
{
	terms->signature = GPUPIPE_DISPUTED;
	withdraw(colls, &colls->receives, terms);
	withdraw(colls, &colls->sends, terms);
}

void gpupipe_jobs_expect_no_more(struct gpupipe_colls *colls,
				 const struct gpupipe_terms *terms,
				 fi_addr_t peer)
{
	struct gpupipe_coll_message *message;

	gpupipe_list_foreach_safe(&colls->receives, message, link) {
		if (message->job->terms != terms ||
		    message->job->team->addrs[message->rank] != peer)
			continue;
		message->overdue = true;
		gpupipe_queue_cancel(colls->queue, message);
	}
}

/* A receive outlasts a peer that has closed, unless it is cancelled. */
static void cancel_orphans(struct gpupipe_colls *colls)
{
	struct gpupipe_coll_message *message;

	colls->check_at = colls->endpoint->domain->now + GPUPIPE_TICK;
	gpupipe_list_foreach_safe(&colls->receives, message, link) {
		if (has_gone(message))
			gpupipe_queue_cancel(colls->queue, message);
	}
}

bool gpupipe_jobs_poll(struct gpupipe_colls *colls)
{
	struct gpupipe_coll_gpu *device;
	struct gpupipe_list due;

	gpupipe_list_foreach(&colls->gpus, device, link) {
		if (device->kernel)
			gpupipe_reduce_poll(device->kernel);
	}
	gpupipe_list_init(&due);
	gpupipe_list_splice(&due, &colls->unposted);
	while (!gpupipe_list_empty(&due))
		try_to_post(colls,
			    gpupipe_list_pop(&due, struct gpupipe_coll_message,
					     link));
	gpupipe_list_splice(&due, &colls->later);
	while (!gpupipe_list_empty(&due))
		resume_first(&due);
	if (colls->endpoint->domain->now >= colls->check_at)
		cancel_orphans(colls);
	return gpupipe_jobs_resume(colls);
}

bool gpupipe_jobs_need_polling(const struct gpupipe_colls *colls)
{
	const struct gpupipe_coll_gpu *device;

	gpupipe_list_foreach(&colls->gpus, device, link) {
		if (device->kernel && gpupipe_reduce_busy(device->kernel))
			return true;
	}
	return !gpupipe_list_empty(&colls->later) ||
	       !gpupipe_list_empty(&colls->unposted) || !colls->check_at;
}
