/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#ifndef GPUPIPE_API_POLLSET_H
#define GPUPIPE_API_POLLSET_H

#include <rdma/fi_domain.h>

int gpupipe_pollset_open(struct fid_domain *domain, struct fi_poll_attr *attr,
			 struct fid_poll **fid);

#endif
