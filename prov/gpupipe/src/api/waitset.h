/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Wait sets, and fi_trywait(), which takes them and their members alike. */

#ifndef GPUPIPE_API_WAITSET_H
#define GPUPIPE_API_WAITSET_H

#include "api/wait.h"

int gpupipe_waitset_open(struct fid_fabric *fabric, struct fi_wait_attr *attr,
			 struct fid_wait **fid);

/* Both are called with the member unlocked. */
int gpupipe_waitset_join(struct fid_wait *fid, struct gpupipe_waitable *member);
void gpupipe_waitset_leave(struct gpupipe_waitable *member);

int gpupipe_trywait(struct fid_fabric *fabric, struct fid **fids, int count);

#endif
