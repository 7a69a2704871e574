/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#ifndef GPUPIPE_API_MSG_H
#define GPUPIPE_API_MSG_H

#include <rdma/fi_tagged.h>
#include <rdma/fi_trigger.h>

extern struct fi_ops_msg gpupipe_msg_ops;
extern struct fi_ops_tagged gpupipe_tagged_ops;

ssize_t gpupipe_msg_defer(const struct fi_deferred_work *work);

#endif
