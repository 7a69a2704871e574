/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "mpi/gpu/copy.h"
#include "mpi/stage/shadow.h"
#include "mpi/type/datatype.h"
#include "mpi/util/fault.h"
#include "mpi/util/stats.h"

/* Gaps up to this size are not worth leaving unmapped. */
#define SMALL_GAPS (256 << 10)

/* At MPI_BOTTOM a type holds addresses, which may be of any kind of memory. */
static const void *search_rows(const struct gpupipe_block *block)
{
	struct gpupipe_layout *layout = gpupipe_type_layout(block->type);
	const char *found = NULL;

	for (size_t r = 0; layout && r < layout->count && !found; r++) {
		const struct gpupipe_rows *rows = &layout->rows[r];

		for (size_t i = 0; i < rows->count && !found; i++) {
			const char *row = block->addr + rows->offset +
					  (ptrdiff_t) i * rows->stride;

			found = gpupipe_on_device(row) ? row : NULL;
		}
	}
	gpupipe_layout_put(layout);
	return found;
}

static bool may_be_mixed(const struct gpupipe_call *call,
			 const struct gpupipe_access *access)
{
	return call->operand[access->slot].addr == MPI_BOTTOM ||
	       access->shape == GPUPIPE_TYPED;
}

const void *gpupipe_shadow_needed(const struct gpupipe_call *call,
				  const struct gpupipe_access *access)
{
	const char *found = NULL;

	for (int i = 0; i < access->blocks && !found; i++) {
		struct gpupipe_block block =
			gpupipe_call_block(call, access, i);
		const char *first;

		if (!block.count)
			continue;
		first = block.addr + gpupipe_type_first_byte(block.type);
		if (gpupipe_on_device(first))
			found = first;
		else if (!may_be_mixed(call, access))
			break;
		else if (block.addr == MPI_BOTTOM)
			found = search_rows(&block);
	}
	return found;
}

static size_t piece_bytes(const struct gpupipe_piece *piece)
{
	return piece->count * piece->layout->size;
}

static int add_piece(struct gpupipe_shadow *shadow,
		     const struct gpupipe_block *block)
{
	struct gpupipe_piece *next = &shadow->pieces[shadow->piece_count];
	struct gpupipe_layout *layout = gpupipe_type_layout(block->type);

	if (!layout)
		return -1;

	if (shadow->piece_count && next[-1].layout == layout &&
	    block->addr - next[-1].addr ==
		    (ptrdiff_t) next[-1].count * layout->extent) {
		next[-1].count += block->count;
		gpupipe_layout_put(layout);
		return 0;
	}
	*next = (struct gpupipe_piece){block->addr, block->count, layout};
	shadow->piece_count++;
	return 0;
}

static int find_pieces(struct gpupipe_shadow *shadow,
		       const struct gpupipe_call *call,
		       const struct gpupipe_access *access)
{
	shadow->pieces = calloc(access->blocks, sizeof(*shadow->pieces));
	shadow->piece_count = 0;
	if (!shadow->pieces)
		return gpupipe_fault_no_memory();

	for (int i = 0; i < access->blocks; i++) {
		struct gpupipe_block block =
			gpupipe_call_block(call, access, i);

		if (block.count && add_piece(shadow, &block))
			return -1;
	}
	return 0;
}

static int get_host(struct gpupipe_shadow *shadow, size_t size, bool sparse)
{
	if (gpupipe_gpu_enter(shadow->gpu))
		return -1;
	return gpupipe_gpu_leave(shadow->gpu,
				 gpupipe_host_get(&shadow->host, size, sparse));
}

/* The MPI sees the same offsets and alignment, so any type or operation works.
 */
static int place_alike(struct gpupipe_shadow *shadow, size_t bytes)
{
	intptr_t low = INTPTR_MAX, high = INTPTR_MIN;

	for (int i = 0; i < shadow->piece_count; i++) {
		const struct gpupipe_piece *piece = &shadow->pieces[i];
		const struct gpupipe_layout *layout = piece->layout;
		intptr_t first = (intptr_t) piece->addr;
		intptr_t last =
			first + (ptrdiff_t) (piece->count - 1) * layout->extent;

		low = MIN(low, MIN(first, last) + layout->low);
		high = MAX(high, MAX(first, last) + layout->high);
	}

	low &= -GPUPIPE_HOST_ALIGN;
	if (get_host(shadow, high - low + GPUPIPE_HOST_ALIGN,
		     (size_t) (high - low) > 2 * bytes + SMALL_GAPS))
		return -1;
	shadow->shift = (intptr_t) shadow->host.addr - low;
	return 0;
}

/*
 * Displacements may put a shifted base address outside its shadow, and on the
 * other buffer's, which an MPI would take for a call in place.
 */
static void avoid_alias(struct gpupipe_shadow *shadow,
			const struct gpupipe_call *call, enum gpupipe_slot slot)
{
	const char *base = call->operand[slot].addr;

	if (base + shadow->shift ==
	    call->operand[slot == GPUPIPE_SEND ? GPUPIPE_RECV : GPUPIPE_SEND]
		    .addr)
		shadow->shift += GPUPIPE_HOST_ALIGN;
}

/* Keeps the count too: collectives cut their data into parts by it. */
static int retype(struct gpupipe_shadow *shadow,
		  struct gpupipe_operand *operand)
{
	size_t size = gpupipe_type_size(operand->type);

	if (size > INT_MAX ||
	    REAL(Type_contiguous)((int) size, MPI_BYTE, &shadow->packed_type))
		return gpupipe_fault(MPI_ERR_TYPE, "cannot pack the datatype");
	shadow->has_type = true;
	REAL(Type_commit)(&shadow->packed_type);
	operand->type = shadow->packed_type;
	return 0;
}

/* Host and device addresses lie too far apart for one shadow to span. */
static bool must_pack(const struct gpupipe_call *call,
		      const struct gpupipe_access *access)
{
	const struct gpupipe_form *form = call->entry->form;

	return call->operand[access->slot].addr == MPI_BOTTOM &&
	       access->shape == GPUPIPE_BLOCK && !form->one_type &&
	       !form->external && form->scope != GPUPIPE_WINDOW &&
	       form->scope != GPUPIPE_FILE;
}

static int place(struct gpupipe_shadow *shadow, struct gpupipe_call *call,
		 const struct gpupipe_access *access)
{
	struct gpupipe_operand *operand = &call->operand[access->slot];
	size_t bytes = gpupipe_call_bytes(call, access);
	bool as_bytes = call->entry->form->use[access->slot].packs &&
			(call->entry->large || bytes <= INT_MAX) &&
			!gpupipe_type_plain(operand->type);

	shadow->packed = as_bytes || must_pack(call, access);
	if (!shadow->packed) {
		if (place_alike(shadow, bytes))
			return -1;
		avoid_alias(shadow, call, access->slot);
		operand->addr = (const char *) operand->addr + shadow->shift;
		return 0;
	}

	if (get_host(shadow, bytes, false))
		return -1;
	operand->addr = shadow->host.addr;
	if (!as_bytes)
		return retype(shadow, operand);
	operand->count = (MPI_Count) bytes;
	operand->type = MPI_BYTE;
	return 0;
}

int gpupipe_shadow_init(struct gpupipe_shadow *shadow,
			struct gpupipe_call *call,
			const struct gpupipe_access *access,
			const void *on_device)
{
	*shadow = (struct gpupipe_shadow){
		.gpu = gpupipe_gpu_of(on_device),
		.mixed = may_be_mixed(call, access),
		.read = access->read,
		.written = access->written,
	};
	if (!shadow->gpu || find_pieces(shadow, call, access) ||
	    place(shadow, call, access)) {
		gpupipe_shadow_cleanup(shadow);
		return -1;
	}
	return 0;
}

void gpupipe_shadow_cleanup(struct gpupipe_shadow *shadow)
{
	for (int i = 0; i < shadow->piece_count; i++)
		gpupipe_layout_put(shadow->pieces[i].layout);
	free(shadow->pieces);
	if (shadow->has_type)
		REAL(Type_free)(&shadow->packed_type);
	gpupipe_host_put(&shadow->host);
	memset(shadow, 0, sizeof(*shadow));
}

static int move(const struct gpupipe_shadow *shadow, size_t limit,
		bool to_device)
{
	int ret = 0;

	if (gpupipe_gpu_enter(shadow->gpu))
		return -1;

	for (int i = 0; i < shadow->piece_count && !ret; i++) {
		const struct gpupipe_piece *piece = &shadow->pieces[i];
		struct gpupipe_copy copy = {
			.layout = piece->layout,
			.count = piece->count,
			.len = MIN(piece_bytes(piece), limit),
			.device = piece->addr,
			.host = shadow->packed ? shadow->host.addr
					       : piece->addr + shadow->shift,
			.to_device = to_device,
			.packed = shadow->packed,
			.pinned = shadow->host.pinned,
			.mixed = shadow->mixed,
		};

		ret = gpupipe_copy_start(shadow->gpu, &copy);
		gpupipe_stat_add(GPUPIPE_STAT_STAGED_BYTES, (int64_t) copy.len);
		limit -= copy.len;
	}
	return gpupipe_gpu_leave(shadow->gpu, ret);
}

int gpupipe_shadow_load(const struct gpupipe_shadow *shadow)
{
	return shadow->read ? move(shadow, SIZE_MAX, false) : 0;
}

int gpupipe_shadow_store(const struct gpupipe_shadow *shadow, size_t limit)
{
	return shadow->written && limit ? move(shadow, limit, true) : 0;
}
