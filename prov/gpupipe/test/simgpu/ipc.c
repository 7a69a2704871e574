/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Legacy IPC. An exported allocation moves into a memory file, which importers
 * open through /proc. A mapping outlives the exporter's free, with old data.
 */

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include "engine.h"
#include "region.h"

#define HANDLE_MAGIC 0x6370696d6973

struct handle {
	uint64_t magic;
	uint64_t base;
	uint64_t size;
	uint64_t inode;
	int32_t pid;
	int32_t fd;
	int64_t card;
};

_Static_assert(sizeof(struct handle) <= sizeof(CUipcMemHandle), "it must fit");

static uint64_t inode_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) ? 0 : status.st_ino;
}

/* Leaves holes where it can, since each new page of a file is a fault. */
static void copy_to_zeros(char *to, const char *from, size_t size)
{
	static const char zeros[4096];

	for (size_t at = 0; at < size; at += sizeof(zeros)) {
		size_t len = sim_min(size - at, sizeof(zeros));

		if (memcmp(from + at, zeros, len) != 0)
			memcpy(to + at, from + at, len);
	}
}

static CUresult move_to_file(struct sim_region *region)
{
	int fd = memfd_create("simgpu-ipc", MFD_CLOEXEC);
	void *data = NULL;

	SIM_REQUIRE(fd >= 0, OUT_OF_MEMORY);
	if (!ftruncate(fd, (off_t) region->size))
		data = sim_map(region->size, fd, 0);
	if (!data) {
		close(fd);
		return SIM_ERROR(OUT_OF_MEMORY);
	}
	copy_to_zeros(data, region->data, region->size);
	munmap(region->data, region->size);
	region->data = data;
	region->fd = fd;
	return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr)
{
	struct sim_region *region;
	struct handle handle;

	SIM_CALL(SIM_CONTEXT);
	region = sim_region_find(dptr);
	SIM_REQUIRE(pHandle && region && region->memory == SIM_PLAIN,
		    INVALID_VALUE);
	if (region->fd < 0)
		SIM_TRY(move_to_file(region));
	handle = (struct handle){
		.magic = HANDLE_MAGIC,
		.base = region->base,
		.size = region->size,
		.inode = inode_of(region->fd),
		.pid = getpid(),
		.fd = region->fd,
		.card = sim_device_card(region->device),
	};
	memset(pHandle, 0, sizeof(*pHandle));
	memcpy(pHandle, &handle, sizeof(handle));
	return CUDA_SUCCESS;
}

static struct sim_region *find_import(const struct handle *handle)
{
	struct sim_region *region = sim_region_from(0);

	while (region && (region->inode != handle->inode ||
			  region->context != sim_current()))
		region = sim_region_from(region->base + region->size);
	return region;
}

/*
 * Small allocations share a large page, which a driver maps once. It refuses a
 * handle that reaches out of an open one, whose memory has since been freed.
 */
static bool is_obstructed(const struct handle *handle)
{
	uint64_t end = handle->base + handle->size;

	for (const struct sim_region *old = sim_region_from(0); old;
	     old = sim_region_from(old->base + old->size)) {
		uint64_t old_end = old->exported_at + old->size;

		if (old->exporter == handle->pid &&
		    old->context == sim_current() &&
		    old->size <= SIM_SMALL_MAX && old->exported_at < end &&
		    handle->base < old_end &&
		    (handle->base < old->exported_at || end > old_end))
			return true;
	}
	return false;
}

static void *map_exported(const struct handle *handle)
{
	struct stat status;
	void *data = NULL;
	char path[64];
	int fd;

	/* After a free, the number may stand for any other file. */
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", handle->pid, handle->fd);
	if (stat(path, &status) || status.st_ino != handle->inode)
		return NULL;
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	if (inode_of(fd) == handle->inode)
		data = sim_map(handle->size, fd, 0);
	close(fd);
	return data;
}

static CUresult import(const struct handle *handle, struct sim_region **region)
{
	int device = sim_card_device((int) handle->card);
	uint64_t base;
	void *data;

	SIM_REQUIRE(device >= 0, INVALID_VALUE);
	SIM_REQUIRE(device == sim_current()->device ||
			    sim_options[SIMGPU_PEER_ACCESS],
		    PEER_ACCESS_UNSUPPORTED);
	SIM_REQUIRE(!sim_options[SIMGPU_STALE_IPC_OBSTRUCTS] ||
			    handle->size > SIM_SMALL_MAX ||
			    !is_obstructed(handle),
		    ALREADY_MAPPED);
	data = map_exported(handle);
	SIM_REQUIRE(data, INVALID_VALUE);
	base = sim_addresses_take(handle->size, SIM_LARGE_PAGE);
	if (!base) {
		munmap(data, handle->size);
		return SIM_ERROR(OUT_OF_MEMORY);
	}
	*region = sim_region_add(SIM_IMPORTED, base, handle->size, data);
	(*region)->inode = handle->inode;
	(*region)->exporter = handle->pid;
	(*region)->exported_at = handle->base;
	(*region)->device = device;
	return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *pdptr, CUipcMemHandle handle,
			    unsigned int Flags)
{
	struct sim_region *region;
	struct handle exported;

	SIM_CALL(SIM_CONTEXT);
	memcpy(&exported, &handle, sizeof(exported));
	SIM_REQUIRE(pdptr && exported.magic == HANDLE_MAGIC &&
			    Flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS &&
			    !sim_options[SIMGPU_REFUSE_IPC],
		    INVALID_VALUE);
	SIM_REQUIRE(exported.pid != getpid(), INVALID_CONTEXT);
	region = find_import(&exported);
	if (!region)
		SIM_TRY(import(&exported, &region));
	region->opens++;
	*pdptr = region->base;
	return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr dptr)
{
	struct sim_region *region;

	SIM_CALL(SIM_CONTEXT);
	sim_drain(sim_current()->device);
	region = sim_region_find(dptr);
	SIM_REQUIRE(region && region->memory == SIM_IMPORTED &&
			    region->base == dptr,
		    INVALID_VALUE);
	if (!--region->opens)
		sim_region_destroy(region);
	return CUDA_SUCCESS;
}
