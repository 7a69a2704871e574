/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* A device's attributes. Querying them creates no context. */

#ifndef GPUPIPE_GPU_DEVICE_H
#define GPUPIPE_GPU_DEVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "gpu/load.h"

#define GPUPIPE_UUID_BYTES 16

struct gpupipe_device {
	int ordinal;
	int handle;
	char name[128];
	/* Ordinals differ between processes; this does not. */
	uint8_t uuid[GPUPIPE_UUID_BYTES];
	char pci_bus_id[32];
	/* How many threads it can run at once. */
	size_t threads;
	/* Under MPS, processes that share the device are not time-sliced. */
	bool mps;
	/* Kernels can use the address of host memory that we pin. */
	bool maps_host;
	bool gpu_direct;
	bool dmabuf;
	/* A NIC's writes are visible to its kernels without a flush. */
	bool orders_writes;
	bool flushes_writes;
	/* Its compute mode does not let several processes use it. */
	bool exclusive;
};

int gpupipe_device_query(int ordinal, struct gpupipe_device *device);

/*
 * Loads and initialises the driver. Only our own programs may: our libraries
 * leave that to the application. Returns the number of devices, or else 0 with
 * the reason and a remedy in why_none.
 */
int gpupipe_devices_start(int *driver_version, char *why_none, size_t len);

#endif
