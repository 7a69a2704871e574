/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Learning, without blocking, when the default stream has done its work so far.
 */

#ifndef GPUPIPE_GPU_MARKER_H
#define GPUPIPE_GPU_MARKER_H

#include "gpu/gpu.h"

/* What the markers of one GPU share. Starts zeroed, apart from gpu. */
struct gpupipe_markers {
	struct gpupipe_gpu *gpu;
	void *stream;
	struct gpupipe_marker *spare;
	/* They are reached in the order in which they were recorded. */
	uint64_t recorded, reached;
	/* The last one, until the driver has been asked about it. */
	const struct gpupipe_marker *unasked;
};

/* Gives NULL if the stream is idle already. */
int gpupipe_marker_set(struct gpupipe_markers *markers,
		       struct gpupipe_marker **set);

/* The same without asking whether it is. It runs in the GPU's context. */
int gpupipe_marker_record(struct gpupipe_markers *markers,
			  struct gpupipe_marker **set);

/* -FI_EAGAIN until the marker is reached. Any other result gives it up. */
int gpupipe_marker_test(struct gpupipe_markers *markers,
			struct gpupipe_marker *marker);
void gpupipe_marker_put(struct gpupipe_markers *markers,
			struct gpupipe_marker *marker);

/* Every marker must have been given up. */
void gpupipe_markers_cleanup(struct gpupipe_markers *markers);

/* Whether a call that waits for kernels would find that stream idle. */
bool gpupipe_default_stream_is_idle(const struct gpupipe_gpu *gpu);

/*
 * The same for a post. Asking the driver costs more than the rest of it, so an
 * idle stream is asked only once between these two calls, which surround one of
 * the application's.
 *
 * A call that does not block is `lazy`. Its posts record a marker, which takes
 * a fraction of that time, and one question later answers for them all.
 */
bool gpupipe_post_may_proceed(const struct gpupipe_gpu *gpu);
void gpupipe_posts_begin(bool lazy);
void gpupipe_posts_end(void);
bool gpupipe_posts_are_lazy(void);

/* Makes the next post ask, because its buffer may be of a later call. */
void gpupipe_posts_forget(void);

#endif
