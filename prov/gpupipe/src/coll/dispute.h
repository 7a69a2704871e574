/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Ending a run whose members have given different arguments. Their schedules do
 * not meet, so each would wait for ever.
 *
 * A member whose message has waited for a while sends that peer its terms, ever
 * more rarely. If the peer's differ, both take the run as disputed: they fail
 * its messages, discard each other's, and tell their other peers. A member that
 * has finished answers from a record of its latest runs.
 *
 * If the terms are the same, a peer that has posted all its messages says so,
 * or discards the one that it was asked about. That ends the wait for a block
 * that is empty at its other end.
 */

#ifndef GPUPIPE_COLL_DISPUTE_H
#define GPUPIPE_COLL_DISPUTE_H

#include "coll/base/state.h"

/* Answers notices, and sends those that are due. Returns whether any came. */
bool gpupipe_disputes_poll(struct gpupipe_colls *colls);

/* For a run that has ended. */
void gpupipe_disputes_remember(const struct gpupipe_team *team,
			       struct gpupipe_terms terms);
/* As its group is closed. */
void gpupipe_disputes_forget(struct gpupipe_team *team);

#endif
