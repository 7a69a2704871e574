/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "mpi/preload/environment.h"
#include "mpi/preload/notice.h"
#include "mpi/preload/start.h"

#define PROVIDER_PATH "FI_PROVIDER_PATH"

static const struct gpupipe_family *const families[] = {
	[GPUPIPE_MPI_OPEN_MPI] = &gpupipe_open_mpi,
	[GPUPIPE_MPI_MPICH] = &gpupipe_mpich,
	[GPUPIPE_MPI_INTEL] = &gpupipe_intel_mpi,
};

/* Threads may start sessions at once, and one such call may make another. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int depth;

static struct gpupipe_rank *rank;
static const struct gpupipe_family *family;
static bool started, world_started;
static atomic_int open_sessions;
static int endpoints_before;

static int tagged_endpoints(void)
{
	void *provider = dlopen("libgpupipe-fi.so", RTLD_LAZY | RTLD_NOLOAD);
	const _Atomic int *count =
		provider ? dlsym(provider, "gpupipe_tagged_endpoints") : NULL;
	int found = count ? *count : 0;

	if (provider)
		dlclose(provider);
	dlerror();
	return found;
}

/* The launcher's path hides the folder of this MPI's own libfabric. */
static void keep_fabric_folder(void)
{
	void *getinfo = gpupipe_library_symbol(&rank->library, "fi_getinfo");
	const char *listed = gpupipe_env_get(PROVIDER_PATH);
	char path[PATH_MAX], list[2 * PATH_MAX];
	struct gpupipe_object fabric;
	int len;

	if (!listed || !gpupipe_env_launcher_added(PROVIDER_PATH) ||
	    !gpupipe_object_at(getinfo, &fabric))
		return;

	snprintf(path, sizeof(path), "%s", fabric.path);
	len = snprintf(list, sizeof(list), "%s/libfabric", dirname(path));
	if (access(list, X_OK))
		return;
	snprintf(list + len, sizeof(list) - len, ":%s", listed);
	gpupipe_env_set(PROVIDER_PATH, list);
}

static void steer(void)
{
	bool alone = gpupipe_env_says(GPUPIPE_ENV_COMPANION, false);
	bool covered = rank->companion.wrappers ||
		       (family && family->uses_cuda(rank, false));

	if (!covered && !alone)
		gpupipe_notice_print();
	rank->mpi.steered = (covered || alone) && family &&
			    gpupipe_env_names_provider() && family->steer(rank);
	if (rank->mpi.steered)
		keep_fabric_folder();
	else
		gpupipe_env_restore_fabric();
}

static bool says_cuda_aware(void)
{
	int (*ask)(void) = gpupipe_library_symbol(&rank->library,
						  "MPIX_Query_cuda_support");

	/* Cray's has no such call, and does not start without a GPU library. */
	return ask ? ask() : family && family->uses_cuda(rank, true);
}

/*
 * Where a CUDA-aware MPI finds no GPU, the companion stays. It must then not
 * change the steps of a collective, since other ranks may go without it.
 */
static void inspect(void)
{
	bool forced = gpupipe_env_says(GPUPIPE_ENV_COMPANION, true);
	bool uses_cuda = !family || family->uses_cuda(rank, true);

	rank->mpi.on_every_rank = !uses_cuda || forced;
	if (!rank->mpi.on_every_rank) {
		if (says_cuda_aware())
			rank->mpi.needs_companion = false;
	} else if (family && tagged_endpoints() > endpoints_before) {
		rank->mpi.via_provider = family->traffic(rank);
	}
}

static void enter(void)
{
	pthread_mutex_lock(&lock);
	if (depth++)
		return;
	if (!started)
		endpoints_before = tagged_endpoints();
	steer();
}

static int leave(int error, bool starts)
{
	if (!--depth) {
		if (starts && !error && !rank->mpi.via_provider)
			inspect();
		started |= starts && !error;
		gpupipe_env_undo();
	}
	pthread_mutex_unlock(&lock);
	return error;
}

#define ORIGINAL(name, wrapper)                                                \
	((__typeof__(wrapper) *) gpupipe_library_symbol(&rank->library, name))

static bool world_is_open(void)
{
	int (*finalized)(int *) =
		gpupipe_library_symbol(&rank->library, "PMPI_Finalized");
	int ended = 0;

	return world_started && (!finalized || finalized(&ended) || !ended);
}

static void enter_start(void)
{
	enter();
	if (depth == 1 && !open_sessions && !world_is_open())
		rank->mpi.life++;
}

static int leave_init(int error)
{
	world_started |= !error;
	if (!leave(error, true) && rank->companion.world_started)
		rank->companion.world_started();
	return error;
}

static int init(int *argc, char ***argv)
{
	enter_start();
	return leave_init(ORIGINAL("PMPI_Init", init)(argc, argv));
}

static int init_thread(int *argc, char ***argv, int required, int *provided)
{
	enter_start();
	return leave_init(ORIGINAL("PMPI_Init_thread", init_thread)(
		argc, argv, required, provided));
}

/* A handle is an int or a pointer, and travels in one register either way. */
static int session_init(uintptr_t info, uintptr_t errhandler, void *session)
{
	int error;

	enter_start();
	rank->mpi.has_sessions = true;
	error = ORIGINAL("PMPI_Session_init", session_init)(info, errhandler,
							    session);
	open_sessions += !error;
	return leave(error, true);
}

static int session_finalize(void *session)
{
	int error;

	open_sessions--;
	error = ORIGINAL("PMPI_Session_finalize", session_finalize)(session);
	open_sessions += !!error;
	return error;
}

/* An MPI reads its variables here, if a tool calls this first. */
static int tool_init(int required, int *provided)
{
	enter();
	return leave(
		ORIGINAL("PMPI_T_init_thread", tool_init)(required, provided),
		false);
}

int gpupipe_start_wrap(struct gpupipe_rank *own)
{
	static const struct gpupipe_wrapper wrappers[] = {
		{"MPI_Init", init},
		{"MPI_Init_thread", init_thread},
		{"MPI_Session_init", session_init},
		{"MPI_Session_finalize", session_finalize},
		{"MPI_T_init_thread", tool_init},
	};

	rank = own;
	family = families[rank->library.family];
	return gpupipe_redirects_add(&rank->library.redirects, wrappers,
				     GPUPIPE_COUNT(wrappers));
}
