/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The progress loop. */

#ifndef GPUPIPE_ENGINE_PROGRESS_H
#define GPUPIPE_ENGINE_PROGRESS_H

#include "request/domain.h"

/*
 * Moves every endpoint on, without blocking. Returns true if it has found
 * nothing to do for so long that the caller should unlock and sched_yield().
 */
bool gpupipe_domain_poll(struct gpupipe_domain *domain, bool with_hooks);

/* Only a caller that may itself be in a hook leaves the hooks out. */
static inline bool gpupipe_domain_progress(struct gpupipe_domain *domain)
{
	return gpupipe_domain_poll(domain, true);
}

struct gpupipe_endpoint;

/* The part of a poll that sends what has been waiting. */
void gpupipe_serve_peers(struct gpupipe_endpoint *endpoint);

#endif
