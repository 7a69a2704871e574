/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "gpu/load.h"
#include "mpi/util/fault.h"
#include "mpi/util/settings.h"
#include "mpi/window/burst.h"
#include "mpi/window/control.h"
#include "mpi/window/create.h"
#include "mpi/window/directory.h"
#include "mpi/window/epoch.h"
#include "mpi/window/join.h"
#include "mpi/window/proxy.h"
#include "mpi/window/region.h"

#define DEVICE_KIND "cuda:device"
#define ASSERTED_KINDS "mpi_assert_memory_alloc_kinds"
#define KINDS_MAX 256
#define HOST_ALIGN 4096

enum {
	WANTED = 1 << 0,
	REFUSED = 1 << 1,
};

/* Either of MPI 4.1's keys for kinds of memory will do. */
static bool asks_for_device(MPI_Info info)
{
	char kinds[KINDS_MAX];

	if (!gpupipe_info_get(info, "mpi_memory_alloc_kinds", kinds, KINDS_MAX))
		gpupipe_info_get(info, ASSERTED_KINDS, kinds, KINDS_MAX);
	return !strcmp(kinds, DEVICE_KIND);
}

/*
 * Device memory may be attached at any time, and no rank can be asked then. A
 * program may load CUDA late, so only its word or a lack of driver rules it
 * out.
 */
static bool may_attach_device(MPI_Info info)
{
	char kinds[KINDS_MAX];

	return (!gpupipe_info_get(info, ASSERTED_KINDS, kinds, KINDS_MAX) ||
		strstr(kinds, "cuda")) &&
	       gpupipe_cuda_load();
}

static bool wants(const struct gpupipe_window_spec *spec)
{
	if (!gpupipe_mpi->needs_companion)
		return false;
	switch (spec->flavor) {
	case MPI_WIN_FLAVOR_CREATE:
		return spec->size > 0 && gpupipe_gpu_in_use() &&
		       gpupipe_on_device(spec->base);
	case MPI_WIN_FLAVOR_ALLOCATE:
		return asks_for_device(spec->info);
	case MPI_WIN_FLAVOR_DYNAMIC:
		return may_attach_device(spec->info);
	default:
		return false;
	}
}

/* Ranks that leave device memory to a CUDA-aware MPI vote too. */
static int vote(const struct gpupipe_window_spec *spec)
{
	int mine = wants(spec) ? WANTED : 0, all;

	if (gpupipe_mpi_settings()->companion == GPUPIPE_MPI_OFF ||
	    spec->flavor == MPI_WIN_FLAVOR_SHARED ||
	    !gpupipe_comm_is_intra(spec->comm))
		return REFUSED;
	if (spec->size < 0 || spec->unit <= 0 || !spec->win)
		mine = REFUSED;
	return REAL(Allreduce)(&mine, &all, 1, MPI_INT, MPI_BOR, spec->comm)
		       ? REFUSED
		       : all;
}

static int no_memory(void)
{
	return gpupipe_fault(MPI_ERR_NO_MEM, "no memory for a window");
}

static struct gpupipe_window *new_window(const struct gpupipe_window_spec *spec)
{
	struct gpupipe_window *window;
	int size;

	REAL(Comm_size)(spec->comm, &size);
	window = calloc(1, sizeof(*window) + size * sizeof(*window->targets));
	if (!window)
		return NULL;
	window->handle = MPI_WIN_NULL;
	window->idle = MPI_REQUEST_NULL;
	window->flavor = spec->flavor;
	window->size = size;
	window->base = spec->base;
	window->len = spec->size;
	REAL(Comm_rank)(spec->comm, &window->rank);
	REAL(Comm_group)(spec->comm, &window->group);
	pthread_mutex_init(&window->lock, NULL);
	gpupipe_list_init(&window->memory.link);
	gpupipe_list_init(&window->exposed_control.link);
	for (int i = 0; i < size; i++) {
		window->targets[i].rank = i;
		pthread_mutex_init(&window->targets[i].lock, NULL);
	}
	return window;
}

static int allocate(struct gpupipe_window *window, MPI_Info info)
{
	struct gpupipe_gpu *gpu;

	if (!window->len)
		return 0;
	if (!asks_for_device(info)) {
		if (posix_memalign(&window->allocated, HOST_ALIGN, window->len))
			return no_memory();
		window->base = window->allocated;
		return 0;
	}
	gpu = gpupipe_gpu_current();
	if (!gpu)
		return gpupipe_fault(MPI_ERR_NO_MEM,
				     "device memory needs a current CUDA "
				     "context; call cudaSetDevice first");
	if (gpupipe_device_check(gpupipe_gpu_alloc(&gpu->context, window->len,
						   &window->base)))
		return -1;
	window->allocated = window->base;
	window->allocated_on = gpu;
	return 0;
}

/* Makes no MPI call. */
static void release(struct gpupipe_window *window)
{
	gpupipe_directory_close(window);
	if (window->route) {
		window->route->hide(window, &window->memory);
		window->route->hide(window, &window->exposed_control);
		window->route->close(window);
	}
	gpupipe_controls_unmap(window);
	gpupipe_mappings_trim();
	if (window->stand_in)
		munmap(window->stand_in, window->len);
	if (window->allocated_on)
		gpupipe_gpu_free(&window->allocated_on->context,
				 window->allocated);
	else
		free(window->allocated);
	free(window->start_ranks);
	free(window->queue);
	free(window);
}

static void destroy(struct gpupipe_window *window)
{
	if (!window)
		return;
	gpupipe_proxy_disconnect(window);
	if (window->idle != MPI_REQUEST_NULL) {
		REAL(Grequest_complete)(window->idle);
		REAL(Request_free)(&window->idle);
	}
	REAL(Group_free)(&window->group);
	release(window);
}

/*
 * Fortran reads a window's size from the MPI, so the MPI is given a range of
 * that size. Only the provider can be trusted to register device memory.
 */
static void *range_for_mpi(struct gpupipe_window *window)
{
	void *range;

	if (!window->memory.gpu || gpupipe_passes(GPUPIPE_TRAFFIC_WINDOWS))
		return window->base;
	range = mmap(NULL, window->len, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	window->stand_in = range == MAP_FAILED ? NULL : range;
	return window->stand_in;
}

static int create(const struct gpupipe_window_spec *spec)
{
	if (spec->flavor == MPI_WIN_FLAVOR_DYNAMIC)
		return REAL(Win_create_dynamic)(spec->info, spec->comm,
						spec->win);
	if (spec->unit > INT_MAX)
		return REAL(Win_create_c)(spec->base, spec->size, spec->unit,
					  spec->info, spec->comm, spec->win);
	return REAL(Win_create)(spec->base, spec->size, (int) spec->unit,
				spec->info, spec->comm, spec->win);
}

/* Some builds of Open MPI can only allocate windows within a node. */
static bool may_not_create(void)
{
	return gpupipe_mpi->family == GPUPIPE_MPI_OPEN_MPI;
}

/* A failure reaches no error handler. */
static bool try_to_create(struct gpupipe_window_spec spec)
{
	int error = REAL(Comm_split)(spec.comm, 0, 0, &spec.comm);

	if (error)
		return false;
	REAL(Comm_set_errhandler)(spec.comm, MPI_ERRORS_RETURN);
	error = create(&spec);
	REAL(Comm_free)(&spec.comm);
	return !error;
}

/* Any window will do as a handle. */
static int make_handle(struct gpupipe_window *window,
		       struct gpupipe_window_spec spec)
{
	spec.base = range_for_mpi(window);
	spec.size = spec.base ? window->len : 0;
	if (!may_not_create())
		return create(&spec);
	if (try_to_create(spec))
		return MPI_SUCCESS;
	return REAL(Win_allocate)(0, (int) spec.unit, spec.info, spec.comm,
				  &spec.base, spec.win);
}

static void publish(struct gpupipe_window *window, MPI_Win handle)
{
	window->handle = handle;
	gpupipe_window_add(window);
	gpupipe_counters.windows++;
}

static int serve(struct gpupipe_window_spec *spec)
{
	struct gpupipe_window *window = new_window(spec);
	int error, ret = window ? gpupipe_mpi_settings_check() : no_memory();

	if (!ret && spec->flavor == MPI_WIN_FLAVOR_ALLOCATE)
		ret = allocate(window, spec->info);

	if (gpupipe_window_join(window, ret, spec->unit, NULL, spec->comm) ||
	    ret)
		error = gpupipe_fault_raise(spec->call, spec->comm);
	else
		error = make_handle(window, *spec);
	if (ret || error) {
		destroy(window);
		return error;
	}
	spec->base = window->base;
	publish(window, *spec->win);
	return MPI_SUCCESS;
}

bool gpupipe_window_try(struct gpupipe_window_spec *spec, int *error)
{
	int votes = vote(spec);

	if ((votes & REFUSED) ||
	    (!votes && (spec->flavor == MPI_WIN_FLAVOR_ALLOCATE ||
			!may_not_create() || !gpupipe_mpi->on_every_rank)))
		return false;
	*error = !votes && try_to_create(*spec) ? MPI_SUCCESS : serve(spec);
	return true;
}

void gpupipe_window_adopt(const struct gpupipe_window_spec *spec, char *shared)
{
	struct gpupipe_window *window;

	/* Otherwise we could not tell which origins lie in device memory. */
	if (!gpupipe_mpi->on_every_rank ||
	    gpupipe_mpi_settings()->companion == GPUPIPE_MPI_OFF)
		return;
	window = new_window(spec);
	if (gpupipe_window_join(window, window ? 0 : -1, spec->unit, shared,
				spec->comm) ||
	    !window)
		destroy(window);
	else
		publish(window, *spec->win);
}

int gpupipe_window_free(struct gpupipe_window *window, MPI_Win *win)
{
	int error;

	gpupipe_burst_enter();
	if (gpupipe_window_quiesce(window))
		return gpupipe_fault_raise_win("MPI_Win_free", *win);

	/* Another thread may get the same handle as soon as it is free. */
	gpupipe_window_remove(window);
	error = REAL(Win_free)(win);
	if (error)
		gpupipe_window_add(window);
	else
		destroy(window);
	return error;
}

void gpupipe_windows_close(void)
{
	struct gpupipe_window *window;

	while ((window = gpupipe_window_any())) {
		gpupipe_window_remove(window);
		/* What is still under way refers to the window. */
		if (!window->tally.pending)
			release(window);
	}
}
