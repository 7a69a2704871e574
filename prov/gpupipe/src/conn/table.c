/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "conn/table.h"
#include "conn/liveness.h"
#include "conn/rails.h"
#include "conn/receive.h"
#include "conn/reorder.h"
#include "conn/reset.h"
#include "conn/route.h"
#include "conn/rx_pool.h"
#include "conn/send.h"
#include "rail/ofi/discover.h"
#include "rail/ofi/ofi.h"
#include "rail/ofi/shm_names.h"
#include "rail/shm/shm.h"
#include "util/log.h"

/* The link rails, in order of preference. */
static const struct gpupipe_rail_ops *const link_rails[] = {
	&gpupipe_shm_ops,
};

static void on_write(struct gpupipe_rail *rail, uint32_t label)
{
	const struct gpupipe_conn_table *table = rail->owner;

	table->events->on_write(rail, label);
}

static const struct gpupipe_rail_events rail_events = {
	.on_write = on_write,
	.on_packet = gpupipe_receive_from_link,
	.on_hangup = gpupipe_conn_hangup,
};

int gpupipe_conns_open(struct gpupipe_conn_table *table,
		       const struct fi_info *info)
{
	struct fi_info *core;
	int ret = gpupipe_core_info(info, 0, &core);

	if (ret)
		return ret;
	table->rail_events = &rail_events;
	table->instance = gpupipe_random() | 1;
	table->now = table->addressed_at = gpupipe_now();
	table->rails.stripes = 1;
	gpupipe_identity_get(&table->identity);
	gpupipe_list_init(&table->ready);
	gpupipe_list_init(&table->watched);
	gpupipe_list_init(&table->quarantine);
	gpupipe_list_init(&table->rails.all);
	gpupipe_packets_init(&table->packets);
	gpupipe_retained_cache_init(&table->retained);
	ret = gpupipe_ofi_open(table->core, core, &table->rails.at[0]);
	fi_freeinfo(core);
	return ret;
}

/* Over the shm core, a listener also shows peers that we are still open. */
static void listen_on(struct gpupipe_conn_table *table,
		      const struct gpupipe_rail_ops *ops)
{
	size_t limit = gpupipe_allows_local(table->settings)
			       ? table->settings->mailboxes
			       : 0;
	char address[GPUPIPE_ADDR_MAX];
	size_t len = gpupipe_av_canonical(table->av, table->name,
					  table->name_len, address);
	struct gpupipe_link_name name =
		gpupipe_route_name(table, address, len, &table->instance);
	struct gpupipe_rail *rail;
	int ret;

	if (!limit && !table->core->attr.intra_node)
		return;
	ret = ops->listen(&name, limit, &rail);
	if (!ret) {
		gpupipe_rails_adopt(table, rail);
		return;
	}
	table->stats.fallbacks[GPUPIPE_FALLBACK_LOCAL_RAIL]++;
	GPUPIPE_WARN_ONCE(FI_LOG_EP_CTRL,
			  "cannot listen for peers on this host (%s), so they "
			  "go through the core",
			  fi_strerror(-ret));
}

int gpupipe_conns_enable(struct gpupipe_conn_table *table,
			 struct gpupipe_av *av, struct gpupipe_fd_set *wait_fds,
			 bool want_wait_fds)
{
	struct gpupipe_rail *rail = table->rails.at[0];
	int ret = table->rx_pool ? -FI_EOPBADSTATE
				 : rail->ops->enable(rail, want_wait_fds);

	table->name_len = sizeof(table->name);
	if (ret ||
	    (ret = gpupipe_rx_pool_open(table, gpupipe_receive_from_core)) ||
	    (ret = rail->ops->getname(rail, table->name, &table->name_len)))
		return ret;
	table->av = av;
	table->rails.wait_fds = wait_fds;
	table->rails.want_wait_fds = want_wait_fds;
	gpupipe_rails_adopt(table, rail);
	for (size_t i = 0; i < sizeof(link_rails) / sizeof(void *); i++)
		listen_on(table, link_rails[i]);
	for (fi_addr_t addr = 0; addr < av->end; addr++)
		gpupipe_conns_inserted(table, addr);
	return 0;
}

/* If this fails, first contact tries again, and reports it. */
void gpupipe_conns_inserted(struct gpupipe_conn_table *table, fi_addr_t addr)
{
	struct gpupipe_conn *conn;
	fi_addr_t core_addr;
	const void *name;
	size_t len;

	if (!gpupipe_shm_core_must_map_first(table->core))
		return;
	name = gpupipe_av_lookup(table->av, addr, &len);
	if (name && gpupipe_shm_core_reachable(name, len) &&
	    !gpupipe_conn_insert(table, addr, &conn))
		gpupipe_route_address(conn, 0, 0, &core_addr);
}

/* If nothing is under way, our next packets suit a new endpoint there too. */
void gpupipe_conns_removed(struct gpupipe_conn *conn, fi_addr_t addr, bool idle)
{
	if (addr < conn->table->addr_capacity)
		conn->table->by_addr[addr] = NULL;
	if (!idle || conn->seq.state != GPUPIPE_CONN_ESTABLISHED)
		return;
	conn->seq.state = GPUPIPE_CONN_HANDSHAKE;
	conn->seq.first = conn->seq.tx;
	conn->route.sought = false;
}

void gpupipe_conns_begin_close(struct gpupipe_conn_table *table)
{
	struct gpupipe_rail *rail;

	table->closing = true;
	gpupipe_list_foreach(&table->rails.all, rail, link) {
		if (rail->ops->stop_accepting)
			rail->ops->stop_accepting(rail);
	}
}

/* The link rails go last, since closing the core may still report packets. */
void gpupipe_conns_close(struct gpupipe_conn_table *table)
{
	struct gpupipe_rail *rail;

	if (!table->av)
		gpupipe_list_append(&table->rails.all,
				    &table->rails.at[0]->link);
	gpupipe_list_foreach(&table->rails.all, rail, link) {
		if (rail->watched)
			gpupipe_fd_set_remove(table->rails.wait_fds,
					      rail->wait_fd);
		if (!gpupipe_rail_is_link(rail))
			rail->ops->close(rail);
	}
	for (size_t i = 0; i < table->count; i++) {
		struct gpupipe_conn *conn = table->by_id[i];

		conn->health.state = GPUPIPE_PEER_CLOSED;
		gpupipe_route_disconnect(conn);
		gpupipe_conn_drop_stream(conn, -FI_ECANCELED);
		gpupipe_reorder_drop(conn);
		gpupipe_liveness_cancel_probe(conn);
	}
	gpupipe_list_foreach(&table->rails.all, rail, link) {
		if (gpupipe_rail_is_link(rail))
			rail->ops->close(rail);
	}
	gpupipe_conns_expire_packets(table, true);
}

void gpupipe_conns_free(struct gpupipe_conn_table *table)
{
	struct gpupipe_rail *rail;

	gpupipe_packets_cleanup(&table->packets);
	gpupipe_retained_cache_cleanup(&table->retained);
	if (table->rx_pool)
		gpupipe_rx_pool_close(table->rx_pool);
	gpupipe_list_foreach_safe(&table->rails.all, rail, link)
		rail->ops->free(rail);
	HASH_CLEAR(hh, table->by_name);
	for (size_t i = 0; i < table->count; i++) {
		gpupipe_route_forget(table->by_id[i]);
		free(table->by_id[i]);
	}
	free(table->by_id);
	free(table->by_addr);
}
