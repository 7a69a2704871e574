/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Sends that wait for the application's default stream. Such a send stays in
 * its peer's backlog until its fence is lifted, and then takes any path.
 */

#ifndef GPUPIPE_SEND_FOLLOW_H
#define GPUPIPE_SEND_FOLLOW_H

#include "request/request.h"

/*
 * Gives it a fence if the stream is busy. An inject then gets -FI_EAGAIN,
 * unless its view may be deferred.
 */
int gpupipe_send_follow(struct gpupipe_request *request);

/* For a request whose post has failed after that. */
void gpupipe_send_unfollow(struct gpupipe_request *request);

/*
 * For a send that has a fence: whether it waits for more lazy ones, so that one
 * question about the stream serves all. As many are expected as last time. The
 * first does not wait, and any poll ends the wait. With `last` set, the caller
 * serves the peers once the send is queued.
 */
bool gpupipe_send_gathers(const struct gpupipe_request *request, bool *last);

/* Whether its fence is still there. If so, its peer is served again. */
bool gpupipe_send_is_held(const struct gpupipe_request *request);

/* Whether an inject would be refused only because such a send is before it. */
bool gpupipe_inject_is_behind(const struct gpupipe_request *request);

/* Moves its payload to our room and makes it a send, for the backlog. */
int gpupipe_inject_keep(struct gpupipe_request *request, void *room);

#endif
