/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * What an endpoint keeps for collectives, and the objects that the rest of
 * coll/ works on. The domain's lock guards all of it.
 */

#ifndef GPUPIPE_COLL_BASE_STATE_H
#define GPUPIPE_COLL_BASE_STATE_H

#include "coll/base/notice.h"
#include "coll/plan/plan.h"
#include "gpu/marker.h"
#include "gpu/reduce/reduce.h"
#include "request/endpoint.h"
#include "util/index.h"

#define GPUPIPE_RUNS_REMEMBERED 1024

/* Owned by coll/dispute.c. */
struct gpupipe_disputes {
	/* The receive of a notice is posted, or has brought one. */
	bool listening;
	bool has_notice;
	struct gpupipe_notice notice;
	fi_addr_t source;
	uint64_t ask_at;
	/* How many runs have ended, and a ring of the latest. */
	size_t count;
	struct gpupipe_ended_run {
		const struct gpupipe_team *team;
		struct gpupipe_terms terms;
	} ended[GPUPIPE_RUNS_REMEMBERED];
};

struct gpupipe_colls {
	struct gpupipe_hook hook;
	struct gpupipe_endpoint *endpoint;
	void *owner;
	bool stopped;
	/* Our messages have a receive context of their own. */
	struct gpupipe_queue *queue;
	struct gpupipe_list runs;
	struct gpupipe_list gpus;
	struct gpupipe_pool run_pool;
	struct gpupipe_pool chunk_pool;

	/* Jobs to resume at once, and at the next poll. */
	struct gpupipe_list ready;
	struct gpupipe_list later;
	/* Messages that are yet to be posted, and those that are. */
	struct gpupipe_list unposted;
	struct gpupipe_list receives;
	struct gpupipe_list sends;
	/* When to look for receives whose sender has gone. */
	uint64_t check_at;
	struct gpupipe_disputes disputes;

	/* Some chunk has posted messages ahead, which holds staging. */
	bool is_ahead;

	/* Owned by coll/admission.c. */
	struct gpupipe_coll_run *reserve_holder;
	struct gpupipe_list awaiting_reserve;
};

/* What collectives keep for one GPU. */
struct gpupipe_coll_gpu {
	struct gpupipe_list link;
	struct gpupipe_gpu *gpu;
	struct gpupipe_markers markers;
	/* NULL until the kernel is loaded. */
	struct gpupipe_reduce_queue *kernel;
	/* Times that it was wanted, and loading it had to be put off. */
	unsigned int misses;
	bool load_failed;
};

/* The members of a collective. Users know it as a group. */
struct gpupipe_team {
	struct gpupipe_colls *colls;
	atomic_uint refs;
	uint32_t rank;
	uint64_t id;
	uint64_t inits;
	struct gpupipe_nodes nodes;
	/* Zeroed unless the group has two parts. */
	struct gpupipe_parts parts;
	/* Known at rank 0: some GPU cannot map another's memory. */
	bool unreachable;
	/* Its group is closed, and another may take its id. */
	bool closed;
	fi_addr_t addrs[];
};

struct gpupipe_coll {
	struct gpupipe_team *team;
	atomic_uint refs;
	uint64_t id;
	uint64_t starts;
	/* Hashes of its kind, root and reduction, and of its length as well. */
	uint64_t operation;
	uint64_t signature;
	struct gpupipe_plan plan;
	enum gpupipe_reduction reduction;
	bool may_fuse;
	bool needs_admission;
	/* The arguments disagree, so each run fails with this. */
	int flaw;
	/* For the owner: the flags that it is reported under. */
	uint64_t op_flags;
	/* A barrier reduces its token. */
	bool is_barrier;
	char token;
};

#endif
