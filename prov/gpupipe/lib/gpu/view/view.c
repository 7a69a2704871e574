/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>
#include <rdma/fi_errno.h>

#include "gpu/device_block.h"
#include "gpu/submitter.h"
#include "gpu/view/view.h"
#include "util/base.h"

/* The driver reserves addresses in such units: each is CUDA's or the host's. */
#define GRANULE (2 * GPUPIPE_MIB)
#define GRANULES_REMEMBERED 64
#define HOST_TILE 4096

struct survey {
	struct gpupipe_view *view;
	size_t room;
	/* It stops at the first byte of device memory, and notes it here. */
	bool searches;
	uintptr_t found;
	uintptr_t host_granules[GRANULES_REMEMBERED];
};

/* The index of the first allocation that ends after an address. */
static size_t index_of(const struct gpupipe_view *view, uintptr_t address)
{
	size_t low = 0, high = view->allocation_count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct gpupipe_memory *memory =
			&view->allocations[middle];

		if (memory->base + memory->size <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* NULL for host memory. */
static const struct gpupipe_memory *
allocation_at(const struct gpupipe_view *view, uintptr_t address)
{
	size_t index = index_of(view, address);

	return index < view->allocation_count &&
			       view->allocations[index].base <= address
		       ? &view->allocations[index]
		       : NULL;
}

static int add_allocation(struct survey *survey,
			  const struct gpupipe_memory *memory)
{
	struct gpupipe_view *view = survey->view;
	struct gpupipe_memory *list = view->allocations;
	size_t index = index_of(view, memory->base),
	       count = view->allocation_count;

	if (count == survey->room) {
		list = reallocarray(count > 1 ? list : NULL, 4 * count,
				    sizeof(*list));
		if (!list)
			return -FI_ENOMEM;
		if (count == 1)
			list[0] = view->only_allocation;
		survey->room = 4 * count;
	}
	memmove(list + index + 1, list + index,
		(count - index) * sizeof(*list));
	list[index] = *memory;
	view->allocations = list;
	view->allocation_count++;
	return 0;
}

/* Unallocated device addresses look like host memory to the driver. */
static bool is_unmapped(uintptr_t address)
{
	char byte;

	return process_vm_readv(getpid(), &(struct iovec){&byte, 1}, 1,
				&(struct iovec){(void *) address, 1}, 1,
				0) < 0 &&
	       errno == EFAULT;
}

/* Notes what memory a byte is in, and gives its allocation or NULL. */
static int classify(struct survey *survey, uintptr_t address,
		    const struct gpupipe_memory **allocation)
{
	uintptr_t granule = address / GRANULE + 1;
	uintptr_t *known =
		&survey->host_granules[granule % GRANULES_REMEMBERED];
	struct gpupipe_memory memory;
	int ret;

	*allocation = allocation_at(survey->view, address);
	if (*allocation || *known == granule)
		return 0;
	ret = gpupipe_pointer_query((void *) address, &memory);
	if (ret)
		return ret;
	if (survey->searches && memory.kind == GPUPIPE_MEMORY_DEVICE) {
		survey->found = address;
		return -FI_EALREADY;
	}
	if (survey->searches || memory.kind == GPUPIPE_MEMORY_HOST) {
		if (!survey->searches && is_unmapped(address))
			return -FI_EFAULT;
		survey->view->has_host = true;
		*known = granule;
		return 0;
	}
	ret = add_allocation(survey, &memory);
	*allocation = allocation_at(survey->view, address);
	if (*allocation == survey->view->allocations)
		survey->view->device_byte = (char *) address;
	return ret;
}

/*
 * VMM memory may go on into the reservations that adjoin its own, and need not
 * be mapped to the end of the last.
 */
static int survey_reservations(struct survey *survey,
			       const struct gpupipe_memory *memory,
			       uintptr_t high)
{
	while (high - memory->base > memory->size) {
		uintptr_t end = memory->base + memory->size;
		struct gpupipe_memory next;
		int ret = gpupipe_pointer_query((void *) end, &next);

		if (!ret && (next.kind == GPUPIPE_MEMORY_HOST || !next.vmm))
			ret = -FI_EFAULT;
		if (ret || (ret = classify(survey, end, &memory)))
			return ret;
		if (!memory)
			return -FI_EFAULT;
	}
	return gpupipe_pointer_id(high - 1) ? 0 : -FI_EFAULT;
}

/* Gives -FI_EFAULT unless a range is in one allocation or in host memory. */
static int survey_range(struct survey *survey, uintptr_t low, uintptr_t high)
{
	const struct gpupipe_memory *memory;
	int ret = classify(survey, low, &memory);

	if (ret)
		return ret;
	if (!memory)
		return classify(survey, high - 1, &memory)
			       ?: (memory ? -FI_EFAULT : 0);
	if (memory->vmm)
		return survey_reservations(survey, memory, high);
	return high - memory->base <= memory->size ? 0 : -FI_EFAULT;
}

/* Blocks that touch have been joined, even those of separate allocations. */
static int survey_row(struct survey *survey, uintptr_t low, uintptr_t high)
{
	const struct gpupipe_memory *allocation;
	int ret;

	while ((ret = survey_range(survey, low, high)) == -FI_EFAULT &&
	       (allocation = allocation_at(survey->view, low)) &&
	       allocation->base + allocation->size < high) {
		low = allocation->base + allocation->size;
		if (!gpupipe_pointer_id(low))
			break;
	}
	return ret;
}

static int survey_rows(struct survey *survey, uintptr_t row,
		       const struct gpupipe_rows *rows)
{
	int64_t sweep = (int64_t) (rows->count - 1) * rows->stride;
	int ret = 0;

	/* A long stride may step over memory of another kind. */
	if (llabs(rows->stride) < (int64_t) GRANULE &&
	    (ret = survey_range(survey, row + (sweep < 0 ? sweep : 0),
				row + (sweep > 0 ? sweep : 0) + rows->len)) !=
		    -FI_EFAULT &&
	    (ret || rows->count == 1 || llabs(sweep) < (int64_t) GRANULE ||
	     allocation_at(survey->view, row)))
		return ret;
	ret = 0;
	for (uint64_t i = 0; i < rows->count && !ret; i++, row += rows->stride)
		ret = survey_row(survey, row, row + rows->len);
	return ret;
}

/*
 * An array of records is checked by sweeping each field of its first record
 * over the array. Only if that fails is each record looked at.
 */
static int survey_records(struct survey *survey,
			  const struct gpupipe_shape *shape, uint64_t size)
{
	const struct gpupipe_dim *outer = shape->dims;
	int64_t sweep = (int64_t) (size / outer->size - 1) * outer->stride;
	struct gpupipe_rows rows;
	int ret = 0;

	for (uint64_t at = 0; at < outer->size && !ret; at += rows.len) {
		uintptr_t row;

		rows = gpupipe_shape_rows(shape, at, outer->size - at);
		row = (uintptr_t) shape->base + rows.offset;
		ret = survey_range(survey, row + (sweep < 0 ? sweep : 0),
				   row + (sweep > 0 ? sweep : 0) + rows.len);
	}
	return ret;
}

static int survey_blocks(struct survey *survey)
{
	const struct gpupipe_layout *layout = &survey->view->layout;
	struct gpupipe_shape shape =
		gpupipe_layout_shape(layout, survey->view->origin, 0);
	struct gpupipe_rows rows;
	int ret = -FI_EFAULT;

	if (layout->table && shape.dims[0].size &&
	    llabs(shape.dims[0].stride) < (int64_t) GRANULE)
		ret = survey_records(survey, &shape, layout->size);
	if (ret != -FI_EFAULT)
		return ret;
	ret = 0;
	for (uint64_t at = 0; at < layout->size && !ret;
	     at += rows.len * rows.count) {
		rows = gpupipe_shape_rows(&shape, at, layout->size - at);
		ret = survey_rows(survey, (uintptr_t) shape.base + rows.offset,
				  &rows);
	}
	return ret;
}

static int survey_view(struct survey *survey)
{
	struct gpupipe_view *view = survey->view;
	uintptr_t low = (uintptr_t) view->origin + view->layout.low;
	uintptr_t high = (uintptr_t) view->origin + view->layout.high;
	int ret;

	view->allocations = &view->only_allocation;
	survey->room = 1;
	if (!view->layout.size)
		return 0;
	ret = high > low ? survey_range(survey, low, high) : -FI_EFAULT;
	if (!(view->flags & GPUPIPE_VIEW_SEPARATE) ||
	    (ret && ret != -FI_EFAULT) ||
	    (!ret && (!view->has_host || high - low <= GRANULE)))
		return ret;
	return survey_blocks(survey);
}

/* Takes a known allocation for the view's only one, if it holds all of it. */
static bool lies_in(struct gpupipe_view *view,
		    const struct gpupipe_memory *memory)
{
	uintptr_t low = (uintptr_t) view->origin + view->layout.low;

	if (!memory || memory->kind == GPUPIPE_MEMORY_HOST || memory->vmm ||
	    !gpupipe_within(low - memory->base,
			    view->layout.high - view->layout.low, memory->size))
		return false;
	view->only_allocation = *memory;
	view->allocations = &view->only_allocation;
	view->allocation_count = 1;
	view->device_byte = (char *) low;
	return true;
}

static bool are_alike(const struct gpupipe_memory *a,
		      const struct gpupipe_memory *b)
{
	return a == b ||
	       (a && b && a->context == b->context && a->device == b->device);
}

int gpupipe_view_init_in(struct gpupipe_view *view,
			 const struct gpupipe_layout *layout,
			 const void *origin, unsigned int flags,
			 const struct gpupipe_memory *known)
{
	const struct gpupipe_memory *first;
	int ret;

	*view = (struct gpupipe_view){.layout = gpupipe_layout_get(layout),
				      .origin = (char *) origin,
				      .flags = flags,
				      .address = (char *) view};
	ret = lies_in(view, known)
		      ? 0
		      : survey_view(&(struct survey){.view = view});
	if (ret) {
		gpupipe_view_cleanup(view);
		return ret;
	}
	first = view->allocations;
	view->uniform = view->allocation_count && !view->has_host;
	for (size_t i = 1; i < view->allocation_count; i++) {
		view->several_gpus |= !are_alike(first, &first[i]);
		view->uniform &=
			!view->several_gpus && first[i].kind == first->kind;
	}
	return 0;
}

void gpupipe_view_cleanup(struct gpupipe_view *view)
{
	if (view->allocation_count > 1 &&
	    view->allocations != &view->only_allocation)
		free(view->allocations);
	view->allocation_count = 0;
	gpupipe_layout_put(&view->layout);
}

static bool is_stale(const struct gpupipe_view *view)
{
	for (size_t i = 0; i < view->allocation_count; i++) {
		const struct gpupipe_memory *memory = &view->allocations[i];

		if (gpupipe_pointer_id(memory->base) != memory->id)
			return true;
	}
	return false;
}

int gpupipe_view_renew(struct gpupipe_view *view)
{
	struct gpupipe_view fresh;
	int ret;

	if (!is_stale(view))
		return 0;
	ret = gpupipe_view_init(&fresh, &view->layout, view->origin,
				view->flags);
	if (ret)
		return ret;
	fresh.address = view->address;
	gpupipe_view_cleanup(view);
	*view = fresh;
	if (fresh.allocations == &fresh.only_allocation)
		view->allocations = &view->only_allocation;
	return 0;
}

int gpupipe_view_each_gpu(const struct gpupipe_view *view,
			  gpupipe_view_gpu_fn *call, const void *arg)
{
	const struct gpupipe_memory *list = view->allocations;
	int ret = call(list, arg);

	for (size_t i = 1; ret >= 0 && i < view->allocation_count; i++) {
		if (!are_alike(&list[i - 1], &list[i]))
			ret = call(&list[i], arg) ?: ret;
	}
	return ret;
}

const void *gpupipe_layout_find_device(const struct gpupipe_layout *layout,
				       const void *origin, unsigned int flags)
{
	struct gpupipe_view view = {
		.layout = *layout, .origin = (char *) origin, .flags = flags};
	struct survey survey = {.view = &view, .searches = true};

	survey_view(&survey);
	return (void *) survey.found;
}

int gpupipe_view_sync_memops(const struct gpupipe_view *view,
			     struct gpupipe_copier *copier)
{
	int ret = 0;

	for (size_t i = 0; i < view->allocation_count && !ret; i++) {
		const struct gpupipe_memory *memory = &view->allocations[i];
		struct gpupipe_gpu *gpu;

		if (memory->syncs_memops ||
		    (ret = gpupipe_gpu_get(&copier->gpus, memory, &gpu)))
			continue;
		/* A fence for VMM memory goes on the view's address. */
		ret = gpupipe_copier_sync_memops(
			copier, gpu,
			memory->vmm ? view->address : (char *) memory->base,
			memory->vmm ? view->layout.size : memory->size, memory);
	}
	return ret;
}

struct gpupipe_side gpupipe_view_side(const struct gpupipe_view *view,
				      uint64_t position,
				      const struct gpupipe_context *context)
{
	const struct gpupipe_device_block *table = NULL;
	struct gpupipe_side side = {
		.shape = gpupipe_layout_shape(&view->layout, view->origin,
					      position),
		.alignment = view->layout.alignment,
		.separate = view->allocation_count > 1,
	};

	if (view->layout.table && context)
		table = gpupipe_table_upload(view->layout.table, context,
					     !gpupipe_streams_busy());
	side.host_table = side.shape.table;
	side.shape.table = table ? (void *) table->base : NULL;
	return side;
}

/* What gpupipe_view_copy() was asked for. */
struct transfer {
	const struct gpupipe_view *view;
	uint64_t position;
	const struct gpupipe_span *span;
	bool into_span;
	struct gpupipe_copier *copier;
	struct gpupipe_copy *copy;
};

static int gpu_of(struct gpupipe_copier *copier, const void *ptr,
		  struct gpupipe_gpu **gpu)
{
	struct gpupipe_memory memory;

	return gpupipe_pointer_query(ptr, &memory)
		       ?: gpupipe_gpu_get(&copier->gpus, &memory, gpu);
}

/* Copies a run of host memory, from `from` up to `end` within the transfer. */
static int copy_host(const struct transfer *t, size_t from, size_t end)
{
	struct gpupipe_shape shape = gpupipe_layout_shape(
		&t->view->layout, t->view->origin, t->position + from);
	struct gpupipe_side side =
		gpupipe_view_side(t->view, t->position + from, NULL);
	char *packed = (char *) t->span->base + from;
	struct gpupipe_span host = {.len = end - from, .side = &side};
	struct gpupipe_gpu *gpu;
	int ret;

	if (!t->span->on_device) {
		gpupipe_shape_copy(&shape, packed, end - from, t->into_span);
		return 0;
	}
	ret = gpu_of(t->copier, packed, &gpu);
	if (!ret)
		gpupipe_copier_add(t->copier, gpu, t->copy, packed, &host,
				   !t->into_span);
	return ret;
}

static int copy_run(const struct transfer *t,
		    const struct gpupipe_memory *memory, size_t from,
		    size_t end)
{
	struct gpupipe_span span = *t->span;
	struct gpupipe_side side;
	struct gpupipe_gpu *gpu;
	int ret;

	if (!memory)
		return copy_host(t, from, end);
	ret = gpupipe_copier_gpu(t->copier, memory, &gpu);
	if (ret)
		return ret;
	side = gpupipe_view_side(t->view, t->position + from,
				 gpu->kernel ? &gpu->context : NULL);
	span.base = (char *) ((uintptr_t) span.base + from);
	span.len = end - from;
	gpupipe_copier_add_layout(t->copier, gpu, t->copy, &side,
				  t->view->address + t->position + from, &span,
				  t->into_span);
	return 0;
}

/*
 * How many of len bytes from a position on are all in host memory, or all in
 * one context. Gives one of their allocations, or NULL.
 */
static size_t find_run(const struct gpupipe_view *view, uint64_t position,
		       size_t len, const struct gpupipe_memory **memory)
{
	struct gpupipe_shape shape;
	struct gpupipe_rows rows;

	*memory = view->uniform ? view->allocations : NULL;
	if (view->uniform || !view->allocation_count)
		return len;
	shape = gpupipe_layout_shape(&view->layout, view->origin, position);
	for (size_t at = 0; at < len; at += rows.len) {
		const struct gpupipe_memory *next;
		uintptr_t row;

		rows = gpupipe_shape_rows(&shape, at, len - at);
		row = (uintptr_t) shape.base + rows.offset;
		next = allocation_at(view, row);
		if (at && !are_alike(*memory, next))
			return at;
		if (next)
			rows.len = gpupipe_min(rows.len,
					       next->base + next->size - row);
		*memory = next;
	}
	return len;
}

void gpupipe_view_copy(const struct gpupipe_view *view, uint64_t position,
		       const struct gpupipe_span *span, bool into_span,
		       struct gpupipe_copier *copier, struct gpupipe_copy *copy)
{
	struct transfer t = {view, position, span, into_span, copier, copy};
	const struct gpupipe_memory *memory;
	int ret = 0;

	for (size_t at = 0, end; at < span->len && !ret; at = end) {
		end = at +
		      find_run(view, position + at, span->len - at, &memory);
		ret = copy_run(&t, memory, at, end);
	}
	if (ret)
		copy->err = ret;
}

/* A part of a view that find_run() has found. */
struct run {
	const struct gpupipe_view *view;
	uint64_t position;
	const struct gpupipe_memory *memory;
	size_t len;
};

static void copy_host_runs(const struct run *to, const struct run *from,
			   size_t len)
{
	struct gpupipe_shape target = gpupipe_layout_shape(
		&to->view->layout, to->view->origin, to->position);
	struct gpupipe_shape source = gpupipe_layout_shape(
		&from->view->layout, from->view->origin, from->position);
	char tile[HOST_TILE];

	for (size_t at = 0; at < len; at += HOST_TILE) {
		size_t part = gpupipe_min(len - at, HOST_TILE);

		gpupipe_shape_copy(&source, tile, part, true);
		gpupipe_shape_copy(&target, tile, part, false);
		source.position += part;
		target.position += part;
	}
}

/* One run is on a GPU, and the other becomes its span. */
static int copy_device_run(const struct run *own, const struct run *other,
			   size_t len, bool into_other,
			   struct gpupipe_copier *copier,
			   struct gpupipe_copy *copy)
{
	struct gpupipe_side side;
	struct gpupipe_span span = {
		.len = len, .on_device = other->memory, .side = &side};
	struct transfer t = {own->view,	 own->position, &span,
			     into_other, copier,	copy};
	struct gpupipe_gpu *gpu;

	if (are_alike(own->memory, other->memory) &&
	    !gpupipe_copier_gpu(copier, own->memory, &gpu) && gpu->kernel)
		span.mapped_in = &gpu->context;
	side = gpupipe_view_side(other->view, other->position, span.mapped_in);
	return copy_run(&t, own->memory, 0, len);
}

void gpupipe_view_copy_view(const struct gpupipe_view *to,
			    const char *to_address,
			    const struct gpupipe_view *from,
			    const char *from_address, size_t len,
			    struct gpupipe_copier *copier,
			    struct gpupipe_copy *copy)
{
	struct run runs[] = {
		{.view = to, .position = to_address - to->address},
		{.view = from, .position = from_address - from->address}};
	int ret = 0;

	for (size_t part = 0; len && !ret; len -= part) {
		bool from_device;

		for (struct run *run = runs; run < runs + 2; run++) {
			run->position += part;
			run->len -= part;
			if (!run->len)
				run->len = find_run(run->view, run->position,
						    len, &run->memory);
		}
		part = gpupipe_min(runs[0].len, runs[1].len);
		from_device = runs[1].memory;
		if (from_device || runs[0].memory)
			ret = copy_device_run(&runs[from_device],
					      &runs[!from_device], part,
					      from_device, copier, copy);
		else
			copy_host_runs(&runs[0], &runs[1], part);
	}
	if (ret)
		copy->err = ret;
}
