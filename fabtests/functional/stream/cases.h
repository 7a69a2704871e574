/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#ifndef STREAM_CASES_H
#define STREAM_CASES_H

#include "rig.h"
#include "simgpu.h"

/* Runs at both ranks, in processes of its own. Lists end with no name. */
struct stream_case {
	const char *name;
	void (*run)(struct rig *rig);
	bool needs_simulation;
	bool starts_unattached;
	/* NAME=VALUE, set before the driver is loaded. */
	const char *environment;
};

extern const struct stream_case traffic_cases[];
extern const struct stream_case graph_cases[];
extern const struct stream_case failure_cases[];
extern const struct stream_case deadlock_cases[];

/* Ordinary operations with the peer, posted but not waited for. */
void plain_send(const struct rig *rig, const void *buf, size_t len,
		uint64_t tag);
void plain_receive(const struct rig *rig, void *buf, size_t len, uint64_t tag);

/* Takes the next completion, which must have this error (or 0) and context. */
struct fi_cq_err_entry expect_completion(const struct rig *rig, int err,
					 const void *context);

#endif
