/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#ifndef GPUPIPE_API_ATOMIC_H
#define GPUPIPE_API_ATOMIC_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_trigger.h>

extern struct fi_ops_atomic gpupipe_atomic_ops;

int gpupipe_atomic_query(struct fid_domain *domain, enum fi_datatype datatype,
			 enum fi_op op, struct fi_atomic_attr *attr,
			 uint64_t flags);

ssize_t gpupipe_atomic_defer(const struct fi_deferred_work *work);

#endif
