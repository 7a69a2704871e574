/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "mpi/util/real.h"
#include "mpi/window/burst.h"
#include "util/base.h"

/* In nanoseconds. Making the default stream wait for an event takes about 300.
 */
#define GAP_MAX 200
/* An atomic has up to three buffers, and there is the window. */
#define KNOWN_MAX 4

static _Thread_local struct {
	uint64_t left_at;
	/* The default stream of each has caught up. */
	struct gpupipe_memory known[KNOWN_MAX];
	unsigned int count;
} burst;

void gpupipe_burst_enter(void)
{
	if (burst.count && (gpupipe_thread_level() != MPI_THREAD_SINGLE ||
			    gpupipe_now() - burst.left_at > GAP_MAX))
		burst.count = 0;
}

void gpupipe_burst_leave(void)
{
	if (burst.count)
		burst.left_at = gpupipe_now();
}

const struct gpupipe_memory *gpupipe_burst_find(uintptr_t low, uintptr_t high)
{
	for (unsigned int i = 0; i < burst.count; i++) {
		const struct gpupipe_memory *memory = &burst.known[i];

		if (gpupipe_within(low - memory->base, high - low,
				   memory->size))
			return memory;
	}
	return NULL;
}

int gpupipe_burst_catch_up(const void *address,
			   const struct gpupipe_memory *memory)
{
	bool caught_up = false;

	for (unsigned int i = 0; i < burst.count; i++) {
		if (burst.known[i].id == memory->id)
			return 0;
		caught_up |= burst.known[i].context == memory->context;
	}
	if (!(caught_up && memory->syncs_memops) &&
	    gpupipe_gpu_catch_up(address))
		return -1;
	/* Memory without a context may be a reservation of many mappings. */
	if (memory->context && burst.count < KNOWN_MAX)
		burst.known[burst.count++] = *memory;
	return 0;
}

int gpupipe_burst_catch_up_at(const void *address)
{
	struct gpupipe_memory memory;

	if (!address ||
	    gpupipe_burst_find((uintptr_t) address, (uintptr_t) address + 1) ||
	    gpupipe_pointer_query(address, &memory) ||
	    memory.kind != GPUPIPE_MEMORY_DEVICE)
		return 0;
	return gpupipe_burst_catch_up(address, &memory);
}
