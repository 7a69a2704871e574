/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Two ranks, each with an endpoint, an attached stream and test kernels. */

#ifndef STREAM_RIG_H
#define STREAM_RIG_H

#include <rdma/fi_ext_gpupipe.h>

#include "common.h"

#define REQUIRE(condition)                                                     \
	do {                                                                   \
		if (!(condition))                                              \
			FT_DIE("failed: %s", #condition);                      \
	} while (0)

struct rig {
	struct ft_ranks ranks;
	int rank;
	struct ft_ep ep;
	fi_addr_t self, peer;
	CUstream stream;
	struct fi_gpupipe_ops_stream *ops;
	struct fi_gpupipe_stream *attached;

	CUfunction pattern;
	CUfunction delay;
	/* Pinned words. */
	volatile uint32_t *gate;
	volatile uint32_t *wrong_seed;
};

/* Forks. The stream is not yet attached. */
void rig_open(struct rig *rig, bool default_stream);
void rig_attach(struct rig *rig);
/* Ends rank 1. At rank 0, returns its status. */
int rig_close(struct rig *rig);

/* Waits for the stream, and dies if that takes too long. */
void rig_finish(const struct rig *rig);

/* Makes the stream wait until the gate is opened. */
void rig_close_gate(const struct rig *rig);
void rig_open_gate(const struct rig *rig);

/*
 * Kernels in the stream. Buffers are 8-byte aligned, and a fill rounds its
 * length up to that. A failed check leaves its seed, never 0, in *wrong_seed.
 */
void rig_delay(const struct rig *rig, unsigned int microseconds);
void rig_fill(const struct rig *rig, void *buf, size_t len, uint32_t seed);
void rig_check(const struct rig *rig, const void *buf, size_t len,
	       uint32_t seed);

/* To and from the peer. They retry on -FI_EAGAIN. */
void rig_send(const struct rig *rig, const void *buf, size_t len, uint64_t tag);
void rig_receive(const struct rig *rig, void *buf, size_t len, uint64_t tag);

#endif
