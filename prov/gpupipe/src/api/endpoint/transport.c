/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Which endpoint an endpoint uses. A scalable endpoint owns one for its
 * contexts, and a shared transmit context one for the endpoints bound to it.
 * Each of those holds a reference to the owner, in its count of users.
 */

#include <assert.h>

#include "api/endpoint/endpoint.h"
#include "api/resource/av.h"
#include "request/binding.h"

static int use_endpoint_of(struct gpupipe_ep *ep, struct gpupipe_ep *owner)
{
	int ret = 0;

	if (!owner->endpoint)
		ret = gpupipe_endpoint_open(ep->domain->engine, ep->info,
					    &owner->endpoint);
	if (ret)
		return ret;
	ep->owner = owner;
	ep->endpoint = owner->endpoint;
	return 0;
}

int gpupipe_ep_open_endpoint(struct gpupipe_ep *ep)
{
	if (ep->owner)
		return 0;
	if (!ep->info && !ep->parent)
		return GPUPIPE_FAIL(FI_ENOSYS,
				    "a shared context has no address");
	return use_endpoint_of(ep, ep->parent ? ep->parent : ep);
}

static int enable(struct gpupipe_ep *owner, struct gpupipe_api_av *av)
{
	int ret = gpupipe_endpoint_enable(owner->endpoint, &av->table);

	if (ret)
		return ret;
	owner->enabled_av = av;
	av->users++;
	gpupipe_list_append(&av->endpoints, &owner->av_link);
	/* A sleeping thread is not yet watching this endpoint. */
	gpupipe_domain_wake(owner->domain->engine);
	return 0;
}

int gpupipe_ep_enable_endpoint(struct gpupipe_ep *ep, struct gpupipe_api_av *av,
			       bool may_share)
{
	size_t fclass = gpupipe_ep_class(ep);
	struct gpupipe_ep *stx = ep->stx;
	int ret;

	assert(av);
	if (may_share && stx && !ep->owner &&
	    (!stx->endpoint || stx->enabled_av == av))
		ret = use_endpoint_of(ep, stx);
	else
		ret = gpupipe_ep_open_endpoint(ep);
	if (!ret && !ep->owner->enabled_av)
		ret = enable(ep->owner, av);
	if (ret || (fclass != FI_CLASS_EP && fclass != FI_CLASS_RX_CTX))
		return ret;
	return gpupipe_endpoint_attach(ep->endpoint, ep->index, ep->queue,
				       ep->owner == stx ? &gpupipe_unbound
							: &ep->rx);
}

void gpupipe_ep_put_endpoint(struct gpupipe_ep *ep)
{
	bool shared = ep->owner && ep->owner != ep;

	/* A shared endpoint stays, and must not report to this endpoint. */
	if (shared && ep->enabled) {
		if (gpupipe_ep_class(ep) == FI_CLASS_RX_CTX)
			gpupipe_endpoint_attach(ep->endpoint, ep->index, NULL,
						&gpupipe_unbound);
		gpupipe_endpoint_forget(ep->endpoint, &ep->tx);
		gpupipe_endpoint_forget(ep->endpoint, &ep->rx);
	}
	if (!shared && ep->endpoint)
		gpupipe_endpoint_close(ep->endpoint);
	if (ep->enabled_av) {
		gpupipe_list_remove(&ep->av_link);
		ep->enabled_av->users--;
	}
	ep->endpoint = NULL;
	ep->enabled_av = NULL;
}
