/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* What a staged call holds until the MPI is done with its buffers. */

#ifndef GPUPIPE_MPI_JOB_H
#define GPUPIPE_MPI_JOB_H

#include <stdint.h>
#include <uthash.h>

#include "mpi/stage/bounce.h"

/* All that a message's mappings depend on. It has no padding. */
struct gpupipe_label {
	/* NULL if its job cannot be reused: see stage/reuse.h. */
	const struct gpupipe_entry *entry;
	struct gpupipe_buffer_label {
		const void *addr;
		MPI_Count count;
		uint64_t type, with_self;
	} buffers[GPUPIPE_RECV + 1];
};

struct gpupipe_job {
	const struct gpupipe_entry *entry;
	struct gpupipe_label label;
	struct gpupipe_bounce bounce[GPUPIPE_SLOTS];
	struct gpupipe_device_block *scratch;
	bool active; /* loaded, and not yet settled */
	/* A send to this rank, which may be deferred: see stage/defer.h. */
	bool to_self;
	/* Its request is persistent only for that; the MPI has reported it. */
	bool one_shot, reported;
	/* It was deferred, and could not be loaded or started. */
	bool failed;

	/* The receive that it copies to, without the MPI: see stage/self.h. */
	struct gpupipe_job *receiver;
	/* Of such a receive: the bytes that it has got. */
	size_t copied;

	MPI_Request request;
	UT_hash_handle hh;

	int partitions; /* 0 unless it is partitioned */
	bool enlisted;
	UT_hash_handle partitioned;

	uintptr_t owner; /* its window or file */
	int target;
	struct gpupipe_job *next;
	/* For each partition, whether it has been written back. */
	atomic_bool *stored;
};

struct gpupipe_job *gpupipe_job_open(struct gpupipe_call *call);
void gpupipe_job_close(struct gpupipe_job *job);

/* One byte on a device of what it must load, or NULL. */
const void *gpupipe_job_input(const struct gpupipe_job *job);

/* With catch_up, it first waits for the default stream. */
int gpupipe_job_load(struct gpupipe_job *job, bool catch_up);

/* Once the MPI has its send: waits for the match, if it has a receiver. */
void gpupipe_job_await_receiver(const struct gpupipe_job *job);

/* Writes back what arrived, given how the MPI's operation ended. */
int gpupipe_job_settle(struct gpupipe_job *job, int error, MPI_Status *status);

size_t gpupipe_bytes_received(const MPI_Status *status);
int gpupipe_error_class(int error);

#endif
