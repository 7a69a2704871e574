/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <limits.h>

#include "gpu/driver_copy.h"
#include "gpu/gpu.h"
#include "gpu/strided.h"
#include "util/base.h"

/* From this length on, the driver moves one range sooner than we move parts. */
#define JOINED_MIN (8 * GPUPIPE_MIB)

static GPUPIPE_RARE int copy_rows(const struct gpupipe_copy_stream *stream,
				  const struct gpupipe_copy_2d *rows)
{
	bool to_host = stream->direction == GPUPIPE_TO_HOST;
	bool from_host = stream->direction == GPUPIPE_TO_DEVICE;
	CUDA_MEMCPY2D copy = {
		.srcMemoryType =
			from_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
		.srcHost = rows->from,
		.srcDevice = (CUdeviceptr) rows->from,
		.srcPitch = rows->from_pitch,
		.dstMemoryType =
			to_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
		.dstHost = rows->to,
		.dstDevice = (CUdeviceptr) rows->to,
		.dstPitch = rows->to_pitch,
		.WidthInBytes = rows->len,
		.Height = rows->rows,
	};

	return GPUPIPE_CUDA(cuMemcpy2DAsync, &copy, stream->driver.handle);
}

/*
 * On a shared GPU, a small 1D copy waits for this process's time slice. A
 * two-row 2D copy uses the copy engine, and does not wait.
 */
static GPUPIPE_RARE int copy_two_rows(const struct gpupipe_copy_stream *stream,
				      char *to, const char *from, size_t len)
{
	struct gpupipe_copy_2d halves = {to, from,    len / 2,
					 2,  len / 2, len / 2};

	return copy_rows(stream, &halves);
}

static int copy_to_device(const struct gpupipe_copy_stream *stream, char *to,
			  const char *from, size_t len)
{
	int ret;

	if (!gpupipe_gpu_takes_turns(stream->gpu) || len < 2 ||
	    len > GPUPIPE_BATCH_SMALL || !gpupipe_cuda.cuMemcpy2DAsync)
		return GPUPIPE_CUDA(cuMemcpyHtoDAsync, (CUdeviceptr) to, from,
				    len, stream->driver.handle);

	ret = copy_two_rows(stream, to, from, len);
	if (!ret && len % 2)
		ret = copy_two_rows(stream, to + len - 2, from + len - 2, 2);
	return ret;
}

static inline int copy_range(const struct gpupipe_copy_stream *stream, char *to,
			     const char *from, size_t len)
{
	switch (stream->direction) {
	case GPUPIPE_TO_HOST:
		return GPUPIPE_CUDA(cuMemcpyDtoHAsync, to, (CUdeviceptr) from,
				    len, stream->driver.handle);
	case GPUPIPE_TO_DEVICE:
		return copy_to_device(stream, to, from, len);
	default:
		return GPUPIPE_CUDA(cuMemcpyDtoDAsync, (CUdeviceptr) to,
				    (CUdeviceptr) from, len,
				    stream->driver.handle);
	}
}

static int copy_2d(const void *stream, const struct gpupipe_copy_2d *rows)
{
	return rows->rows > 1
		       ? copy_rows(stream, rows)
		       : copy_range(stream, rows->to, rows->from, rows->len);
}

static int copy_singly(struct gpupipe_copy_stream *stream,
		       const struct gpupipe_piece *piece)
{
	if (piece->strided)
		return gpupipe_strided_walk(piece->strided, piece->len,
					    stream->driver.handle, copy_2d,
					    stream);
	return copy_range(stream, piece->to, piece->from, piece->len);
}

static struct gpupipe_piece *next_piece(const struct gpupipe_batch *batch,
					const struct gpupipe_piece *piece)
{
	return piece->link.next == &batch->pieces
		       ? NULL
		       : gpupipe_container(piece->link.next,
					   struct gpupipe_piece, link);
}

static bool are_alike(const struct gpupipe_piece *a,
		      const struct gpupipe_piece *b)
{
	return b && !a->strided && !b->strided && a->len == b->len &&
	       a->mapped_in && a->mapped_in == b->mapped_in;
}

/* The driver copies within an allocation. Gives its bytes from addr on. */
static size_t room_at(const void *addr)
{
	struct gpupipe_memory memory;

	if (gpupipe_pointer_query(addr, &memory) ||
	    memory.kind != GPUPIPE_MEMORY_DEVICE || memory.vmm)
		return 0;
	return memory.base + memory.size - (uintptr_t) addr;
}

/* The most rows that one 2D copy can take. */
static size_t rows_in_reach(const struct gpupipe_copy_stream *stream,
			    const struct gpupipe_copy_2d *rows)
{
	if (stream->direction == GPUPIPE_ON_DEVICE ||
	    !gpupipe_cuda.cuMemcpy2DAsync ||
	    gpupipe_min(rows->to_pitch, rows->from_pitch) < rows->len ||
	    gpupipe_max(rows->to_pitch, rows->from_pitch) > INT_MAX)
		return 1;
	return stream->direction == GPUPIPE_TO_HOST
		       ? room_at(rows->from) / rows->from_pitch
		       : room_at(rows->to) / rows->to_pitch;
}

/* Evenly spaced pieces share a 2D copy. Returns the first that is left. */
static struct gpupipe_piece *copy_run(const struct gpupipe_batch *batch,
				      struct gpupipe_piece *first)
{
	struct gpupipe_piece *next = next_piece(batch, first);
	struct gpupipe_copy_2d rows;
	size_t most;
	int err;

	if (!are_alike(first, next)) {
		first->err = copy_singly(batch->stream, first);
		return next;
	}
	rows = (struct gpupipe_copy_2d){
		.to = first->to,
		.from = first->from,
		.len = first->len,
		.rows = 1,
		.to_pitch = (uintptr_t) next->to - (uintptr_t) first->to,
		.from_pitch = (uintptr_t) next->from - (uintptr_t) first->from};
	most = rows_in_reach(batch->stream, &rows);
	for (; rows.rows < most && are_alike(first, next) &&
	       next->to == rows.to + rows.rows * rows.to_pitch &&
	       next->from == rows.from + rows.rows * rows.from_pitch;
	     rows.rows++)
		next = next_piece(batch, next);
	err = copy_2d(batch->stream, &rows);
	for (; first != next; first = next_piece(batch, first))
		first->err = err;
	return next;
}

static bool continues(const struct gpupipe_piece *run,
		      const struct gpupipe_piece *piece)
{
	return piece->series == run->series &&
	       piece->mapped_in == run->mapped_in &&
	       piece->to == (char *) run->to + run->len &&
	       piece->from == (const char *) run->from + run->len;
}

/*
 * Lengthens a piece by those that continue it, and leaves them empty. Each
 * copy that this spares would hold the copy engine up for 3 us.
 */
static GPUPIPE_RARE void absorb(struct gpupipe_batch *batch,
				struct gpupipe_piece *run)
{
	struct gpupipe_piece *piece;
	size_t before;

	do {
		before = run->len;
		gpupipe_list_foreach(&batch->pieces, piece, link) {
			if (piece->len && continues(run, piece)) {
				run->len += piece->len;
				piece->len = 0;
			}
		}
	} while (run->len > before);
}

static GPUPIPE_RARE void copy_pieces(struct gpupipe_batch *batch)
{
	struct gpupipe_piece *piece;
	int series_err = 0;

	gpupipe_list_foreach(&batch->pieces, piece, link) {
		if (piece->series && piece->mapped_in && piece->len)
			absorb(batch, piece);
	}
	for (piece = gpupipe_batch_first(batch); piece;)
		piece = piece->len ? copy_run(batch, piece)
				   : next_piece(batch, piece);
	gpupipe_list_foreach(&batch->pieces, piece, link) {
		if (piece->series && piece->err)
			series_err = piece->err;
	}
	gpupipe_list_foreach(&batch->pieces, piece, link) {
		if (!piece->len)
			piece->err = series_err;
	}
}

size_t gpupipe_driver_joined_len(const struct gpupipe_batch *batch)
{
	const struct gpupipe_piece *first = gpupipe_batch_first(batch);
	struct gpupipe_piece *piece;
	size_t len = 0;

	if (batch->stream->direction != GPUPIPE_ON_DEVICE ||
	    first->len * batch->count < JOINED_MIN)
		return 0;
	gpupipe_list_foreach(&batch->pieces, piece, link) {
		if (piece->strided || piece->to != (char *) first->to + len ||
		    piece->from != (const char *) first->from + len)
			return 0;
		len += piece->len;
	}
	return len >= JOINED_MIN && len <= room_at(first->to) &&
			       len <= room_at(first->from)
		       ? len
		       : 0;
}

int gpupipe_driver_copy_joined(const struct gpupipe_batch *batch, size_t len)
{
	const struct gpupipe_piece *first = gpupipe_batch_first(batch);

	return copy_range(batch->stream, first->to, first->from, len);
}

void gpupipe_driver_copy(struct gpupipe_batch *batch)
{
	struct gpupipe_piece *first = gpupipe_batch_first(batch);

	if (batch->count > 1)
		copy_pieces(batch);
	else
		first->err = copy_singly(batch->stream, first);
}
