/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdatomic.h>

#include "gpu/call.h"
#include "gpu/pointer.h"
#include "util/base.h"
#include "util/index.h"

/* No VMM mapping is smaller. */
#define MAPPING_GRANULE (2 * GPUPIPE_MIB)

/* Without a working driver, there is only host memory. */
static GPUPIPE_RARE int query_failed(CUresult result)
{
	int count;

	if (result == CUDA_ERROR_NOT_INITIALIZED ||
	    gpupipe_cuda.cuDeviceGetCount(&count))
		return 0;
	return gpupipe_cuda_failed(result, "cuPointerGetAttributes");
}

/* For attributes of 64 bits. Returns 0 if there is no answer. */
static GPUPIPE_RARE uint64_t attribute_of(uintptr_t address,
					  CUpointer_attribute attribute)
{
	uint64_t value = 0;
	void *out = &value;

	return gpupipe_cuda.cuPointerGetAttributes(1, &attribute, &out, address)
		       ? 0
		       : value;
}

/*
 * Where pageable memory was last seen. It only chooses the question: asking for
 * one attribute takes a third less time than asking for all.
 */
static _Atomic uintptr_t *pageable_hint(uintptr_t granule)
{
	static _Atomic uintptr_t hints[64];

	return &hints[granule % (sizeof(hints) / sizeof(*hints))];
}

static GPUPIPE_RARE void note_pageable(const void *ptr)
{
	uintptr_t granule = (uintptr_t) ptr / MAPPING_GRANULE;

	*pageable_hint(granule) = granule;
}

static GPUPIPE_RARE int ask_driver(const void *ptr,
				   struct gpupipe_memory *memory)
{
	static CUpointer_attribute attributes[] = {
		CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
		CU_POINTER_ATTRIBUTE_IS_MANAGED,
		CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
		CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
		CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
		CU_POINTER_ATTRIBUTE_CONTEXT,
		CU_POINTER_ATTRIBUTE_BUFFER_ID,
		CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
		CU_POINTER_ATTRIBUTE_RANGE_SIZE,
	};
	struct {
		unsigned int type, managed, exportable, syncs;
	} is = {0};
	void *values[] = {&is.type,    &is.managed,	&is.exportable,
			  &is.syncs,   &memory->device, &memory->context,
			  &memory->id, &memory->base,	&memory->size};
	CUresult result = gpupipe_cuda.cuPointerGetAttributes(
		sizeof(values) / sizeof(*values), attributes, values,
		(CUdeviceptr) ptr);

	if (result || (is.type != CU_MEMORYTYPE_DEVICE && !is.managed)) {
		if (!is.type)
			note_pageable(ptr);
		return result ? query_failed(result) : 0;
	}

	memory->kind =
		is.managed ? GPUPIPE_MEMORY_MANAGED : GPUPIPE_MEMORY_DEVICE;
	memory->exportable = is.exportable && !is.managed;
	memory->syncs_memops = is.syncs;
	memory->vmm = !is.syncs && !is.managed && !memory->context &&
		      !attribute_of((uintptr_t) ptr,
				    CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE);
	return 0;
}

static GPUPIPE_RARE int ask_briefly(const void *ptr,
				    struct gpupipe_memory *memory)
{
	static CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
	unsigned int type = 0;
	void *value = &type;
	CUresult result = gpupipe_cuda.cuPointerGetAttributes(
		1, &attribute, &value, (CUdeviceptr) ptr);

	if (result ? result == CUDA_ERROR_NOT_INITIALIZED : !type)
		return 0;
	*pageable_hint((uintptr_t) ptr / MAPPING_GRANULE) = 0;
	return ask_driver(ptr, memory);
}

int gpupipe_pointer_query(const void *ptr, struct gpupipe_memory *memory)
{
	uintptr_t granule = (uintptr_t) ptr / MAPPING_GRANULE;

	memory->kind = GPUPIPE_MEMORY_HOST;
	if (!gpupipe_cuda.loaded)
		return 0;
	return *pageable_hint(granule) == granule ? ask_briefly(ptr, memory)
						  : ask_driver(ptr, memory);
}

uint64_t gpupipe_pointer_id(uintptr_t address)
{
	return attribute_of(address, CU_POINTER_ATTRIBUTE_BUFFER_ID);
}

uint64_t gpupipe_pointer_range_id(uintptr_t address, size_t len)
{
	uint64_t hash = gpupipe_hash(0, gpupipe_pointer_id(address + len - 1));

	for (size_t offset = 0; offset < len; offset += MAPPING_GRANULE)
		hash = gpupipe_hash(hash, gpupipe_pointer_id(address + offset));
	return hash;
}
