/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <rdma/fi_errno.h>

#include "api/fabric.h"

int gpupipe_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
			void *context)
{
	return -FI_ENOSYS;
}
