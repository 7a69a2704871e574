/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Saying no: to bad input, and to calls that an object does not have. */

#ifndef GPUPIPE_API_REFUSE_H
#define GPUPIPE_API_REFUSE_H

#include <sys/types.h>
#include <rdma/fi_errno.h>

#include "util/log.h"

/* Logs the cause, the first time, and evaluates to -error. */
#define GPUPIPE_REFUSE(error, fmt, ...)                                        \
	({                                                                     \
		GPUPIPE_WARN_ONCE(FI_LOG_CORE, fmt, ##__VA_ARGS__);            \
		-(error);                                                      \
	})

ssize_t gpupipe_nosys(void);

/*
 * Initialises a member of a table of operations to return -FI_ENOSYS. One
 * function serves them all, as it reads none of its arguments.
 */
#define GPUPIPE_NOSYS(table, member)                                           \
	.member = (__typeof__(((struct table *) 0)->member)) (void (*)(        \
		void)) gpupipe_nosys

/* The members of struct fi_ops that none of our objects has. */
#define GPUPIPE_FID_OPS                                                        \
	.size = sizeof(struct fi_ops), GPUPIPE_NOSYS(fi_ops, ops_set),         \
	.tostr = gpupipe_fid_tostr

int gpupipe_fid_tostr(const struct fid *fid, char *buf, size_t len);

/* -FI_EBUSY, logged, if an object that is being closed still has users. */
int gpupipe_check_unused(const char *what, size_t users);

#endif
