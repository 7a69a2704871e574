/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#ifndef GPUPIPE_API_FABRIC_H
#define GPUPIPE_API_FABRIC_H

#include <stdatomic.h>
#include <rdma/fabric.h>

/* Holds nothing of the core: each domain opens the core's fabric itself. */
struct gpupipe_api_fabric {
	struct fid_fabric fid;
	atomic_size_t users;
};

int gpupipe_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid,
			void *context);

/* NULL if the handle is not one of our fabrics. */
struct gpupipe_api_fabric *gpupipe_fabric_of(struct fid_fabric *fid);

#endif
