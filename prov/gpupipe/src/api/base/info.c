/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stddef.h>
#include <string.h>

#include "api/base/fid.h"
#include "api/base/info.h"
#include "api/base/limits.h"
#include "rail/ofi/library.h"
#include "util/base.h"

#define MSG_DIRECTIONS (FI_SEND | FI_RECV)
#define RMA_DIRECTIONS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define COMM_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)

#define TX_CAPS                                                                \
	(GPUPIPE_TRANSFER_CAPS | FI_SEND | FI_READ | FI_WRITE | FI_HMEM |      \
	 FI_FENCE | FI_TRIGGER | FI_NAMED_RX_CTX | FI_COLLECTIVE)
#define RX_CAPS                                                                \
	(GPUPIPE_TRANSFER_CAPS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE |  \
	 FI_HMEM | FI_MULTI_RECV | FI_DIRECTED_RECV | FI_SOURCE |              \
	 FI_SOURCE_ERR | FI_RMA_EVENT | FI_TRIGGER | FI_COLLECTIVE)
#define DOMAIN_CAPS (COMM_CAPS | FI_AV_USER_ID)
#define ALL_CAPS (TX_CAPS | RX_CAPS | DOMAIN_CAPS)

/* Granted only by name, since they change what completions report. */
#define OPT_IN_CAPS (FI_SOURCE_ERR | FI_AV_USER_ID)

/* Always granted: they change nothing for an application that ignores them. */
#define FREE_CAPS (FI_MULTI_RECV | FI_FENCE | FI_TRIGGER | COMM_CAPS)

#define DEFAULT_ORDER                                                          \
	(FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |            \
	 FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)
#define ALL_ORDER                                                              \
	(DEFAULT_ORDER | FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS |          \
	 FI_ORDER_WAR | FI_ORDER_WAW | FI_ORDER_WAS | FI_ORDER_SAR |           \
	 FI_ORDER_SAW | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW |                  \
	 FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW)

#define PROTOCOL 0x80006770U /* the top bit marks a provider's own */
#define PROTOCOL_VERSION 1
#define TAG_FORMAT 0xaaaaaaaaaaaaaaaaULL /* 64 fields of one bit */

/* Queues and tables grow on demand, so these only bound what we promise. */
#define QUEUE_SIZE_MAX (1 << 20)
#define OBJECT_COUNT 65536
#define REGION_COUNT (1 << 24)

/* fi_domain_attr as libfabric 2.5 extends it. */
struct domain_attr_2_5 {
	char known[offsetof(struct fi_domain_attr, tclass) + sizeof(uint32_t)];
	size_t max_ep_auth_key;
	uint32_t max_group_id;
	uint64_t max_cntr_value;
	uint64_t max_err_cntr_value;
};

static bool within(const char *what, uint64_t asked, uint64_t limit)
{
	if (asked > limit)
		GPUPIPE_INFO(FI_LOG_CORE, "hints: %s is %zu, above our %zu",
			     what, (size_t) asked, (size_t) limit);
	return asked <= limit;
}

static bool among(const char *what, uint64_t asked, uint64_t offered)
{
	if (asked & ~offered)
		GPUPIPE_INFO(FI_LOG_CORE, "hints: we lack bits %#zx of %s",
			     (size_t) (asked & ~offered), what);
	return !(asked & ~offered);
}

static bool either(const char *what, uint64_t asked, uint64_t offered)
{
	if (asked && asked != offered)
		GPUPIPE_INFO(FI_LOG_CORE, "hints: we lack %s %zu", what,
			     (size_t) asked);
	return !asked || asked == offered;
}

#define WITHIN(field, limit) within(#field, field, limit)
#define AMONG(field, offered) among(#field, field, offered)
#define EITHER(field, offered) either(#field, field, offered)

static bool tx_acceptable(const struct fi_tx_attr *tx)
{
	return AMONG(tx->caps, ALL_CAPS) &&
	       AMONG(tx->op_flags,
		     GPUPIPE_TX_DEFAULT_FLAGS | GPUPIPE_IGNORED_FLAGS) &&
	       AMONG(tx->msg_order, ALL_ORDER) && AMONG(tx->comp_order, 0) &&
	       WITHIN(tx->inject_size, GPUPIPE_OP_INJECT_MAX) &&
	       WITHIN(tx->size, QUEUE_SIZE_MAX) &&
	       WITHIN(tx->iov_limit, GPUPIPE_OP_IOV_MAX) &&
	       WITHIN(tx->rma_iov_limit, GPUPIPE_OP_IOV_MAX);
}

static bool rx_acceptable(const struct fi_rx_attr *rx)
{
	return AMONG(rx->caps, ALL_CAPS) &&
	       AMONG(rx->op_flags,
		     GPUPIPE_RX_DEFAULT_FLAGS | GPUPIPE_IGNORED_FLAGS) &&
	       AMONG(rx->msg_order, ALL_ORDER) && AMONG(rx->comp_order, 0) &&
	       WITHIN(rx->size, QUEUE_SIZE_MAX) &&
	       WITHIN(rx->iov_limit, GPUPIPE_OP_IOV_MAX);
}

static bool ep_acceptable(const struct fi_ep_attr *ep)
{
	return EITHER(ep->type, FI_EP_RDM) && EITHER(ep->protocol, PROTOCOL) &&
	       WITHIN(ep->protocol_version, PROTOCOL_VERSION) &&
	       WITHIN(ep->max_msg_size, GPUPIPE_MAX_MSG_SIZE) &&
	       WITHIN(ep->auth_key_size, 0) &&
	       (ep->tx_ctx_cnt == FI_SHARED_CONTEXT ||
		WITHIN(ep->tx_ctx_cnt, GPUPIPE_OP_RX_MAX)) &&
	       (ep->rx_ctx_cnt == FI_SHARED_CONTEXT ||
		WITHIN(ep->rx_ctx_cnt, GPUPIPE_OP_RX_MAX));
}

static bool mr_mode_acceptable(int mr_mode)
{
	if (mr_mode & GPUPIPE_MR_BASIC)
		return AMONG(mr_mode, GPUPIPE_MR_BASIC);
	if (mr_mode & GPUPIPE_MR_SCALABLE)
		return AMONG(mr_mode, GPUPIPE_MR_SCALABLE);
	return true;
}

static bool domain_acceptable(const struct fi_domain_attr *domain)
{
	return AMONG(domain->caps, DOMAIN_CAPS) &&
	       mr_mode_acceptable(domain->mr_mode) &&
	       WITHIN(domain->threading, FI_THREAD_ENDPOINT) &&
	       WITHIN(domain->data_progress, FI_PROGRESS_MANUAL) &&
	       WITHIN(domain->resource_mgmt, FI_RM_ENABLED) &&
	       WITHIN(domain->av_type, FI_AV_TABLE) &&
	       WITHIN(domain->mr_key_size, sizeof(uint64_t)) &&
	       WITHIN(domain->cq_data_size, sizeof(uint64_t)) &&
	       WITHIN(domain->max_ep_tx_ctx, GPUPIPE_OP_RX_MAX) &&
	       WITHIN(domain->max_ep_rx_ctx, GPUPIPE_OP_RX_MAX) &&
	       WITHIN(domain->cntr_cnt, OBJECT_COUNT) &&
	       WITHIN(domain->mr_iov_limit, 1) &&
	       WITHIN(domain->mr_cnt, REGION_COUNT) &&
	       WITHIN(domain->auth_key_size, 0);
}

bool gpupipe_info_acceptable(const struct fi_info *hints)
{
	return AMONG(hints->caps, ALL_CAPS) &&
	       (!hints->ep_attr || ep_acceptable(hints->ep_attr)) &&
	       (!hints->tx_attr || tx_acceptable(hints->tx_attr)) &&
	       (!hints->rx_attr || rx_acceptable(hints->rx_attr)) &&
	       (!hints->domain_attr || domain_acceptable(hints->domain_attr));
}

int gpupipe_info_check(const struct fi_info *info)
{
	if (!info || !info->fabric_attr || !info->fabric_attr->prov_name ||
	    !info->domain_attr || !info->ep_attr)
		return GPUPIPE_FAIL(FI_EINVAL,
				    "expected an fi_info from fi_getinfo");
	if (!gpupipe_info_acceptable(info))
		return GPUPIPE_FAIL(FI_EINVAL,
				    "the fi_info asks for more than we offer; "
				    "FI_LOG_LEVEL=info says what");
	return 0;
}

static uint64_t or_default(uint64_t asked, uint64_t fallback)
{
	return asked ? asked : fallback;
}

static uint64_t grant_caps(uint64_t asked)
{
	uint64_t caps = asked | FREE_CAPS;

	if (!asked)
		return ALL_CAPS & ~OPT_IN_CAPS;
	if (caps & FI_SOURCE_ERR)
		caps |= FI_SOURCE;
	if (!(caps & (GPUPIPE_TRANSFER_CAPS | FI_COLLECTIVE)))
		caps |= GPUPIPE_TRANSFER_CAPS;
	if ((caps & (FI_MSG | FI_TAGGED)) && !(caps & MSG_DIRECTIONS))
		caps |= MSG_DIRECTIONS;
	if ((caps & (FI_RMA | FI_ATOMIC)) && !(caps & RMA_DIRECTIONS))
		caps |= RMA_DIRECTIONS;
	return caps;
}

/*
 * We require no mode bit, but ask for those that let host RMA go straight to
 * the core: keys of our choosing, and the core's way of addressing.
 */
static int grant_mr_mode(uint32_t version, int accepted, int core_mode)
{
	if (accepted & (GPUPIPE_MR_BASIC | GPUPIPE_MR_SCALABLE))
		return accepted;
	if (version < FI_VERSION(1, 5))
		return GPUPIPE_MR_SCALABLE;
	if (!(accepted & FI_MR_PROV_KEY))
		return 0;
	return FI_MR_PROV_KEY | (accepted & core_mode & FI_MR_VIRT_ADDR);
}

static void fill_contexts(struct fi_info *info, const struct fi_tx_attr *tx,
			  const struct fi_rx_attr *rx)
{
	uint64_t order = DEFAULT_ORDER | tx->msg_order | rx->msg_order;

	*info->tx_attr = (struct fi_tx_attr){
		.caps = (tx->caps ? grant_caps(tx->caps) : info->caps) &
			TX_CAPS,
		.op_flags = tx->op_flags,
		.msg_order = order,
		.inject_size = GPUPIPE_OP_INJECT_MAX,
		.size = or_default(tx->size, GPUPIPE_QUEUE_SIZE),
		.iov_limit = GPUPIPE_OP_IOV_MAX,
		.rma_iov_limit = GPUPIPE_OP_IOV_MAX,
	};
	*info->rx_attr = (struct fi_rx_attr){
		.caps = (rx->caps ? grant_caps(rx->caps) : info->caps) &
			RX_CAPS,
		.op_flags = rx->op_flags,
		.msg_order = order,
		.size = or_default(rx->size, GPUPIPE_QUEUE_SIZE),
		.iov_limit = GPUPIPE_OP_IOV_MAX,
	};
}

static void fill_ep(struct fi_ep_attr *attr, const struct fi_ep_attr *asked)
{
	*attr = (struct fi_ep_attr){
		.type = FI_EP_RDM,
		.protocol = PROTOCOL,
		.protocol_version = PROTOCOL_VERSION,
		.max_msg_size = GPUPIPE_MAX_MSG_SIZE,
		.max_order_raw_size = GPUPIPE_MAX_MSG_SIZE,
		.max_order_war_size = GPUPIPE_MAX_MSG_SIZE,
		.max_order_waw_size = GPUPIPE_MAX_MSG_SIZE,
		.mem_tag_format = or_default(asked->mem_tag_format, TAG_FORMAT),
		.tx_ctx_cnt = or_default(asked->tx_ctx_cnt, 1),
		.rx_ctx_cnt = or_default(asked->rx_ctx_cnt, 1),
	};
}

static void fill_domain(struct fi_domain_attr *attr,
			const struct fi_domain_attr *asked)
{
	*attr = (struct fi_domain_attr){
		.threading = or_default(asked->threading, FI_THREAD_SAFE),
		.control_progress =
			or_default(asked->control_progress, FI_PROGRESS_AUTO),
		.data_progress =
			or_default(asked->data_progress, FI_PROGRESS_MANUAL),
		.resource_mgmt = FI_RM_ENABLED,
		.av_type = asked->av_type,
		.mr_key_size = sizeof(uint64_t),
		.cq_data_size = sizeof(uint64_t),
		.cq_cnt = gpupipe_max(asked->cq_cnt, OBJECT_COUNT),
		.ep_cnt = gpupipe_max(asked->ep_cnt, OBJECT_COUNT),
		.tx_ctx_cnt = GPUPIPE_OP_RX_MAX,
		.rx_ctx_cnt = GPUPIPE_OP_RX_MAX,
		.max_ep_tx_ctx = GPUPIPE_OP_RX_MAX,
		.max_ep_rx_ctx = GPUPIPE_OP_RX_MAX,
		.max_ep_stx_ctx = OBJECT_COUNT,
		.max_ep_srx_ctx = OBJECT_COUNT,
		.cntr_cnt = OBJECT_COUNT,
		.mr_iov_limit = 1,
		.mr_cnt = REGION_COUNT,
	};

	if (fi_version() >= FI_VERSION(2, 5)) {
		struct domain_attr_2_5 *grown = (void *) attr;

		grown->max_cntr_value = UINT64_MAX;
		grown->max_err_cntr_value = UINT64_MAX;
	}
}

#define TAKE(to, from)                                                         \
	do {                                                                   \
		(to) = (from);                                                 \
		(from) = NULL;                                                 \
	} while (0)

static void take_identity(struct fi_info *info, struct fi_info *core)
{
	info->addr_format = core->addr_format;
	info->src_addrlen = core->src_addrlen;
	info->dest_addrlen = core->dest_addrlen;
	TAKE(info->src_addr, core->src_addr);
	TAKE(info->dest_addr, core->dest_addr);
	TAKE(info->domain_attr->name, core->domain_attr->name);
	TAKE(info->fabric_attr->name, core->fabric_attr->name);
	TAKE(info->nic, core->nic);
}

/* Every part of hints is optional; an absent part asks for nothing. */
#define ASKED(hints, part, type)                                               \
	((hints) && (hints)->part ? (hints)->part : &(const struct type){0})

struct fi_info *gpupipe_info_make(uint32_t version, const struct fi_info *hints,
				  struct fi_info *core)
{
	const struct fi_domain_attr *domain =
		ASKED(hints, domain_attr, fi_domain_attr);
	uint64_t comm = (core->caps | core->domain_attr->caps) & COMM_CAPS;
	struct fi_info *info = gpupipe_library_dupinfo(NULL);

	if (!info)
		return NULL;

	if (!strcmp(core->fabric_attr->prov_name, "shm"))
		comm = FI_LOCAL_COMM;
	/* On loopback too, as rxm has it: programs ask for both by habit. */
	if (!strcmp(core->fabric_attr->prov_name, "tcp"))
		comm = COMM_CAPS;
	comm = or_default(comm, COMM_CAPS);
	info->caps = (grant_caps(hints ? hints->caps : 0) & ~COMM_CAPS) | comm;
	fill_contexts(info, ASKED(hints, tx_attr, fi_tx_attr),
		      ASKED(hints, rx_attr, fi_rx_attr));
	fill_ep(info->ep_attr, ASKED(hints, ep_attr, fi_ep_attr));
	fill_domain(info->domain_attr, domain);
	info->caps |= domain->caps & FI_AV_USER_ID;
	info->domain_attr->caps = info->caps & DOMAIN_CAPS;
	info->domain_attr->mr_mode = grant_mr_mode(version, domain->mr_mode,
						   core->domain_attr->mr_mode);
	take_identity(info, core);
	return info;
}
