/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Living with the consumer's contexts, streams and teardown. */

#include <pthread.h>

#include "harness.h"
#include "spinner.h"

struct relay {
	struct ft_buf *out, *in;
	struct op *send, *recv;
};

static CUcontext current_context(void)
{
	CUcontext context;

	FT_CU(cuCtxGetCurrent(&context));
	return context;
}

static void *post_with_no_context(void *arg)
{
	struct relay *relay = arg;

	relay->recv = post_trecv(bob, alice, relay->in, 1);
	relay->send = post_tsend(alice, bob, relay->out, 1);
	CHECK(!current_context());
	return NULL;
}

static void *poll_in_another_context(void *arg)
{
	struct relay *relay = arg;
	CUcontext other;

	FT_CU(cuCtxCreate(&other, NULL, 0, ft_cuda_device_count() - 1));
	EXPECT_DONE(relay->recv);
	EXPECT_DONE(relay->send);
	CHECK(current_context() == other);
	FT_CU(cuCtxDestroy(other));
	return NULL;
}

static void on_a_thread(void *(*step)(void *), void *arg)
{
	pthread_t thread;

	CHECK_OK(pthread_create(&thread, NULL, step, arg));
	CHECK_OK(pthread_join(thread, NULL));
}

static void hand_between_threads(enum ft_mem kind)
{
	open_pair(NULL);
	EACH(len, small_and_large) {
		struct relay relay = {filled(kind, *len, 1), blank(kind, *len)};

		on_a_thread(post_with_no_context, &relay);
		on_a_thread(poll_in_another_context, &relay);
		CHECK(ft_buf_check(relay.in, *len, 1));
		CHECK(current_context() == relay.in->context);
	}
}

TEST(cuda_context, three_threads_between_hosts)
{
	hand_between_threads(FT_DEVICE);
	hand_between_threads(FT_VMM);
}

TEST(cuda_context, three_threads_on_one_host)
{
	allow_same_node();
	hand_between_threads(FT_DEVICE);
	hand_between_threads(FT_POOL);
}

/* Such a context takes our streams and pins with it when it goes. */
TEST(cuda_context, contexts_that_come_and_go)
{
	release(blank(FT_DEVICE, 1));
	open_pair(NULL);
	for (int round = 0; round < 3; round++) {
		CUcontext context;

		FT_CU(cuCtxCreate(&context, NULL, 0, 0));
		EACH(len, small_and_large)
			TRANSFER(alice, bob, FT_DEVICE, FT_DEVICE, *len);
		FT_CU(cuCtxDestroy(context));
	}
}

TEST(cuda_context, traffic_goes_on_after_a_device_reset)
{
	open_pair(NULL);
	for (int round = 0; round < 2; round++) {
		EACH(len, small_and_large)
			TRANSFER(alice, bob, FT_DEVICE, FT_DEVICE, *len);
		FT_CU(cuDevicePrimaryCtxReset(0));
		ft_cuda_use(0);
	}
}

static void ipc_and_staged_traffic(void)
{
	capture_log("warn");
	allow_same_node();
	fork_ranks(2);
	open_ranks(NULL);
	introduce(alice, bob);
	for (int i = 0; i < 2; i++) {
		struct node *from = i ? bob : alice, *to = i ? alice : bob;

		TRANSFER(from, to, FT_DEVICE, FT_HOST, 2 * FT_MIB);
		TRANSFER(from, to, FT_DEVICE, FT_DEVICE, 3 * FT_MIB, PATH_IPC,
			 .source = blank(FT_DEVICE, 3 * FT_MIB));
	}
	barrier();
	abandon_gpu();
}

static void close_quietly(void)
{
	/* libfabric itself warns of each provider that a search passes over. */
	size_t before = log_lines("<warn>");

	close_nodes();
	CHECK_EQ(log_lines("<warn>"), before);
	CHECK_EQ(log_lines(":ofi_gpupipe:ep_"), 0);
}

TEST(teardown, after_a_device_reset)
{
	ipc_and_staged_traffic();
	FT_CU(cuDevicePrimaryCtxReset(0));
	close_quietly();
}

/* compute-sanitizer would report each one as the application's error. */
static void expect_no_failed_call(void)
{
	const struct simgpu_control *sim = need_simulator();
	uint64_t before;

	ipc_and_staged_traffic();
	before = sim->failures(NULL);
	TRANSFER(alice, bob, FT_POOL, FT_MANAGED, LARGE);
	FT_CU(cuDevicePrimaryCtxReset(0));
	TRANSFER(alice, bob, FT_HOST, FT_HOST, LARGE);
	settle();
	close_quietly();
	CHECK_EQ(sim->failures(NULL), before);
	CHECK_EQ(sim->failures("cuDeviceGetAttribute"), 0);
}

TEST(teardown, no_driver_call_fails_around_a_device_reset)
{
	expect_no_failed_call();
}

TEST(teardown, no_call_of_an_old_driver_fails_either)
{
	setenv("SIMGPU_DRIVER_VERSION", "11020", 1);
	setenv("SIMGPU_MISSING", "cuCtxGetId,cuCtxSetFlags", 1);
	expect_no_failed_call();
}

static void close_with_the_driver_gone(void)
{
	if (simulator())
		simulator()->fail(NULL, 1, CUDA_ERROR_DEINITIALIZED,
				  SIMGPU_FOREVER);
	close_quietly();
}

static void close_at_exit_of_rank_1(void)
{
	if (ranks.rank == 1)
		close_with_the_driver_gone();
}

TEST(teardown, from_an_exit_handler)
{
	/* Handlers run last first, so this one follows the driver's. */
	atexit(close_at_exit_of_rank_1);
	ipc_and_staged_traffic();
	join_ranks();
	close_with_the_driver_gone();
}

/* It is more than the sockets hold, and the sender has stopped part way. */
TEST(teardown, half_way_through_a_host_message)
{
	const size_t len = 48 * FT_MIB;
	struct op *send;

	ft_setting("IO_THREADS", "0");
	no_progress_thread();
	open_pair(NULL);
	TRANSFER(alice, bob, FT_HOST, FT_HOST, 8);
	post_trecv(bob, alice, blank(FT_HOST, len), 1);
	send = post_tsend(alice, bob, blank(FT_HOST, len), 1);
	for (int i = 0; i < 4; i++)
		progress();
	alice->paused = true;
	progress_for(0.02);
	close_node(bob);
	alice->paused = false;
	AWAIT(send->count);
}

TEST(teardown, with_traffic_in_flight)
{
	for (int round = 0; round < 6; round++) {
		if (round == 3)
			allow_same_node();
		open_pair(NULL);
		introduce(alice, bob);
		EACH(pair, pairings) {
			struct ft_buf *out = blank(pair->from, 4 * FT_MIB);

			post_trecv(bob, NULL, blank(pair->to, out->len), 1);
			post_tsend(alice, bob, out, 1);
			post_tsend(alice, bob, out, 2);
		}
		for (int polls = 0; polls < round % 3 * 4; polls++)
			progress();
		close_node(round % 2 ? alice : bob);
		close_nodes();
		free_buffers();
	}
}

static void receive_behind_a_kernel(struct spinner *spinner, enum ft_mem from,
				    size_t len)
{
	struct ft_buf *out = filled(from, len, 1), *in = blank(FT_DEVICE, len);
	struct op *recv;

	describe("%zu bytes from %s", len, ft_mem_name(from));
	spinner_start(spinner, NULL, false);
	recv = post_trecv(bob, alice, in, 1);
	EXPECT_DONE(post_tsend(alice, bob, out, 1));
	EXPECT_DONE(recv);
	CHECK_EQ(ft_cu.cuStreamQuery(NULL), CUDA_ERROR_NOT_READY);

	spinner_stop(spinner);
	CHECK(ft_buf_check(in, len, 1));
}

static void receive_all_behind_a_kernel(size_t first, size_t second)
{
	struct spinner spinner;

	release(blank(FT_DEVICE, 1));
	spinner_open(&spinner);
	open_pair(NULL);
	EACH(from, host_and_device) {
		receive_behind_a_kernel(&spinner, *from, first);
		receive_behind_a_kernel(&spinner, *from, second);
	}
	spinner_close(&spinner);
}

TEST(default_stream, a_small_message_comes_first)
{
	receive_all_behind_a_kernel(8, 8 * FT_MIB);
}

TEST(default_stream, a_large_message_comes_first)
{
	receive_all_behind_a_kernel(8 * FT_MIB, 8);
}

TEST(default_stream, on_one_host)
{
	allow_same_node();
	receive_all_behind_a_kernel(8 * FT_MIB, 8);
}
