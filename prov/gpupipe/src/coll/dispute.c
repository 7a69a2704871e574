/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "coll/dispute.h"
#include "coll/pipeline.h"
#include "conn/av.h"
#include "engine/endpoint.h"
#include "request/binding.h"

/* Each makes its receiver search its runs, of which there may be many. */
#define NOTICES_PER_TICK 64

static void arrived(const struct gpupipe_result *result)
{
	struct gpupipe_colls *colls = result->context;
	struct gpupipe_disputes *disputes = &colls->disputes;

	disputes->listening = false;
	disputes->has_notice =
		!result->err && result->len == sizeof(disputes->notice);
	disputes->source = result->source;
	if (!colls->stopped)
		gpupipe_list_enlist(&colls->endpoint->domain->hooks,
				    &colls->hook.link);
}

static void listen_for_notice(struct gpupipe_colls *colls)
{
	struct gpupipe_disputes *disputes = &colls->disputes;
	struct iovec iov = {&disputes->notice, sizeof(disputes->notice)};
	struct gpupipe_op op = {
		.verb = GPUPIPE_VERB_MSG,
		.local = {.iov = &iov, .count = 1},
		.addr = FI_ADDR_UNSPEC,
		.flags = GPUPIPE_OP_HOST,
		.context = colls,
		.done = arrived,
	};

	/* It may end before the call returns. */
	disputes->listening = true;
	if (gpupipe_post_receive(colls->queue, colls->endpoint,
				 &gpupipe_unbound, &op))
		disputes->listening = false;
}

/* A result names its source by the application's id for it, if it has one. */
static fi_addr_t sender_of(const struct gpupipe_colls *colls)
{
	const struct gpupipe_av *av = colls->endpoint->conns.av;
	fi_addr_t source = colls->disputes.source;

	for (fi_addr_t addr = 0; av->user_ids && addr < av->end; addr++) {
		if (gpupipe_av_uses(av, addr) &&
		    gpupipe_av_source(av, addr) == source)
			return addr;
	}
	return source;
}

void gpupipe_disputes_remember(const struct gpupipe_team *team,
			       struct gpupipe_terms terms)
{
	struct gpupipe_disputes *disputes = &team->colls->disputes;

	if (!team->closed)
		disputes->ended[disputes->count++ % GPUPIPE_RUNS_REMEMBERED] =
			(struct gpupipe_ended_run){team, terms};
}

void gpupipe_disputes_forget(struct gpupipe_team *team)
{
	struct gpupipe_disputes *disputes = &team->colls->disputes;

	team->closed = true;
	for (size_t i = 0; i < GPUPIPE_RUNS_REMEMBERED; i++) {
		if (disputes->ended[i].team == team)
			disputes->ended[i].team = NULL;
	}
}

static struct gpupipe_coll_run *find_run(struct gpupipe_colls *colls,
					 uint64_t id)
{
	struct gpupipe_coll_run *run;

	gpupipe_list_foreach(&colls->runs, run, link) {
		if (run->terms.run == id)
			return run;
	}
	return NULL;
}

static struct gpupipe_terms *find_ended(struct gpupipe_disputes *disputes,
					uint64_t id)
{
	size_t count = gpupipe_min(disputes->count, GPUPIPE_RUNS_REMEMBERED);

	for (size_t i = 0; i < count; i++) {
		struct gpupipe_ended_run *ended = &disputes->ended[i];

		if (ended->team && ended->terms.run == id)
			return &ended->terms;
	}
	return NULL;
}

static void ignore(const struct gpupipe_result *result)
{
}

/* The message came before the notice, so it is waiting unless it was matched.
 */
static void discard(struct gpupipe_colls *colls, fi_addr_t from, uint64_t tag)
{
	struct gpupipe_op op = {
		.verb = GPUPIPE_VERB_TAGGED,
		.addr = from,
		.tag = tag,
		.flags = FI_PEEK | FI_DISCARD,
		.done = ignore,
	};

	gpupipe_peek(colls->queue, &gpupipe_unbound, &op, false);
}

static void disagree(struct gpupipe_colls *colls, struct gpupipe_terms *ours,
		     fi_addr_t sender)
{
	if (ours->signature != GPUPIPE_DISPUTED)
		gpupipe_jobs_dispute(colls, ours);
	if (colls->disputes.notice.terms.signature != GPUPIPE_DISPUTED)
		gpupipe_notice_send(colls->endpoint, sender,
				    (struct gpupipe_notice){.terms = *ours});
}

/* run is NULL if it has ended. */
static bool has_posted_all(const struct gpupipe_colls *colls,
			   const struct gpupipe_coll_run *run)
{
	return !run ||
	       (run->parts == 1 && gpupipe_list_empty(&colls->unposted) &&
		gpupipe_pipeline_in_last_rounds(run));
}

/* Our answer arrives after all that we have sent. */
static void agree(struct gpupipe_colls *colls,
		  const struct gpupipe_coll_run *run,
		  const struct gpupipe_terms *ours, fi_addr_t sender)
{
	const struct gpupipe_notice *notice = &colls->disputes.notice;

	if (notice->all_posted)
		gpupipe_jobs_expect_no_more(colls, ours, sender);
	else if (!has_posted_all(colls, run))
		return;
	else if (notice->unmatched)
		discard(colls, sender, notice->unmatched);
	else
		gpupipe_notice_send(
			colls->endpoint, sender,
			(struct gpupipe_notice){.terms = *ours,
						.all_posted = true});
}

/* We have no terms for a run that has yet to start here, or ended long ago. */
static void take_notice(struct gpupipe_colls *colls)
{
	const struct gpupipe_notice *notice = &colls->disputes.notice;
	struct gpupipe_coll_run *run = find_run(colls, notice->terms.run);
	struct gpupipe_terms *ours =
		run ? &run->terms
		    : find_ended(&colls->disputes, notice->terms.run);
	bool disputed = notice->terms.signature == GPUPIPE_DISPUTED;
	fi_addr_t sender = sender_of(colls);

	if (!gpupipe_av_uses(colls->endpoint->conns.av, sender))
		return;
	if (ours && ours->signature != notice->terms.signature)
		disagree(colls, ours, sender);
	else if (ours && !disputed)
		agree(colls, run, ours, sender);
	if (disputed && notice->unmatched)
		discard(colls, sender, notice->unmatched);
}

/* A message's first tick may come at once, so that one does not count. */
static void ask_about(struct gpupipe_list *messages)
{
	struct gpupipe_coll_message *message;
	struct gpupipe_list unseen;
	unsigned int sent = 0;

	gpupipe_list_init(&unseen);
	gpupipe_list_splice(&unseen, messages);
	while ((message = gpupipe_message_next(&unseen, messages))) {
		if (++message->age <= gpupipe_max(2 * message->asked_at, 1) ||
		    sent == NOTICES_PER_TICK)
			continue;
		gpupipe_message_notify(message);
		message->asked_at = message->age;
		sent++;
	}
}

bool gpupipe_disputes_poll(struct gpupipe_colls *colls)
{
	struct gpupipe_disputes *disputes = &colls->disputes;
	uint64_t now = colls->endpoint->domain->now;
	bool any = false;

	if (!disputes->listening && !disputes->has_notice)
		listen_for_notice(colls);
	while (disputes->has_notice) {
		disputes->has_notice = false;
		take_notice(colls);
		listen_for_notice(colls);
		any = true;
	}
	if (now >= disputes->ask_at) {
		disputes->ask_at = now + GPUPIPE_TICK;
		ask_about(&colls->receives);
		ask_about(&colls->sends);
	}
	return any;
}
