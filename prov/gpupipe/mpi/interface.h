/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Between the preloaded library, which knows no MPI's types, and the build of
 * the companion that it loads for the MPI's ABI.
 */

#ifndef GPUPIPE_MPI_INTERFACE_H
#define GPUPIPE_MPI_INTERFACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GPUPIPE_PUBLIC __attribute__((visibility("default")))
#define GPUPIPE_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Implementations differ in which buffers they touch, whatever their ABI. */
enum gpupipe_mpi_family {
	GPUPIPE_MPI_OTHER,
	GPUPIPE_MPI_OPEN_MPI,
	GPUPIPE_MPI_MPICH,
	GPUPIPE_MPI_INTEL,
};

enum gpupipe_mpi_traffic {
	GPUPIPE_TRAFFIC_MESSAGES = 1 << 0,
	GPUPIPE_TRAFFIC_WINDOWS = 1 << 1,
	/* MPICH has a long partitioned message read by RMA. */
	GPUPIPE_TRAFFIC_PARTITIONS = 1 << 2,
};

/* The MPI of this process. It changes only while that MPI initialises. */
struct gpupipe_mpi {
	enum gpupipe_mpi_family family;
	/* The MPI's own function or object of that name, or NULL. */
	void *(*symbol)(const char *name);
	/* Device buffers are the companion's job, not a CUDA-aware MPI's. */
	bool needs_companion;
	/* No rank can have left them to the MPI, so we may add collectives. */
	bool on_every_rank;
	/* The gpupipe_traffic that reaches the provider, on every rank. */
	unsigned int via_provider;
	/* We have set its switches for the provider. */
	bool steered;
	/* We made it take each rank for a node of its own. */
	bool hides_nodes;
	/* The program has started a session, which has its own thread level. */
	bool has_sessions;
	/* Counts the starts that found no session open, nor the world. */
	_Atomic unsigned int life;
};

/* Stands in for the MPI's function of that name, and for its PMPI twin. */
struct gpupipe_wrapper {
	const char *name;
	void *function;
};

struct gpupipe_companion {
	const struct gpupipe_wrapper *wrappers;
	size_t wrapper_count;
	int64_t (*counter)(const char *name);
	/* Called at the end of MPI_Init. */
	void (*world_started)(void);
};

/* The one function that a build exports. */
void gpupipe_companion_open(const struct gpupipe_mpi *mpi,
			    struct gpupipe_companion *companion);

#endif
