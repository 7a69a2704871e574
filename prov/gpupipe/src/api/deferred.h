/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* A domain's deferred work queue: the three commands of fi_trigger(3). */

#ifndef GPUPIPE_API_DEFERRED_H
#define GPUPIPE_API_DEFERRED_H

#include <rdma/fi_trigger.h>

#include "api/domain.h"

int gpupipe_deferred_queue(struct gpupipe_api_domain *domain,
			   const struct fi_deferred_work *work);
int gpupipe_deferred_cancel(struct gpupipe_api_domain *domain,
			    const struct fi_deferred_work *work);
/* work, if given, names the triggering counter whose work is to go. */
int gpupipe_deferred_flush(struct gpupipe_api_domain *domain,
			   const struct fi_deferred_work *work);

#endif
