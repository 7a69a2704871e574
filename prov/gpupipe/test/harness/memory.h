/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Buffers that last until the test ends, and the GPU that they live on. */

#ifndef HARNESS_MEMORY_H
#define HARNESS_MEMORY_H

#include "common.h"
#include "simgpu.h"

struct pairing {
	enum ft_mem from;
	enum ft_mem to;
};

extern const enum ft_mem host_and_device[2];
extern const struct pairing pairings[4];

/* Each skips the test if it needs a GPU and there is none. */
struct ft_buf *blank(enum ft_mem kind, size_t len);
struct ft_buf *filled(enum ft_mem kind, size_t len, uint64_t seed);

/* Frees a buffer before the test ends. */
void release(struct ft_buf *buf);
void free_buffers(void);

/*
 * Skips the test unless the GPU is simulated. Does not initialise CUDA. The
 * first call comes before any rank is forked.
 */
const struct simgpu_control *need_simulator(void);

/* The simulator's controls if this process has loaded it, else NULL. */
const struct simgpu_control *simulator(void);
struct simgpu_usage gpu_usage(int device);
bool cuda_is_loaded(void);

/* On the simulator: no memory, pin or mapping is left, and none was misused. */
void expect_gpu_released(void);

/* For a test that takes the GPU away, and its buffers with it. */
void abandon_gpu(void);

#endif
