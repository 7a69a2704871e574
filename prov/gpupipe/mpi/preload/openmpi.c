/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Open MPI 4 and 5. */

#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/preload/environment.h"
#include "mpi/preload/family.h"

#define MCA "OMPI_MCA_"

struct parameter {
	const char *name, *value;
};

static const struct parameter for_messages[] = {
	/* That leaves cm, and below it ob1, in case the provider does not open.
	 */
	{MCA "pml", "^ucx,yalla"},
	{MCA "mtl", "ofi"},
	/* These bring transports of their own. */
	{MCA "coll", "^hcoll,ucc"},
};

/*
 * Windows do not use the MTL. On one node, those on host memory need no
 * provider, and btl/ofi would cost a second endpoint, and a second's sleep as
 * it closes.
 */
static const struct parameter for_local_windows[] = {
	{MCA "btl", "^ofi,openib,uct,ugni,usnic"},
};

static const struct parameter for_other_windows[] = {
	{MCA "btl", "^openib,uct,ugni,usnic"},
	{MCA "osc", "rdma,sm"},
	{MCA "osc_rdma_btls", "ofi"},
};

static const char *const include_lists[] = {
	MCA "opal_common_ofi_provider_include",
	MCA "mtl_ofi_provider_include",
	MCA "btl_ofi_provider_include",
};

static const char *const exclude_lists[] = {
	MCA "opal_common_ofi_provider_exclude",
	MCA "mtl_ofi_provider_exclude",
	MCA "btl_ofi_provider_exclude",
};

static bool windows_steered;

/* Open MPI matches providers by prefix. No component is a prefix of ours. */
static bool lists(const char *list, const char *name)
{
	while (*list) {
		size_t len = strcspn(list, ",");

		if (len && !strncasecmp(list, name, len))
			return true;
		list += len + (list[len] == ',');
	}
	return false;
}

static bool admits(const char *variable, const char *name)
{
	const char *list = gpupipe_env_get(variable);

	if (!list)
		return true;
	return *list == '^' ? !lists(list + 1, name) : lists(list, name);
}

static bool user_admits(const char *provider)
{
	for (size_t i = 0; i < GPUPIPE_COUNT(include_lists); i++) {
		const char *excluded = gpupipe_env_get(exclude_lists[i]);

		if (!admits(include_lists[i], provider) ||
		    (excluded && lists(excluded, provider)))
			return false;
	}
	return admits(MCA "pml", "cm") && admits(MCA "mtl", "ofi");
}

/* Naming a component that was not built is fatal. */
static bool has_ofi_mtl(const struct gpupipe_library *library)
{
	char path[PATH_MAX], pattern[2 * PATH_MAX];
	glob_t found;
	bool exists;

	if (gpupipe_library_symbol(library, "mca_mtl_ofi_component"))
		return true;
	if (!realpath(library->object.path, path))
		return false;

	/* Its own layout, and Debian's. */
	snprintf(pattern, sizeof(pattern),
		 "%s/openmpi{,3,/lib/openmpi*}/mca_mtl_ofi.so", dirname(path));
	exists = !glob(pattern, GLOB_BRACE, NULL, &found);
	globfree(&found);
	return exists;
}

static bool on_one_node(void)
{
	const char *size = getenv("OMPI_COMM_WORLD_SIZE");
	const char *local_size = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
	const char *nodes = getenv("SLURM_STEP_NUM_NODES");

	if (size && local_size)
		return !strcmp(size, local_size);
	if (nodes)
		return !strcmp(nodes, "1");
	/* A process that no launcher started is alone. */
	return !getenv("PMIX_RANK") && !getenv("PMI_RANK");
}

static void set_default(const char *name, const char *value)
{
	if (!gpupipe_env_get(name))
		gpupipe_env_set(name, value);
}

static void set_defaults(const struct parameter *parameters, size_t count)
{
	for (size_t i = 0; i < count; i++)
		set_default(parameters[i].name, parameters[i].value);
}

/* The default lists exclude tcp and shm. */
static void include_provider(const char *provider)
{
	char first[64];

	for (size_t i = 0; i < GPUPIPE_COUNT(include_lists); i++) {
		if (gpupipe_env_get(include_lists[i]))
			return;
	}
	snprintf(first, sizeof(first), "%.*s", (int) strcspn(provider, ";,"),
		 provider);
	gpupipe_env_set(include_lists[0], first);
}

static void steer_windows(bool host_only)
{
	bool chosen = gpupipe_env_get(MCA "btl") || gpupipe_env_get(MCA "osc");

	windows_steered = !chosen && !(host_only && on_one_node());
	if (windows_steered)
		set_defaults(for_other_windows,
			     GPUPIPE_COUNT(for_other_windows));
	else
		set_defaults(for_local_windows,
			     GPUPIPE_COUNT(for_local_windows));

	/*
	 * Below sm's, as in version 5, for windows allocated within a node.
	 * Each flush of rdma's would poll the provider.
	 */
	set_default(MCA "osc_rdma_priority", "20");

	/* btl/ofi aborts on an atomic operation other than sum or replace. */
	if (admits(MCA "btl", "ofi"))
		set_default(MCA "osc_rdma_acc_use_amo", "0");
}

static bool flag(const struct gpupipe_rank *rank, const char *name)
{
	const bool *value = gpupipe_library_symbol(&rank->library, name);

	return value && *value;
}

static bool uses_cuda(const struct gpupipe_rank *rank, bool initialised)
{
	if (initialised)
		return flag(rank, "opal_cuda_support");
	return flag(rank, "opal_built_with_cuda_support") &&
	       !gpupipe_env_says(MCA "opal_cuda_support", false);
}

static bool steer(struct gpupipe_rank *rank)
{
	const char *provider = getenv("FI_PROVIDER");

	if (!provider || !user_admits(provider) || !has_ofi_mtl(&rank->library))
		return false;

	set_defaults(for_messages, GPUPIPE_COUNT(for_messages));
	include_provider(provider);
	steer_windows(rank->mpi.needs_companion);
	/* Some builds have it off, and nothing else would serve the GPU. */
	if (!rank->mpi.needs_companion && uses_cuda(rank, false))
		set_default(MCA "opal_cuda_support", "1");
	return true;
}

/* Only the MTL takes tagged messages, and it closes unless cm is chosen. */
static unsigned int traffic(const struct gpupipe_rank *rank)
{
	return GPUPIPE_TRAFFIC_MESSAGES |
	       (windows_steered ? GPUPIPE_TRAFFIC_WINDOWS : 0);
}

const struct gpupipe_family gpupipe_open_mpi = {uses_cuda, steer, traffic};
