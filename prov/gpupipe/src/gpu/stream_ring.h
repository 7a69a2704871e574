/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The pinned ring through which a consumer's CUDA stream and the host hand
 * each other data. Only the stream's own operations copy; the host side is
 * plain memory accesses, so a waiting stream never needs a CUDA call.
 *
 * Every wait is for the same value, so a graph can replay it: a slot's state is
 * GPUPIPE_RING_GO while it is the stream's turn, and anything else while it is
 * the host's.
 */

#ifndef GPUPIPE_GPU_STREAM_RING_H
#define GPUPIPE_GPU_STREAM_RING_H

#include <stdatomic.h>
#include <stdbool.h>
#include <cuda.h>

#include "util/base.h"
#include "util/list.h"

#define GPUPIPE_RING_SLOTS 4 /* in each direction */
#define GPUPIPE_RING_SLOT_SIZE GPUPIPE_MIB
#define GPUPIPE_RING_PIECES 16 /* in each slot */
/* A piece's place in its slot and its address agree modulo this. */
#define GPUPIPE_RING_ALIGN 16
#define GPUPIPE_RING_GO 1U

/* A flag's overrides. This ends every wait for the slot, now and later. */
#define GPUPIPE_RING_RELEASED 1U
/* This starts a small inward kernel before its turn. */
#define GPUPIPE_RING_EARLY 2U
/* What gives the stream its turn, in a flag's first 64 bits. */
#define GPUPIPE_RING_PASS                                                      \
	(GPUPIPE_RING_GO | (uint64_t) GPUPIPE_RING_RELEASED << 32)

enum gpupipe_ring_way {
	GPUPIPE_RING_OUT,
	GPUPIPE_RING_IN,
	GPUPIPE_RING_WAYS,
};

/* The kernel knows this layout, and that of a piece. */
struct gpupipe_ring_flag {
	_Alignas(128) _Atomic uint32_t state;
	_Atomic uint32_t overrides;
	/* Inward: how many bytes of each piece have arrived. */
	_Atomic uint32_t lens[GPUPIPE_RING_PIECES];
};

struct gpupipe_ring_memory {
	struct gpupipe_ring_flag flags[GPUPIPE_RING_WAYS][GPUPIPE_RING_SLOTS];
	_Alignas(4096) char data[GPUPIPE_RING_WAYS]
				[GPUPIPE_RING_SLOTS * GPUPIPE_RING_SLOT_SIZE];
};

struct gpupipe_ring_piece {
	uint64_t device_addr;
	uint32_t offset;
	uint32_t len;
};

/* What one kernel moves between the consumer's buffers and one slot. */
struct gpupipe_ring_step {
	struct gpupipe_ring_piece pieces[GPUPIPE_RING_PIECES];
	unsigned int count;
	/* Some buffer is not plain device memory. */
	bool off_device;
};

struct gpupipe_ring {
	struct gpupipe_ring_memory *memory;

	/* The rest is private to gpu/. */
	CUstream stream;
	CUcontext context;
	int device;
	/* A kernel that runs for long is killed. */
	bool has_watchdog;
	CUdeviceptr mapped;
	CUdeviceptr blocks_done;
	/* Tells whether the context has been reset since. */
	unsigned long long blocks_done_id;
	CUmodule module;
	CUfunction kernel;
	atomic_uint graphs;
	struct gpupipe_list link;
};

/* May wait for running kernels. Returns 0 or -FI_E*. */
int gpupipe_ring_open(void *cuda_stream, struct gpupipe_ring **ring);

/*
 * Whether small inward kernels start at once and poll for their data. That
 * hides their start-up, but a waiting stream leaves the GPU to other processes
 * and a polling kernel does not. Makes no CUDA call.
 */
void gpupipe_ring_start_early(struct gpupipe_ring *ring, bool early);

/* Lets the stream run past everything enqueued here. Makes no CUDA call. */
void gpupipe_ring_release(struct gpupipe_ring *ring);

/*
 * The ring must be idle, or released. Freeing waits for the GPU, so it is put
 * off until no ring of the process is open and no graph uses this one.
 */
void gpupipe_ring_close(struct gpupipe_ring *ring);

#endif
