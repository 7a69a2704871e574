/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdio.h>
#include <string.h>

#include "gpu/call.h"
#include "gpu/device.h"

/* By number, since older toolkits lack the name. */
#define ATTRIBUTE_MPS_ENABLED ((CUdevice_attribute) 133)

/* The CUDA version that introduced an attribute. */
static int version_of(CUdevice_attribute which)
{
	if (which == ATTRIBUTE_MPS_ENABLED)
		return 12030;
	if (which == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)
		return 11070;
	return which >= CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED ? 11030
								      : 0;
}

/* An attribute that is newer than the driver counts as absent. */
static int attribute(const struct gpupipe_device *device,
		     CUdevice_attribute which)
{
	int version, value;

	if (gpupipe_cuda.cuDriverGetVersion(&version) ||
	    version < version_of(which) ||
	    gpupipe_cuda.cuDeviceGetAttribute(&value, which, device->handle))
		return 0;
	return value;
}

static void query_names(struct gpupipe_device *device)
{
	CUuuid uuid;

	if (gpupipe_cuda.cuDeviceGetName)
		gpupipe_cuda.cuDeviceGetName(device->name, sizeof(device->name),
					     device->handle);
	if (gpupipe_cuda.cuDeviceGetUuid &&
	    !gpupipe_cuda.cuDeviceGetUuid(&uuid, device->handle))
		memcpy(device->uuid, uuid.bytes, sizeof(device->uuid));
	if (gpupipe_cuda.cuDeviceGetPCIBusId &&
	    gpupipe_cuda.cuDeviceGetPCIBusId(device->pci_bus_id,
					     sizeof(device->pci_bus_id),
					     device->handle))
		device->pci_bus_id[0] = '\0';
}

int gpupipe_device_query(int ordinal, struct gpupipe_device *device)
{
	int ret;

	memset(device, 0, sizeof(*device));
	device->ordinal = ordinal;
	ret = GPUPIPE_CUDA(cuDeviceGet, &device->handle, ordinal);
	if (ret)
		return ret;

	query_names(device);
	device->threads =
		(size_t) attribute(device,
				   CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *
		(size_t) attribute(
			device,
			CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
	device->mps = attribute(device, ATTRIBUTE_MPS_ENABLED);
	device->exclusive = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
	device->maps_host = attribute(
		device,
		CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);
	device->gpu_direct = attribute(
		device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED);
	device->dmabuf =
		gpupipe_cuda.cuMemGetHandleForAddressRange &&
		attribute(device, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED);
	device->orders_writes =
		attribute(
			device,
			CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >=
		CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
	device->flushes_writes =
		gpupipe_cuda.cuFlushGPUDirectRDMAWrites &&
		(attribute(
			 device,
			 CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
		 CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST);
	return 0;
}

int gpupipe_devices_start(int *driver_version, char *why_none, size_t len)
{
	const char *why = "the driver does not start; see what nvidia-smi says";
	CUresult result;
	int count = 0;

	if (!gpupipe_cuda_load()) {
		snprintf(why_none, len, "%s",
			 gpupipe_cuda_symbol("cuInit")
				 ? "NVIDIA's driver is too old"
				 : "NVIDIA's driver library, libcuda.so.1, is "
				   "not on "
				   "this machine's library path");
		return 0;
	}
	gpupipe_cuda.cuDriverGetVersion(driver_version);
	result = gpupipe_cuda.cuInit(0);
	if (!result)
		result = gpupipe_cuda.cuDeviceGetCount(&count);
	if (!result && count)
		return count;

	if (!result || result == CUDA_ERROR_NO_DEVICE) {
		result = CUDA_ERROR_NO_DEVICE;
		why = "the driver sees no device; check CUDA_VISIBLE_DEVICES, "
		      "and that the job was given a GPU";
	} else if (result == CUDA_ERROR_STUB_LIBRARY) {
		why = "libcuda.so.1 is the Toolkit's stub; take its folder "
		      "out of LD_LIBRARY_PATH";
	}
	snprintf(why_none, len, "%s (CUDA error %d)", why, result);
	return 0;
}
