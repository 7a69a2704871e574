/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Submitting copies together, and detecting their end. Private to gpu/. */

#ifndef GPUPIPE_GPU_BATCH_H
#define GPUPIPE_GPU_BATCH_H

#include "gpu/copy_stream.h"
#include "gpu/gpu.h"

/* Between host and device, such a piece is the driver's, and goes at once. */
static inline bool gpupipe_piece_is_long(const struct gpupipe_piece *piece)
{
	return piece->len > GPUPIPE_BATCH_SMALL && !piece->scattered;
}

/* Returns an empty batch, or NULL. */
struct gpupipe_batch *gpupipe_batch_get(struct gpupipe_copy_stream *stream);

/* Returns a batch of one or more of the stream's queued pieces, or NULL. */
struct gpupipe_batch *gpupipe_batch_gather(struct gpupipe_copy_stream *stream);

/*
 * Submits a batch in whichever way is fastest. Returns whether it launched the
 * kernel. A failure is recorded in the batch or in its piece.
 */
bool gpupipe_batch_start(struct gpupipe_batch *batch);

/* True once the driver will touch none of its memory again. */
bool gpupipe_batch_finished(struct gpupipe_batch *batch);

#endif
