/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/util/fault.h"
#include "mpi/util/options.h"
#include "util/parse.h"

#define PREFIX "FI_OFI_GPUPIPE_MPI_"
#define VALUE_MAX 4096

static struct gpupipe_options options = {
	.follow_default = true,
	.staging_size = 64 << 20,
	.device_block = 32 << 10,
};
static const char *bad_name, *bad_takes;

/* The trimmed value, or "". It lasts until the next call. */
static const char *value_of(const char *name)
{
	static char text[VALUE_MAX];
	const char *value = getenv(name);

	snprintf(text, sizeof(text), "%s", value ? value : "");
	return gpupipe_parse_trim(text);
}

static void reject(const char *name, const char *takes)
{
	bad_name = name;
	bad_takes = takes;
}

/* Left alone, an MPI moves same-node messages with the CPU. */
static bool provider_carries_all(void)
{
	bool no_local = false;

	if (!strcasestr(value_of("FI_PROVIDER"), "ofi_gpupipe"))
		return false;
	if (GPUPIPE_OPEN_MPI)
		return gpupipe_parse_is(value_of("OMPI_MCA_pml"), "cm") &&
		       gpupipe_parse_is(value_of("OMPI_MCA_mtl"), "ofi");
	if (options.intel_mpi)
		return gpupipe_parse_is(value_of("I_MPI_FABRICS"), "ofi");

	gpupipe_parse_bool(value_of("MPIR_CVAR_NOLOCAL"), &no_local);
	return no_local &&
	       gpupipe_parse_is(value_of("MPIR_CVAR_CH4_NETMOD"), "ofi");
}

static void read_passthrough(const char *name)
{
	const char *text = value_of(name);

	if (gpupipe_parse_is(text, "|auto"))
		options.passthrough = provider_carries_all();
	else if (!gpupipe_parse_bool(text, &options.passthrough))
		reject(name, "auto, on or off");
}

static void read_bool(const char *name, bool *value)
{
	const char *text = value_of(name);

	if (*text && !gpupipe_parse_bool(text, value))
		reject(name, "on or off");
}

static void read_size(const char *name, size_t *size)
{
	const char *text = value_of(name);

	if (gpupipe_parse_is(text, "off"))
		*size = 0;
	else if (*text && !gpupipe_parse_size(text, size))
		reject(name, "a size, such as 64K or 16 MiB, or off");
}

static void read_options(void)
{
	const char *stats;

	options.intel_mpi = gpupipe_real_has("I_MPI_Check_image_status");
	read_passthrough(PREFIX "PASSTHROUGH");
	read_bool(PREFIX "FOLLOW_DEFAULT_STREAM", &options.follow_default);
	read_size(PREFIX "STAGING_SIZE", &options.staging_size);
	read_size(PREFIX "DEVICE_BLOCK", &options.device_block);
	stats = value_of(PREFIX "STATS");
	options.stats = *stats ? strdup(stats) : NULL;
}

const struct gpupipe_options *gpupipe_options(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_options);
	return &options;
}

int gpupipe_options_check(void)
{
	gpupipe_options();
	return bad_name ? gpupipe_fault(MPI_ERR_ARG, "%s takes %s", bad_name,
					bad_takes)
			: 0;
}
