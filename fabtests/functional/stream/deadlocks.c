/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The classic design deadlocks, and in the same conditions ours does not. */

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "cases.h"

#define STUCK_FOR_US 300000
#define BURST 8UL
#define ONE_QUEUE "CUDA_DEVICE_MAX_CONNECTIONS=1"

/* A helper thread copies what has arrived, then lets the stream go on. */
struct classic {
	const struct rig *rig;
	struct ft_buf staged, target;
	CUstream copy_stream;
	atomic_bool copied;
};

static void *classic_helper(void *argument)
{
	struct classic *classic = argument;

	ft_cuda_use(0);
	FT_CU(cuMemcpyHtoDAsync((CUdeviceptr) classic->target.ptr,
				classic->staged.ptr, classic->staged.len,
				classic->copy_stream));
	FT_CU(cuStreamSynchronize(classic->copy_stream));
	classic->copied = true;
	rig_open_gate(classic->rig);
	return NULL;
}

static void *free_buffer(void *buf)
{
	ft_cuda_use(0);
	FT_CU(cuMemFree((CUdeviceptr) buf));
	return NULL;
}

/* Returns once the thread is in cuMemFree. */
static pthread_t start_free(void)
{
	const struct simgpu_control *sim = simgpu_open();
	uint64_t frees = sim ? sim->calls("cuMemFree") : 0;
	CUdeviceptr memory;
	pthread_t thread;

	FT_CU(cuMemAlloc(&memory, 8));
	REQUIRE(!pthread_create(&thread, NULL, free_buffer, (void *) memory));
	while (sim && sim->calls("cuMemFree") == frees)
		usleep(1000);
	usleep(STUCK_FOR_US / 10);
	return thread;
}

static bool classic_finishes(const struct rig *rig, bool with_free,
			     double seconds)
{
	struct classic classic = {.rig = rig};
	pthread_t helper, freer = 0;
	bool finished;

	ft_buf_alloc(&classic.staged, FT_PINNED, FT_KIB);
	ft_buf_alloc(&classic.target, FT_DEVICE, FT_KIB);
	FT_CU(cuStreamCreate(&classic.copy_stream, CU_STREAM_NON_BLOCKING));
	rig_close_gate(rig);
	if (with_free)
		freer = start_free();
	REQUIRE(!pthread_create(&helper, NULL, classic_helper, &classic));
	for (double end = ft_now() + seconds;
	     !classic.copied && ft_now() < end;)
		usleep(1000);
	finished = classic.copied;

	rig_open_gate(rig);
	pthread_join(helper, NULL);
	if (with_free)
		pthread_join(freer, NULL);
	rig_finish(rig);
	return finished;
}

static void classic_deadlocks_on_shared_queue(struct rig *rig)
{
	REQUIRE(!classic_finishes(rig, false, STUCK_FOR_US / 1e6));
}

static void classic_deadlocks_beside_free(struct rig *rig)
{
	REQUIRE(classic_finishes(rig, false, 60));
	REQUIRE(!classic_finishes(rig, true, STUCK_FOR_US / 1e6));
}

/* One hardware queue, a thread in cuMemFree, and not one more driver call. */
static void ours_needs_no_driver_call(struct rig *rig)
{
	const struct simgpu_control *sim = simgpu_open();
	struct ft_buf buf;
	pthread_t freer;
	uint64_t calls;

	ft_buf_alloc(&buf, FT_DEVICE, 5 * FT_MIB);
	ft_buf_fill(&buf, rig->rank);
	rig_close_gate(rig);
	rig_send(rig, buf.ptr, buf.len, 1);
	rig_receive(rig, buf.ptr, buf.len, 1);
	freer = start_free();
	calls = sim ? sim->calls(NULL) : 0;
	rig_open_gate(rig);
	pthread_join(freer, NULL);
	ft_cq_wait(rig->ep.cq, 2);
	REQUIRE(!sim || sim->calls(NULL) == calls);
	REQUIRE(ft_buf_check(&buf, buf.len, !rig->rank));
}

/* The first ordinary device transfer must not wait for the waiting stream. */
static void ordinary_transfers_pass_waiting_stream(struct rig *rig)
{
	const size_t lens[] = {8, 5 * FT_MIB};
	struct ft_buf out, in;

	ft_buf_alloc(&out, FT_DEVICE, lens[1]);
	ft_buf_alloc(&in, FT_DEVICE, lens[1]);
	ft_buf_fill(&out, rig->rank);
	rig_receive(rig, NULL, 0, 1);
	for (size_t i = 0; i < FT_COUNT(lens); i++) {
		plain_receive(rig, in.ptr, lens[i], 2);
		plain_send(rig, out.ptr, lens[i], 2);
		ft_cq_wait(rig->ep.cq, 2);
	}
	ft_ranks_barrier(&rig->ranks);
	usleep(STUCK_FOR_US); /* for what the provider does when idle */
	plain_send(rig, NULL, 0, 1);
	ft_cq_wait(rig->ep.cq, 2);
	REQUIRE(ft_buf_check(&in, in.len, !rig->rank));
}

/*
 * No pin or copy can start until the free ends, nor that until the stream does.
 * These are rank 0's first ordinary device transfers.
 */
static void ordinary_arrivals_beside_free(struct rig *rig)
{
	const size_t lens[] = {FT_KIB, 256 * FT_KIB, 5 * FT_MIB};
	struct ft_buf bufs[FT_COUNT(lens)];
	pthread_t freer;

	for (size_t i = 0; i < FT_COUNT(lens); i++)
		ft_buf_alloc(&bufs[i], rig->rank ? FT_POOL : FT_DEVICE,
			     lens[i]);
	if (rig->rank == 1) {
		for (size_t i = 0; i < FT_COUNT(lens); i++)
			ft_buf_fill(&bufs[i], i);
		ft_ranks_barrier(&rig->ranks);
		for (size_t i = 0; i < FT_COUNT(lens); i++)
			plain_send(rig, bufs[i].ptr, lens[i], 2);
		usleep(STUCK_FOR_US);
		plain_send(rig, NULL, 0, 1);
		ft_cq_wait(rig->ep.cq, FT_COUNT(lens) + 1);
		return;
	}
	for (size_t i = 0; i < FT_COUNT(lens); i++)
		plain_receive(rig, bufs[i].ptr, lens[i], 2);
	rig_receive(rig, NULL, 0, 1);
	freer = start_free();
	ft_ranks_barrier(&rig->ranks);
	ft_cq_wait(rig->ep.cq, FT_COUNT(lens) + 1);
	pthread_join(freer, NULL);
	for (size_t i = 0; i < FT_COUNT(lens); i++)
		REQUIRE(ft_buf_check(&bufs[i], lens[i], i));
}

/* A stream's send is ordered after ordinary ones that are still being copied.
 */
static void ordinary_sends_before_wait(struct rig *rig)
{
	struct ft_buf out, in;

	ft_buf_alloc(&out, FT_DEVICE, BURST * 8);
	ft_buf_alloc(&in, FT_HOST, BURST * 8);
	for (size_t round = 0; round < 10; round++) {
		ft_buf_fill(&out, round);
		for (size_t at = 0; at < out.len; at += 8) {
			plain_receive(rig, in.ptr + at, 8, 2);
			plain_send(rig, out.ptr + at, 8, 2);
		}
		rig_send(rig, NULL, 0, 1);
		rig_receive(rig, NULL, 0, 1);
		rig_finish(rig);
		ft_cq_wait(rig->ep.cq, 2 * BURST + 2);
		REQUIRE(ft_buf_check(&in, in.len, round));
	}
}

static void post_multi_receive(const struct rig *rig, const struct ft_buf *buf)
{
	struct iovec iov = {buf->ptr, buf->len};
	struct fi_msg msg = {.msg_iov = &iov,
			     .iov_count = 1,
			     .addr = FI_ADDR_UNSPEC,
			     .context = buf->ptr};

	FT_CHECK(fi_recvmsg(rig->ep.ep, &msg, FI_MULTI_RECV | FI_COMPLETION));
}

/* Such a buffer is unpinned when it is full, and unpinning waits for streams.
 */
static void multi_receives_fill_beside_wait(struct rig *rig)
{
	struct ft_buf device, out, in[2];

	ft_buf_alloc(&device, FT_DEVICE, FT_KIB);
	ft_buf_alloc(&out, FT_HOST, FT_MIB);
	ft_buf_fill(&out, rig->rank);
	for (int i = 0; i < 2; i++)
		ft_buf_alloc(&in[i], FT_HOST, FT_MIB);
	/* Pinning starts with the first device transfer. */
	plain_receive(rig, device.ptr, 8, 2);
	plain_send(rig, device.ptr + 8, 8, 2);
	ft_cq_wait(rig->ep.cq, 2);
	post_multi_receive(rig, &in[0]);
	rig_attach(rig);
	post_multi_receive(rig, &in[1]);

	rig_receive(rig, NULL, 0, 1);
	ft_ranks_barrier(&rig->ranks);
	for (int i = 0; i < 2; i++)
		FT_POST(rig->ep.cq, fi_send(rig->ep.ep, out.ptr, out.len, NULL,
					    rig->peer, NULL));
	ft_cq_wait(rig->ep.cq, 4);
	ft_ranks_barrier(&rig->ranks);
	plain_send(rig, NULL, 0, 1);
	ft_cq_wait(rig->ep.cq, 2);
	for (int i = 0; i < 2; i++)
		REQUIRE(ft_buf_check(&in[i], in[i].len, !rig->rank));
}

const struct stream_case deadlock_cases[] = {
	{.name = "classic-shared-queue",
	 .run = classic_deadlocks_on_shared_queue,
	 .starts_unattached = true,
	 .environment = ONE_QUEUE},
	{.name = "classic-beside-free",
	 .run = classic_deadlocks_beside_free,
	 .starts_unattached = true},
	{.name = "no-driver-call",
	 .run = ours_needs_no_driver_call,
	 .environment = ONE_QUEUE},
	{.name = "ordinary-beside-waiting",
	 .run = ordinary_transfers_pass_waiting_stream},
	{.name = "ordinary-beside-free", .run = ordinary_arrivals_beside_free},
	{.name = "ordinary-before-wait",
	 .run = ordinary_sends_before_wait,
	 .environment = ONE_QUEUE},
	{.name = "multi-recv-beside-wait",
	 .run = multi_receives_fill_beside_wait,
	 .starts_unattached = true},
	{0},
};
