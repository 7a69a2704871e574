/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * What the endpoints of a domain share. Its lock guards all of it, and all that
 * its endpoints, requests and connections hold.
 */

#ifndef GPUPIPE_REQUEST_DOMAIN_H
#define GPUPIPE_REQUEST_DOMAIN_H

#include <rdma/fabric.h>
#include "conn/av.h"
#include "request/background.h"
#include "util/fd_set.h"
#include "util/list.h"
#include "util/lock.h"
#include "util/pool.h"
#include "util/settings.h"

struct gpupipe_block;
struct gpupipe_core_domain;
struct gpupipe_regions;
struct gpupipe_copier;

/* Work of a layer above the engine, done in each progress call. */
struct gpupipe_hook {
	struct gpupipe_list link;
	/* It may post, but not poll. Returns whether anything has moved. */
	bool (*run)(struct gpupipe_hook *hook);
	/* How long it may go without running, after so long without any work.
	 */
	uint64_t (*sleep_limit)(struct gpupipe_hook *hook, uint64_t idle);
};

/* Who must be woken when there is new work. */
enum {
	GPUPIPE_SLEEPS_ON_FD = 1 << 0,
	/* The progress thread, which has found nothing posted. */
	GPUPIPE_SLEEPS_PARKED = 1 << 1,
};

/* See rma/atomic.h. */
struct gpupipe_device_atomics {
	struct gpupipe_list queue, batch;
	struct gpupipe_block *scratch;
	/* The batch's copies that are under way, and their direction. */
	unsigned int copying;
	bool storing;
};

/* Lazy sends between two of the application's polls. See send/follow.h. */
struct gpupipe_lazy_run {
	uint64_t poll;
	unsigned int count, expected;
};

struct gpupipe_domain {
	struct gpupipe_lock lock;
	struct gpupipe_settings settings;
	/* The application has FI_HMEM. */
	bool has_hmem;
	/* The application may sleep: endpoints enabled later ask the core for
	 * fds.
	 */
	bool sleeps;
	/* An epoll fd, readable when there may be progress to make. */
	int wait_fd;
	/* What it watches. */
	struct gpupipe_fd_set fds;
	struct gpupipe_list hooks;
	struct gpupipe_background background;

	/* The rest is private to the layers below api/. */
	struct gpupipe_core_domain *core;
	struct gpupipe_regions *regions;
	struct gpupipe_copier *copier;
	struct gpupipe_list endpoints;
	struct gpupipe_list queues;
	/* The senders that FI_SOURCE_ERR has reported. */
	struct gpupipe_av strangers;
	struct gpupipe_pool requests;
	struct gpupipe_device_atomics atomics;
	/* Where the first GPU reports its copies. */
	struct gpupipe_block *signals;
	int timer_fd;
	uint8_t sleepers;
	/* Something was posted or has moved since the last progress. */
	bool touched;
	/* Requests on device memory; together they count as one device op. */
	size_t device_requests;
	uint32_t polls;
	/* The time of this poll, and of the application's latest two. */
	uint64_t now;
	uint64_t application_poll;
	uint64_t previous_poll;
	/* When a post last looked for freed device memory. */
	uint64_t reclaimed_at;
	uint64_t last_work;
	/* The latest whose rails had work, and when. It may have closed. */
	const void *busy_endpoint;
	uint64_t busy_at;
	uint64_t next_tick;
	/* Until then, small copies wait for the rest of their batch. */
	uint64_t gather_until;
	/* A stream has just sent, and expects its answer before then. */
	uint64_t urgent_until;
	struct gpupipe_lazy_run lazy_run;
};

#define GPUPIPE_FOR_EVER UINT64_MAX

/* Makes wait_fd readable after so many nanoseconds, and not before. */
void gpupipe_domain_set_timer(const struct gpupipe_domain *domain,
			      uint64_t after);

/* Wakes whoever sleeps on wait_fd, and a parked progress thread. */
void gpupipe_domain_wake(struct gpupipe_domain *domain);

/* After anything that may have given a sleeping thread work to do. */
static inline void gpupipe_domain_touch(struct gpupipe_domain *domain)
{
	domain->touched = true;
	if (!domain->background.polling)
		gpupipe_background_count(&domain->background.posts);
	if (domain->sleepers)
		gpupipe_domain_wake(domain);
}

#endif
