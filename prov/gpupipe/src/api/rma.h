/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#ifndef GPUPIPE_API_RMA_H
#define GPUPIPE_API_RMA_H

#include <rdma/fi_rma.h>
#include <rdma/fi_trigger.h>

extern struct fi_ops_rma gpupipe_rma_ops;

ssize_t gpupipe_rma_defer(const struct fi_deferred_work *work);

#endif
