/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Recovery from lost packets, and from the loss of the peer. */

#ifndef GPUPIPE_CONN_RESET_H
#define GPUPIPE_CONN_RESET_H

#include "conn/conn.h"

/* Fails our operations with a peer that has failed its side of them. */
void gpupipe_conn_end_operations(struct gpupipe_conn *conn, int err);

/* Fails them, and starts a new epoch. Completed sends are still delivered. */
void gpupipe_conn_restart(struct gpupipe_conn *conn, int err);

/* As a restart, but completed sends are dropped too. */
void gpupipe_conn_drop_stream(struct gpupipe_conn *conn, int err);

/*
 * Restarts, and fails the receives that are directed at the peer. Completed
 * sends are kept, in case it was only cut off.
 */
void gpupipe_conn_declare_dead(struct gpupipe_conn *conn, int err,
			       const char *why);

/*
 * Its process or endpoint is known to be gone, and all that it sent is read.
 * Completed sends are kept if they may be for a successor at its address.
 */
void gpupipe_conn_peer_ended(struct gpupipe_conn *conn);

/* Forgets what the endpoint at this address has told us of itself. */
void gpupipe_conn_forget(struct gpupipe_conn *conn);

/* The first runs on BYE. The second later fails what is still pending. */
void gpupipe_conn_goodbye(struct gpupipe_conn *conn);
void gpupipe_conn_finish_goodbye(struct gpupipe_conn *conn);

void gpupipe_conn_hangup(struct gpupipe_link *link, bool was_accepted);

/* Acts on a lost packet or a goodbye, before anything more is sent. */
void gpupipe_conn_recover(struct gpupipe_conn *conn);

/*
 * Call it before a new operation, which may be for a new peer at the address.
 */
int gpupipe_conn_prepare(struct gpupipe_conn *conn);

#endif
