/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The CUDA driver, loaded on first use: host-only programs never load it. */

#ifndef FT_DRIVER_H
#define FT_DRIVER_H

#include <stdbool.h>
#include <cuda.h>

/* clang-format off */
#define FT_CUDA_CALLS(X) \
	X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) \
	X(cuGetErrorString) X(cuDeviceGet) X(cuDeviceGetCount) \
	X(cuDeviceGetName) X(cuDeviceGetUuid) X(cuDeviceGetAttribute) \
	X(cuDeviceGetPCIBusId) X(cuDeviceCanAccessPeer) \
	X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) \
	X(cuDevicePrimaryCtxReset) X(cuDevicePrimaryCtxGetState) \
	X(cuCtxCreate) X(cuCtxDestroy) X(cuCtxGetCurrent) \
	X(cuCtxSetCurrent) X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
	X(cuCtxGetDevice) X(cuCtxGetFlags) X(cuCtxSynchronize) \
	X(cuCtxEnablePeerAccess) X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) \
	X(cuMemAllocManaged) X(cuMemHostAlloc) X(cuMemFreeHost) \
	X(cuMemHostRegister) X(cuMemHostUnregister) \
	X(cuMemHostGetDevicePointer) X(cuMemGetAddressRange) \
	X(cuPointerGetAttribute) X(cuPointerGetAttributes) \
	X(cuPointerSetAttribute) X(cuMemAllocAsync) X(cuMemFreeAsync) \
	X(cuMemAllocFromPoolAsync) X(cuMemPoolCreate) X(cuMemPoolDestroy) \
	X(cuMemPoolTrimTo) X(cuDeviceGetDefaultMemPool) \
	X(cuMemGetAllocationGranularity) X(cuMemAddressReserve) \
	X(cuMemAddressFree) X(cuMemCreate) X(cuMemRelease) X(cuMemMap) \
	X(cuMemUnmap) X(cuMemSetAccess) X(cuIpcGetMemHandle) \
	X(cuIpcOpenMemHandle) X(cuIpcCloseMemHandle) X(cuMemcpy) \
	X(cuMemcpyAsync) X(cuMemcpyHtoD) X(cuMemcpyDtoH) X(cuMemcpyDtoD) \
	X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) \
	X(cuMemsetD8) X(cuMemsetD8Async) X(cuMemsetD32) X(cuMemsetD32Async) \
	X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamQuery) \
	X(cuStreamSynchronize) X(cuStreamWaitEvent) X(cuStreamWaitValue32) \
	X(cuStreamWaitValue64) X(cuStreamWriteValue32) \
	X(cuStreamWriteValue64) X(cuStreamBatchMemOp) \
	X(cuStreamBeginCapture) X(cuStreamEndCapture) \
	X(cuStreamIsCapturing) X(cuEventCreate) X(cuEventDestroy) \
	X(cuEventRecord) X(cuEventQuery) X(cuEventSynchronize) \
	X(cuEventElapsedTime) X(cuModuleLoadData) X(cuModuleUnload) \
	X(cuModuleGetFunction) X(cuLaunchKernel) X(cuLaunchHostFunc) \
	X(cuGraphInstantiate) X(cuGraphLaunch) X(cuGraphDestroy) \
	X(cuGraphExecDestroy) X(cuFlushGPUDirectRDMAWrites) \
	X(cuMemcpy2DAsync) X(cuMemGetHandleForAddressRange)
/* clang-format on */

/* A call that the driver lacks is NULL. */
struct ft_cuda {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define FT_CUDA_MEMBER(name) __typeof__(name) *name;
	FT_CUDA_CALLS(FT_CUDA_MEMBER)
#undef FT_CUDA_MEMBER
};

extern struct ft_cuda ft_cu;

/* FT_CU(cuMemFree(p)) calls through the table, and dies on failure. */
#define FT_CU(call) ft_cuda_check(ft_cu.call, #call, __FILE__, __LINE__)

void ft_cuda_check(CUresult ret, const char *call, const char *file, int line);

/* Fills ft_cu without calling the driver. False if there is no driver. */
bool ft_cuda_load(void);

/* Loads and initialises the driver, so fork first. 0 if there is no GPU. */
int ft_cuda_device_count(void);

/* Makes the device's primary context current, and returns it. */
CUcontext ft_cuda_use(int device);

/* The thread's context; if it has none, device 0's is made current. */
CUcontext ft_cuda_context(void);

/* Any symbol of the driver, such as a control of the simulated GPU. */
void *ft_cuda_symbol(const char *name);

/* Loads the driver but does not initialise it. */
bool ft_cuda_simulated(void);

#endif
