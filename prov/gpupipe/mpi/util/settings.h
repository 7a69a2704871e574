/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The companion's settings, FI_OFI_GPUPIPE_MPI_*, and its counters. */

#ifndef GPUPIPE_MPI_SETTINGS_H
#define GPUPIPE_MPI_SETTINGS_H

#include "mpi/interface.h"
#include "util/settings.h"

enum gpupipe_mpi_mode {
	GPUPIPE_MPI_AUTO,
	GPUPIPE_MPI_ON,
	GPUPIPE_MPI_OFF,
};

struct gpupipe_mpi_settings {
	/* Each is a gpupipe_mpi_mode. */
	unsigned int companion, passthrough, collectives;
	/* Our copies wait for earlier work on the default stream. */
	bool follow_default;
	size_t staging_size;
	char stats[GPUPIPE_OUTPUT_MAX];
};

/* They are read once. A bad value leaves its default in place. */
const struct gpupipe_mpi_settings *gpupipe_mpi_settings(void);

/* A fault if any value was bad. */
int gpupipe_mpi_settings_check(void);

/* Whether such traffic reaches the provider, which takes device memory. */
bool gpupipe_passes(enum gpupipe_mpi_traffic traffic);

#define GPUPIPE_MPI_COUNTER_LIST(X)                                            \
	X(staged_calls)                                                        \
	X(staged_bytes)                                                        \
	X(mapped_calls)                                                        \
	X(translated_types)                                                    \
	X(deferred_sends)                                                      \
	X(device_collectives)                                                  \
	X(enqueued)                                                            \
	X(votes)                                                               \
	X(kernels)                                                             \
	X(windows)                                                             \
	X(mapped_accesses)                                                     \
	X(routed_accesses)                                                     \
	X(counted_puts)                                                        \
	X(freed_request_tests)                                                 \
	X(pinned_bytes)                                                        \
	X(held_bytes)                                                          \
	X(errors)

#define GPUPIPE_MPI_COUNTER_MEMBER(name) _Atomic uint64_t name;
extern struct gpupipe_mpi_counters {
	GPUPIPE_MPI_COUNTER_LIST(GPUPIPE_MPI_COUNTER_MEMBER)
} gpupipe_counters;

/* A counter by its name, or -1. */
int64_t gpupipe_counter_named(const char *name);

/* Writes the stats line, if the user asked for one. */
void gpupipe_counters_report(void);

#endif
