/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <sys/param.h>

#include "mpi/type/layout.h"
#include "mpi/util/fault.h"

struct gpupipe_layout *gpupipe_layout_new(void)
{
	struct gpupipe_layout *layout = calloc(1, sizeof(*layout));

	if (layout)
		layout->refs = 1;
	else
		(void) gpupipe_fault_no_memory();
	return layout;
}

void gpupipe_layout_put(struct gpupipe_layout *layout)
{
	if (layout && atomic_fetch_sub(&layout->refs, 1) == 1) {
		free(layout->rows);
		free(layout);
	}
}

/* Extends `last` if the single row `next` continues it. */
static bool merge(struct gpupipe_rows *last, const struct gpupipe_rows *next)
{
	ptrdiff_t step = next->offset - last->offset;

	if (next->count != 1)
		return false;
	if (last->count == 1 && step == (ptrdiff_t) last->len) {
		last->len += next->len;
		return true;
	}
	if (next->len != last->len)
		return false;
	if (last->count == 1)
		last->stride = step;
	else if (step != (ptrdiff_t) last->count * last->stride)
		return false;
	last->count++;
	return true;
}

static int append(struct gpupipe_layout *layout, struct gpupipe_rows rows)
{
	rows.position = layout->size;
	layout->size += rows.len * rows.count;
	if (layout->count && merge(&layout->rows[layout->count - 1], &rows))
		return 0;

	if (layout->count == layout->capacity) {
		size_t capacity = 2 * layout->capacity + 1;
		void *grown =
			reallocarray(layout->rows, capacity, sizeof(rows));

		if (!grown)
			return gpupipe_fault_no_memory();
		layout->rows = grown;
		layout->capacity = capacity;
	}
	layout->rows[layout->count++] = rows;
	return 0;
}

int gpupipe_layout_add_bytes(struct gpupipe_layout *layout, ptrdiff_t offset,
			     size_t len)
{
	struct gpupipe_rows rows = {.offset = offset, .len = len, .count = 1};

	return len ? append(layout, rows) : 0;
}

static bool repeat(const struct gpupipe_layout *layout, size_t count,
		   ptrdiff_t stride, struct gpupipe_rows *rows)
{
	if (layout->count != 1)
		return false;

	*rows = layout->rows[0];
	if (count == 1)
		return true;
	if (rows->count > 1) {
		if (stride != (ptrdiff_t) rows->count * rows->stride)
			return false;
		rows->count *= count;
	} else if (stride == (ptrdiff_t) rows->len) {
		rows->len *= count;
	} else {
		rows->count = count;
		rows->stride = stride;
	}
	return true;
}

bool gpupipe_layout_collapse(const struct gpupipe_layout *layout, size_t count,
			     struct gpupipe_rows *rows)
{
	return repeat(layout, count, layout->extent, rows);
}

int gpupipe_layout_add(struct gpupipe_layout *layout,
		       const struct gpupipe_layout *part, ptrdiff_t offset,
		       size_t count, ptrdiff_t stride)
{
	struct gpupipe_rows rows;

	if (!count || !part->size)
		return 0;
	if (repeat(part, count, stride, &rows)) {
		rows.offset += offset;
		return append(layout, rows);
	}

	for (size_t i = 0; i < count; i++, offset += stride) {
		for (size_t r = 0; r < part->count; r++) {
			rows = part->rows[r];
			rows.offset += offset;
			if (append(layout, rows))
				return -1;
		}
	}
	return 0;
}

struct walk {
	size_t done, len;
	gpupipe_rows_visitor *visit;
	void *arg;
};

/* Visits `rows` from its byte `skip` on: part of a row, whole rows, a part. */
static int walk_rows(struct walk *walk, const struct gpupipe_rows *rows,
		     ptrdiff_t base, size_t skip)
{
	size_t end =
		MIN(rows->len * rows->count, skip + walk->len - walk->done);

	while (skip < end) {
		size_t column = skip % rows->len;
		struct gpupipe_rows part = {
			.offset = base + rows->offset + (ptrdiff_t) column +
				  (ptrdiff_t) (skip / rows->len) * rows->stride,
			.len = MIN(rows->len - column, end - skip),
			.count = 1,
			.stride = rows->stride,
			.position = walk->done,
		};

		if (part.len == rows->len)
			part.count = (end - skip) / rows->len;
		if (walk->visit(&part, walk->arg))
			return -1;
		skip += part.len * part.count;
		walk->done += part.len * part.count;
	}
	return 0;
}

static size_t rows_at(const struct gpupipe_layout *layout, size_t position)
{
	size_t low = 0, high = layout->count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (layout->rows[middle].position <= position)
			low = middle;
		else
			high = middle;
	}
	return low;
}

int gpupipe_layout_walk(const struct gpupipe_layout *layout, size_t count,
			size_t from, size_t len, gpupipe_rows_visitor *visit,
			void *arg)
{
	struct walk walk = {.len = len, .visit = visit, .arg = arg};
	struct gpupipe_rows all;
	ptrdiff_t base;
	size_t r, skip;

	if (!len)
		return 0;
	if (gpupipe_layout_collapse(layout, count, &all))
		return walk_rows(&walk, &all, 0, from);

	base = (ptrdiff_t) (from / layout->size) * layout->extent;
	r = rows_at(layout, from % layout->size);
	skip = from % layout->size - layout->rows[r].position;
	for (; walk.done < len; skip = 0) {
		if (walk_rows(&walk, &layout->rows[r], base, skip))
			return -1;
		if (++r == layout->count) {
			r = 0;
			base += layout->extent;
		}
	}
	return 0;
}
