/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Working in the application's CUDA contexts, which may go at any time. */

#ifndef GPUPIPE_GPU_CONTEXT_H
#define GPUPIPE_GPU_CONTEXT_H

#include <stdbool.h>

/* It has no padding, so that it can be part of a hash key. */
struct gpupipe_context {
	void *handle;
	/* Changes when a primary context is reset; 0 if the driver has none. */
	unsigned long long id;
	int device;
	int is_primary;
};

/* What gpupipe_context_leave() restores. */
struct gpupipe_saved_context {
	bool pushed;
	unsigned int capture_mode;
};

void gpupipe_context_init(struct gpupipe_context *context, void *handle,
			  int device);

/* The calling thread's context and its device. False if it has none. */
bool gpupipe_context_current(void **handle, int *device);

bool gpupipe_context_is_current(const struct gpupipe_context *context);

/* False after a reset or destruction, which frees its streams and pins too. */
bool gpupipe_context_alive(const struct gpupipe_context *context);

/*
 * Makes the context current, and keeps our calls out of any stream capture
 * that the application has begun. A context that is gone gives -FI_ESHUTDOWN.
 */
int gpupipe_context_enter(const struct gpupipe_context *context,
			  struct gpupipe_saved_context *saved);
void gpupipe_context_leave(struct gpupipe_saved_context *saved);

/* Evaluates an expression in a context, or gives the error of entering it. */
#define GPUPIPE_IN_CONTEXT(context, expression)                                \
	({                                                                     \
		struct gpupipe_saved_context saved_;                           \
		int ret_ = gpupipe_context_enter(context, &saved_);            \
		if (!ret_) {                                                   \
			ret_ = (expression);                                   \
			gpupipe_context_leave(&saved_);                        \
		}                                                              \
		ret_;                                                          \
	})

/* Keeps this thread's calls from invalidating another thread's capture. */
void gpupipe_thread_ignore_captures(void);

/*
 * Unpinning, closing a mapping, loading a module and setting a context's flags
 * wait for running kernels, and a kernel may be waiting for us. So such calls
 * are put off while any device operation in the process is outstanding.
 */
void gpupipe_device_op_begin(void);
void gpupipe_device_op_end(void);
bool gpupipe_device_ops_idle(void);

/* No device operation is outstanding, and the default stream is idle. */
bool gpupipe_context_may_block(const struct gpupipe_context *context);

#endif
