/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The copy kernel beside the application's captures and kernels. */

#include "harness.h"
#include "spinner.h"

#define COUNT 64
#define LEN 100

static uint64_t kernels(const struct node *node)
{
	return ft_stat(node->ep, "copy_kernels");
}

struct burst {
	struct op *sends[COUNT], *receives[COUNT];
};

/* Posts for whichever nodes are in this process, with no CUDA call. */
static void post_burst(struct burst *burst, const struct ft_buf *out,
		       const struct ft_buf *in)
{
	for (size_t i = 0; bob->ep && i < COUNT; i++) {
		burst->receives[i] = new_op();
		POST(fi_trecv(bob->ep, in->ptr + i * LEN, LEN, NULL,
			      FI_ADDR_UNSPEC, i, 0, burst->receives[i]));
	}
	if (ranks.size)
		barrier();
	for (size_t i = 0; alice->ep && i < COUNT; i++) {
		burst->sends[i] = new_op();
		POST(fi_tsend(alice->ep, out->ptr + i * LEN, LEN, NULL,
			      addr_of(alice, bob), i, burst->sends[i]));
	}
}

static void finish_burst(const struct burst *burst)
{
	for (size_t i = 0; i < COUNT; i++) {
		if (alice->ep)
			EXPECT_DONE(burst->sends[i]);
		if (bob->ep)
			EXPECT_DONE(burst->receives[i]);
	}
	progress();
}

static void move_burst(const struct ft_buf *out, const struct ft_buf *in)
{
	struct burst burst = {0};

	post_burst(&burst, out, in);
	finish_burst(&burst);
}

TEST(copy_kernel, loading_waits_for_the_end_of_a_capture)
{
	struct ft_buf *out = filled(FT_DEVICE, COUNT * LEN, 1);
	struct ft_buf *in = blank(FT_DEVICE, out->len);
	CUstream stream;
	CUgraph graph;

	open_pair(NULL);
	introduce(alice, bob);
	FT_CU(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
	FT_CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	for (int round = 0; round < 8; round++)
		move_burst(out, in);
	CHECK_OK(ft_cu.cuStreamEndCapture(stream, &graph));
	CHECK_EQ(kernels(alice) + kernels(bob), 0);
	CHECK(ft_buf_check(in, in->len, 1));

	AWAIT((move_burst(out, in), kernels(alice) + kernels(bob)));
	FT_CU(cuGraphDestroy(graph));
	FT_CU(cuStreamDestroy(stream));
}

static struct spinner spinner;
static CUstream busy_stream, free_stream;

static void open_spinner(void)
{
	spinner_open(&spinner);
	FT_CU(cuStreamCreate(&busy_stream, CU_STREAM_NON_BLOCKING));
	FT_CU(cuStreamCreate(&free_stream, CU_STREAM_NON_BLOCKING));
}

static void close_spinner(void)
{
	spinner_close(&spinner);
	FT_CU(cuStreamDestroy(busy_stream));
	FT_CU(cuStreamDestroy(free_stream));
}

static void move_bursts_until_launch(struct node *node,
				     const struct ft_buf *out,
				     const struct ft_buf *in)
{
	uint64_t before = kernels(node);

	AWAIT((move_burst(out, in), kernels(node) > before));
}

/* A new stream, as ft_buf_read() makes, could share a stuck one's queue. */
static void copy_on_full_gpu(const struct ft_buf *to, const struct ft_buf *from)
{
	FT_CU(cuMemcpyAsync((uintptr_t) to->ptr, (uintptr_t) from->ptr, to->len,
			    free_stream));
	FT_CU(cuStreamSynchronize(free_stream));
}

static void move_beside_a_full_gpu(enum ft_mem from, enum ft_mem to)
{
	struct ft_buf *out = filled(from, COUNT * LEN, 1);
	struct ft_buf *in = blank(to, out->len), *later = blank(to, out->len);
	struct ft_buf *arrived = blank(FT_PINNED, out->len);
	struct ft_buf *replacement = filled(FT_PINNED, out->len, 3);
	struct node *launcher = from == FT_DEVICE ? alice : bob;
	uint64_t before;

	move_bursts_until_launch(launcher, out, in);
	CHECK(ft_buf_check(in, in->len, 1));
	move_burst(out, later);
	ft_buf_fill(out, 2);
	spinner_start(&spinner, busy_stream, true);
	move_bursts_until_launch(launcher, out, in);

	/* No launch is added behind those that are stuck. */
	before = kernels(launcher);
	move_burst(out, later);
	CHECK_EQ(kernels(launcher), before);

	/* When they run at last, they must write nothing. */
	copy_on_full_gpu(arrived, in);
	copy_on_full_gpu(in, replacement);
	spinner_stop(&spinner);
	FT_CU(cuCtxSynchronize());
	CHECK(ft_buf_check(arrived, in->len, 2));
	CHECK(ft_buf_check(later, in->len, 2));
	CHECK(ft_buf_check(in, in->len, 3));
}

/* The second round shows that the kernel comes back into use. */
static void on_a_full_gpu(enum ft_mem from, enum ft_mem to)
{
	/* Lets host sends share a packet, so that they arrive as a burst. */
	release(blank(FT_DEVICE, 1));
	open_spinner();
	open_pair(NULL);
	introduce(alice, bob);
	for (int round = 0; round < 2; round++)
		move_beside_a_full_gpu(from, to);
	close_spinner();
	if (simulator())
		CHECK_EQ(gpu_usage(0).high_priority_streams,
			 gpu_usage(0).streams);
}

TEST(copy_kernel, a_burst_leaves_a_full_gpu)
{
	on_a_full_gpu(FT_DEVICE, FT_HOST);
}

TEST(copy_kernel, a_burst_reaches_a_full_gpu)
{
	on_a_full_gpu(FT_HOST, FT_DEVICE);
}

TEST(copy_kernel, a_burst_reaches_a_full_gpu_from_another)
{
	struct node *me;
	struct ft_buf *buf;
	uint64_t before;

	need_simulator();
	no_progress_thread();
	me = open_ipc_ranks();
	ft_cuda_use(ranks.rank);
	buf = filled(FT_DEVICE, COUNT * LEN, me == alice);
	open_spinner();
	for (int round = 0; round < 8; round++) {
		move_burst(buf, buf);
		settle();
	}
	before = kernels(me);
	if (me == bob) {
		ft_buf_blank(buf);
		spinner_start(&spinner, busy_stream, true);
	}
	move_burst(buf, buf);
	CHECK(ft_buf_check(buf, buf->len, 1));
	if (me == bob) {
		CHECK_GE(kernels(me), before + 1);
		spinner_stop(&spinner);
	}
	close_spinner();
}

/* All but its first copy will go into one launch. Returns where they go. */
static struct ft_buf *post_on_a_full_gpu(struct burst *burst, uint64_t seed)
{
	struct ft_buf *out = filled(FT_DEVICE, COUNT * LEN, 1);
	struct ft_buf *in = blank(FT_HOST, out->len);

	move_bursts_until_launch(alice, out, in);
	ft_buf_fill(out, seed);
	spinner_start(&spinner, busy_stream, true);
	post_burst(burst, out, in);
	return in;
}

/* It either runs just before the gate closes, or does nothing just after. */
TEST(copy_kernel, a_launch_starts_while_it_is_being_cancelled)
{
	const struct simgpu_control *sim = need_simulator();

	no_progress_thread();
	open_spinner();
	open_pair(NULL);
	introduce(alice, bob);
	for (int gate_first = 0; gate_first < 2; gate_first++) {
		struct burst burst;
		struct ft_buf *in = post_on_a_full_gpu(&burst, 2 + gate_first);
		uint64_t launches = kernels(alice);
		uint64_t closures = sim->calls("cuMemcpyHtoDAsync");

		AWAIT(kernels(alice) > launches);
		sim->set(SIMGPU_DELAY_US, gate_first ? 0 : 100000);
		AWAIT(sim->calls("cuMemcpyHtoDAsync") > closures);
		sim->set(SIMGPU_DELAY_US, 0);
		spinner_stop(&spinner);
		if (gate_first)
			FT_CU(cuCtxSynchronize());
		finish_burst(&burst);
		CHECK(ft_buf_check(in, in->len, 2 + gate_first));
	}
	close_spinner();
}

TEST(copy_kernel, a_launch_fails_if_its_fate_is_unknown)
{
	const struct simgpu_control *sim = need_simulator();
	uint64_t failures = sim->failures("cuMemcpyDtoHAsync");
	struct burst burst;

	no_progress_thread();
	open_spinner();
	open_pair(NULL);
	introduce(alice, bob);
	post_on_a_full_gpu(&burst, 2);
	sim->fail("cuMemcpyDtoHAsync", 1, CUDA_ERROR_UNKNOWN, 1);
	AWAIT(sim->failures("cuMemcpyDtoHAsync") > failures);
	spinner_stop(&spinner);
	EXPECT_DONE(burst.sends[0]);
	for (size_t i = 1; i < COUNT; i++)
		EXPECT_END(burst.sends[i], FI_EIO);
	TRANSFER(alice, bob, FT_DEVICE, FT_HOST, SMALL);
	close_spinner();
}
