/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#ifndef GPUPIPE_MPI_DISPATCH_H
#define GPUPIPE_MPI_DISPATCH_H

#include "mpi/stage/call.h"

/* Whether ranks may have to agree on the way, even those with host buffers. */
static inline bool gpupipe_entry_votes(const struct gpupipe_entry *entry)
{
	return entry->form->algorithm != GPUPIPE_STAGE &&
	       entry->timing == GPUPIPE_BLOCKING;
}

/* Carries out the call, and returns its MPI error code. */
int gpupipe_dispatch(struct gpupipe_call *call);

#endif
