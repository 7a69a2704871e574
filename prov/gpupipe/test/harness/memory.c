/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <pthread.h>
#include <utlist.h>

#include "harness.h"

struct held_buf {
	struct ft_buf buf;
	struct held_buf *prev, *next;
};

const enum ft_mem host_and_device[] = {FT_HOST, FT_DEVICE};
const struct pairing pairings[] = {
	{FT_HOST, FT_HOST},
	{FT_HOST, FT_DEVICE},
	{FT_DEVICE, FT_HOST},
	{FT_DEVICE, FT_DEVICE},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct held_buf *buffers;
static bool gpu_abandoned;

struct ft_buf *blank(enum ft_mem kind, size_t len)
{
	struct held_buf *held;

	if (kind != FT_HOST && !ft_cuda_device_count()) {
		if (ranks.rank)
			_exit(FT_EXIT_SKIP);
		cr_skip_test("there is no GPU, real or simulated");
	}
	held = calloc(1, sizeof(*held));
	CHECK(held);
	ft_buf_alloc(&held->buf, kind, len);

	pthread_mutex_lock(&lock);
	DL_APPEND(buffers, held);
	pthread_mutex_unlock(&lock);
	return &held->buf;
}

struct ft_buf *filled(enum ft_mem kind, size_t len, uint64_t seed)
{
	struct ft_buf *buf = blank(kind, len);

	ft_buf_fill(buf, seed);
	return buf;
}

void release(struct ft_buf *buf)
{
	struct held_buf *held = (struct held_buf *) buf;

	pthread_mutex_lock(&lock);
	DL_DELETE(buffers, held);
	pthread_mutex_unlock(&lock);

	if (buf->kind == FT_HOST || !gpu_abandoned)
		ft_buf_free(buf);
	free(held);
}

void free_buffers(void)
{
	struct held_buf *held, *next;

	DL_FOREACH_SAFE(buffers, held, next)
		release(&held->buf);
}

bool cuda_is_loaded(void)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);

	if (driver)
		dlclose(driver);
	return driver;
}

const struct simgpu_control *simulator(void)
{
	return cuda_is_loaded() ? simgpu_open() : NULL;
}

const struct simgpu_control *need_simulator(void)
{
	const struct simgpu_control *sim = simgpu_open();
	static bool asked;

	/* On a real GPU, Criterion would hang at a forked rank's skip. */
	CHECK(asked || !ranks.size);
	asked = true;
	if (!sim)
		cr_skip_test("this needs the simulated GPU");
	return sim;
}

struct simgpu_usage gpu_usage(int device)
{
	struct simgpu_usage usage;

	simulator()->usage(device, &usage);
	return usage;
}

void expect_gpu_released(void)
{
	struct simgpu_misuse misuse;
	struct simgpu_usage usage;

	if (!simulator() || gpu_abandoned)
		return;
	usage = gpu_usage(SIMGPU_ALL_DEVICES);
	CHECK_EQ(usage.pinned_bytes, 0);
	CHECK_EQ(usage.device_bytes, 0);
	CHECK_EQ(usage.ipc_mappings, 0);

	simulator()->misuse(&misuse);
	CHECK_EQ(misuse.calls_from_host_functions, 0);
	CHECK_EQ(misuse.stale_pin_uses, 0);
	CHECK_EQ(misuse.racing_nic_accesses, 0);
}

void abandon_gpu(void)
{
	gpu_abandoned = true;
}
