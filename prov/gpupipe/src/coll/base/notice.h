/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* What a member tells another about a run that is slow to end. */

#ifndef GPUPIPE_COLL_BASE_NOTICE_H
#define GPUPIPE_COLL_BASE_NOTICE_H

#include <stdint.h>
#include <rdma/fabric.h>

struct gpupipe_endpoint;

/* In place of a signature: the members are known to disagree. */
#define GPUPIPE_DISPUTED 0

struct gpupipe_terms {
	/* The same at all members, whatever their arguments. */
	uint64_t run;
	/* A hash of the arguments that must be the same at all. */
	uint64_t signature;
};

struct gpupipe_notice {
	struct gpupipe_terms terms;
	/* The tag of a send that waits for the receiver, or 0. */
	uint64_t unmatched;
	/* Not 0 in an answer from a member that has no more to post. */
	uint64_t all_posted;
};

_Static_assert(sizeof(struct gpupipe_notice) == 32, "a notice has no padding");

/* It is dropped if it cannot go at once. */
void gpupipe_notice_send(struct gpupipe_endpoint *endpoint, fi_addr_t to,
			 struct gpupipe_notice notice);

#endif
