/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A gapless buffer with a pinned host side takes one copy. All else passes,
 * packed, through two pinned chunks: one on the bus while the CPU has the
 * other.
 */

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "mpi/gpu/copy.h"
#include "mpi/gpu/kernel.h"
#include "mpi/gpu/pool.h"
#include "mpi/util/fault.h"

#define CHUNK ((size_t) 1 << 20)
#define TABLE_SIZE ((size_t) 1 << 20)
#define TABLE_ENTRIES (TABLE_SIZE / sizeof(struct gpupipe_segment))
#define SEGMENT_MAX 256

/* With more copies than this in one chunk, a kernel is faster. */
#define COPIES_MAX 64

/*
 * On a GPU that processes share, smaller copies to the device wait for their
 * turn, unless they have two rows.
 */
#define TURN_MAX (24 << 10)

struct chunk {
	struct gpupipe_gpu *gpu;
	const struct gpupipe_copy *copy;
	size_t from, len;
	char *packed;
	size_t count; /* of copies or segments so far */
	CUfunction kernel;
};

static int copy_2d(struct gpupipe_gpu *gpu, char *device, char *host,
		   const struct gpupipe_rows *rows, bool to_device)
{
	CUDA_MEMCPY2D copy = {.WidthInBytes = rows->len, .Height = rows->count};

	if (to_device) {
		copy.srcMemoryType = CU_MEMORYTYPE_HOST;
		copy.srcHost = host;
		copy.srcPitch = rows->len;
		copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
		copy.dstDevice = (CUdeviceptr) device;
		copy.dstPitch = rows->stride;
	} else {
		copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
		copy.srcDevice = (CUdeviceptr) device;
		copy.srcPitch = rows->stride;
		copy.dstMemoryType = CU_MEMORYTYPE_HOST;
		copy.dstHost = host;
		copy.dstPitch = rows->len;
	}
	gpu->busy = true;
	return CUDA(cuMemcpy2DAsync, &copy, gpu->stream);
}

int gpupipe_copy_bytes(struct gpupipe_gpu *gpu, void *device, void *host,
		       size_t len, bool to_device)
{
	struct gpupipe_rows halves = {
		.len = len / 2, .count = 2, .stride = (ptrdiff_t) len / 2};

	gpu->busy = true;
	if (!to_device)
		return CUDA(cuMemcpyDtoHAsync, host, (CUdeviceptr) device, len,
			    gpu->stream);
	if (len <= TURN_MAX && len % 2 == 0 && gpupipe_cuda.cuMemcpy2DAsync)
		return copy_2d(gpu, device, host, &halves, true);
	return CUDA(cuMemcpyHtoDAsync, (CUdeviceptr) device, host, len,
		    gpu->stream);
}

static int walk(struct chunk *chunk, gpupipe_rows_visitor *visit)
{
	return gpupipe_layout_walk(chunk->copy->layout, chunk->copy->count,
				   chunk->from, chunk->len, visit, chunk);
}

static void copy_host(char *spread, char *packed, size_t len, bool unpack)
{
	memcpy(unpack ? spread : packed, unpack ? packed : spread, len);
}

static bool fits_2d(const struct chunk *chunk, const struct gpupipe_rows *rows)
{
	return rows->count > 1 && rows->stride >= (ptrdiff_t) rows->len &&
	       rows->stride < INT_MAX && !chunk->copy->mixed &&
	       gpupipe_cuda.cuMemcpy2DAsync;
}

static int visit_device(const struct gpupipe_rows *rows, void *arg)
{
	const struct chunk *chunk = arg;
	const struct gpupipe_copy *copy = chunk->copy;
	char *device = copy->device + rows->offset;
	char *packed = chunk->packed + rows->position;

	if (fits_2d(chunk, rows))
		return copy_2d(chunk->gpu, device, packed, rows,
			       copy->to_device);

	for (size_t i = 0; i < rows->count; i++) {
		if (copy->mixed && !gpupipe_on_device(device))
			copy_host(device, packed, rows->len, copy->to_device);
		else if (gpupipe_copy_bytes(chunk->gpu, device, packed,
					    rows->len, copy->to_device))
			return -1;
		device += rows->stride;
		packed += rows->len;
	}
	return 0;
}

/* Stops the walk once there are too many. */
static int visit_counting(const struct gpupipe_rows *rows, void *arg)
{
	struct chunk *chunk = arg;

	chunk->count += fits_2d(chunk, rows) ? 1 : rows->count;
	return chunk->count > COPIES_MAX;
}

static struct gpupipe_segment *table_of(const struct gpupipe_gpu *gpu)
{
	return (struct gpupipe_segment *) (gpu->host_area + 2 * CHUNK);
}

static int run_table(struct chunk *chunk)
{
	struct gpupipe_gpu *gpu = chunk->gpu;
	char *table = gpu->device_area + CHUNK;
	size_t count = chunk->count;

	chunk->count = 0;
	return gpupipe_copy_bytes(gpu, table, table_of(gpu),
				  count * sizeof(struct gpupipe_segment),
				  true) ||
	       gpupipe_segments_launch(gpu, chunk->kernel, table, count,
				       gpu->device_area,
				       chunk->copy->to_device);
}

static int visit_listing(const struct gpupipe_rows *rows, void *arg)
{
	struct chunk *chunk = arg;
	char *row = chunk->copy->device + rows->offset;

	for (size_t i = 0; i < rows->count; i++, row += rows->stride) {
		for (size_t at = 0; at < rows->len; at += SEGMENT_MAX) {
			if (chunk->count == TABLE_ENTRIES &&
			    (run_table(chunk) || gpupipe_gpu_wait(chunk->gpu)))
				return -1;
			table_of(chunk->gpu)[chunk->count++] =
				(struct gpupipe_segment){
					(uintptr_t) row + at,
					rows->position + i * rows->len + at,
					MIN(rows->len - at, SEGMENT_MAX)};
		}
	}
	return 0;
}

static bool prepare_kernel(struct chunk *chunk)
{
	struct gpupipe_gpu *gpu = chunk->gpu;
	CUdeviceptr area;

	chunk->kernel = gpupipe_segments_load(gpu);
	if (chunk->kernel && !gpu->device_area &&
	    !CUDA(cuMemAlloc, &area, CHUNK + TABLE_SIZE))
		gpu->device_area = (char *) area;
	return chunk->kernel && gpu->device_area;
}

/* Starts the chunk's way between the device and its packed form. */
static int start_device(struct chunk *chunk)
{
	struct gpupipe_gpu *gpu = chunk->gpu;
	bool to_device = chunk->copy->to_device;

	chunk->count = 0;
	if (chunk->copy->mixed || !walk(chunk, visit_counting) ||
	    !prepare_kernel(chunk))
		return walk(chunk, visit_device);

	chunk->count = 0;
	if (to_device && gpupipe_copy_bytes(gpu, gpu->device_area,
					    chunk->packed, chunk->len, true))
		return -1;
	if (walk(chunk, visit_listing) || run_table(chunk))
		return -1;
	return !to_device &&
	       gpupipe_copy_bytes(gpu, gpu->device_area, chunk->packed,
				  chunk->len, false);
}

static int visit_host(const struct gpupipe_rows *rows, void *arg)
{
	const struct chunk *chunk = arg;

	for (size_t i = 0; i < rows->count; i++)
		copy_host(chunk->copy->host + rows->offset +
				  (ptrdiff_t) i * rows->stride,
			  chunk->packed + rows->position + i * rows->len,
			  rows->len, !chunk->copy->to_device);
	return 0;
}

static void move_host(struct chunk *chunk)
{
	const struct gpupipe_copy *copy = chunk->copy;

	if (copy->packed)
		copy_host(copy->host + chunk->from, chunk->packed, chunk->len,
			  !copy->to_device);
	else
		walk(chunk, visit_host);
}

static struct chunk chunk_at(struct gpupipe_gpu *gpu,
			     const struct gpupipe_copy *copy, size_t from)
{
	return (struct chunk){
		.gpu = gpu,
		.copy = copy,
		.from = from,
		.len = MIN(CHUNK, copy->len - from),
		.packed = gpu->host_area + from / CHUNK % 2 * CHUNK,
	};
}

static int send_chunks(struct gpupipe_gpu *gpu, const struct gpupipe_copy *copy)
{
	for (size_t from = 0; from < copy->len; from += CHUNK) {
		struct chunk chunk = chunk_at(gpu, copy, from);

		move_host(&chunk);
		if (gpupipe_gpu_wait(gpu) || start_device(&chunk))
			return -1;
	}
	return 0;
}

static int fetch_chunks(struct gpupipe_gpu *gpu,
			const struct gpupipe_copy *copy)
{
	struct chunk next = chunk_at(gpu, copy, 0);

	if (start_device(&next))
		return -1;

	for (size_t from = CHUNK; from < copy->len + CHUNK; from += CHUNK) {
		struct chunk chunk = next;

		if (gpupipe_gpu_wait(gpu))
			return -1;
		if (from < copy->len) {
			next = chunk_at(gpu, copy, from);
			if (start_device(&next))
				return -1;
		}
		move_host(&chunk);
	}
	return 0;
}

int gpupipe_copy_start(struct gpupipe_gpu *gpu, const struct gpupipe_copy *copy)
{
	struct gpupipe_rows rows;
	bool pinned;

	if (!copy->len)
		return 0;
	if (copy->pinned &&
	    gpupipe_layout_collapse(copy->layout, copy->count, &rows) &&
	    rows.count == 1 &&
	    (!copy->mixed || gpupipe_on_device(copy->device + rows.offset)))
		return gpupipe_copy_bytes(
			gpu, copy->device + rows.offset,
			copy->host + (copy->packed ? 0 : rows.offset),
			copy->len, copy->to_device);

	if (!gpu->host_area)
		gpu->host_area =
			gpupipe_host_reserve(2 * CHUNK + TABLE_SIZE, &pinned);
	if (!gpu->host_area)
		return gpupipe_fault_no_memory();

	/* An earlier copy may still be using the chunks. */
	if (gpupipe_gpu_wait(gpu))
		return -1;
	return copy->to_device ? send_chunks(gpu, copy)
			       : fetch_chunks(gpu, copy);
}
