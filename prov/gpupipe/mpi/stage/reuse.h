/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A program sends the same faces in every step. So the job of a message with
 * regular layouts is kept once it has ended, still mapped, for the next call
 * with the same buffers. That is done only while calls are serial.
 */

#ifndef GPUPIPE_MPI_REUSE_H
#define GPUPIPE_MPI_REUSE_H

#include "mpi/stage/job.h"

/* A job for the call, whose arguments then point at its mappings; or NULL. */
struct gpupipe_job *gpupipe_reuse_take(struct gpupipe_call *call);

/* Notes what a new job is for, before the call's arguments are changed. */
void gpupipe_reuse_label(struct gpupipe_job *job,
			 const struct gpupipe_call *call);

/* Keeps a job that has ended, if it can. Gives one to close, or NULL. */
struct gpupipe_job *gpupipe_reuse_keep(struct gpupipe_job *job);

#endif
