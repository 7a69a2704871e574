/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A window that the companion serves. The MPI's own window is only its handle,
 * and keeps the group, name, attributes and error handler.
 *
 * Functions of this folder that return int give 0, or -1 after a fault.
 */

#ifndef GPUPIPE_MPI_WINDOW_WINDOW_H
#define GPUPIPE_MPI_WINDOW_WINDOW_H

#include <pthread.h>
#include <uthash.h>

#include "gpu/memory.h"
#include "mpi/endpoint/roster.h"
#include "mpi/stage/device.h"

#define GPUPIPE_CACHE_LINE 64
#define GPUPIPE_BARRIER_ROUNDS 31

/* Each word counts writers in its low half, and readers in its high half. */
struct gpupipe_ticket_lock {
	_Alignas(GPUPIPE_CACHE_LINE) _Atomic uint64_t requested;
	_Atomic uint64_t released;
};

/* A rank's words for synchronisation. Other ranks only ever add to them. */
struct gpupipe_control {
	struct gpupipe_ticket_lock epoch_lock, update_lock, proxy_lock;
	/* It guards the key and length of the table of attached memory. */
	struct gpupipe_ticket_lock table_lock;
	_Atomic uint64_t table_key, table_count;
	_Atomic uint64_t completes, detaches;
	/* See window/fence.h: fences that have ended, and puts that failed. */
	_Atomic uint64_t fences, lost_puts;
	_Alignas(GPUPIPE_CACHE_LINE) _Atomic uint64_t
		rounds[GPUPIPE_BARRIER_ROUNDS];
	struct {
		_Atomic uint64_t posts, table_reads, detaches;
	} from[];
};

#define GPUPIPE_WORD(member) offsetof(struct gpupipe_control, member)

/* Memory of a window, as its owner describes it to other ranks. */
struct gpupipe_extent {
	uint64_t address, size, key;
	bool on_host;
	/* If it can be mapped: its allocation's id, and where it lies in that.
	 */
	uint64_t id, offset;
	uint8_t handle[GPUPIPE_IPC_HANDLE_BYTES];
	uint8_t gpu_uuid[GPUPIPE_UUID_BYTES];
};

/* The same, as an origin reaches it. */
struct gpupipe_window_region {
	struct gpupipe_extent extent;
	bool mapping_tried;
	/* Where it lies in this process, or NULL. */
	char *base;
	/* NULL for host memory, and while base is. */
	struct gpupipe_gpu *gpu;
	struct gpupipe_mapping *mapping;
};

/* Memory of this rank, as other ranks reach it. */
struct gpupipe_exposure {
	struct gpupipe_list link;
	struct gpupipe_extent extent;
	struct gpupipe_gpu *gpu;
	struct fid_mr *mr;
};

/* Counts transfers that are under way. */
struct gpupipe_tally {
	atomic_size_t pending;
	/* 0, or a positive FI_E* code. */
	atomic_int err;
	/* If set, it ends when the count reaches 0. */
	struct gpupipe_operation *operation;
};

/* For a loop that waits. Starts zeroed. */
struct gpupipe_spin {
	struct gpupipe_patience patience;
	/* How often the MPI has had a turn. */
	unsigned int turns;
};

/* A wait for other ranks. Starts zeroed, apart from whom it is for. */
struct gpupipe_vigil {
	struct gpupipe_target *awaited;
	/* It may depend on any other rank too. */
	bool on_any;
	struct gpupipe_spin spin;
	uint64_t probe_at;
	int probes;
};

enum gpupipe_epoch {
	GPUPIPE_EPOCH_NONE,
	GPUPIPE_EPOCH_STARTED,
	GPUPIPE_EPOCH_SHARED,
	GPUPIPE_EPOCH_EXCLUSIVE,
};

/* Any rank of the window, this one included. */
struct gpupipe_target {
	int rank;
	MPI_Aint unit;
	uint64_t control_key;
	fi_addr_t addr;
	/* NULL unless it is mapped here. */
	struct gpupipe_control *control;

	/* The pid is 0 unless it is a neighbour. */
	uint32_t pid;
	uint64_t process;
	_Atomic uint64_t check_at;
	atomic_bool dead, refuses_cma;

	/* It guards the regions of a dynamic window, and admission. */
	pthread_mutex_t lock;
	/* In order of address. Other windows have exactly one. */
	struct gpupipe_window_region *regions;
	size_t region_count;
	/* Its detaches that we know of, and its reads of our table. */
	uint64_t detaches, table_reads;

	_Atomic enum gpupipe_epoch epoch;
	/* We have its lock or its post, or need neither. */
	atomic_bool admitted;
	bool holds_lock;
	/* Puts from before the last fence may still be landing there. */
	atomic_bool unsettled;
	uint64_t starts;

	struct gpupipe_tally tally;
	/* Our operations with it on the endpoint. */
	atomic_size_t posted;
};

struct gpupipe_window {
	MPI_Win handle;
	UT_hash_handle hh;
	MPI_Group group;
	/* A request that never ends. Asking about it makes the MPI progress. */
	MPI_Request idle;
	int flavor, rank, size;

	char *base;
	MPI_Aint len;
	/* What MPI_Win_allocate has made, and on which GPU; or NULL. */
	void *allocated;
	struct gpupipe_gpu *allocated_on;
	/* What the MPI's window has in place of device memory, or NULL. */
	void *stand_in;
	/* Some device memory of it, whose default stream we follow; or NULL. */
	const void *_Atomic follows;
	struct gpupipe_exposure memory, exposed_control;
	struct gpupipe_control *control;
	size_t control_size;
	/* Every rank has mapped the control words of all. */
	bool on_one_node;
	/* Neighbours' device memory may be mapped. */
	bool maps_devices;

	/* To what is not mapped. NULL if every rank has mapped everything. */
	const struct gpupipe_route *route;
	struct gpupipe_roster *roster;
	struct gpupipe_proxy *proxy;
	/* NULL unless fences run on the endpoint. */
	struct gpupipe_window_fence *fence;
	/* See window/update.h. */
	bool targets_update;

	/* It guards the queue. */
	pthread_mutex_t lock;
	struct gpupipe_directory *directory;
	struct gpupipe_update_queue *_Atomic queue;
	_Atomic uint64_t detaches;

	bool fenced, started, posted, locked_all;
	atomic_int locks;
	uint64_t barriers, completes;
	int *start_ranks, start_count;
	/* It spans the calls of MPI_Win_test since the last post. */
	struct gpupipe_vigil tests;

	/* On a time-sliced GPU: copies since the last flush, and before it. */
	atomic_uint copies, last_copies;
	struct gpupipe_tally tally;
	struct gpupipe_target targets[];
};

extern atomic_size_t gpupipe_window_count;

/* NULL if the window is the MPI's own. */
struct gpupipe_window *gpupipe_window_find(MPI_Win handle);

void gpupipe_window_add(struct gpupipe_window *window);
void gpupipe_window_remove(struct gpupipe_window *window);
/* Any that is listed, or NULL. */
struct gpupipe_window *gpupipe_window_any(void);

/* Waits for the default stream, whose kernels may still write window memory. */
int gpupipe_window_catch_up(const struct gpupipe_window *window);
int gpupipe_windows_catch_up(void);

#endif
