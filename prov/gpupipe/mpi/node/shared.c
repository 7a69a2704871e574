/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "mpi/node/host.h"
#include "mpi/node/shared.h"
#include "mpi/util/fault.h"
#include "mpi/window/create.h"

#define SEGMENT_FIELDS                                                         \
	((int) (sizeof(struct gpupipe_segment) / sizeof(MPI_Aint)))
#define FILE_NAME_MAX 64

static _Atomic int shared_key = MPI_KEYVAL_INVALID;

static int copy_nothing(MPI_Win win, int key, void *extra, void *in, void *out,
			int *copied)
{
	*copied = 0;
	return MPI_SUCCESS;
}

static int delete_nothing(MPI_Win win, int key, void *value, void *extra)
{
	return MPI_SUCCESS;
}

static void create_key(void)
{
	int key;

	if (!REAL(Win_create_keyval)(copy_nothing, delete_nothing, &key, NULL))
		shared_key = key;
}

struct gpupipe_shared *gpupipe_shared_find(MPI_Win win)
{
	struct gpupipe_shared *shared;
	int found = 0;

	if (shared_key != MPI_KEYVAL_INVALID && gpupipe_win_ok(win))
		REAL(Win_get_attr)(win, shared_key, &shared, &found);
	return found ? shared : NULL;
}

void gpupipe_shared_close(struct gpupipe_shared *shared)
{
	if (shared && shared->memory)
		munmap(shared->memory, shared->len);
	free(shared);
}

static bool wants_own_pages(const struct gpupipe_window_spec *request)
{
	char value[sizeof("false")];

	return request->flavor != MPI_WIN_FLAVOR_SHARED ||
	       (gpupipe_info_get(request->info, "alloc_shared_noncontig", value,
				 sizeof(value)) &&
		!strcmp(value, "true"));
}

/* Segments touch, unless every rank allows gaps. */
static int lay_out(struct gpupipe_shared *shared,
		   const struct gpupipe_window_spec *request, MPI_Comm node)
{
	struct gpupipe_segment own = {.size = request->size,
				      .unit = request->unit};
	int rank, align = wants_own_pages(request) ? getpagesize() : 1;
	int error;

	REAL(Comm_rank)(request->comm, &rank);
	own.rank = rank;
	error = REAL(Allgather)(&own, SEGMENT_FIELDS, MPI_AINT,
				shared->segments, SEGMENT_FIELDS, MPI_AINT,
				node);
	if (!error)
		error = REAL(Allreduce)(MPI_IN_PLACE, &align, 1, MPI_INT,
					MPI_MIN, node);

	for (int i = 0; i < shared->count && !error; i++) {
		shared->segments[i].offset = (MPI_Aint) shared->len;
		shared->len += roundup(shared->segments[i].size, align);
	}
	return error;
}

static void make_name(char name[FILE_NAME_MAX])
{
	static atomic_uint serial;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	snprintf(name, FILE_NAME_MAX, "/gpupipe-mpi-%d-%u-%lx", getpid(),
		 serial++, now.tv_nsec);
}

/* Returns 0 or an errno. */
static int map_file(struct gpupipe_shared *shared, const char *name, int flags)
{
	int fd = shm_open(name, O_RDWR | flags, 0600);
	void *memory = MAP_FAILED;
	int error;

	if (fd < 0)
		return errno;
	if (!(flags & O_CREAT) || !ftruncate(fd, (off_t) shared->len))
		memory = mmap(NULL, shared->len, PROT_READ | PROT_WRITE,
			      MAP_SHARED, fd, 0);
	error = memory == MAP_FAILED ? errno : 0;
	close(fd);
	if (!error)
		shared->memory = memory;
	return error;
}

/* Leaves in *cause an errno of any rank of the window, or 0. */
static int map(struct gpupipe_shared *shared, MPI_Comm comm, MPI_Comm node,
	       int *cause)
{
	char name[FILE_NAME_MAX] = "";
	int rank, error;

	REAL(Comm_rank)(node, &rank);
	if (!rank && shared->len) {
		make_name(name);
		*cause = map_file(shared, name, O_CREAT | O_EXCL);
	}
	error = REAL(Bcast)(name, sizeof(name), MPI_CHAR, 0, node);
	if (!error && rank && shared->len)
		*cause = map_file(shared, name, 0);
	if (!error)
		error = gpupipe_comm_max(comm, cause);
	if (!rank && *name)
		shm_unlink(name);
	return error;
}

static void *address_of(const struct gpupipe_shared *shared,
			const struct gpupipe_segment *segment)
{
	return segment->size ? shared->memory + segment->offset : NULL;
}

static int expose(struct gpupipe_shared *shared,
		  const struct gpupipe_window_spec *request, void *base,
		  MPI_Win *win)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct gpupipe_window_spec spec = *request;
	int error;

	if (request->unit <= INT_MAX)
		error = REAL(Win_create)(base, request->size,
					 (int) request->unit, request->info,
					 request->comm, win);
	else
		error = REAL(Win_create_c)(base, request->size, request->unit,
					   request->info, request->comm, win);
	if (error)
		return error;

	pthread_once(&once, create_key);
	REAL(Win_set_attr)(*win, shared_key, shared);
	spec.base = base;
	if (!shared->spans_nodes && shared->memory)
		gpupipe_window_adopt(&spec, shared->memory);
	return MPI_SUCCESS;
}

/* Leaves *win null, with no error, where the MPI's own call should be made. */
static int allocate_on(const struct gpupipe_window_spec *request, MPI_Comm node,
		       void **base, MPI_Win *win)
{
	int count = gpupipe_comm_size(node), rank, cause = 0, error;
	bool spans_nodes = count < gpupipe_comm_size(request->comm);
	struct gpupipe_shared *shared;

	if (spans_nodes && request->flavor == MPI_WIN_FLAVOR_SHARED)
		return MPI_SUCCESS;

	shared = calloc(1, sizeof(*shared) + count * sizeof(*shared->segments));
	if (!shared) {
		(void) gpupipe_fault(MPI_ERR_NO_MEM, "no memory for a window");
		return gpupipe_fault_raise("MPI_Win_allocate", request->comm);
	}
	shared->flavor = request->flavor;
	shared->spans_nodes = spans_nodes;
	shared->count = count;

	error = lay_out(shared, request, node);
	if (!error)
		error = map(shared, request->comm, node, &cause);
	if (!error && !cause) {
		REAL(Comm_rank)(node, &rank);
		*base = address_of(shared, &shared->segments[rank]);
		error = expose(shared, request, *base, win);
	} else if (!error && request->flavor == MPI_WIN_FLAVOR_SHARED) {
		(void) gpupipe_fault(MPI_ERR_RMA_SHARED,
				     "cannot share memory: %s",
				     strerror(cause));
		error = gpupipe_fault_raise("MPI_Win_allocate_shared",
					    request->comm);
	}
	if (error || cause)
		gpupipe_shared_close(shared);
	return error;
}

/* False if the MPI's own call is to be made, as it is for bad arguments. */
static bool allocate(const struct gpupipe_window_spec *request, void *base,
		     MPI_Win *win, int *error)
{
	MPI_Comm node;

	if (!gpupipe_mpi->hides_nodes || request->size < 0 ||
	    request->unit <= 0 || !base || !win ||
	    !gpupipe_comm_is_intra(request->comm) ||
	    gpupipe_comm_size(request->comm) == 1)
		return false;

	*win = MPI_WIN_NULL;
	*error = gpupipe_split_by_host(request->comm, 0, &node);
	if (*error)
		return true;
	*error = allocate_on(request, node, base, win);
	REAL(Comm_free)(&node);
	return *error || *win != MPI_WIN_NULL;
}

/* Of device memory, the CPU reaches nothing. */
static bool is_on_device(MPI_Win win)
{
	const struct gpupipe_window *window = gpupipe_window_find(win);

	return window && window->follows;
}

/* NULL for a rank on another node. */
static const struct gpupipe_segment *
segment_of(const struct gpupipe_shared *shared, int rank)
{
	for (int i = 0; i < shared->count; i++) {
		const struct gpupipe_segment *segment = &shared->segments[i];

		if (rank == MPI_PROC_NULL
			    ? segment->size && !shared->spans_nodes
			    : segment->rank == rank)
			return segment;
	}
	return NULL;
}

/* clang-format off */

#define ALLOCATE(call, flavor, unit_type) \
	INTERCEPT(MPI_##call, MPI_Aint size, unit_type unit, MPI_Info info, \
		  MPI_Comm comm, void *base, MPI_Win *win) \
	{ \
		struct gpupipe_window_spec request = { \
			"MPI_" #call, flavor, NULL, size, unit, info, comm, \
			base ? win : NULL}; \
		int error; \
		if (gpupipe_window_try(&request, &error)) { \
			if (!error && base) \
				*(void **) base = request.base; \
			return error; \
		} \
		if (allocate(&request, base, win, &error)) \
			return error; \
		return REAL(call)(size, unit, info, comm, base, win); \
	}

/* Where there is no segment to show, the MPI's answer says so too. */
#define QUERY(call, unit_type) \
	INTERCEPT(MPI_##call, MPI_Win win, int rank, MPI_Aint *size, \
		  __typeof__(unit_type) *unit, void *base) \
	{ \
		const struct gpupipe_shared *shared = gpupipe_shared_find(win); \
		const struct gpupipe_segment *segment = \
			shared ? segment_of(shared, rank) : NULL; \
		if (!segment || !size || !unit || !base) { \
			int error = REAL(call)(win, rank, size, unit, base); \
			if (!error && size && base && is_on_device(win)) { \
				*size = 0; \
				*(void **) base = NULL; \
			} \
			return error; \
		} \
		*size = segment->size; \
		*unit = (unit_type) segment->unit; \
		*(void **) base = address_of(shared, segment); \
		return MPI_SUCCESS; \
	}

ALLOCATE(Win_allocate, MPI_WIN_FLAVOR_ALLOCATE, int)
ALLOCATE(Win_allocate_c, MPI_WIN_FLAVOR_ALLOCATE, MPI_Aint)
ALLOCATE(Win_allocate_shared, MPI_WIN_FLAVOR_SHARED, int)
ALLOCATE(Win_allocate_shared_c, MPI_WIN_FLAVOR_SHARED, MPI_Aint)
QUERY(Win_shared_query, int)
QUERY(Win_shared_query_c, MPI_Aint)
