/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "conn/sockets.h"
#include "engine/progress.h"
#include "engine/sleep.h"
#include "engine/thread.h"
#include "mem/region.h"
#include "request/endpoint.h"
#include "util/log.h"
#include "util/thread.h"

/*
 * The application counts as away once it has not polled for one period. That is
 * short while we have lately been of use, and grows as that recedes. It always
 * outlasts the several us that a CUDA-aware MPI spends between two calls.
 */
#define PERIOD_SPINNING (12 * GPUPIPE_USEC)
/* After a long post it is away as soon as it could have launched a kernel. */
#define PERIOD_AFTER_POST (5 * GPUPIPE_USEC)
/* For so long, an application that only posts is left to finish its batch. */
#define POSTING_MAX GPUPIPE_MSEC
/* How long we spin after the last work, before we sleep on the rails. */
#define SPIN_TIME (300 * GPUPIPE_USEC)
/* After so long a gap another thread has run, so the core is not spare. */
#define PREEMPTED (500 * GPUPIPE_USEC)
#define CROWDED_MIN GPUPIPE_MSEC
#define CROWDED_MAX (100 * GPUPIPE_MSEC)
#define RECOUNT_CORES GPUPIPE_SEC

struct periods {
	uint64_t min;
	uint64_t max;
	uint64_t share_of_age;
};

static const struct periods on_spare_core = {50 * GPUPIPE_USEC, GPUPIPE_MSEC,
					     16};
/* Each look takes up to 10 us from the application. */
static const struct periods on_shared_core = {200 * GPUPIPE_USEC,
					      8 * GPUPIPE_MSEC, 1};

struct watcher {
	struct gpupipe_domain *domain;
	struct gpupipe_background *shared;
	uint64_t now;
	uint64_t period;
	/* The application's counts when we last looked, and its last poll. */
	uint32_t polls;
	uint32_t posts;
	uint64_t polled_at;
	uint64_t long_post;
	bool spare_core;
	uint64_t recount_at;
	uint64_t crowded_for;
	uint64_t crowded_until;
	/* Our last takeover found device transfers. */
	bool device_work;
};

/*
 * Every progress thread holds this for reading while it works. So fork() copies
 * no lock that one of them holds, and exit() tears nothing down beneath one.
 */
static pthread_rwlock_t working =
	PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static _Thread_local bool paused;

static atomic_bool exiting;

/*
 * It also runs before libfabric is torn down. A thread may be stuck in the
 * driver, and must not hang the process.
 */
__attribute__((destructor)) static void pause_all(void)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec++;
	paused = !pthread_rwlock_timedwrlock(&working, &deadline);
}

static void resume_in_parent(void)
{
	if (paused)
		pthread_rwlock_unlock(&working);
}

static void resume_in_child(void)
{
	static const pthread_rwlock_t fresh =
		PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

	working = fresh;
}

/* Exit handlers may tear CUDA down, but may also still wait for a stream. */
static void stop_optional_work(void)
{
	exiting = true;
	pause_all();
	resume_in_parent();
}

static void install_handlers(void)
{
	pthread_atfork(pause_all, resume_in_parent, resume_in_child);
	atexit(stop_optional_work);
}

/* fd may be -1. A wake that came while we were awake ends it at once. */
static void sleep_on(struct watcher *watcher, int fd, uint64_t timeout)
{
	struct gpupipe_background *shared = watcher->shared;
	struct pollfd fds[] = {{shared->wake_fd, POLLIN, 0}, {fd, POLLIN, 0}};
	struct timespec limit = {0, (long) timeout};
	eventfd_t wakes;

	shared->asleep = true;
	if (!atomic_exchange(&shared->woken, false))
		ppoll(fds, 2, timeout == GPUPIPE_FOR_EVER ? NULL : &limit,
		      NULL);
	shared->asleep = shared->woken = false;
	if (fds[0].revents)
		eventfd_read(shared->wake_fd, &wakes);
	watcher->now = gpupipe_now();
}

static bool has_core(const struct watcher *watcher)
{
	return watcher->spare_core && watcher->now >= watcher->crowded_until;
}

/*
 * A yield would leave us waiting behind the application's thread, where the
 * scheduler sees no reason to move us to a free core.
 */
static void spin_once(struct watcher *watcher)
{
	uint64_t before = watcher->now;

	if (!has_core(watcher))
		sched_yield();
	watcher->now = gpupipe_now();
	if (watcher->now - before <= PREEMPTED)
		return;
	/* One sleep may move us to a free core. If it has not, there is none.
	 */
	if (watcher->now > watcher->crowded_until + CROWDED_MAX / 4)
		watcher->crowded_for = 0;
	watcher->crowded_for = gpupipe_min(
		2 * watcher->crowded_for + CROWDED_MIN, CROWDED_MAX);
	watcher->crowded_until = watcher->now + watcher->crowded_for;
}

/* A stream's kernel may be spinning for us, so then we spin on any core. */
static bool may_spin(const struct watcher *watcher)
{
	return watcher->shared->streams || has_core(watcher);
}

/* Whether the application has been at work since we last looked. */
static bool application_is_active(struct watcher *watcher)
{
	uint32_t polls = atomic_load_explicit(&watcher->shared->polls,
					      memory_order_relaxed);
	uint32_t posts = atomic_load_explicit(&watcher->shared->posts,
					      memory_order_relaxed);
	bool polled = polls != watcher->polls, posted = posts != watcher->posts;

	watcher->polls = polls;
	watcher->posts = posts;
	if (!polled && posted &&
	    watcher->now - watcher->polled_at < POSTING_MAX)
		return true;
	/* Past the deadline we poll once, and the next batch begins. */
	if (polled || posted)
		watcher->polled_at = watcher->now;
	return polled;
}

static void spin_one_period(struct watcher *watcher)
{
	uint64_t latest = watcher->now + PERIOD_SPINNING, end = latest;

	do {
		uint64_t posted = watcher->shared->long_post;

		if (posted != watcher->long_post && watcher->now < latest) {
			watcher->long_post = posted;
			application_is_active(watcher);
			end = watcher->now + PERIOD_AFTER_POST;
		}
		spin_once(watcher);
	} while (watcher->now < end);
}

static void wait_one_period(struct watcher *watcher)
{
	uint64_t useful_at = watcher->shared->useful_at;
	uint64_t age = watcher->now > useful_at ? watcher->now - useful_at : 0;
	const struct periods *periods =
		watcher->spare_core ? &on_spare_core : &on_shared_core;
	struct gpupipe_lock *lock = &watcher->domain->lock;
	bool spins = age < GPUPIPE_BACKGROUND_HOT && may_spin(watcher);

	if (lock->contested != (spins && watcher->device_work))
		lock->contested = !lock->contested;
	if (watcher->shared->watching != spins)
		watcher->shared->watching = spins;
	if (spins) {
		watcher->period = 0;
		spin_one_period(watcher);
		return;
	}
	watcher->period = gpupipe_min(
		gpupipe_min(2 * watcher->period, age / periods->share_of_age),
		periods->max);
	watcher->period = gpupipe_max(watcher->period, periods->min);
	sleep_on(watcher, -1, watcher->period);
}

static bool enter(struct gpupipe_domain *domain)
{
	if (pthread_rwlock_tryrdlock(&working))
		return false;
	if ((!exiting || domain->background.streams ||
	     domain->background.automatic) &&
	    gpupipe_lock_try(&domain->lock))
		return domain->background.polling =
			       domain->copier->in_background = true;
	pthread_rwlock_unlock(&working);
	return false;
}

static void leave(struct gpupipe_domain *domain)
{
	domain->background.polling = domain->copier->in_background = false;
	gpupipe_unlock(&domain->lock);
	pthread_rwlock_unlock(&working);
}

static bool has_work(const struct gpupipe_domain *domain)
{
	const struct gpupipe_endpoint *endpoint;

	if (domain->background.automatic || domain->requests.in_use ||
	    domain->regions->by_key || !gpupipe_list_empty(&domain->hooks))
		return true;
	gpupipe_list_foreach(&domain->endpoints, endpoint, link) {
		if (!gpupipe_list_empty(&endpoint->conns.ready) ||
		    !gpupipe_list_empty(&endpoint->conns.watched))
			return true;
	}
	return false;
}

/* Only while we may be of use, since taking the lock slows the application. */
static void count_cores(struct watcher *watcher)
{
	struct gpupipe_domain *domain = watcher->domain;
	const struct gpupipe_endpoint *endpoint;

	if (watcher->shared->useful_at < watcher->recount_at || !enter(domain))
		return;
	watcher->spare_core = true;
	gpupipe_list_foreach(&domain->endpoints, endpoint, link) {
		watcher->recount_at = watcher->now + RECOUNT_CORES;
		watcher->spare_core &=
			gpupipe_conns_cores(&endpoint->conns) > 1;
	}
	leave(domain);
}

/* Called locked, and unlocks. */
static void poll_once(struct watcher *watcher)
{
	struct gpupipe_domain *domain = watcher->domain;
	bool idle = gpupipe_domain_progress(domain);
	bool spins, armed;

	watcher->now = domain->now;
	spins = may_spin(watcher) &&
		domain->now - domain->last_work < SPIN_TIME;
	armed = !spins && !gpupipe_domain_arm(domain);
	leave(domain);
	if (armed)
		sleep_on(watcher, domain->wait_fd, GPUPIPE_FOR_EVER);
	else if (idle)
		spin_once(watcher);
}

/* Returns once the application is back, or holds the lock. */
static void take_over(struct watcher *watcher)
{
	struct gpupipe_domain *domain = watcher->domain;

	while (!watcher->shared->stopping && enter(domain)) {
		watcher->period = 0;
		watcher->device_work = domain->device_requests;
		if (!has_work(domain)) {
			domain->sleepers |= GPUPIPE_SLEEPS_PARKED;
			leave(domain);
			sleep_on(watcher, -1, GPUPIPE_FOR_EVER);
			watcher->polled_at = watcher->now;
			return;
		}
		poll_once(watcher);
		if (application_is_active(watcher))
			return;
	}
}

static void *run(void *domain)
{
	struct watcher watcher = {
		domain, &((struct gpupipe_domain *) domain)->background,
		.now = gpupipe_now()};

	prctl(PR_SET_TIMERSLACK, GPUPIPE_USEC);
	gpupipe_thread_ignore_captures();
	while (!watcher.shared->stopping) {
		count_cores(&watcher);
		wait_one_period(&watcher);
		if (!application_is_active(&watcher))
			take_over(&watcher);
	}
	return NULL;
}

int gpupipe_progress_thread_start(struct gpupipe_domain *domain)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct gpupipe_background *shared = &domain->background;
	int ret = 0;

	pthread_once(&once, install_handlers);
	gpupipe_lock(&domain->lock);
	if (!shared->owner) {
		ret = gpupipe_thread_start(&shared->thread, run, domain);
		shared->owner = ret ? 0 : getpid();
	}
	gpupipe_unlock(&domain->lock);
	if (ret)
		GPUPIPE_WARN(FI_LOG_DOMAIN,
			     "cannot start a progress thread: %s",
			     fi_strerror(-ret));
	return ret;
}

/* A forked child has no such thread. */
void gpupipe_progress_thread_stop(struct gpupipe_domain *domain)
{
	struct gpupipe_background *shared = &domain->background;

	if (shared->owner != getpid())
		return;
	shared->stopping = true;
	gpupipe_background_wake(shared);
	pthread_join(shared->thread, NULL);
	shared->owner = 0;
}
