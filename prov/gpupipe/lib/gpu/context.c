/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdatomic.h>

#include "gpu/call.h"
#include "gpu/context.h"

static atomic_size_t device_ops;

/* Unlike other calls, this one does not fail after a reset. */
static CUresult primary_state(CUdevice device)
{
	unsigned int flags;
	int active = 0;
	CUresult result = gpupipe_cuda.cuDevicePrimaryCtxGetState(
		device, &flags, &active);

	return result || active ? result : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

/* Retaining an inactive primary context would create it. */
static bool is_primary(CUcontext handle, CUdevice device)
{
	CUcontext primary;

	if (primary_state(device) ||
	    gpupipe_cuda.cuDevicePrimaryCtxRetain(&primary, device))
		return false;
	gpupipe_cuda.cuDevicePrimaryCtxRelease(device);
	return primary == handle;
}

void gpupipe_context_init(struct gpupipe_context *context, void *handle,
			  int device)
{
	context->handle = handle;
	context->device = device;
	context->is_primary = is_primary(handle, device);
	if (!gpupipe_cuda.cuCtxGetId ||
	    gpupipe_cuda.cuCtxGetId(handle, &context->id))
		context->id = 0;
}

bool gpupipe_context_current(void **handle, int *device)
{
	return !gpupipe_cuda.cuCtxGetCurrent((CUcontext *) handle) && *handle &&
	       !gpupipe_cuda.cuCtxGetDevice(device);
}

inline bool gpupipe_context_is_current(const struct gpupipe_context *context)
{
	CUcontext current = NULL;

	return !gpupipe_cuda.cuCtxGetCurrent(&current) &&
	       current == context->handle;
}

/* compute-sanitizer reports every call that fails, so we avoid making one. */
inline bool gpupipe_context_alive(const struct gpupipe_context *context)
{
	unsigned long long id;
	CUresult result;

	if (context->is_primary &&
	    gpupipe_cuda_context_gone(primary_state(context->device)))
		return false;
	if (!context->id)
		return true;
	result = gpupipe_cuda.cuCtxGetId(context->handle, &id);
	if (result)
		return !gpupipe_cuda_context_gone(result) &&
		       result != CUDA_ERROR_INVALID_CONTEXT;
	return id == context->id;
}

static void swap_capture_mode(CUstreamCaptureMode *mode)
{
	if (gpupipe_cuda.cuThreadExchangeStreamCaptureMode)
		gpupipe_cuda.cuThreadExchangeStreamCaptureMode(mode);
}

void gpupipe_thread_ignore_captures(void)
{
	swap_capture_mode(
		&(CUstreamCaptureMode){CU_STREAM_CAPTURE_MODE_RELAXED});
}

int gpupipe_context_enter(const struct gpupipe_context *context,
			  struct gpupipe_saved_context *saved)
{
	int ret;

	if (!gpupipe_context_alive(context))
		return -FI_ESHUTDOWN;
	saved->pushed = !gpupipe_context_is_current(context);
	if (saved->pushed) {
		ret = GPUPIPE_CUDA(cuCtxPushCurrent, context->handle);
		if (ret)
			return ret;
	}
	saved->capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	swap_capture_mode(&saved->capture_mode);
	return 0;
}

void gpupipe_context_leave(struct gpupipe_saved_context *saved)
{
	CUcontext popped;

	swap_capture_mode(&saved->capture_mode);
	if (saved->pushed)
		GPUPIPE_CUDA(cuCtxPopCurrent, &popped);
}

void gpupipe_device_op_begin(void)
{
	atomic_fetch_add_explicit(&device_ops, 1, memory_order_relaxed);
}

void gpupipe_device_op_end(void)
{
	atomic_fetch_sub_explicit(&device_ops, 1, memory_order_relaxed);
}

bool gpupipe_device_ops_idle(void)
{
	return !atomic_load_explicit(&device_ops, memory_order_relaxed);
}

bool gpupipe_context_may_block(const struct gpupipe_context *context)
{
	/* A context that cannot be entered has nothing to wait for. */
	return gpupipe_device_ops_idle() &&
	       GPUPIPE_IN_CONTEXT(context, gpupipe_default_stream_idle());
}
