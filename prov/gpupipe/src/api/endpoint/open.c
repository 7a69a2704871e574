/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Opening each class of endpoint and context. */

#include <stdlib.h>

#include "api/base/info.h"
#include "api/collective/ops.h"
#include "api/endpoint/endpoint.h"
#include "api/transfer/ops.h"
#include "rail/ofi/library.h"

/* The arguments for a new endpoint. Its class decides which ones apply. */
struct request {
	size_t fclass;
	const struct fi_info *info;
	struct gpupipe_ep *parent;
	int index;
	const struct fi_tx_attr *tx;
	const struct fi_rx_attr *rx;
	void *context;
};

static int init_tx(struct gpupipe_ep *ep, const struct fi_tx_attr *attr,
		   const struct fi_info *info)
{
	ep->tx.order = info->tx_attr ? info->tx_attr->msg_order : 0;
	attr = attr ? attr : info->tx_attr;
	if (!attr)
		return 0;

	ep->tx.order |= attr->msg_order;
	return gpupipe_handle_set_flags(&ep->handle, FI_TRANSMIT,
					attr->op_flags);
}

static int init_rx(struct gpupipe_ep *ep, const struct fi_rx_attr *attr,
		   const struct fi_info *info)
{
	uint64_t caps;

	attr = attr ? attr : info->rx_attr;
	caps = info->caps | (attr ? attr->caps : 0);
	ep->directed = caps & FI_DIRECTED_RECV;
	ep->rx.reports_strangers = caps & FI_SOURCE_ERR;
	if (!attr)
		return 0;
	return gpupipe_handle_set_flags(&ep->handle, FI_RECV, attr->op_flags);
}

static int join_parent(struct gpupipe_ep *ep, const struct request *request)
{
	struct gpupipe_ep *parent = request->parent;
	const struct fi_ep_attr *attr = parent->info->ep_attr;
	bool tx = request->fclass == FI_CLASS_TX_CTX;
	uint64_t *taken = tx ? &parent->tx_contexts : &parent->rx_contexts;
	size_t count = tx ? attr->tx_ctx_cnt : attr->rx_ctx_cnt;
	size_t index = (size_t) request->index;

	if (index >= GPUPIPE_OP_RX_MAX || (index && index >= count))
		return GPUPIPE_FAIL(FI_EINVAL,
				    "no context %d: the endpoint has %zu",
				    request->index, count);
	if (*taken >> index & 1)
		return GPUPIPE_FAIL(FI_EBUSY, "context %zu is open already",
				    index);

	*taken |= 1ULL << index;
	ep->index = (unsigned int) index;
	ep->parent = parent;
	parent->users++;
	return gpupipe_ep_open_endpoint(ep);
}

/* Whether it may come to use the endpoint of a shared transmit context. */
static bool is_transmit_only(const struct fi_info *info)
{
	return info->ep_attr->tx_ctx_cnt == FI_SHARED_CONTEXT &&
	       !info->ep_attr->rx_ctx_cnt && info->caps &&
	       !(info->caps & (FI_MSG | FI_TAGGED | FI_COLLECTIVE));
}

static int init(struct gpupipe_ep *ep, const struct request *request)
{
	size_t fclass = request->fclass;
	bool plain = fclass == FI_CLASS_EP;
	bool tx = plain || fclass == FI_CLASS_TX_CTX ||
		  fclass == FI_CLASS_STX_CTX;
	bool rx = plain || fclass == FI_CLASS_RX_CTX ||
		  fclass == FI_CLASS_SRX_CTX;
	int ret = request->parent ? join_parent(ep, request) : 0;

	if (plain || fclass == FI_CLASS_SEP) {
		ep->info = gpupipe_library_dupinfo(request->info);
		ret = ep->info ? 0 : -FI_ENOMEM;
	}
	if (!ret && tx)
		ret = init_tx(ep, request->tx, request->info);
	if (!ret && rx)
		ret = init_rx(ep, request->rx, request->info);
	if (ret || (plain && is_transmit_only(request->info)))
		return ret;

	if (rx)
		ret = gpupipe_queue_open(ep->domain->engine, &ep->queue);
	if (!ret && ep->info)
		ret = gpupipe_ep_open_endpoint(ep);
	/* Applications post to a shared context without enabling it. */
	ep->receives = fclass == FI_CLASS_SRX_CTX;
	return ret;
}

static int open_any(struct fid_domain *domain_fid,
		    const struct request *request, struct fid_ep **fid)
{
	struct gpupipe_api_domain *domain = (void *) domain_fid;
	struct gpupipe_ep *ep = calloc(1, sizeof(*ep));
	int ret;

	if (!ep)
		return -FI_ENOMEM;

	ep->handle.fid = (struct fid_ep){
		.fid = {request->fclass, request->context, &gpupipe_ep_fid_ops},
		.ops = &gpupipe_ep_ops,
		.cm = &gpupipe_cm_ops,
		.msg = &gpupipe_msg_ops,
		.rma = &gpupipe_rma_ops,
		.tagged = &gpupipe_tagged_ops,
		.atomic = &gpupipe_atomic_ops,
		.collective = &gpupipe_collective_ops,
	};
	ep->handle.ep = ep;
	gpupipe_list_init(&ep->streams);
	gpupipe_list_init(&ep->groups);
	ep->domain = domain;
	domain->users++;

	gpupipe_api_lock(domain);
	ret = init(ep, request);
	if (ret) {
		gpupipe_ep_free(ep);
	} else {
		gpupipe_ep_count(ep, 1);
		*fid = &ep->handle.fid;
	}
	gpupipe_api_unlock(domain);
	return ret;
}

int gpupipe_ep_open(struct fid_domain *domain, struct fi_info *info,
		    struct fid_ep **fid, void *context)
{
	struct request request = {FI_CLASS_EP, info, .context = context};
	int ret = gpupipe_info_check(info);

	return ret ? ret : open_any(domain, &request, fid);
}

int gpupipe_scalable_open(struct fid_domain *domain, struct fi_info *info,
			  struct fid_ep **fid, void *context)
{
	struct request request = {FI_CLASS_SEP, info, .context = context};
	int ret = gpupipe_info_check(info);

	return ret ? ret : open_any(domain, &request, fid);
}

static int open_context(struct fid_ep *scalable, struct request *request,
			struct fid_ep **fid)
{
	request->parent = gpupipe_ep_of(&scalable->fid);
	if (gpupipe_ep_class(request->parent) != FI_CLASS_SEP)
		return GPUPIPE_FAIL(FI_ENOSYS,
				    "only a scalable endpoint has contexts");

	request->info = request->parent->info;
	return open_any(&request->parent->domain->fid, request, fid);
}

int gpupipe_tx_context_open(struct fid_ep *scalable, int index,
			    struct fi_tx_attr *attr, struct fid_ep **fid,
			    void *context)
{
	struct request request = {FI_CLASS_TX_CTX, .index = index, .tx = attr,
				  .context = context};

	return open_context(scalable, &request, fid);
}

int gpupipe_rx_context_open(struct fid_ep *scalable, int index,
			    struct fi_rx_attr *attr, struct fid_ep **fid,
			    void *context)
{
	struct request request = {FI_CLASS_RX_CTX, .index = index, .rx = attr,
				  .context = context};

	return open_context(scalable, &request, fid);
}

int gpupipe_shared_tx_open(struct fid_domain *domain, struct fi_tx_attr *attr,
			   struct fid_stx **fid, void *context)
{
	struct gpupipe_api_domain *owner = (struct gpupipe_api_domain *) domain;
	struct request request = {FI_CLASS_STX_CTX, owner->info, .tx = attr,
				  .context = context};
	struct fid_ep *opened;
	int ret = open_any(domain, &request, &opened);

	/* A fid_stx is the start of a fid_ep. */
	if (!ret)
		*fid = (struct fid_stx *) opened;
	return ret;
}

int gpupipe_shared_rx_open(struct fid_domain *domain, struct fi_rx_attr *attr,
			   struct fid_ep **fid, void *context)
{
	struct gpupipe_api_domain *owner = (struct gpupipe_api_domain *) domain;
	struct request request = {FI_CLASS_SRX_CTX, owner->info, .rx = attr,
				  .context = context};

	return open_any(domain, &request, fid);
}
