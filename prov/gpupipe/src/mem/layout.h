/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Buffers that are given by the addresses of a mapped layout. */

#ifndef GPUPIPE_MEM_LAYOUT_H
#define GPUPIPE_MEM_LAYOUT_H

#include "mem/buffer.h"

/* Classifies a segment there. A view of a plain range becomes that range. */
int gpupipe_buffer_resolve(struct gpupipe_buffer *buffer,
			   struct gpupipe_segment *segment);

/* Loads the kernel if that is safe. */
void gpupipe_layout_load_kernel(const struct gpupipe_view *view,
				struct gpupipe_copier *copier,
				struct gpupipe_gpu *gpu);

/*
 * Does that for a buffer, and orders transfers after the
 * application's copies or its default stream. Call it when the buffer is
 * posted, before it counts as a device operation.
 */
int gpupipe_buffer_post_views(struct gpupipe_buffer *buffer,
			      struct gpupipe_copier *copier, bool sync_memops);

/* -FI_EAGAIN unless the default stream of each of its GPUs is idle. */
int gpupipe_buffer_may_proceed(const struct gpupipe_buffer *buffer,
			       struct gpupipe_copier *copier);

/* Whether staging it takes a kernel, and so a time slice on a shared GPU. */
bool gpupipe_buffer_needs_kernel(const struct gpupipe_buffer *buffer);

#endif
