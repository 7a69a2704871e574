/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The driver's entry points. Private to gpu/, since it includes cuda.h. */

#ifndef GPUPIPE_GPU_DRIVER_H
#define GPUPIPE_GPU_DRIVER_H

#include <cuda.h>

#include "gpu/load.h"

/* CU_CTX_SYNC_MEMOPS and the call that sets it came with CUDA 12.1. */
#define GPUPIPE_CTX_SYNC_MEMOPS 0x80
#if CUDA_VERSION < 12010
CUresult cuCtxSetFlags(unsigned int flags);
#endif

/* clang-format off */
/* Without all of these, the driver counts as absent. */
#define GPUPIPE_CUDA_REQUIRED(X) \
	X(cuInit) X(cuDriverGetVersion) X(cuDeviceGet) X(cuDeviceGetCount) \
	X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) \
	X(cuDevicePrimaryCtxRelease) X(cuDevicePrimaryCtxGetState) \
	X(cuCtxGetCurrent) X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
	X(cuCtxGetDevice) X(cuCtxGetFlags) X(cuCtxGetStreamPriorityRange) \
	X(cuPointerGetAttributes) X(cuPointerSetAttribute) \
	X(cuMemHostRegister) X(cuMemHostUnregister) X(cuMemHostAlloc) \
	X(cuMemFreeHost) X(cuMemAlloc) X(cuMemFree) X(cuMemcpyAsync) \
	X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) \
	X(cuStreamCreate) X(cuStreamCreateWithPriority) X(cuStreamDestroy) \
	X(cuStreamQuery) X(cuStreamSynchronize) X(cuEventCreate) \
	X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery)

/* Any of the rest may be NULL. */
#define GPUPIPE_CUDA_KERNELS(X) \
	X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) \
	X(cuLaunchKernel)

#define GPUPIPE_CUDA_STREAMS(X) \
	X(cuStreamGetCtx) X(cuCtxSynchronize) X(cuMemHostGetDevicePointer) \
	X(cuStreamWaitValue64) X(cuStreamWriteValue32) X(cuStreamIsCapturing) \
	X(cuThreadExchangeStreamCaptureMode)

#define GPUPIPE_CUDA_GRAPHS(X) \
	X(cuUserObjectCreate) X(cuUserObjectRelease) X(cuGraphRetainUserObject)

#define GPUPIPE_CUDA_ALL(X) \
	GPUPIPE_CUDA_REQUIRED(X) GPUPIPE_CUDA_KERNELS(X) \
	GPUPIPE_CUDA_STREAMS(X) GPUPIPE_CUDA_GRAPHS(X) \
	X(cuGetErrorName) X(cuDeviceGetName) X(cuDeviceGetUuid) \
	X(cuDeviceGetPCIBusId) X(cuDeviceCanAccessPeer) X(cuCtxGetId) \
	X(cuCtxSetFlags) X(cuMemcpy2DAsync) X(cuIpcGetMemHandle) \
	X(cuStreamBatchMemOp) \
	X(cuIpcOpenMemHandle) X(cuIpcCloseMemHandle) X(cuModuleGetGlobal) \
	X(cuMemGetHandleForAddressRange) X(cuFlushGPUDirectRDMAWrites)
/* clang-format on */

#define GPUPIPE_CUDA_MEMBER(name) __typeof__(name) *(name);

struct gpupipe_cuda {
	GPUPIPE_CUDA_ALL(GPUPIPE_CUDA_MEMBER)
	/* cuStreamGetCaptureInfo as of CUDA 11.3; later headers change it. */
	CUresult (*get_capture_info)(CUstream, CUstreamCaptureStatus *,
				     cuuint64_t *, CUgraph *,
				     const CUgraphNode **, size_t *);
	/* Whether each of the lists above is complete. */
	bool loaded;
	bool has_kernels;
	bool has_streams;
	bool has_graphs;
};

/* Filled in by gpupipe_cuda_load(). */
extern struct gpupipe_cuda gpupipe_cuda;

const char *gpupipe_cuda_error_name(CUresult result);

#endif
