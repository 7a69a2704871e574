/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The objects behind handles. A stale handle is an error, never a crash. */

#ifndef SIMGPU_OBJECT_H
#define SIMGPU_OBJECT_H

#include <uthash.h>
#include "call.h"

enum sim_kind {
	SIM_STREAM,
	SIM_EVENT,
	SIM_MODULE,
	SIM_FUNCTION,
	SIM_GRAPH,
	SIM_GRAPH_EXEC,
	SIM_USER_OBJECT,
	SIM_POOL,
	SIM_PHYSICAL,
};

/* The first member of each object. Handles are never reused. */
struct sim_object {
	void *handle;
	enum sim_kind kind;
	struct CUctx_st *context; /* NULL if it outlives contexts */
	void (*destroy)(void *object);
	UT_hash_handle hh;
};

void *sim_object_new(enum sim_kind kind, size_t size, struct CUctx_st *context,
		     void (*destroy)(void *object));
void *sim_object_find(enum sim_kind kind, const void *handle);
CUresult sim_object_destroy(enum sim_kind kind, const void *handle);
void sim_objects_destroy(const struct CUctx_st *context);
uint64_t sim_objects_count(enum sim_kind kind, int device);

#endif
