/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Asking a socket core's peer directly, since rxm hides a refused connection.
 */

#ifndef GPUPIPE_CORE_REFUSAL_H
#define GPUPIPE_CORE_REFUSAL_H

#include "core/nic.h"

/* True only if the host at a core address says that nobody listens there. */
bool gpupipe_core_nobody_listens(const struct gpupipe_nic *nic,
				 const void *name, size_t len);

#endif
