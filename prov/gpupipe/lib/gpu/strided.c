/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <limits.h>
#include <stdlib.h>

#include "gpu/call.h"
#include "gpu/pointer.h"
#include "gpu/strided.h"
#include "util/base.h"

#define WARP 32
#define THREADS 256
#define WORD_MAX 16
/* Past this many blocks for one copy, its threads loop. */
#define BLOCKS_MAX 2048
/* In a transpose of so many blocks, a thread sets up once for several words. */
#define LONG_TRANSPOSE_BLOCKS 128
#define LONG_TRANSPOSE_WORDS 4
/* A copy engine takes about 6 ns for each short row. */
#define ENGINE_ROWS_MAX 8192

static bool fits_2d(uint64_t len, int64_t stride)
{
	return stride >= (int64_t) len && stride <= INT_MAX &&
	       gpupipe_cuda.cuMemcpy2DAsync;
}

bool gpupipe_shape_suits_engine(const struct gpupipe_shape *shape, size_t len)
{
	const struct gpupipe_dim *dim = shape->dims;

	return !shape->table &&
	       (!dim->size ||
		(!dim[1].size && fits_2d(dim->size, dim->stride) &&
		 len / dim->size <= ENGINE_ROWS_MAX));
}

static uint64_t alignment_of(const struct gpupipe_side *side)
{
	return side->alignment | (uintptr_t) side->shape.base |
	       side->shape.position;
}

struct gpupipe_layout_copy
gpupipe_strided_for_kernel(const struct gpupipe_strided *strided, size_t len)
{
	uint64_t bits = alignment_of(&strided->to) |
			alignment_of(&strided->from) | WORD_MAX;

	return (struct gpupipe_layout_copy){
		.to = strided->to.shape,
		.from = strided->from.shape,
		.len = (uint32_t) len,
		.word = (uint8_t) (bits & -bits),
	};
}

/* Finds columns of single words that lie side by side. */
static uint8_t find_across(const struct gpupipe_layout_copy *copy,
			   const struct gpupipe_shape *shape, uint8_t end)
{
	const struct gpupipe_dim *dims = shape->dims;
	int inner = dims[2].size ? 2 : 1;

	if (shape->table || dims[inner].size != copy->word)
		return 0;
	for (int i = 0; i < inner; i++) {
		if (dims[i].stride == copy->word && dims[i].size &&
		    dims[i].size % copy->word == 0 &&
		    dims[i].size <= copy->len / GPUPIPE_TILE_COLUMNS)
			return end | (i ? GPUPIPE_ACROSS_SECOND : 0);
	}
	return 0;
}

void gpupipe_strided_tile(struct gpupipe_layout_copy *copy)
{
	copy->across =
		find_across(copy, &copy->to, GPUPIPE_ACROSS_TO)
			?: find_across(copy, &copy->from, GPUPIPE_ACROSS_FROM);
}

unsigned int gpupipe_strided_plan(struct gpupipe_layout_copy *copies,
				  unsigned int count, unsigned int *threads)
{
	unsigned int blocks = 0;
	size_t words = 1;

	for (unsigned int i = 0; i < count; i++) {
		size_t each = (size_t) THREADS * copies[i].word;

		if (copies[i].across &&
		    copies[i].len >= LONG_TRANSPOSE_BLOCKS * each)
			each *= LONG_TRANSPOSE_WORDS;
		if (each) {
			blocks += gpupipe_min((copies[i].len + each - 1) / each,
					      BLOCKS_MAX);
			words = gpupipe_max(words,
					    copies[i].len / copies[i].word);
		}
		copies[i].end_block = (uint16_t) blocks;
	}
	*threads = (unsigned int) gpupipe_min(gpupipe_round_up(words, WARP),
					      THREADS);
	return blocks;
}

/* The driver copies within one allocation at a time. */
static void clip(struct gpupipe_rows *rows, uintptr_t row)
{
	struct gpupipe_memory memory;
	size_t room;

	if (gpupipe_pointer_query((void *) row, &memory) ||
	    memory.kind == GPUPIPE_MEMORY_HOST)
		return;
	room = memory.base + memory.size - row;
	rows->len = gpupipe_min(rows->len, room);
	if (rows->count > 1)
		rows->count = gpupipe_min(
			rows->count, (room - rows->len) / rows->stride + 1);
}

/* They have no bytes where a peer's table is wrong. */
static struct gpupipe_rows rows_at(const struct gpupipe_side *side, size_t done,
				   size_t len)
{
	const struct gpupipe_shape *shape = &side->shape;
	struct gpupipe_rows rows = gpupipe_shape_rows(shape, done, len - done);

	if (!fits_2d(rows.len, rows.stride))
		rows.count = 1;
	if (!gpupipe_shape_holds(shape, rows.offset,
				 (rows.count - 1) * rows.stride + rows.len))
		rows.len = 0;
	if (side->separate)
		clip(&rows, (uintptr_t) shape->base + rows.offset);
	return rows;
}

/* Cuts the first of some rows into rows of a length that is no greater. */
static void cut(struct gpupipe_rows *rows, size_t len)
{
	if (rows->len == len)
		return;
	rows->count = rows->len / len;
	rows->stride = (int64_t) len;
}

static int walk(const struct gpupipe_strided *ends, size_t len,
		gpupipe_copy_2d_fn *copy, const void *arg)
{
	struct gpupipe_copy_2d next;
	int ret = 0;

	for (size_t done = 0; done < len && !ret;
	     done += next.len * next.rows) {
		struct gpupipe_rows to = rows_at(&ends->to, done, len);
		struct gpupipe_rows from = rows_at(&ends->from, done, len);

		next.len = gpupipe_min(to.len, from.len);
		if (!next.len)
			return -FI_EINVAL;
		cut(&to, next.len);
		cut(&from, next.len);
		next.to =
			(char *) ((uintptr_t) ends->to.shape.base + to.offset);
		next.from = (char *) ((uintptr_t) ends->from.shape.base +
				      from.offset);
		next.rows = gpupipe_min(to.count, from.count);
		next.to_pitch = to.stride;
		next.from_pitch = from.stride;
		ret = copy(arg, &next);
	}
	return ret;
}

/* Only the source can be a peer's, whose table we must fetch. */
int gpupipe_strided_walk(const struct gpupipe_strided *strided, size_t len,
			 void *cuda_stream, gpupipe_copy_2d_fn *copy,
			 const void *arg)
{
	const struct gpupipe_shape *from = &strided->from.shape;
	struct gpupipe_strided ends = *strided;
	size_t bytes = from->list.words * sizeof(*from->table);
	uint64_t *fetched;
	int ret;

	ends.to.shape.table = ends.to.host_table;
	ends.from.shape.table = ends.from.host_table;
	if (!from->table || ends.from.host_table)
		return walk(&ends, len, copy, arg);

	ends.from.shape.table = fetched = malloc(bytes);
	if (!fetched)
		return -FI_ENOMEM;
	ret = GPUPIPE_CUDA(cuMemcpyDtoHAsync, fetched,
			   (CUdeviceptr) from->table, bytes, cuda_stream);
	if (!ret)
		ret = GPUPIPE_CUDA(cuStreamSynchronize, cuda_stream);
	if (!ret)
		ret = walk(&ends, len, copy, arg);
	free(fetched);
	return ret;
}
