/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <rdma/fi_errno.h>

#include "copy.h"
#include "util/cache.h"

/* One thread is slower than the wire, so all of them share each copy. */
#define SLICE_MIN ((size_t) 4096)
#define SLICE_MAX ((size_t) 32768)
#define RING_SIZE (2 * STANDIN_MAX_COPIES)

/* Nobody wakes a thread, so one that has been busy lately must not sleep. */
#define SPIN_NS 200000
#define YIELD_NS 200000000
#define SLEEP_US 200

static _Atomic(struct standin_copy *) ring[RING_SIZE];
static _Alignas(STANDIN_CACHE_LINE) atomic_size_t ring_end;
static _Alignas(STANDIN_CACHE_LINE) atomic_uint running;
static _Alignas(STANDIN_CACHE_LINE) atomic_bool stopping;

static pthread_mutex_t users_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t threads[CPU_SETSIZE];
static size_t thread_count;
static size_t user_count;

static void finish(struct standin_copy *copy)
{
	atomic_uint *users = copy->users;

	copy->finished_at = standin_now();
	copy->running = 0;
	if (users)
		--*users;
	running--;
}

/* Only a thread that has claimed a slice may read the copy's plain members. */
static void help_with(struct standin_copy *copy)
{
	long left;

	while (copy->unclaimed > 0 && (left = copy->unclaimed--) > 0) {
		size_t offset = roundup(copy->len, copy->slice) -
				(size_t) left * copy->slice;
		size_t len = MIN(copy->slice, copy->len - offset);

		memcpy(copy->to + offset, copy->from + offset, len);
		/* A NIC leaves nothing in a core's own caches. */
		gpupipe_cache_demote(copy->to + offset, len);
		gpupipe_cache_demote(copy->from + offset, len);
		if (!--copy->unfinished)
			finish(copy);
	}
}

static void rest(uint64_t idle_ns)
{
	if (idle_ns > YIELD_NS)
		usleep(SLEEP_US);
	else if (idle_ns > SPIN_NS)
		sched_yield();
#ifdef __x86_64__
	__builtin_ia32_pause();
#endif
}

static void *copier(void *first)
{
	size_t next = (uintptr_t) first;

	while (!stopping) {
		uint64_t idle_since = standin_now();

		while (next == ring_end && !stopping)
			rest(standin_now() - idle_since);
		while (next != ring_end)
			help_with(ring[next++ % RING_SIZE]);
	}
	return NULL;
}

void standin_copy_start(struct standin_copy *copy, void *to, const void *from,
			size_t len, atomic_uint *users)
{
	size_t share = len / thread_count / SLICE_MIN * SLICE_MIN;
	long slices;

	if (!len)
		return;
	copy->to = to;
	copy->from = from;
	copy->len = len;
	copy->slice = MIN(MAX(share, SLICE_MIN), SLICE_MAX);
	copy->users = users;
	if (users)
		++*users;
	running++;

	slices = (long) howmany(len, copy->slice);
	atomic_store_explicit(&copy->running, 1, memory_order_relaxed);
	atomic_store_explicit(&copy->unfinished, slices, memory_order_relaxed);
	atomic_store_explicit(&copy->unclaimed, slices, memory_order_release);
	atomic_store_explicit(&ring[ring_end % RING_SIZE], copy,
			      memory_order_release);
	ring_end++;
}

void standin_copies_await(const atomic_uint *users)
{
	while (*users)
		sched_yield();
}

void standin_copies_await_all(void)
{
	standin_copies_await(&running);
}

static void stop_threads(void)
{
	stopping = true;
	while (thread_count)
		pthread_join(threads[--thread_count], NULL);
	stopping = false;
}

static int start_thread(int processor)
{
	pthread_attr_t attr;
	cpu_set_t only;
	int ret;

	CPU_ZERO(&only);
	CPU_SET(processor, &only);
	pthread_attr_init(&attr);
	pthread_attr_setaffinity_np(&attr, sizeof(only), &only);
	ret = pthread_create(&threads[thread_count], &attr, copier,
			     (void *) (uintptr_t) ring_end);
	pthread_attr_destroy(&attr);
	thread_count += !ret;
	return -ret;
}

static int start_threads(size_t count)
{
	sigset_t all, saved;
	cpu_set_t allowed;
	int ret = 0;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return -FI_EINVAL;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	for (int i = 0; !ret && i < CPU_SETSIZE && thread_count < count; i++)
		if (CPU_ISSET(i, &allowed))
			ret = start_thread(i);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (ret)
		stop_threads();
	return ret;
}

int standin_copiers_get(size_t count)
{
	int ret;

	pthread_mutex_lock(&users_lock);
	ret = user_count ? 0 : start_threads(count);
	user_count += !ret;
	pthread_mutex_unlock(&users_lock);
	return ret;
}

void standin_copiers_put(void)
{
	pthread_mutex_lock(&users_lock);
	if (!--user_count)
		stop_threads();
	pthread_mutex_unlock(&users_lock);
}
