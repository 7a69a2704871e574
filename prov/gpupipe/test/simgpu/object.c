/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "context.h"
#include "object.h"

static struct sim_object *objects;
static uintptr_t last_handle = 0x51000000;

void *sim_object_new(enum sim_kind kind, size_t size, struct CUctx_st *context,
		     void (*destroy)(void *object))
{
	struct sim_object *object = sim_zalloc(size);

	last_handle += 16;
	object->handle = (void *) last_handle;
	object->kind = kind;
	object->context = context;
	object->destroy = destroy;
	HASH_ADD_PTR(objects, handle, object);
	return object;
}

void *sim_object_find(enum sim_kind kind, const void *handle)
{
	struct sim_object *object;

	HASH_FIND_PTR(objects, &handle, object);
	return object && object->kind == kind ? object : NULL;
}

CUresult sim_object_destroy(enum sim_kind kind, const void *handle)
{
	struct sim_object *object = sim_object_find(kind, handle);

	SIM_REQUIRE(object, INVALID_HANDLE);
	HASH_DEL(objects, object);
	object->destroy(object);
	return CUDA_SUCCESS;
}

void sim_objects_destroy(const struct CUctx_st *context)
{
	struct sim_object *object = objects;

	/* One object may take others with it, so start over after each. */
	while (object) {
		if (object->context == context) {
			sim_object_destroy(object->kind, object->handle);
			object = objects;
		} else {
			object = object->hh.next;
		}
	}
}

uint64_t sim_objects_count(enum sim_kind kind, int device)
{
	uint64_t count = 0;

	for (struct sim_object *each = objects; each; each = each->hh.next)
		count += each->kind == kind &&
			 sim_on_device(each->context->device, device);
	return count;
}
