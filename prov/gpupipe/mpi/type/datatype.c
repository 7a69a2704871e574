/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Translates datatypes, and keeps each result as an attribute of its type. */

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <rdma/fi_errno.h>

#include "mpi/type/datatype.h"
#include "mpi/type/recipe.h"
#include "mpi/util/fault.h"
#include "mpi/util/settings.h"
#include "util/base.h"
#include "util/index.h"

/* An operation may assign whole structs, padding and all. */
#define PADDING_MAX 4096

/* A type's parts are translated while it is. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int key = MPI_KEYVAL_INVALID;

int gpupipe_layout_check(int ret)
{
	int class = ret == -FI_EFAULT	? MPI_ERR_BUFFER
		    : ret == -FI_ENOMEM ? MPI_ERR_NO_MEM
					: MPI_ERR_TYPE;

	return ret ? gpupipe_fault(class, "%s", gpupipe_layout_error(ret)) : 0;
}

static struct gpupipe_layout_block block_of_array(const void *blocks,
						  size_t index)
{
	return ((const struct gpupipe_layout_block *) blocks)[index];
}

static int make_predefined(struct gpupipe_type *type, MPI_Datatype handle)
{
	const struct gpupipe_layout byte = gpupipe_layout_bytes(1);
	size_t size = gpupipe_type_size(handle);
	MPI_Count low, span;

	REAL(Type_get_true_extent_x)(handle, &low, &span);
	type->has_basic =
		size && (ptrdiff_t) size == gpupipe_type_extent(handle);
	type->basic = type->has_basic ? handle : MPI_BYTE;
	type->layout = gpupipe_layout_bytes(size);
	if (!size || (size_t) span == size)
		return 0;

	/* A value, padding and an int, as in MPI_SHORT_INT. */
	return gpupipe_layout_list(
		&type->layout, 2, block_of_array,
		(struct gpupipe_layout_block[]){
			{&byte, 0, size - sizeof(int), 1},
			{&byte, span - (MPI_Count) sizeof(int), sizeof(int),
			 1}});
}

/* The arguments of an indexed or a struct type. */
struct list {
	struct gpupipe_type *const *parts;
	const MPI_Count *lengths, *displacements;
	ptrdiff_t unit;
	bool one_part, one_length;
};

static struct gpupipe_layout_block block_of_list(const void *argument,
						 size_t index)
{
	const struct list *list = argument;
	const struct gpupipe_type *part =
		list->parts[list->one_part ? 0 : index];

	return (struct gpupipe_layout_block){
		&part->layout, list->displacements[index] * list->unit,
		list->lengths[list->one_length ? 0 : index], part->extent};
}

static int make_list(struct gpupipe_type *type,
		     struct gpupipe_type *const *parts, int combiner,
		     const MPI_Count *n)
{
	struct list list = {
		.parts = parts,
		.lengths = n + 1,
		.unit = 1,
		.one_part = combiner != MPI_COMBINER_STRUCT,
		.one_length = combiner == MPI_COMBINER_INDEXED_BLOCK ||
			      combiner == MPI_COMBINER_HINDEXED_BLOCK,
	};

	list.displacements = list.lengths + (list.one_length ? 1 : n[0]);
	if (combiner == MPI_COMBINER_INDEXED ||
	    combiner == MPI_COMBINER_INDEXED_BLOCK)
		list.unit = parts[0]->extent;
	else
		type->separate = true;
	return gpupipe_layout_list(&type->layout, n[0], block_of_list, &list);
}

/* Of `size` indices, `len` from `start` on, again after every `period`. */
struct axis {
	MPI_Count size, start, len, period;
};

static struct axis subarray_axis(const MPI_Count *n, MPI_Count d)
{
	MPI_Count dims = n[0], size = n[1 + d];

	return (struct axis){size, n[1 + 2 * dims + d], n[1 + dims + d], size};
}

static struct axis darray_axis(const MPI_Count *n, MPI_Count d)
{
	MPI_Count dims = n[2], rank = n[1], size = n[3 + d];
	MPI_Count distribution = n[3 + dims + d], len = n[3 + 2 * dims + d];
	const MPI_Count *grid = n + 3 + 3 * dims;

	if (distribution == MPI_DISTRIBUTE_NONE)
		return (struct axis){size, 0, size, size};
	if (len == MPI_DISTRIBUTE_DFLT_DARG)
		len = distribution == MPI_DISTRIBUTE_BLOCK
			      ? howmany(size, grid[d])
			      : 1;

	/* The process grid is in C order, whatever the array's is. */
	for (MPI_Count later = d + 1; later < dims; later++)
		rank /= grid[later];
	return (struct axis){size, rank % grid[d] * len, len, len * grid[d]};
}

/* Turns the layout of one index into an axis's: whole blocks, and a rest. */
static int add_axis(struct gpupipe_layout *layout, ptrdiff_t unit,
		    struct axis axis)
{
	MPI_Count room = axis.size - axis.start - axis.len;
	MPI_Count whole = room < 0 ? 0 : room / MAX(axis.period, 1) + 1;
	MPI_Count tail = axis.start + whole * axis.period;
	struct gpupipe_layout part = *layout,
			      block = gpupipe_layout_get(layout);
	const struct gpupipe_layout_block blocks[] = {
		{&block, axis.start * unit, whole, axis.period * unit},
		{&part, tail * unit, MAX(axis.size - tail, 0), unit},
	};
	int ret = gpupipe_layout_repeat(&block, axis.len, unit);

	*layout = (struct gpupipe_layout){0};
	if (!ret)
		ret = gpupipe_layout_list(layout, GPUPIPE_COUNT(blocks),
					  block_of_array, blocks);
	gpupipe_layout_put(&block);
	gpupipe_layout_put(&part);
	return ret;
}

static int add_axes(struct gpupipe_layout *layout, ptrdiff_t unit,
		    const MPI_Count *n, bool distributed)
{
	MPI_Count dims = distributed ? n[2] : n[0];
	MPI_Count order = n[distributed ? 3 + 4 * dims : 1 + 3 * dims];
	int ret = 0;

	for (MPI_Count i = 0; i < dims && !ret; i++) {
		MPI_Count d = order == MPI_ORDER_C ? dims - 1 - i : i;
		struct axis axis =
			distributed ? darray_axis(n, d) : subarray_axis(n, d);

		ret = add_axis(layout, unit, axis);
		unit *= axis.size;
	}
	return ret;
}

static int make_regular(struct gpupipe_type *type,
			const struct gpupipe_type *part, int combiner,
			const MPI_Count *n)
{
	struct gpupipe_layout *layout = &type->layout;

	*layout = gpupipe_layout_get(&part->layout);
	switch (combiner) {
	case MPI_COMBINER_CONTIGUOUS:
		return gpupipe_layout_repeat(layout, n[0], part->extent);
	case MPI_COMBINER_VECTOR:
		return gpupipe_layout_repeat(layout, n[1], part->extent)
			       ?: gpupipe_layout_repeat(layout, n[0],
							n[2] * part->extent);
	case MPI_COMBINER_HVECTOR:
		type->separate = true;
		return gpupipe_layout_repeat(layout, n[1], part->extent)
			       ?: gpupipe_layout_repeat(layout, n[0], n[2]);
	case MPI_COMBINER_SUBARRAY:
	case MPI_COMBINER_DARRAY:
		return add_axes(layout, part->extent, n,
				combiner == MPI_COMBINER_DARRAY);
	default:
		return 0;
	}
}

static int make_derived(struct gpupipe_type *type,
			struct gpupipe_type *const *parts,
			const struct gpupipe_recipe *recipe)
{
	/* It is a struct without members. */
	if (!parts[0])
		return 0;
	switch (recipe->combiner) {
	case MPI_COMBINER_DUP:
	case MPI_COMBINER_RESIZED:
	case MPI_COMBINER_CONTIGUOUS:
	case MPI_COMBINER_VECTOR:
	case MPI_COMBINER_HVECTOR:
	case MPI_COMBINER_SUBARRAY:
	case MPI_COMBINER_DARRAY:
		return gpupipe_layout_check(make_regular(
			type, parts[0], recipe->combiner, recipe->numbers));
	case MPI_COMBINER_INDEXED:
	case MPI_COMBINER_HINDEXED:
	case MPI_COMBINER_INDEXED_BLOCK:
	case MPI_COMBINER_HINDEXED_BLOCK:
	case MPI_COMBINER_STRUCT:
		return gpupipe_layout_check(make_list(
			type, parts, recipe->combiner, recipe->numbers));
	default:
		return gpupipe_fault(MPI_ERR_TYPE,
				     "datatypes of combiner %d cannot describe "
				     "device memory",
				     recipe->combiner);
	}
}

static void inherit(struct gpupipe_type *type, const struct gpupipe_type *part,
		    bool first)
{
	type->separate |= part->separate;
	type->has_basic =
		part->has_basic &&
		(first || (type->has_basic && type->basic == part->basic));
	type->basic = type->has_basic ? part->basic : MPI_BYTE;
}

static int make_from(struct gpupipe_type *type,
		     const struct gpupipe_recipe *recipe)
{
	struct gpupipe_type **parts =
		calloc(recipe->type_count + 1, sizeof(struct gpupipe_type *));
	size_t count = 0;
	int ret = -1;

	if (!parts)
		return gpupipe_fault_no_memory();
	type->basic = MPI_BYTE;
	for (; count < recipe->type_count &&
	       (parts[count] = gpupipe_type_get(recipe->types[count]));
	     count++)
		inherit(type, parts[count], !count);
	if (count == recipe->type_count)
		ret = make_derived(type, parts, recipe);
	while (count)
		gpupipe_type_put(parts[--count]);
	free(parts);
	return ret;
}

static void set_bounds(struct gpupipe_type *type, MPI_Datatype handle)
{
	MPI_Count low, extent, first, span;

	REAL(Type_get_extent_x)(handle, &low, &extent);
	REAL(Type_get_true_extent_x)(handle, &first, &span);
	type->extent = extent;
	type->low = MIN(first, MAX(low, first - PADDING_MAX));
	type->high = MAX(first + span,
			 MIN(low + extent, first + span + PADDING_MAX));
}

static struct gpupipe_type *translate(MPI_Datatype handle)
{
	struct gpupipe_type *type = calloc(1, sizeof(*type));
	struct gpupipe_recipe recipe;
	int ret = type ? gpupipe_recipe_init(&recipe, handle)
		       : gpupipe_fault_no_memory();

	if (ret) {
		free(type);
		return NULL;
	}
	type->refs = 1;
	if (gpupipe_combiner_predefined(recipe.combiner)) {
		ret = gpupipe_layout_check(make_predefined(type, handle));
	} else {
		ret = make_from(type, &recipe);
		gpupipe_counters.translated_types++;
	}
	gpupipe_recipe_cleanup(&recipe);
	set_bounds(type, handle);
	if (!ret)
		return type;
	gpupipe_layout_put(&type->layout);
	free(type);
	return NULL;
}

static int copy_nothing(MPI_Datatype handle, int keyval, void *extra, void *in,
			void *out, int *copied)
{
	*copied = 0;
	return MPI_SUCCESS;
}

static int forget(MPI_Datatype handle, int keyval, void *type, void *extra)
{
	gpupipe_type_put(type);
	return MPI_SUCCESS;
}

static void create_key(void)
{
	REAL(Type_create_keyval)(copy_nothing, forget, &key, NULL);
}

struct gpupipe_type *gpupipe_type_get(MPI_Datatype handle)
{
	static atomic_uint life;
	struct gpupipe_type *type;
	int found = 0;

	gpupipe_once_in_life(&life, create_key);
	pthread_mutex_lock(&lock);
	REAL(Type_get_attr)(handle, key, &type, &found);
	if (!found) {
		type = translate(handle);
		found = type && !REAL(Type_set_attr)(handle, key, type);
	}
	if (found)
		type->refs++;
	pthread_mutex_unlock(&lock);
	return type;
}

void gpupipe_type_put(struct gpupipe_type *type)
{
	if (!type || --type->refs)
		return;
	gpupipe_layout_put(&type->layout);
	gpupipe_layout_put(&type->last);
	free(type);
}

/*
 * Looking at each block takes longer than the MPI needs to pack them. A type
 * that names several arrays is of no use once one is freed, so the answer
 * lasts.
 */
const void *gpupipe_type_find_device(struct gpupipe_type *type,
				     const void *origin)
{
	uintptr_t mark = ~(uintptr_t) origin;
	size_t index = gpupipe_hash(0, mark) % GPUPIPE_COUNT(type->on_host);
	const void *found;

	if (type->on_host[index] == mark)
		return NULL;
	found = gpupipe_layout_find_device(&type->layout, origin,
					   gpupipe_type_view_flags(type));
	if (!found)
		type->on_host[index] = mark;
	return found;
}

int gpupipe_type_layout(struct gpupipe_type *type, MPI_Count count,
			struct gpupipe_layout *layout)
{
	int ret = 0;

	if (count == 1) {
		*layout = gpupipe_layout_get(&type->layout);
		return 0;
	}
	pthread_mutex_lock(&lock);
	if (count != type->last_count) {
		gpupipe_layout_put(&type->last);
		type->last = gpupipe_layout_get(&type->layout);
		ret = gpupipe_layout_repeat(&type->last, count, type->extent);
		type->last_count = ret ? 0 : count;
	}
	*layout = gpupipe_layout_get(&type->last);
	pthread_mutex_unlock(&lock);
	return gpupipe_layout_check(ret);
}

int gpupipe_type_packed(const struct gpupipe_type *type, MPI_Datatype *packed)
{
	const size_t step = 1 << 30, unit = gpupipe_type_size(type->basic);
	size_t count = type->layout.size / unit;
	MPI_Datatype parts[] = {MPI_DATATYPE_NULL, type->basic};
	int error;

	if (count <= INT_MAX) {
		error = REAL(Type_contiguous)((int) count, type->basic, packed);
	} else if (!(error = REAL(Type_contiguous)((int) step, type->basic,
						   parts))) {
		error = REAL(Type_create_struct)(
			2, (int[]){(int) (count / step), (int) (count % step)},
			(MPI_Aint[]){0,
				     (MPI_Aint) (count / step * step * unit)},
			parts, packed);
		REAL(Type_free)(parts);
	}
	return error || REAL(Type_commit)(packed)
		       ? gpupipe_fault(MPI_ERR_TYPE, "cannot pack the datatype")
		       : 0;
}

/* A named type is never freed, so its handle can be remembered. */
static _Atomic(MPI_Datatype) *known_plain(MPI_Datatype type)
{
	static _Atomic(MPI_Datatype) types[32];

	return &types[gpupipe_hash(0, (uintptr_t) type) % GPUPIPE_COUNT(types)];
}

static GPUPIPE_RARE bool ask_if_plain(MPI_Datatype type)
{
	int combiner = gpupipe_type_combiner(type);
	struct gpupipe_recipe recipe;
	bool plain;

	if (gpupipe_combiner_predefined(combiner)) {
		plain = (ptrdiff_t) gpupipe_type_size(type) ==
			gpupipe_type_extent(type);
		if (plain && combiner == MPI_COMBINER_NAMED)
			*known_plain(type) = type;
		return plain;
	}
	if (combiner != MPI_COMBINER_DUP && combiner != MPI_COMBINER_CONTIGUOUS)
		return false;

	if (gpupipe_recipe_init(&recipe, type))
		return false;
	plain = gpupipe_type_plain(recipe.types[0]);
	gpupipe_recipe_cleanup(&recipe);
	return plain;
}

bool gpupipe_type_plain(MPI_Datatype type)
{
	return *known_plain(type) == type || ask_if_plain(type);
}
