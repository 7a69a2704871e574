/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mpi/endpoint/request.h"
#include "mpi/util/fault.h"
#include "mpi/window/barrier.h"
#include "mpi/window/control.h"
#include "mpi/window/fabric.h"
#include "mpi/window/fence.h"
#include "mpi/window/join.h"
#include "mpi/window/proxy.h"
#include "mpi/window/region.h"
#include "util/base.h"
#include "util/identity.h"
#include "util/setting_kinds.h"
#include "util/shared.h"

/* What each rank tells all others. */
struct record {
	struct gpupipe_identity identity;
	/* Its settings let neighbours map its memory. */
	bool is_local;
	/* The file of its control words, or -1. */
	int fd;
	uint64_t inode, control_key;
	int64_t unit, shared_offset;
	struct gpupipe_extent memory;
};

/* How much of other ranks is mapped here. */
enum reach {
	FAILED = -1,
	NOTHING,
	CONTROL,
	EVERYTHING,
};

static bool allows_local, allows_ipc;

#define FIELD(kind_, member)                                                   \
	.kind = &gpupipe_setting_##kind_,                                      \
	.offset = offsetof(struct gpupipe_settings, member)

/* These settings of the provider hold for windows too. It reports bad ones. */
static void read_settings(void)
{
	static const struct gpupipe_setting table[] = {
		{"IPC", FIELD(switch, ipc), .fallback = "on"},
		{"SAME_NODE", FIELD(switch, same_node), .fallback = "on"},
		{"RAILS", FIELD(rails, rails), "auto", .min = 1,
		 .max = GPUPIPE_RAIL_MAX},
	};
	char complaint[GPUPIPE_SETTING_MESSAGE_MAX];
	struct gpupipe_settings settings = {0};

	for (size_t i = 0; i < GPUPIPE_COUNT(table); i++)
		gpupipe_setting_read(&table[i], &settings, complaint);
	allows_local = settings.same_node &&
		       (settings.rails.named || settings.rails.count != 1);
	allows_ipc = allows_local && settings.ipc;
}

static int no_memory(void)
{
	return gpupipe_fault(MPI_ERR_NO_MEM, "no memory for a window");
}

static int open_control(struct gpupipe_window *window, struct record *own)
{
	size_t size = gpupipe_round_up(GPUPIPE_WORD(from[window->size + 1]),
				       getpagesize());
	void *control = gpupipe_shared_create(size, &own->fd, &own->inode);

	if (!control)
		control = mmap(NULL, size, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (control == MAP_FAILED)
		return no_memory();
	window->control = window->targets[window->rank].control = control;
	window->control_size = size;
	gpupipe_exposure_init(&window->exposed_control, control, size, false);
	own->control_key = window->exposed_control.extent.key;
	return 0;
}

static int describe(struct gpupipe_window *window, const char *shared,
		    struct record *own)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_settings);
	window->maps_devices = allows_ipc;
	if (gpupipe_request_idle(&window->idle) || open_control(window, own) ||
	    gpupipe_exposure_init(&window->memory, window->base, window->len,
				  allows_ipc))
		return -1;
	if (window->memory.gpu)
		window->follows = window->base;

	gpupipe_identity_get(&own->identity);
	own->is_local = allows_local || shared;
	own->shared_offset = shared && window->len ? window->base - shared : 0;
	own->memory = window->memory.extent;
	return 0;
}

static bool are_neighbours(const struct record *a, const struct record *b)
{
	return a != b && a->is_local && b->is_local &&
	       a->identity.host == b->identity.host &&
	       a->identity.space == b->identity.space;
}

static void map_control(const struct gpupipe_window *window,
			struct gpupipe_target *target,
			const struct record *record)
{
	size_t size;
	void *control = gpupipe_shared_map(target->pid, record->fd,
					   record->inode, &size);

	if (control && size == window->control_size)
		target->control = control;
	else if (control)
		munmap(control, size);
}

static enum reach meet(struct gpupipe_window *window,
		       struct gpupipe_target *target,
		       const struct record *records, char *shared)
{
	const struct record *record = &records[target->rank];
	struct gpupipe_window_region *region;

	target->unit = record->unit;
	target->control_key = record->control_key;
	target->process = record->identity.process;
	if (are_neighbours(record, &records[window->rank])) {
		target->pid = record->identity.pid;
		map_control(window, target, record);
	}
	if (window->flavor == MPI_WIN_FLAVOR_DYNAMIC)
		return target->control ? CONTROL : NOTHING;

	region = calloc(1, sizeof(*region));
	if (!region)
		return no_memory();
	target->regions = region;
	target->region_count = 1;
	region->extent = record->memory;
	if (shared)
		region->base = shared + record->shared_offset;
	else
		gpupipe_region_map(window, target, region);
	if (!target->control)
		return NOTHING;
	return region->base || !region->extent.size ? EVERYTHING : CONTROL;
}

/* Returns the least that any rank reaches of any other. */
static enum reach meet_all(struct gpupipe_window *window,
			   const struct record *records, char *shared,
			   MPI_Comm comm)
{
	int least = EVERYTHING, all = FAILED;

	for (int i = 0; i < window->size && least != FAILED; i++) {
		int mapped = meet(window, &window->targets[i], records, shared);

		least = mapped < least ? mapped : least;
	}
	REAL(Allreduce)(&least, &all, 1, MPI_INT, MPI_MIN, comm);
	return all == FAILED ? no_memory() : all;
}

static int open_route(struct gpupipe_window *window, MPI_Comm comm)
{
	int ret;

	gpupipe_fabric_route_open(window, comm);
	if (!window->route && gpupipe_proxy_open(window, comm))
		return -1;
	ret = window->route->expose(window, &window->memory);
	if (!ret && !window->proxy)
		ret = window->route->expose(window, &window->exposed_control);
	if (!ret && !window->proxy && !window->on_one_node)
		ret = gpupipe_fence_open(window);
	return gpupipe_ranks_agree(comm, ret);
}

int gpupipe_window_join(struct gpupipe_window *window, int ret, MPI_Aint unit,
			char *shared, MPI_Comm comm)
{
	struct record own = {.fd = -1, .unit = unit}, *records = NULL;
	enum reach mapped = FAILED;

	if (!ret && !(records = calloc(window->size, sizeof(*records))))
		ret = no_memory();
	if (!ret)
		ret = describe(window, shared, &own);
	if (!gpupipe_ranks_agree(comm, ret) && !ret) {
		if (REAL(Allgather)(&own, sizeof(own), MPI_BYTE, records,
				    sizeof(own), MPI_BYTE, comm))
			(void) gpupipe_fault(MPI_ERR_OTHER,
					     "the MPI has failed to gather");
		else
			mapped = meet_all(window, records, shared, comm);
	}
	if (own.fd >= 0)
		close(own.fd);
	free(records);
	if (mapped != FAILED)
		window->on_one_node = mapped != NOTHING;
	if (mapped == EVERYTHING)
		return 0;
	if (mapped == FAILED || shared || open_route(window, comm))
		return -1;
	if (window->fence)
		gpupipe_barrier_mark(comm);
	window->targets_update =
		window->route->update &&
		(mapped == NOTHING || window->flavor != MPI_WIN_FLAVOR_DYNAMIC);
	return 0;
}
