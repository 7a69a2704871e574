/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <pthread.h>

#include "mpi/util/fault.h"
#include "mpi/util/settings.h"
#include "util/setting_kinds.h"
#include "util/stats.h"

#define FIELD(kind_, member)                                                   \
	.kind = &gpupipe_setting_##kind_,                                      \
	.offset = offsetof(struct gpupipe_mpi_settings, member)
#define UP_TO_A_TIB .max = (size_t) 1 << 40

static const char *const modes[] = {"auto", "on", "off", NULL};

static const struct gpupipe_setting table[] = {
	/* The preloaded library acts on this one, but cannot raise an error. */
	{"MPI_COMPANION", FIELD(choice, companion), "auto", .choices = modes},
	{"MPI_PASSTHROUGH", FIELD(choice, passthrough), "auto",
	 .choices = modes},
	{"MPI_FOLLOW_DEFAULT_STREAM", FIELD(switch, follow_default), "on",
	 .max = 1},
	{"MPI_STAGING_SIZE", FIELD(size, staging_size), "64 MiB", UP_TO_A_TIB},
	{"MPI_COLLECTIVES", FIELD(choice, collectives), "auto",
	 .choices = modes},
	{"MPI_STATS", FIELD(output, stats), .fallback = "off"},
};

static struct gpupipe_mpi_settings settings;
static atomic_bool have_settings;
static char complaint[GPUPIPE_SETTING_MESSAGE_MAX];

static void read_settings(void)
{
	for (size_t i = 0; i < GPUPIPE_COUNT(table); i++)
		gpupipe_setting_read(&table[i], &settings, complaint);
	have_settings = true;
}

const struct gpupipe_mpi_settings *gpupipe_mpi_settings(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!have_settings)
		pthread_once(&once, read_settings);
	return &settings;
}

int gpupipe_mpi_settings_check(void)
{
	gpupipe_mpi_settings();
	return *complaint ? gpupipe_fault(MPI_ERR_ARG, "%s", complaint) : 0;
}

bool gpupipe_passes(enum gpupipe_mpi_traffic traffic)
{
	unsigned int mode = gpupipe_mpi_settings()->passthrough;

	return gpupipe_mpi->needs_companion &&
	       (mode ? mode == GPUPIPE_MPI_ON
		     : gpupipe_mpi->via_provider & traffic);
}

struct gpupipe_mpi_counters gpupipe_counters;

#define ROW(name) {#name, &gpupipe_counters.name},
static const struct gpupipe_counter rows[] = {GPUPIPE_MPI_COUNTER_LIST(ROW){0}};

int64_t gpupipe_counter_named(const char *name)
{
	return gpupipe_counters_get(rows, name);
}

void gpupipe_counters_report(void)
{
	if (*gpupipe_mpi_settings()->stats)
		gpupipe_counters_write(rows, settings.stats);
}
