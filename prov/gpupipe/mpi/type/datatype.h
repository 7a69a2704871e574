/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#ifndef GPUPIPE_MPI_DATATYPE_H
#define GPUPIPE_MPI_DATATYPE_H

#include "gpu/view/view.h"
#include "mpi/util/real.h"
#include "util/index.h"

/* A datatype's translation. It is kept with the type, and may outlive it. */
struct gpupipe_type {
	atomic_int refs;
	/* Unlike its handle, this is never used again. */
	uint64_t number;
	/* Of one element. */
	struct gpupipe_layout layout;
	ptrdiff_t extent;
	/* Its true extent. */
	ptrdiff_t first_byte, span;
	/* What the MPI or a user's operation may touch of one element. */
	ptrdiff_t low, high;
	/* The gapless predefined type that it consists of, or MPI_BYTE. */
	MPI_Datatype basic;
	bool has_basic;
	/* See gpupipe_type_plain(). */
	bool plain;
	/* Its displacements in bytes may lead to other allocations. */
	bool separate;
	/* The layout of as many elements as were last asked for. */
	MPI_Count last_count;
	struct gpupipe_layout last;
	/* Complements of origins at which all of it has been in host memory. */
	_Atomic uintptr_t on_host[8];
};

/* Recent translations, which spare us the MPI's calls. */
#define GPUPIPE_RECENT_TYPES 2048
extern struct gpupipe_recent_type {
	_Atomic(MPI_Datatype) handle;
	struct gpupipe_type *type;
} gpupipe_recent_types[GPUPIPE_RECENT_TYPES];

static inline struct gpupipe_recent_type *
gpupipe_recent_slot(MPI_Datatype handle)
{
	return &gpupipe_recent_types[gpupipe_hash(0, (uintptr_t) handle) %
				     GPUPIPE_RECENT_TYPES];
}

/* Gives no reference, or NULL. Slots are filled only while calls are serial. */
static inline struct gpupipe_type *gpupipe_type_recent(MPI_Datatype handle)
{
	const struct gpupipe_recent_type *slot = gpupipe_recent_slot(handle);

	return slot->handle == handle ? slot->type : NULL;
}

/* Gives a reference, or NULL on a fault. */
struct gpupipe_type *gpupipe_type_get(MPI_Datatype handle);
void gpupipe_type_put(struct gpupipe_type *type);

static inline unsigned int
gpupipe_type_view_flags(const struct gpupipe_type *type)
{
	return type->separate ? GPUPIPE_VIEW_SEPARATE : 0;
}

/* For an element whose first byte is in host memory: one that is not, or NULL.
 */
const void *gpupipe_type_find_device(struct gpupipe_type *type,
				     const void *origin);

/* Gives a reference to the layout of that many elements. */
int gpupipe_type_layout(struct gpupipe_type *type, MPI_Count count,
			struct gpupipe_layout *layout);

/* Commits a type without gaps that holds the same data. The caller frees it. */
int gpupipe_type_packed(const struct gpupipe_type *type, MPI_Datatype *packed);

/* Turns an error of making or mapping a layout into a fault. */
int gpupipe_layout_check(int ret);

/* Whether every MPI sends this type as it lies, without packing it. */
bool gpupipe_type_plain(MPI_Datatype type);

static inline size_t gpupipe_type_size(MPI_Datatype type)
{
	const struct gpupipe_type *recent = gpupipe_type_recent(type);
	MPI_Count size = 0;

	if (recent)
		return recent->layout.size;
	REAL(Type_size_x)(type, &size);
	return size;
}

static inline ptrdiff_t gpupipe_type_extent(MPI_Datatype type)
{
	MPI_Count low, extent = 0;

	REAL(Type_get_extent_x)(type, &low, &extent);
	return extent;
}

/* Gives the offset of its first byte. */
static inline ptrdiff_t gpupipe_type_true_extent(MPI_Datatype type,
						 ptrdiff_t *span)
{
	const struct gpupipe_type *recent = gpupipe_type_recent(type);
	MPI_Count low = 0, len = 0;

	if (recent) {
		*span = recent->span;
		return recent->first_byte;
	}
	REAL(Type_get_true_extent_x)(type, &low, &len);
	*span = len;
	return low;
}

static inline ptrdiff_t gpupipe_type_first_byte(MPI_Datatype type)
{
	ptrdiff_t span;

	return gpupipe_type_true_extent(type, &span);
}

#endif
