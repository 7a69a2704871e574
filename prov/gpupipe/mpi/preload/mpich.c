/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* MPICH, and the MPIs that share its control variables: MVAPICH and Cray's. */

#include <stdio.h>
#include <string.h>

#include "mpi/preload/environment.h"
#include "mpi/preload/family.h"

#define NAME_MAX_LEN 96
#define VERSION_MAX_LEN 8192
#define OFF "0|no|off|false"

#define RMA_TRAFFIC (GPUPIPE_TRAFFIC_WINDOWS | GPUPIPE_TRAFFIC_PARTITIONS)
#define ALL_TRAFFIC (GPUPIPE_TRAFFIC_MESSAGES | RMA_TRAFFIC)

/* We set the first two, of which MVAPICH reads the second. */
static const char *const prefixes[] = {"MPIR_CVAR_", "MVP_", "MPICH_",
				       "MPIR_PARAM_"};

/* With any of these, the user has said which ranks share a node. */
static const char *const node_choices[] = {
	"NOLOCAL",	    "NO_LOCAL",		"NUM_CLIQUES",
	"ODD_EVEN_CLIQUES", "EVEN_ODD_CLIQUES",
};

/* Within its range of values, a variable makes MPICH copy this traffic. */
static const struct {
	const char *name;
	int low, high;
	unsigned int traffic;
} copiers[] = {
	{"CH4_OFI_ENABLE_TAGGED", 0, 0, ALL_TRAFFIC},
	{"CH4_OFI_ENABLE_RMA", 0, 0, RMA_TRAFFIC},
	{"CH4_OFI_AM_LONG_FORCE_PIPELINE", 1, 1, GPUPIPE_TRAFFIC_PARTITIONS},
	/* These bring its own rendezvous, which may pipeline through the host.
	 */
	{"CH4_OFI_EAGER_THRESHOLD", 0, INT32_MAX, ALL_TRAFFIC},
	{"CH4_OFI_EAGER_MAX_MSG_SIZE", 0, INT32_MAX, ALL_TRAFFIC},
	{"CH4_OFI_ENABLE_MULTI_NIC_STRIPING", 1, 1, ALL_TRAFFIC},
};

/* The variable, under any prefix, that the user has set for a name. */
static const char *chosen(const char *name, char variable[NAME_MAX_LEN])
{
	for (size_t i = 0; i < GPUPIPE_COUNT(prefixes); i++) {
		snprintf(variable, NAME_MAX_LEN, "%s%s", prefixes[i], name);
		if (gpupipe_env_get(variable))
			return variable;
	}
	return NULL;
}

static bool is_chosen(const char *name)
{
	return chosen(name, (char[NAME_MAX_LEN]){0});
}

static bool chosen_as(const char *name, const char *words)
{
	char variable[NAME_MAX_LEN];

	return chosen(name, variable) && gpupipe_env_is(variable, words);
}

static void set_default(const char *name, const char *value)
{
	char variable[NAME_MAX_LEN];

	if (is_chosen(name))
		return;
	for (size_t i = 0; i < 2; i++) {
		snprintf(variable, sizeof(variable), "%s%s", prefixes[i], name);
		gpupipe_env_set(variable, value);
	}
}

static const char *version_of(const struct gpupipe_library *library)
{
	static char text[VERSION_MAX_LEN];
	int (*get)(char *, int *) =
		gpupipe_library_symbol(library, "PMPI_Get_library_version");
	int len;

	if (get && !*text)
		get(text, &len);
	return text;
}

/* A build may lack ofi, embed its libfabric, or be fixed to one provider. */
static bool can_take_provider(const struct gpupipe_library *library)
{
	const char *line = strstr(version_of(library), "Device:");
	char device[NAME_MAX_LEN];

	if (!gpupipe_library_symbol(library, "fi_getinfo"))
		return false;
	if (!line)
		return true;
	snprintf(device, sizeof(device), "%.*s", (int) strcspn(line, "\n"),
		 line);
	return strstr(device, "ofi") && !strstr(device, "ofi:");
}

static bool user_admits_provider(void)
{
	char variable[NAME_MAX_LEN];

	if (chosen("OFI_USE_PROVIDER", variable) &&
	    !strcasestr(gpupipe_env_get(variable), GPUPIPE_PROVIDER))
		return false;
	return !is_chosen("CH4_NETMOD") || chosen_as("CH4_NETMOD", "ofi");
}

static bool may_hide_nodes(void)
{
	for (size_t i = 0; i < GPUPIPE_COUNT(node_choices); i++) {
		if (is_chosen(node_choices[i]))
			return false;
	}
	/* Without either of these, its windows work only in shared memory. */
	return !chosen_as("CH4_OFI_ENABLE_RMA", OFF) &&
	       !chosen_as("CH4_OFI_ENABLE_AM", OFF);
}

static bool links_cuda(const struct gpupipe_library *library)
{
	return gpupipe_library_symbol(library, "cuInit") ||
	       gpupipe_library_symbol(library, "cudaMalloc");
}

static bool uses_cuda(const struct gpupipe_rank *rank, bool initialised)
{
	if (strstr(version_of(&rank->library), "CRAY MPICH"))
		return gpupipe_env_is("MPICH_GPU_SUPPORT_ENABLED", "1");
	return links_cuda(&rank->library) && !chosen_as("ENABLE_GPU", OFF);
}

static bool steer(struct gpupipe_rank *rank)
{
	if (!can_take_provider(&rank->library) || !user_admits_provider())
		return false;

	set_default("CH4_NETMOD", "ofi");
	/* Only the companion can show the program its nodes again. */
	if (rank->companion.wrappers && may_hide_nodes()) {
		set_default("NOLOCAL", "1");
		rank->mpi.hides_nodes = true;
	}
	if (uses_cuda(rank, false))
		set_default("CH4_OFI_ENABLE_HMEM", "1");
	return true;
}

/* It stays open: closing it would free strings that MPICH still uses. */
static bool open_tool_interface(const struct gpupipe_library *library)
{
	int thread_multiple = library->abi == GPUPIPE_ABI_STANDARD ? 4096 : 3;
	int (*init)(int, int *) =
		gpupipe_library_symbol(library, "PMPI_T_init_thread");
	int provided;

	return init && !init(thread_multiple, &provided);
}

/* The value in force, wherever it came from. False if there is no such name. */
static bool read_variable(const struct gpupipe_library *library,
			  const char *name, int *value)
{
	int (*find)(const char *, int *) =
		gpupipe_library_symbol(library, "PMPI_T_cvar_get_index");
	int (*open)(int, void *, void **, int *) =
		gpupipe_library_symbol(library, "PMPI_T_cvar_handle_alloc");
	int (*read)(void *, void *) =
		gpupipe_library_symbol(library, "PMPI_T_cvar_read");
	int (*close)(void **) =
		gpupipe_library_symbol(library, "PMPI_T_cvar_handle_free");
	char variable[NAME_MAX_LEN];
	int index, count, error;
	void *handle;

	snprintf(variable, sizeof(variable), "%s%s", prefixes[0], name);
	if (!find || !open || !read || !close || find(variable, &index) ||
	    open(index, NULL, &handle, &count))
		return false;
	error = count != 1 || read(handle, value);
	close(&handle);
	return !error;
}

static unsigned int traffic(const struct gpupipe_rank *rank)
{
	const struct gpupipe_library *library = &rank->library;
	unsigned int found = ALL_TRAFFIC;
	int value;

	if (!open_tool_interface(library) ||
	    !read_variable(library, "NOLOCAL", &value) || !value)
		return 0;

	for (size_t i = 0; i < GPUPIPE_COUNT(copiers); i++) {
		if (read_variable(library, copiers[i].name, &value) &&
		    value >= copiers[i].low && value <= copiers[i].high)
			found &= ~copiers[i].traffic;
	}
	return found;
}

const struct gpupipe_family gpupipe_mpich = {uses_cuda, steer, traffic};
