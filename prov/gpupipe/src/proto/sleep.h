/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The domain's wait fd: the rails' own fds, and a timer for what has none. */

#ifndef GPUPIPE_PROTO_SLEEP_H
#define GPUPIPE_PROTO_SLEEP_H

#include "core/rail.h"
#include "proto/domain.h"

int gpupipe_sleep_open(struct gpupipe_domain *domain);
void gpupipe_sleep_close(struct gpupipe_domain *domain);

void gpupipe_sleep_watch(struct gpupipe_domain *domain,
			 struct gpupipe_rail *rail);
void gpupipe_sleep_unwatch(struct gpupipe_domain *domain,
			   struct gpupipe_rail *rail);

/* After anything that may have given a sleeping thread work to do. */
static inline void gpupipe_sleep_disturb(struct gpupipe_domain *domain)
{
	domain->disturbed = true;
	if (domain->armed)
		gpupipe_domain_wake(domain);
}

#endif
