/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <unistd.h>

#include "engine/endpoint.h"
#include "conn/drain.h"
#include "conn/table.h"
#include "engine/no_cuda.h"
#include "engine/peer.h"
#include "engine/reclaim.h"
#include "engine/report.h"
#include "mem/loopback.h"
#include "msg/multi_recv.h"
#include "msg/unexpected.h"
#include "rndv/chunk.h"
#include "rndv/flush.h"

static void init(struct gpupipe_endpoint *endpoint)
{
	const struct gpupipe_settings *settings = gpupipe_settings_of(endpoint);
	struct gpupipe_endpoint_rndv *rndv = &endpoint->rndv;
	struct gpupipe_endpoint_rx *rx = &endpoint->rx;

	gpupipe_list_init(&endpoint->link);
	gpupipe_list_init(&rx->throttled);
	gpupipe_list_init(&rx->parked);
	gpupipe_list_init(&rx->prefetchable);
	gpupipe_pool_init(&rx->messages, sizeof(struct gpupipe_message) +
						 GPUPIPE_MESSAGE_POOLED_BODY);
	gpupipe_list_init(&rndv->quarantine);
	for (int i = 0; i < GPUPIPE_RESERVES; i++) {
		gpupipe_list_init(&rndv->starved[i]);
		gpupipe_staging_init(&rndv->staging[i], i,
				     settings->staging_size,
				     gpupipe_allows_local(settings));
	}
	gpupipe_pool_init(&rndv->transfers, sizeof(struct gpupipe_rndv));
	gpupipe_pool_init(&rndv->chunks, sizeof(struct gpupipe_chunk));
	gpupipe_regcache_init(&rndv->regcache);
	gpupipe_exports_init(&rndv->exports, gpupipe_reclaim_revoke);
}

/* No message of a collective is urgent unless we are polling for it. */
static bool is_for_collectives_alone(const struct fi_info *info)
{
	return (info->caps & FI_COLLECTIVE) &&
	       !(info->caps & GPUPIPE_TRANSFER_CAPS);
}

int gpupipe_endpoint_open(struct gpupipe_domain *domain,
			  const struct fi_info *info,
			  struct gpupipe_endpoint **opened)
{
	struct gpupipe_endpoint *endpoint = calloc(1, sizeof(*endpoint));
	int ret;

	if (!endpoint)
		return -FI_ENOMEM;
	if (domain->background.automatic && !is_for_collectives_alone(info))
		domain->sleeps = true;
	endpoint->domain = domain;
	endpoint->conns.events = &gpupipe_peer_events;
	endpoint->conns.settings = &domain->settings;
	endpoint->conns.core = domain->core;
	init(endpoint);
	ret = gpupipe_conns_open(&endpoint->conns, info);
	endpoint->named_at = gpupipe_coarse_now();
	if (ret)
		free(endpoint);
	else
		*opened = endpoint;
	return ret;
}

/*
 * Waits out the current step of the coarse clock. Neighbours check a link once
 * in each step, so by then they have seen an earlier endpoint here close.
 */
int gpupipe_endpoint_enable(struct gpupipe_endpoint *endpoint,
			    struct gpupipe_av *av)
{
	struct gpupipe_domain *domain = endpoint->domain;
	int ret = gpupipe_conns_enable(&endpoint->conns, av, &domain->fds,
				       domain->sleeps);

	if (!ret && domain->settings.no_cuda)
		ret = gpupipe_no_cuda_enable(endpoint);
	if (ret)
		return ret;
	while (gpupipe_coarse_now() == endpoint->named_at)
		gpupipe_lock_yield(&domain->lock);
	gpupipe_list_append(&domain->endpoints, &endpoint->link);
	gpupipe_report_start(endpoint);
	return 0;
}

static void for_each_peer(struct gpupipe_endpoint *endpoint,
			  void (*act)(struct gpupipe_peer *))
{
	for (size_t i = 0; i < endpoint->conns.count; i++)
		act(gpupipe_peer_of(endpoint->conns.by_id[i]));
}

static void cancel_operations(struct gpupipe_peer *peer)
{
	gpupipe_peer_end_operations(peer, -FI_ECANCELED);
	gpupipe_peer_fail_receives(peer, 0);
}

static void drain(struct gpupipe_endpoint *endpoint)
{
	struct gpupipe_drain state = {0};

	do {
		if (gpupipe_domain_progress(endpoint->domain))
			gpupipe_lock_yield(&endpoint->domain->lock);
	} while (gpupipe_drain_step(&endpoint->conns, &state));
}

/* Afterwards neither the core nor the GPU has anything of ours. */
static void quiesce(struct gpupipe_endpoint *endpoint)
{
	struct gpupipe_copier *copier = endpoint->domain->copier;

	gpupipe_conns_begin_close(&endpoint->conns);
	for_each_peer(endpoint, cancel_operations);
	if (endpoint->conns.av)
		drain(endpoint);
	gpupipe_list_remove(&endpoint->link);
	gpupipe_copier_wait(copier, NULL);
	if (endpoint->rndv.loopback)
		gpupipe_loopback_wait(endpoint->rndv.loopback);
	gpupipe_conns_close(&endpoint->conns);
	if (endpoint->rndv.loopback)
		gpupipe_loopback_close(endpoint->rndv.loopback);
	gpupipe_flush_cleanup(endpoint);
	gpupipe_chunks_expire(endpoint, true);
	gpupipe_copier_wait(copier, NULL);
	for_each_peer(endpoint, gpupipe_unexpected_drop);
}

void gpupipe_endpoint_close(struct gpupipe_endpoint *endpoint)
{
	struct gpupipe_endpoint_rndv *rndv = &endpoint->rndv;

	/* A forked child shares its parent's connections, and must not end
	 * them. */
	if (endpoint->conns.identity.pid != (uint32_t) getpid()) {
		gpupipe_list_remove(&endpoint->link);
		return;
	}
	quiesce(endpoint);
	if (!gpupipe_settings_of(endpoint)->no_cuda)
		gpupipe_imports_flush();
	if (endpoint->conns.av)
		gpupipe_report_end(endpoint);

	gpupipe_exports_cleanup(&rndv->exports);
	gpupipe_regcache_cleanup(&rndv->regcache);
	for (int i = 0; i < GPUPIPE_RESERVES; i++)
		gpupipe_staging_cleanup(&rndv->staging[i]);
	gpupipe_conns_free(&endpoint->conns);
	gpupipe_pool_cleanup(&endpoint->rx.messages);
	gpupipe_pool_cleanup(&rndv->transfers);
	gpupipe_pool_cleanup(&rndv->chunks);
	free(endpoint);
}

int gpupipe_endpoint_getname(struct gpupipe_endpoint *endpoint, void *addr,
			     size_t *len)
{
	struct gpupipe_rail *rail = endpoint->conns.rails.at[0];

	return rail->ops->getname(rail, addr, len);
}

int gpupipe_endpoint_setname(struct gpupipe_endpoint *endpoint, void *addr,
			     size_t len)
{
	struct gpupipe_rail *rail = endpoint->conns.rails.at[0];
	uint64_t now = gpupipe_now();
	int ret = endpoint->conns.av ? -FI_EOPBADSTATE
				     : rail->ops->setname(rail, addr, len);

	if (!ret)
		endpoint->conns.addressed_at = now;
	endpoint->named_at = gpupipe_coarse_now();
	return ret;
}

int gpupipe_endpoint_attach(struct gpupipe_endpoint *endpoint,
			    unsigned int rx_index, struct gpupipe_queue *queue,
			    const struct gpupipe_binding *binding)
{
	if (rx_index > GPUPIPE_OP_RX_COLLECTIVES)
		return -FI_EINVAL;
	endpoint->rx.contexts[rx_index] =
		(struct gpupipe_rx_context){queue, binding};
	if (queue && endpoint->conns.rails.gpu)
		gpupipe_multi_pin_all(queue, endpoint->conns.rails.gpu);
	gpupipe_unexpected_unpark(endpoint);
	gpupipe_domain_touch(endpoint->domain);
	return 0;
}

void gpupipe_endpoint_forget(struct gpupipe_endpoint *endpoint,
			     const struct gpupipe_binding *binding)
{
	const struct gpupipe_pool *requests = &endpoint->domain->requests;

	for (uint32_t i = 0; i < requests->count; i++) {
		struct gpupipe_request *request = gpupipe_pool_at(requests, i);

		if (request && request->binding == binding)
			request->binding = NULL;
	}
}

int gpupipe_endpoint_flush(struct gpupipe_endpoint *endpoint)
{
	return gpupipe_flush_all(endpoint);
}

void gpupipe_endpoint_address_added(struct gpupipe_endpoint *endpoint,
				    fi_addr_t addr)
{
	struct gpupipe_conn *conn = gpupipe_conn_find(&endpoint->conns, addr);

	if (conn && conn->addr != addr) {
		gpupipe_unexpected_readdress(gpupipe_peer_of(conn), addr);
		gpupipe_domain_touch(endpoint->domain);
	}
	gpupipe_conns_inserted(&endpoint->conns, addr);
}

void gpupipe_endpoint_address_removed(struct gpupipe_endpoint *endpoint,
				      fi_addr_t addr)
{
	struct gpupipe_conn *conn = gpupipe_conn_find(&endpoint->conns, addr);
	struct gpupipe_peer *peer = gpupipe_peer_of(conn);

	if (!conn)
		return;
	gpupipe_peer_fail_receives(peer, 0);
	gpupipe_unexpected_readdress(peer, FI_ADDR_NOTAVAIL);
	gpupipe_conns_removed(conn, addr,
			      gpupipe_list_empty(&peer->ops.requests));
}

/*
 * A peek makes progress itself: reading a CQ that has entries does not. One
 * that must not see past the last match makes it afterwards.
 */
static ssize_t peek(struct gpupipe_queue *queue,
		    const struct gpupipe_binding *binding,
		    const struct gpupipe_op *op)
{
	bool stops = gpupipe_peek_stops(queue, op);
	int ret;

	if (!stops)
		gpupipe_domain_progress(queue->domain);
	ret = gpupipe_peek(queue, binding, op, stops);
	if (stops)
		gpupipe_domain_progress(queue->domain);
	return ret;
}

ssize_t gpupipe_post_receive(struct gpupipe_queue *queue,
			     struct gpupipe_endpoint *endpoint,
			     const struct gpupipe_binding *binding,
			     const struct gpupipe_op *op)
{
	return op->flags & FI_PEEK
		       ? peek(queue, binding, op)
		       : gpupipe_receive_post(queue, endpoint, binding, op);
}
