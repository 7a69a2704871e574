/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#ifndef GPUPIPE_API_FABRIC_H
#define GPUPIPE_API_FABRIC_H

#include <rdma/fabric.h>

int gpupipe_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
			void *context);

#endif
