/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rail/ofi/quirks.h"
#include "rail/ofi/variable.h"
#include "util/log.h"

/* Domain controls of fi_cxi_ext.h. */
#define CXI_SET_OPTIMIZED_MRS (-(0xccc << 16) + 5)
#define CXI_SET_PROV_KEY_CACHE (-(0xccc << 16) + 7)

/* What the records of one eager message add to its payload. */
#define HEADERS 48
#define EAGER_MAX (128 * GPUPIPE_KIB)
/* Room for 64 KiB and the headers. Longer messages gain by a rendezvous. */
#define SOCKET_PACKET (64 * GPUPIPE_KIB + 576)
#define INTRA_NODE_EAGER_MAX (32 * GPUPIPE_KIB)

/* No packet of ours is longer. */
static const char rxm_eager_limit[] = "FI_OFI_RXM_EAGER_LIMIT=131648";
static const char rxm_small_buffers[] = "FI_OFI_RXM_BUFFER_SIZE=1024";
static const char rxm_few_buffers[] = "FI_OFI_RXM_MSG_RX_SIZE=1024";

/* Over tcp, that is. Later versions copy each packet out of rxm's buffers. */
static bool rxm_lands_in_place(void)
{
	return fi_version() < FI_VERSION(1, 18) &&
	       !getenv("FI_OFI_RXM_ENABLE_DYN_RBUF") &&
	       !getenv("FI_OFI_RXM_ENABLE_DIRECT_SEND");
}

/*
 * rxm clears 80 MiB of buffers for each endpoint, which then carry only its
 * headers. It reads their size once, so this affects all of the process.
 */
void gpupipe_quirks_load(void)
{
	const char *filter = getenv("FI_PROVIDER");

	if (!rxm_lands_in_place() || !filter || strpbrk(filter, ",^") ||
	    !strcasestr(filter, GPUPIPE_NAME) || !strcasestr(filter, "tcp"))
		return;
	gpupipe_variable_lend(rxm_small_buffers);
	gpupipe_variable_lend(rxm_few_buffers);
}

void gpupipe_quirks_loaded(void)
{
	gpupipe_variable_take_back(rxm_few_buffers);
	gpupipe_variable_take_back(rxm_small_buffers);
}

static bool core_is(const struct fi_info *info, const char *name)
{
	const char *core = info->fabric_attr->prov_name;
	size_t len = strlen(name);

	return !strncmp(core, name, len) && (!core[len] || core[len] == ';');
}

/* What rxm sends in one piece. No call tells, so we read its setting. */
static size_t rxm_buffer_size(void)
{
	const char *text = getenv("FI_OFI_RXM_BUFFER_SIZE");
	size_t size = text ? strtoull(text, NULL, 0) : 0;

	return gpupipe_min(gpupipe_max(size, 16 * GPUPIPE_KIB),
			   65 * GPUPIPE_KIB);
}

static enum gpupipe_core_kind kind_of(const struct fi_info *info, bool does_dma)
{
	if (core_is(info, "shm"))
		return GPUPIPE_CORE_SHM;
	if (core_is(info, "tcp") || core_is(info, "net"))
		return GPUPIPE_CORE_TCP;
	if (core_is(info, "cxi") || info->ep_attr->protocol == FI_PROTO_CXI)
		return GPUPIPE_CORE_CXI;
	/* No other core that rxm runs over does DMA. */
	return does_dma && info->ep_attr->protocol == FI_PROTO_RXM
		       ? GPUPIPE_CORE_VERBS
		       : GPUPIPE_CORE_OTHER;
}

/*
 * No attribute gives these sizes; they are the cores' defaults. rxm 2.0 to 2.6
 * crashes if a connection ends between two segments of a message.
 */
static void describe_sizes(struct gpupipe_core_domain *core, bool rxm)
{
	struct gpupipe_rail_attr *attr = &core->attr;
	bool segments_crash = rxm && fi_version() >= FI_VERSION(2, 0) &&
			      fi_version() < FI_VERSION(2, 7);
	size_t packet = rxm ? rxm_buffer_size() : 16 * GPUPIPE_KIB;
	size_t without_handshake = EAGER_MAX;

	attr->inject_size = core->info->tx_attr->inject_size;
	attr->tx_size = core->info->tx_attr->size;
	attr->rx_size = core->info->rx_attr->size;
	attr->max_msg_size = gpupipe_min(core->info->ep_attr->max_msg_size,
					 1024 * GPUPIPE_MIB);
	if (attr->intra_node)
		packet = without_handshake = attr->inject_size;
	else if (attr->sockets && (!rxm || core->lands_in_place))
		packet = without_handshake = SOCKET_PACKET;
	else if (core->kind == GPUPIPE_CORE_CXI || attr->sockets ||
		 segments_crash)
		without_handshake = packet;

	attr->packet_size = gpupipe_min(packet, attr->max_msg_size / 2);
	attr->eager_device = attr->packet_size - HEADERS;
	attr->eager_host = without_handshake - HEADERS;
	attr->eager_max = attr->intra_node ? INTRA_NODE_EAGER_MAX : EAGER_MAX;
	if (segments_crash)
		attr->eager_max = attr->eager_device;
}

void gpupipe_quirks_describe(struct gpupipe_core_domain *core)
{
	const struct fi_info *info = core->info;
	struct gpupipe_rail_attr *attr = &core->attr;
	uint64_t tag_format = info->ep_attr->mem_tag_format;
	int mr_mode = info->domain_attr->mr_mode;
	bool dma = !core_is(info, "sockets") && !core_is(info, "udp");
	bool verbs, rxm = strstr(info->fabric_attr->prov_name, "ofi_rxm");

	core->kind = kind_of(info, dma);
	verbs = core->kind == GPUPIPE_CORE_VERBS;
	attr->intra_node = core->kind == GPUPIPE_CORE_SHM;
	attr->sockets = core->kind == GPUPIPE_CORE_TCP;
	attr->connection_credits = verbs;
	attr->does_dma = dma && !attr->intra_node && !attr->sockets;
	if (!attr->does_dma)
		attr->idle_poll_ns = (attr->intra_node ? 4 : 20) * GPUPIPE_USEC;
	attr->has_rma = info->caps & FI_RMA;
	/* Before 1.18, closing rxm over tcp in the middle of a read crashes. */
	attr->reads = attr->has_rma && !(attr->sockets && rxm &&
					 fi_version() < FI_VERSION(1, 18));
	/* cxi, the core with FI_MR_ENDPOINT, has CQ data for messages only. */
	attr->reports_writes = attr->has_rma &&
			       info->domain_attr->cq_data_size >= 4 &&
			       !(mr_mode & FI_MR_ENDPOINT);
	attr->reports_by_message = attr->reports_writes && verbs;
	attr->needs_local_mr = mr_mode & FI_MR_LOCAL;
	attr->gathers = !attr->needs_local_mr && !attr->intra_node &&
			info->tx_attr->iov_limit >= 2;
	attr->takes_dmabuf = verbs && fi_version() >= FI_VERSION(1, 20);
	attr->maps_one_allocation = core->kind == GPUPIPE_CORE_CXI;
	attr->leaves_unread = attr->sockets && !rxm;
	core->reports_apart = attr->sockets && rxm;
	core->lands_in_place = attr->sockets && rxm && rxm_lands_in_place();
	core->tag_mask =
		tag_format ? ~0ULL >> __builtin_clzll(tag_format) : ~0ULL;
	describe_sizes(core, rxm || verbs);
}

/*
 * In libfabric 1.17 to 2.6, rxm reposts a closed connection's unread buffers
 * on the endpoint that it has just freed, unless it has a shared receive queue.
 * It takes one if "tcp" occurs in the provider's name, even as an exclusion.
 * That spares us setenv(), and FI_OFI_RXM_USE_SRX still has the last word.
 */
static int open_domain(struct gpupipe_core_domain *core)
{
	struct fi_fabric_attr *attr = core->info->fabric_attr;
	char *name = attr->prov_name;
	int ret;

	if (core->kind == GPUPIPE_CORE_VERBS) {
		snprintf(core->srq_name, sizeof(core->srq_name), "%s;^tcp",
			 name);
		attr->prov_name = core->srq_name;
		ret = fi_domain(core->fabric, core->info, &core->domain, NULL);
		attr->prov_name = name;
		if (ret != -FI_ENODATA)
			return ret;
		/* The device has no such queue, or none so deep. */
		core->srq_name[0] = '\0';
	}
	return fi_domain(core->fabric, core->info, &core->domain, NULL);
}

/*
 * A cached key of cxi opens all mapped memory to reads and writes, for good.
 * Ours last for one transfer, and an optimized one takes system calls to make.
 */
static void make_keys_exact(struct gpupipe_core_domain *core)
{
	bool off = false;

	if (!getenv("FI_CXI_PROV_KEY_CACHE") &&
	    !fi_control(&core->domain->fid, CXI_SET_PROV_KEY_CACHE, &off) &&
	    !getenv("FI_CXI_OPTIMIZED_MRS"))
		fi_control(&core->domain->fid, CXI_SET_OPTIMIZED_MRS, &off);
}

int gpupipe_quirks_domain(struct gpupipe_core_domain *core)
{
	int ret = open_domain(core);

	if (!ret && core->kind == GPUPIPE_CORE_CXI)
		make_keys_exact(core);
	return ret;
}

/* shm handles these by removing its segments, even if the process goes on. */
static const int shm_signals[] = {SIGBUS, SIGSEGV, SIGTERM, SIGINT};
#define SHM_SIGNALS (sizeof(shm_signals) / sizeof(*shm_signals))

/* Without this, rxm starts a rendezvous of its own past 16 KiB. */
static int open_endpoint(struct gpupipe_core_domain *core, struct fi_info *info,
			 struct fid_ep **ep)
{
	int ret = core->lands_in_place ? gpupipe_variable_lend(rxm_eager_limit)
				       : 0;

	if (ret)
		return ret;
	ret = fi_endpoint(core->domain, info, ep, NULL);
	gpupipe_variable_take_back(rxm_eager_limit);
	return ret;
}

int gpupipe_quirks_endpoint(struct gpupipe_core_domain *core,
			    struct fi_info *info, struct fid_ep **ep)
{
	size_t count = core->kind == GPUPIPE_CORE_SHM ? SHM_SIGNALS : 0;
	char *name = info->fabric_attr->prov_name;
	struct sigaction saved[SHM_SIGNALS];
	int ret;

	for (size_t i = 0; i < count; i++)
		sigaction(shm_signals[i], NULL, &saved[i]);
	if (core->srq_name[0])
		info->fabric_attr->prov_name = core->srq_name;
	ret = open_endpoint(core, info, ep);
	info->fabric_attr->prov_name = name;
	for (size_t i = 0; i < count; i++)
		sigaction(shm_signals[i], &saved[i], NULL);
	return ret;
}
