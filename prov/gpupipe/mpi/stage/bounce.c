/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <rdma/fi_errno.h>

#include "mpi/stage/bounce.h"
#include "mpi/type/datatype.h"
#include "mpi/util/fault.h"
#include "mpi/util/settings.h"

/* Gaps up to this size are not worth leaving unmapped. */
#define SMALL_GAPS (256 << 10)
/* No device memory fits between two host addresses that are this close. */
#define NARROW (2 << 20)

/* An allocation cannot be freed while a receive into it is pending. */
static struct {
	const struct gpupipe_bounce *bounce;
	struct gpupipe_memory memory;
} receiving;

static bool is_being_received_into(uintptr_t address)
{
	return receiving.bounce && gpupipe_calls_are_serial() &&
	       address - receiving.memory.base < receiving.memory.size;
}

/* Most types need not be translated to see that they are in host memory. */
static const void *find_device(const struct gpupipe_block *block,
			       struct gpupipe_memory *first)
{
	ptrdiff_t span, low = gpupipe_type_true_extent(block->type, &span);
	const char *found = (char *) ((uintptr_t) block->addr + low);
	struct gpupipe_type *type;

	if (is_being_received_into((uintptr_t) found))
		*first = receiving.memory;
	else
		gpupipe_pointer_query(found, first);
	if (first->kind == GPUPIPE_MEMORY_DEVICE)
		return found;
	if ((size_t) span <= gpupipe_type_size(block->type))
		return NULL;
	if (span <= NARROW)
		return gpupipe_on_device(found + span - 1) ? found + span - 1
							   : NULL;
	type = gpupipe_type_get(block->type);
	found = type ? gpupipe_type_find_device(type, block->addr) : NULL;
	gpupipe_type_put(type);
	return found;
}

const void *gpupipe_bounce_locate(const struct gpupipe_call *call,
				  const struct gpupipe_access *access,
				  struct gpupipe_memory *first)
{
	const char *found = NULL;

	for (int i = 0; i < access->blocks && !found; i++) {
		struct gpupipe_block block =
			gpupipe_call_block(call, access, i);

		if (!block.count)
			continue;
		found = find_device(&block, first);
		if (access->shape != GPUPIPE_TYPED)
			break;
	}
	return found;
}

int gpupipe_block_view(const struct gpupipe_block *block,
		       struct gpupipe_view *view)
{
	struct gpupipe_type *type = gpupipe_type_get(block->type);
	struct gpupipe_layout layout = {0};
	int ret = !type || gpupipe_type_layout(type, block->count, &layout) ||
		  gpupipe_layout_check(
			  gpupipe_view_init(view, &layout, block->addr,
					    gpupipe_type_view_flags(type)));

	gpupipe_layout_put(&layout);
	gpupipe_type_put(type);
	return -ret;
}

static int find_pieces(struct gpupipe_bounce *bounce,
		       const struct gpupipe_call *call,
		       const struct gpupipe_access *access,
		       const void *on_device)
{
	bounce->on_device = on_device;
	bounce->read = access->read;
	bounce->written = access->written;
	bounce->gpu = gpupipe_gpu_of(on_device);
	if (!bounce->gpu)
		return -1;
	bounce->pieces = calloc(access->blocks, sizeof(*bounce->pieces));
	if (!bounce->pieces)
		return gpupipe_fault_no_memory();
	bounce->piece_count = access->blocks;

	for (int i = 0; i < access->blocks; i++) {
		struct gpupipe_block block =
			gpupipe_call_block(call, access, i);

		if (block.count &&
		    gpupipe_block_view(&block, &bounce->pieces[i].view))
			return -1;
	}
	return 0;
}

/*
 * Gets memory for the addresses from low to high, counted from the buffer's.
 * Each piece's host address is such an offset so far.
 */
static int allocate(struct gpupipe_bounce *bounce, struct gpupipe_call *call,
		    const struct gpupipe_access *access, intptr_t low,
		    intptr_t high)
{
	const void *other =
		call->operand[access->slot == GPUPIPE_SEND ? GPUPIPE_RECV
							   : GPUPIPE_SEND]
			.addr;
	size_t bytes = gpupipe_call_bytes(call, access);
	uintptr_t base;

	if (gpupipe_host_get(&bounce->host, bounce->gpu,
			     high - low + GPUPIPE_PINNED_ALIGN,
			     (size_t) (high - low) > 2 * bytes + SMALL_GAPS))
		return -1;
	base = (uintptr_t) bounce->host.addr - low;
	/* An MPI would take two equal base addresses for a call in place. */
	if (base == (uintptr_t) other)
		base += GPUPIPE_PINNED_ALIGN;
	for (int i = 0; i < bounce->piece_count; i++)
		bounce->pieces[i].host =
			(char *) (base + (uintptr_t) bounce->pieces[i].host);
	call->operand[access->slot].addr = (void *) base;
	return 0;
}

/* The MPI sees the same offsets and alignment, so any operation works. */
static int place_alike(struct gpupipe_bounce *bounce, struct gpupipe_call *call,
		       const struct gpupipe_access *access)
{
	intptr_t base = (intptr_t) call->operand[access->slot].addr;
	intptr_t low = INTPTR_MAX, high = INTPTR_MIN;

	for (int i = 0; i < bounce->piece_count; i++) {
		struct gpupipe_block block =
			gpupipe_call_block(call, access, i);
		struct gpupipe_type *type =
			block.count ? gpupipe_type_get(block.type) : NULL;
		intptr_t first = (intptr_t) block.addr, last;

		if (!type)
			continue;
		last = first + (block.count - 1) * type->extent;
		low = MIN(low, MIN(first, last) + type->low);
		high = MAX(high, MAX(first, last) + type->high);
		bounce->pieces[i].host = (char *) (first - base);
		gpupipe_type_put(type);
	}
	return allocate(bounce, call, access,
			(low & -GPUPIPE_PINNED_ALIGN) - base, high - base);
}

/* A collective keeps its count, since it cuts its data into parts by that. */
static int retype(struct gpupipe_bounce *bounce, struct gpupipe_call *call,
		  const struct gpupipe_access *access,
		  const struct gpupipe_type *type)
{
	struct gpupipe_operand *operand = &call->operand[access->slot];
	size_t bytes = operand->count * type->layout.size;

	if (call->entry->form->use[access->slot].packs &&
	    (call->entry->large || bytes <= INT_MAX)) {
		operand->count = (MPI_Count) bytes;
		operand->type = MPI_BYTE;
		return 0;
	}
	if (gpupipe_type_packed(type, &bounce->packed_type))
		return -1;
	bounce->has_type = true;
	operand->type = bounce->packed_type;
	return 0;
}

/* Blocks keep their displacements, which now count packed elements. */
static int place_packed(struct gpupipe_bounce *bounce,
			struct gpupipe_call *call,
			const struct gpupipe_access *access,
			const struct gpupipe_type *type)
{
	intptr_t low = INTPTR_MAX, high = INTPTR_MIN;

	for (int i = 0; i < bounce->piece_count; i++) {
		struct gpupipe_bounce_piece *piece = &bounce->pieces[i];
		intptr_t at = 0;

		if (!piece->view.layout.size)
			continue;
		if (access->shape == GPUPIPE_VECTOR)
			at = gpupipe_call_displacement(call, access, i) *
			     (intptr_t) type->layout.size;
		low = MIN(low, at);
		high = MAX(high, at + (intptr_t) piece->view.layout.size);
		piece->host = (char *) at;
	}
	return allocate(bounce, call, access, low, high) ||
	       retype(bounce, call, access, type);
}

static void set_number(void *array, int index, bool wide, size_t value)
{
	if (wide)
		((MPI_Count *) array)[index] = (MPI_Count) value;
	else
		((int *) array)[index] = (int) value;
}

/* Blocks of types of their own become bytes, one after another. */
static int place_typed(struct gpupipe_bounce *bounce, struct gpupipe_call *call,
		       const struct gpupipe_access *access)
{
	struct gpupipe_operand *operand = &call->operand[access->slot];
	size_t count = bounce->piece_count, at = 0;
	MPI_Count *counts = bounce->arrays = calloc(3 * count, sizeof(*counts));
	MPI_Datatype *types = (void *) (counts + 2 * count);

	_Static_assert(sizeof(MPI_Aint) == sizeof(MPI_Count) &&
			       sizeof(MPI_Datatype) <= sizeof(MPI_Count),
		       "one width serves all three arrays");
	if (!counts)
		return gpupipe_fault_no_memory();
	for (int i = 0; i < bounce->piece_count; i++) {
		size_t len = bounce->pieces[i].view.layout.size;

		set_number(counts, i, call->entry->large, len);
		set_number(counts + count, i,
			   gpupipe_call_has_wide_displacements(call, access),
			   at);
		types[i] = MPI_BYTE;
		bounce->pieces[i].host = (char *) at;
		at += len;
	}
	if (allocate(bounce, call, access, 0, (intptr_t) at))
		return -1;
	operand->counts = counts;
	operand->displs = counts + count;
	operand->types = types;
	return 0;
}

/*
 * A reduction's operation must see the type as it is. Files and accumulates may
 * convert or add up its members, so they keep it if those differ, unless that
 * is likely to be impossible.
 */
static bool may_pack(const struct gpupipe_bounce *bounce,
		     const struct gpupipe_call *call,
		     const struct gpupipe_type *type)
{
	const struct gpupipe_form *form = call->entry->form;
	const struct gpupipe_view *view = &bounce->pieces->view;

	if (form->one_type || (form->external && !type->has_basic))
		return false;
	return type->has_basic ||
	       (form->scope != GPUPIPE_WINDOW && form->scope != GPUPIPE_FILE) ||
	       view->allocation_count + view->has_host > 1;
}

static int place(struct gpupipe_bounce *bounce, struct gpupipe_call *call,
		 const struct gpupipe_access *access)
{
	MPI_Datatype handle = gpupipe_call_block(call, access, 0).type;
	struct gpupipe_type *type;
	int ret;

	if (access->shape == GPUPIPE_TYPED) {
		bounce->packed = call->entry->large ||
				 gpupipe_call_bytes(call, access) <= INT_MAX;
		return (bounce->packed ? place_typed
				       : place_alike)(bounce, call, access);
	}
	if (gpupipe_type_plain(handle))
		return place_alike(bounce, call, access);
	type = gpupipe_type_get(handle);
	if (!type)
		return -1;
	bounce->packed = may_pack(bounce, call, type);
	ret = bounce->packed ? place_packed(bounce, call, access, type)
			     : place_alike(bounce, call, access);
	gpupipe_type_put(type);
	return ret;
}

int gpupipe_bounce_init(struct gpupipe_bounce *bounce,
			struct gpupipe_call *call,
			const struct gpupipe_access *access,
			const void *on_device)
{
	return find_pieces(bounce, call, access, on_device) ||
	       place(bounce, call, access);
}

int gpupipe_bounce_withhold(struct gpupipe_bounce *bounce,
			    struct gpupipe_call *call,
			    const struct gpupipe_access *access,
			    const void *on_device)
{
	struct gpupipe_operand *operand = &call->operand[access->slot];
	int ret = find_pieces(bounce, call, access, on_device);

	operand->addr = NULL;
	operand->count = 0;
	return ret;
}

static unsigned int view_flags(const struct gpupipe_type *type,
			       const struct gpupipe_layout *layout,
			       unsigned int flags)
{
	if ((flags & GPUPIPE_BOUNCE_GAPS_FOLLOW) &&
	    !gpupipe_layout_dense(layout))
		flags |= GPUPIPE_VIEW_FOLLOWS;
	return (flags & ~GPUPIPE_BOUNCE_GAPS_FOLLOW) |
	       gpupipe_type_view_flags(type);
}

/* Memory without a context may be a reservation of many mappings. */
static void note_receive(const struct gpupipe_bounce *bounce,
			 const struct gpupipe_call *call,
			 const struct gpupipe_memory *first)
{
	if (call->entry->timing == GPUPIPE_NONBLOCKING &&
	    first->kind == GPUPIPE_MEMORY_DEVICE && first->context &&
	    gpupipe_calls_are_serial()) {
		receiving.bounce = bounce;
		receiving.memory = *first;
	}
}

void gpupipe_bounce_let_go(const struct gpupipe_bounce *bounce)
{
	if (receiving.bounce == bounce)
		receiving.bounce = NULL;
}

/* Until its allocation is prepared, a view has more to do at each post. */
static void note_reusable(struct gpupipe_bounce *bounce)
{
	const struct gpupipe_view *view =
		gpupipe_provider_hooks()->find(bounce->mapped, 0);

	if (!bounce->pieces && !bounce->has_type && !view->layout.table &&
	    view->uniform && view->allocation_count == 1 &&
	    view->allocations->context && view->allocations->syncs_memops)
		bounce->reusable = view;
}

bool gpupipe_bounce_lasts(const struct gpupipe_bounce *bounce)
{
	const struct gpupipe_memory *memory =
		bounce->reusable ? bounce->reusable->allocations : NULL;

	return !memory ||
	       memory->id == (is_being_received_into(memory->base)
				      ? receiving.memory.id
				      : gpupipe_pointer_id(memory->base));
}

void gpupipe_bounce_reuse(const struct gpupipe_bounce *bounce,
			  struct gpupipe_call *call, enum gpupipe_slot slot)
{
	struct gpupipe_operand *operand = &call->operand[slot];

	if (!bounce->reusable)
		return;
	operand->addr = bounce->mapped;
	operand->count = (MPI_Count) bounce->reusable->layout.size;
	operand->type = MPI_BYTE;
	if (slot == GPUPIPE_RECV)
		note_receive(bounce, call, bounce->reusable->allocations);
}

int gpupipe_bounce_map(struct gpupipe_bounce *bounce, struct gpupipe_call *call,
		       const struct gpupipe_access *access,
		       const void *on_device,
		       const struct gpupipe_memory *first, unsigned int flags)
{
	struct gpupipe_block block = gpupipe_call_block(call, access, 0);
	struct gpupipe_type *type = gpupipe_type_get(block.type);
	struct gpupipe_layout layout;
	int ret = type ? gpupipe_type_layout(type, block.count, &layout) : -1;

	if (!ret) {
		flags = view_flags(type, &layout, flags);
		ret = gpupipe_provider_hooks()->map_in(
			&layout, block.addr, flags, first, &bounce->mapped);
		if (!ret && (flags & GPUPIPE_VIEW_FOLLOWS))
			bounce->follows = on_device;
		if (!ret && access->written)
			note_receive(bounce, call, first);
		ret = ret == -FI_ENOSPC ? 1 : gpupipe_layout_check(ret);
		gpupipe_layout_put(&layout);
	}
	if (!ret && (flags & GPUPIPE_VIEW_BACKED) &&
	    !(ret = find_pieces(bounce, call, access, on_device))) {
		bounce->pieces->host = bounce->mapped;
		bounce->packed = true;
	}
	if (!ret && !(ret = retype(bounce, call, access, type))) {
		call->operand[access->slot].addr = bounce->mapped;
		note_reusable(bounce);
	}
	gpupipe_type_put(type);
	return ret;
}

void gpupipe_bounce_cleanup(struct gpupipe_bounce *bounce)
{
	if (!bounce->pieces && !bounce->mapped)
		return;
	gpupipe_bounce_let_go(bounce);
	for (int i = 0; i < bounce->piece_count; i++)
		gpupipe_view_cleanup(&bounce->pieces[i].view);
	if (bounce->mapped)
		gpupipe_provider_hooks()->unmap(bounce->mapped);
	if (bounce->has_type)
		REAL(Type_free)(&bounce->packed_type);
	gpupipe_host_put(&bounce->host);
	free(bounce->pieces);
	free(bounce->arrays);
}

int gpupipe_bounce_renew(const struct gpupipe_bounce *bounce)
{
	int ret = bounce->mapped
			  ? gpupipe_view_renew(gpupipe_provider_hooks()->find(
				    bounce->mapped, 0))
			  : 0;

	for (int i = 0; !ret && i < bounce->piece_count; i++)
		ret = gpupipe_view_renew(&bounce->pieces[i].view);
	return gpupipe_layout_check(ret);
}

/* Whether the provider has put the message of a backed mapping in place. */
static atomic_bool *filled(const struct gpupipe_bounce *bounce)
{
	return &gpupipe_provider_hooks()->find(bounce->mapped, 0)->filled;
}

void gpupipe_bounce_reset(const struct gpupipe_bounce *bounce)
{
	if (bounce->mapped && bounce->written &&
	    !atomic_exchange(filled(bounce), false))
		madvise(bounce->mapped, bounce->pieces->view.layout.size,
			MADV_DONTNEED);
}

/* The GPU copies straight to packed host memory, where that is fast. */
static int move_piece(const struct gpupipe_bounce *bounce,
		      const struct gpupipe_bounce_piece *piece, size_t from,
		      size_t len, bool to_host, struct gpupipe_copy *copy)
{
	const struct gpupipe_view *view = &piece->view;
	struct gpupipe_shape host = {.base = piece->host, .position = from};
	struct gpupipe_span span;

	if (gpupipe_view_catch_up(view))
		return -1;
	if (!bounce->packed)
		host = gpupipe_layout_shape(&view->layout, piece->host, from);
	gpupipe_counters.staged_bytes += len;
	if (!gpupipe_view_plain(view) &&
	    !(bounce->host.slab &&
	      (bounce->packed || gpupipe_layout_dense(&view->layout))))
		return gpupipe_device_relay(bounce->gpu, view, from, host, len,
					    to_host);
	span = gpupipe_host_span(&bounce->host, host.base + from, len);
	gpupipe_device_add_view(view, from, copy, &span, to_host);
	return 0;
}

/* Only a buffer of one piece is moved from a position other than 0. */
static int move(const struct gpupipe_bounce *bounce, size_t from, size_t len,
		bool to_host)
{
	struct gpupipe_copy copy = {0};
	int ret = 0;

	for (int i = 0; i < bounce->piece_count && !ret; i++) {
		const struct gpupipe_bounce_piece *piece = &bounce->pieces[i];
		size_t part = MIN(piece->view.layout.size - from, len);

		if (part)
			ret = move_piece(bounce, piece, from, part, to_host,
					 &copy);
		len -= part;
	}
	return gpupipe_device_wait(&copy) | ret;
}

int gpupipe_bounce_load(const struct gpupipe_bounce *bounce, size_t from,
			size_t len)
{
	return bounce->read ? move(bounce, from, len, true) : 0;
}

/* The sender has caught up with its GPU, and did so after the receive's post.
 */
int gpupipe_bounce_forward(const struct gpupipe_bounce *from,
			   const struct gpupipe_bounce *to)
{
	return (to->gpu != from->gpu && gpupipe_gpu_catch_up(to->on_device)) ||
	       gpupipe_view_catch_up(&from->pieces->view) ||
	       gpupipe_view_catch_up(&to->pieces->view) ||
	       gpupipe_device_copy_view(&to->pieces->view, &from->pieces->view);
}

int gpupipe_bounce_store(const struct gpupipe_bounce *bounce, size_t from,
			 size_t len)
{
	if (!bounce->written || !len || (bounce->mapped && *filled(bounce)))
		return 0;
	return -(gpupipe_gpu_catch_up(bounce->on_device) ||
		 move(bounce, from, len, false));
}
