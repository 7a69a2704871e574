/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* A batch as few of the driver's own copies. Private to gpu/. */

#ifndef GPUPIPE_GPU_DRIVER_COPY_H
#define GPUPIPE_GPU_DRIVER_COPY_H

#include "gpu/copy_stream.h"

/* Each piece gets its own result. */
void gpupipe_driver_copy(struct gpupipe_batch *batch);

/* The length of a batch that is one long range at both ends, or else 0. */
size_t gpupipe_driver_joined_len(const struct gpupipe_batch *batch);
int gpupipe_driver_copy_joined(const struct gpupipe_batch *batch, size_t len);

#endif
