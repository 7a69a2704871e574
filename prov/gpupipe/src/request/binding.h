/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Reporting a completion to the application. */

#ifndef GPUPIPE_REQUEST_BINDING_H
#define GPUPIPE_REQUEST_BINDING_H

#include "request/cntr.h"
#include "request/cq.h"

/* Reports nothing to the application. */
static const struct gpupipe_binding gpupipe_unbound;

static inline struct gpupipe_cntr *
gpupipe_binding_counter(const struct gpupipe_binding *binding,
			uint64_t result_flags)
{
	if (result_flags & (FI_READ | FI_REMOTE_READ))
		return binding->read_cntr;
	if (result_flags & (FI_WRITE | FI_REMOTE_WRITE))
		return binding->write_cntr;
	return binding->msg_cntr;
}

static inline bool gpupipe_binding_wants(const struct gpupipe_binding *binding,
					 uint64_t flags)
{
	return !(flags & GPUPIPE_OP_SILENT) &&
	       (!binding->selective || (flags & FI_COMPLETION));
}

/* Reports to a binding's counter and CQ, as an operation's flags ask. */
static inline void gpupipe_binding_report(const struct gpupipe_binding *binding,
					  struct gpupipe_cntr *cntr,
					  const struct gpupipe_result *result,
					  uint64_t flags)
{
	/* Only an entry can hand a multi-receive buffer back. */
	if (binding->cq && (gpupipe_binding_wants(binding, flags) ||
			    result->err || (result->flags & FI_MULTI_RECV)))
		gpupipe_cq_push(binding->cq, result);
	if (!cntr)
		cntr = gpupipe_binding_counter(binding, result->flags);
	if (cntr)
		gpupipe_cntr_add(cntr, result->err);
}

#endif
