/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "conn/liveness.h"
#include "conn/reset.h"
#include "conn/rx_pool.h"
#include "engine/progress.h"
#include "engine/reclaim.h"
#include "engine/transmit.h"
#include "mem/loopback.h"
#include "msg/multi_recv.h"
#include "msg/unexpected.h"
#include "rndv/chunk.h"
#include "rndv/flush.h"
#include "rndv/put.h"

/* Polling sockets takes a system call, which delays news from the GPU. */
#define SOCKET_POLL_GAP (10 * GPUPIPE_USEC)
/* By then a small copy has ended, and the application has read its entry. */
#define SMALL_COPY_TIME (7 * GPUPIPE_USEC)
#define RECENTLY GPUPIPE_MSEC
/* While a connection is being made, each retry may cost the core a new attempt.
 */
#define REFUSED_RETRY GPUPIPE_MSEC
#define IDLE_BEFORE_YIELD (50 * GPUPIPE_USEC)
/* One batch runs while the next gathers. */
#define COPY_DEPTH 2
#define TRIAL_BACKOFF_MAX (256 * GPUPIPE_MSEC)

/*
 * NCCL's plug-in has two endpoints for each communicator, and most are idle.
 * Its data is tagged, so one with no such receive has nothing urgent to read.
 */
static bool is_dormant(const struct gpupipe_endpoint *endpoint)
{
	const struct gpupipe_queue *queue = endpoint->rx.contexts[0].queue;

	return endpoint->domain->settings.no_cuda && queue &&
	       !endpoint->rndv.transfers.in_use &&
	       gpupipe_list_empty(&queue->matchers[GPUPIPE_VERB_TAGGED].masks);
}

static bool awaits_gpu(const struct gpupipe_domain *domain, uint64_t since_poll)
{
	const struct gpupipe_copier *copier = domain->copier;

	if (domain->now < domain->gather_until)
		return false;
	if (domain->now < copier->small_copy_at + SMALL_COPY_TIME &&
	    domain->device_requests <= 1 && !domain->touched)
		return since_poll < 2 * SOCKET_POLL_GAP;
	return since_poll < SOCKET_POLL_GAP && gpupipe_copier_busy(copier);
}

/* elsewhere: a link rail, or another endpoint, has lately been busy. */
static bool may_skip(const struct gpupipe_endpoint *endpoint,
		     const struct gpupipe_rail *rail, bool elsewhere)
{
	const struct gpupipe_domain *domain = endpoint->domain;
	uint64_t since_poll = domain->now - rail->last_poll,
		 interval = rail->attr->idle_poll_ns;

	/* Polling it enters a context that the application may be destroying.
	 */
	if (domain->background.polling && rail->index == GPUPIPE_RAIL_DEVICE)
		return !domain->device_requests;
	if (rail->attr->threaded)
		return !rail->chunk_receives && !rail->chunk_transmits;
	if (!interval || rail->packets_in_core || rail->load)
		return false;
	if (rail->attr->sockets) {
		if (awaits_gpu(domain, since_poll))
			return true;
		if (domain->now < domain->urgent_until || is_dormant(endpoint))
			interval = RECENTLY;
	}
	return elsewhere && since_poll < interval &&
	       domain->now - rail->last_busy > RECENTLY;
}

static bool poll_rails(struct gpupipe_endpoint *endpoint, uint64_t now)
{
	struct gpupipe_rx_pool *rx_pool = endpoint->conns.rx_pool;
	bool paused = now - endpoint->conns.now >= RECENTLY;
	struct gpupipe_domain *domain = endpoint->domain;
	bool elsewhere = domain->busy_endpoint != endpoint &&
			 now - domain->busy_at < RECENTLY;
	bool worked = false;
	struct gpupipe_rail *rail;

	endpoint->conns.now = now;
	/* Not right after their packets, which would delay the application. */
	gpupipe_rx_pool_unration(rx_pool, now);
	if (gpupipe_rx_pool_short(rx_pool))
		gpupipe_rx_pool_refill(rx_pool);
	gpupipe_list_foreach(&endpoint->conns.rails.all, rail, link) {
		if (may_skip(endpoint, rail, elsewhere))
			continue;
		rail->last_poll = now;
		if (rail->ops->poll(rail, now)) {
			if (rail->attr->leaves_unread && paused)
				gpupipe_rx_pool_catch_up(rx_pool, now);
			rail->last_busy = domain->busy_at = now;
			domain->busy_endpoint = endpoint;
			worked = true;
		}
		elsewhere |= gpupipe_rail_is_link(rail) &&
			     now - rail->last_busy < RECENTLY;
	}
	return worked;
}

static void serve_peer(struct gpupipe_peer *peer)
{
	if (peer->conn.seq.error)
		gpupipe_conn_recover(&peer->conn);
	if (peer->endpoint->rndv.transfers.in_use) {
		gpupipe_chunks_wake(peer->endpoint, peer->rndv.starved);
		gpupipe_chunks_retry(peer);
	}
	if (peer->ops.backlog_count)
		gpupipe_transmit_resume(peer);
	gpupipe_txq_flush(&peer->conn);
}

GPUPIPE_RARE void gpupipe_serve_peers(struct gpupipe_endpoint *endpoint)
{
	uint64_t now = endpoint->domain->now;
	bool retry = now - endpoint->last_retry >= REFUSED_RETRY;
	struct gpupipe_list ready;

	if (retry)
		endpoint->last_retry = now;
	gpupipe_list_init(&ready);
	gpupipe_list_splice(&ready, &endpoint->conns.ready);
	while (!gpupipe_list_empty(&ready)) {
		struct gpupipe_peer *peer = gpupipe_list_pop(
			&ready, struct gpupipe_peer, conn.txq.ready_link);

		if (peer->conn.health.refused &&
		    (peer->conn.health.refused_ticks ||
		     gpupipe_conn_closed(&peer->conn)) &&
		    !retry)
			gpupipe_conn_ready(&peer->conn);
		else
			serve_peer(peer);
	}
}

static GPUPIPE_RARE void pin_receives(struct gpupipe_endpoint *endpoint)
{
	endpoint->receives_pinned = true;
	for (int i = 0; i < GPUPIPE_OP_RX_MAX; i++) {
		if (endpoint->rx.contexts[i].queue)
			gpupipe_multi_pin_all(endpoint->rx.contexts[i].queue,
					      endpoint->conns.rails.gpu);
	}
}

static void move_on(struct gpupipe_endpoint *endpoint)
{
	if (!gpupipe_list_empty(&endpoint->rx.prefetchable))
		gpupipe_unexpected_prefetch(endpoint);
	if (endpoint->conns.rails.gpu && !endpoint->receives_pinned)
		pin_receives(endpoint);
	if (endpoint->rndv.flusher)
		gpupipe_flush_progress(endpoint);
	if (endpoint->rndv.staging_freed) {
		endpoint->rndv.staging_freed = false;
		gpupipe_chunks_wake(endpoint, endpoint->rndv.starved);
	}
	if (!gpupipe_list_empty(&endpoint->conns.ready))
		gpupipe_serve_peers(endpoint);
	if (endpoint->rndv.loopback)
		gpupipe_loopback_start(endpoint->rndv.loopback,
				       endpoint->domain->now);
}

static GPUPIPE_RARE void tick(struct gpupipe_domain *domain)
{
	struct gpupipe_endpoint *endpoint;

	domain->next_tick = domain->now + GPUPIPE_TICK;
	gpupipe_imports_sweep();
	gpupipe_list_foreach(&domain->endpoints, endpoint, link) {
		gpupipe_liveness_tick(&endpoint->conns);
		gpupipe_conns_expire_packets(&endpoint->conns, false);
		gpupipe_chunks_expire(endpoint, false);
		gpupipe_chunks_relieve(endpoint);
		gpupipe_put_query_overdue(endpoint);
		gpupipe_reclaim_sweep(endpoint, SIZE_MAX);
	}
}

/* These wait for running kernels, so they need a moment when none waits for us.
 */
static void tidy_gpu(struct gpupipe_domain *domain)
{
	if (domain->copier->kernel_wanted && gpupipe_device_ops_idle())
		gpupipe_copier_load_kernels(domain->copier);
	if (domain->copier->fences.flag_wanted && gpupipe_device_ops_idle())
		gpupipe_fences_set_flags(&domain->copier->fences,
					 &domain->copier->gpus);
	if (gpupipe_imports_untidy() && !domain->settings.no_cuda &&
	    gpupipe_device_ops_idle())
		gpupipe_imports_trim();
}

static void start_copies(struct gpupipe_domain *domain)
{
	if (domain->now >= domain->gather_until)
		gpupipe_copier_start(domain->copier, COPY_DEPTH);
}

static bool poll_all(struct gpupipe_domain *domain)
{
	struct gpupipe_copier *copier = domain->copier;
	struct gpupipe_endpoint *endpoint;
	bool worked = false;

	if (domain->now >= domain->next_tick)
		tick(domain);
	/* Packets first: a BYE invalidates a copy out of its sender's memory.
	 */
	gpupipe_list_foreach(&domain->endpoints, endpoint, link)
		worked |= poll_rails(endpoint, domain->now);
	if (gpupipe_copier_busy(copier)) {
		if (worked)
			start_copies(domain);
		worked |= gpupipe_copier_poll(copier);
	}
	gpupipe_list_foreach(&domain->endpoints, endpoint, link)
		move_on(endpoint);
	if (gpupipe_copier_busy(copier))
		start_copies(domain);
	return worked;
}

/* Probing a quiet peer must not keep the progress thread from sleeping. */
static bool had_traffic(const struct gpupipe_domain *domain)
{
	const struct gpupipe_endpoint *endpoint;

	gpupipe_list_foreach(&domain->endpoints, endpoint, link) {
		if (endpoint->conns.last_traffic == domain->now)
			return true;
	}
	return false;
}

static GPUPIPE_RARE bool run_hooks(struct gpupipe_domain *domain)
{
	struct gpupipe_hook *hook;
	bool worked = false;

	gpupipe_list_foreach_safe(&domain->hooks, hook, link)
		worked |= hook->run(hook);
	if (!domain->background.polling)
		domain->background.returned_at = gpupipe_now();
	return worked;
}

/* An I/O thread spins on for a while, so this lasts well beyond a trial. */
static void lend_core(struct gpupipe_domain *domain)
{
	struct gpupipe_endpoint *endpoint;

	gpupipe_list_foreach(&domain->endpoints, endpoint, link)
		endpoint->conns.rails.core_lent_until =
			domain->now + 2 * GPUPIPE_BACKGROUND_HOT;
}

/* Other pauses may be our own slow calls, or the scheduler's doing. */
static bool left_after_posting(const struct gpupipe_domain *domain)
{
	uint64_t posted = domain->background.long_post;

	return posted > domain->previous_poll &&
	       domain->now - posted >= GPUPIPE_RECLAIM_PAUSE;
}

/*
 * Work has waited for the application, so the progress thread may be of use.
 * If it then is not, it is roused less and less often, unless the application
 * has posted a transfer and left.
 */
static GPUPIPE_RARE void rouse_thread(struct gpupipe_domain *domain)
{
	struct gpupipe_background *background = &domain->background;

	if (domain->now <
	    (left_after_posting(domain)
		     ? background->useful_at + GPUPIPE_BACKGROUND_HOT
		     : background->next_trial))
		return;
	if (domain->settings.progress_thread)
		lend_core(domain);
	background->trial_backoff = gpupipe_min(2 * background->trial_backoff +
							GPUPIPE_BACKGROUND_HOT,
						TRIAL_BACKOFF_MAX);
	background->next_trial = domain->now + background->trial_backoff;
	gpupipe_background_rouse(background, domain->now);
}

static bool poll_hooks(struct gpupipe_domain *domain, bool with_hooks)
{
	return !gpupipe_list_empty(&domain->hooks) && with_hooks &&
	       run_hooks(domain);
}

/* A collective's polls may each take longer than a pause. */
static bool application_is_away(const struct gpupipe_domain *domain)
{
	return domain->now - domain->application_poll >=
		       GPUPIPE_RECLAIM_PAUSE &&
	       domain->now - domain->background.returned_at >=
		       GPUPIPE_RECLAIM_PAUSE;
}

static bool poll_for_application(struct gpupipe_domain *domain, bool with_hooks)
{
	bool paused = application_is_away(domain);
	bool worked;

	domain->previous_poll = domain->application_poll;
	domain->application_poll = domain->now;
	if (paused)
		gpupipe_reclaim_after_pause(domain, domain->now);
	worked = poll_all(domain);
	worked |= poll_hooks(domain, with_hooks);
	/* Only here may we wait for kernels: the thread could do it at any
	 * moment. */
	tidy_gpu(domain);
	gpupipe_background_count(&domain->background.polls);
	if (paused && worked)
		rouse_thread(domain);
	return worked;
}

static void note_usefulness(struct gpupipe_domain *domain)
{
	struct gpupipe_background *background = &domain->background;

	background->useful_at = domain->now;
	background->trial_backoff = 0;
	background->next_trial = domain->now + GPUPIPE_BACKGROUND_HOT;
	lend_core(domain);
}

static uint64_t unexpected_bytes(const struct gpupipe_domain *domain)
{
	const struct gpupipe_endpoint *endpoint;
	uint64_t bytes = 0;

	gpupipe_list_foreach(&domain->endpoints, endpoint, link)
		bytes += endpoint->conns.stats.unexpected_bytes;
	return bytes;
}

/*
 * Being of use keeps the thread spinning, on a core that an I/O thread may
 * need. Taking an unexpected message, or a turn between two polls, is not worth
 * that.
 */
static GPUPIPE_RARE bool poll_in_background(struct gpupipe_domain *domain,
					    bool with_hooks)
{
	uint64_t unexpected = unexpected_bytes(domain);
	bool worked = poll_all(domain);

	if (!domain->sleeps)
		worked = had_traffic(domain);
	worked |= poll_hooks(domain, with_hooks);
	domain->background.poll_count++;
	if (worked && application_is_away(domain) &&
	    unexpected_bytes(domain) <= unexpected)
		note_usefulness(domain);
	return worked;
}

/* Flattened, as every message passes through here. */
__attribute__((flatten)) bool gpupipe_domain_poll(struct gpupipe_domain *domain,
						  bool with_hooks)
{
	bool worked;

	gpupipe_assert_locked(&domain->lock);
	domain->polls++;
	domain->now = gpupipe_now();
	worked = domain->background.polling
			 ? poll_in_background(domain, with_hooks)
			 : poll_for_application(domain, with_hooks);
	if (worked && domain->sleepers)
		gpupipe_domain_wake(domain);
	if (worked || domain->touched)
		domain->last_work = domain->now;
	domain->touched = false;
	return domain->now - domain->last_work > IDLE_BEFORE_YIELD;
}
