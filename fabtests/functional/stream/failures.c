/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Whatever goes wrong, the stream moves on and the operation is reported. */

#include <unistd.h>

#include "cases.h"

#define LARGE (5 * FT_MIB)
/* Lets the stream reach what was enqueued; the tests hold either way. */
#define SETTLE_US 100000
#define PROMPT_MESSAGES 20UL

static void truncation(struct rig *rig)
{
	const size_t lens[][2] = {
		{8, 4}, {LARGE, FT_MIB + 3}, {LARGE, 0}, {8, 8}};
	struct fi_cq_err_entry done;
	struct ft_buf buf;

	ft_buf_alloc(&buf, FT_DEVICE, LARGE);
	for (size_t i = 0; i < FT_COUNT(lens); i++) {
		size_t sent = lens[i][0], room = lens[i][1];

		if (rig->rank == 1) {
			ft_buf_fill(&buf, i);
			rig_send(rig, buf.ptr, sent, i);
			expect_completion(rig, 0, buf.ptr);
			continue;
		}
		ft_buf_blank(&buf);
		rig_receive(rig, buf.ptr, room, i);
		rig_finish(rig);
		done = expect_completion(rig, room < sent ? FI_ETRUNC : 0,
					 buf.ptr);
		REQUIRE(done.len == room && done.tag == i);
		REQUIRE(room == sent || done.olen == sent - room);
		REQUIRE(ft_buf_check(&buf, room, i));
	}
}

static void cancel(struct rig *rig)
{
	struct ft_buf waiting, behind;

	ft_buf_alloc(&waiting, FT_DEVICE, LARGE);
	ft_buf_alloc(&behind, FT_DEVICE, 8);
	rig_receive(rig, waiting.ptr, waiting.len, 1);
	rig_receive(rig, behind.ptr, behind.len, 1);
	usleep(SETTLE_US);
	REQUIRE(ft_cu.cuStreamQuery(rig->stream) == CUDA_ERROR_NOT_READY);
	FT_CHECK(fi_cancel(&rig->ep.ep->fid, behind.ptr));
	FT_CHECK(fi_cancel(&rig->ep.ep->fid, waiting.ptr));
	rig_finish(rig);
	expect_completion(rig, FI_ECANCELED, waiting.ptr);
	expect_completion(rig, FI_ECANCELED, behind.ptr);
	REQUIRE(ft_buf_check(&waiting, 0, 0) && ft_buf_check(&behind, 0, 0));
}

static void dead_peer(struct rig *rig)
{
	struct fi_cq_err_entry done;
	struct ft_buf buf;

	ft_buf_alloc(&buf, FT_DEVICE, LARGE);
	rig_send(rig, NULL, 0, 1);
	rig_receive(rig, NULL, 0, 1);
	ft_cq_wait(rig->ep.cq, 2);
	ft_ranks_barrier(&rig->ranks);
	if (rig->rank == 1)
		pause();

	rig_send(rig, buf.ptr, LARGE, 2);
	rig_receive(rig, buf.ptr, LARGE, 2);
	usleep(SETTLE_US);
	ft_ranks_kill(&rig->ranks, 1);
	rig_finish(rig);
	for (int i = 0; i < 2; i++)
		REQUIRE(ft_cq_next(rig->ep.cq, &done) &&
			done.op_context == buf.ptr);
	REQUIRE(ft_buf_check(&buf, 0, 0));
}

static void close_releases(struct rig *rig)
{
	struct ft_buf buf;

	ft_buf_alloc(&buf, FT_DEVICE, LARGE);
	for (int i = 0; i < 3; i++) {
		rig_send(rig, buf.ptr, LARGE, 1);
		rig_receive(rig, buf.ptr, LARGE, 2);
	}
	usleep(SETTLE_US);
	ft_ranks_barrier(&rig->ranks);
	rig->ranks.progress = NULL;
	FT_CHECK(ft_ep_close(&rig->ep));
	rig_finish(rig);
	REQUIRE(ft_buf_check(&buf, 0, 0));
}

static void receive_promptly(const struct rig *rig, const struct ft_buf *buf)
{
	for (size_t i = 0; i < PROMPT_MESSAGES; i++)
		plain_send(rig, NULL, 0, 1);
	plain_send(rig, NULL, 0, 2);
	plain_receive(rig, NULL, 0, 2);
	ft_cq_wait(rig->ep.cq, PROMPT_MESSAGES + 2);
	for (size_t i = 0; i < PROMPT_MESSAGES; i++)
		rig_receive(rig, buf->ptr, buf->len, 1);
	rig_finish(rig);
	ft_cq_wait(rig->ep.cq, PROMPT_MESSAGES);
}

/* 1 if a receive's kernel is polling, and 2 if the wait is still before it. */
static uint64_t receive_and_count_queued(const struct rig *rig,
					 const struct ft_buf *buf)
{
	const struct simgpu_control *sim = simgpu_open();
	struct simgpu_usage usage = {0};

	rig_receive(rig, buf->ptr, buf->len, 3);
	usleep(SETTLE_US);
	REQUIRE(ft_cu.cuStreamQuery(rig->stream) == CUDA_ERROR_NOT_READY);
	if (sim)
		sim->usage(SIMGPU_ALL_DEVICES, &usage);
	return usage.queued_ops;
}

static void cancel_receive(const struct rig *rig, const struct ft_buf *buf)
{
	FT_CHECK(fi_cancel(&rig->ep.ep->fid, buf->ptr));
	rig_finish(rig);
	expect_completion(rig, FI_ECANCELED, buf->ptr);
}

/* A busy machine can make any message look late, so this may take tries. */
static void start_polling(struct rig *rig, const struct ft_buf *buf)
{
	for (double deadline = ft_deadline();; cancel_receive(rig, buf)) {
		REQUIRE(ft_now() < deadline);
		FT_CHECK(rig->ops->detach(rig->attached));
		rig_attach(rig);
		receive_promptly(rig, buf);
		if (receive_and_count_queued(rig, buf) <= 1)
			return;
	}
}

/* After prompt messages a kernel polls for the next, which may never come. */
static void polling_kernel_is_released(struct rig *rig)
{
	struct ft_buf buf, late;

	if (rig->rank == 1)
		return;
	rig->peer = rig->self;
	ft_buf_alloc(&buf, FT_DEVICE, FT_KIB);
	ft_buf_alloc(&late, FT_HOST, FT_KIB);
	ft_buf_fill(&late, 4);

	start_polling(rig, &buf);
	plain_send(rig, late.ptr, late.len, 3);
	ft_cq_wait(rig->ep.cq, 2);
	REQUIRE(ft_buf_check(&buf, buf.len, 4));
	/* One late message ends the polling. */
	REQUIRE(receive_and_count_queued(rig, &buf) != 1);
	cancel_receive(rig, &buf);

	start_polling(rig, &buf);
	cancel_receive(rig, &buf);
	start_polling(rig, &buf);
	rig->ranks.progress = NULL;
	FT_CHECK(ft_ep_close(&rig->ep));
	rig_finish(rig);
	REQUIRE(ft_buf_check(&buf, buf.len, 4));
}

static void close_after_reset(struct rig *rig)
{
	struct ft_buf buf;

	FT_CU(cuDevicePrimaryCtxReset(0));
	FT_CU(cuDevicePrimaryCtxRetain(&(CUcontext){0}, 0));
	REQUIRE(rig->ops->tsend(rig->attached, NULL, 0, rig->peer, 1, NULL) <
		0);

	/* This may well have the address that the provider's memory had. */
	FT_CU(cuMemAlloc((CUdeviceptr *) &buf.ptr, 4));
	rig->ranks.progress = NULL;
	FT_CHECK(ft_ep_close(&rig->ep));
	FT_CU(cuMemFree((CUdeviceptr) buf.ptr));
	_exit(ft_ranks_join(&rig->ranks, 0));
}

static void bad_arguments(struct rig *rig)
{
	struct fi_gpupipe_stream_op op = {.verb = FI_GPUPIPE_WRITE + 1};
	struct fi_gpupipe_ops_stream *ops = rig->ops;
	struct fi_gpupipe_stream *stream = rig->attached;
	struct fi_cq_err_entry done;
	struct ft_buf buf;
	char pageable[8];

	ft_buf_alloc(&buf, FT_DEVICE, 8);
	REQUIRE(ops->size >= sizeof(*ops) && ops->version >= 1);
	REQUIRE(ops->attach(rig->ep.ep, NULL, 1, &stream) == -FI_EBADFLAGS);
	REQUIRE(ops->attach(NULL, NULL, 0, &stream) == -FI_EINVAL);
	REQUIRE(ops->attach(rig->ep.ep, NULL, 0, NULL) == -FI_EINVAL);
	REQUIRE(ops->detach(NULL) == -FI_EINVAL);
	REQUIRE(ops->tsend(NULL, NULL, 0, rig->peer, 1, NULL) == -FI_EINVAL);
	REQUIRE(ops->tsend(stream, NULL, 8, rig->peer, 1, NULL) == -FI_EINVAL);
	REQUIRE(ops->tsend(stream, buf.ptr, FT_GIB, rig->peer, 1, NULL) ==
		-FI_EINVAL);
	REQUIRE(ops->trecv(stream, pageable, 8, rig->peer, 1, 0, NULL) ==
		-FI_EINVAL);
	REQUIRE(ops->group(stream, &op, 1) == -FI_EINVAL);
	REQUIRE(ops->group(stream, NULL, 1) == -FI_EINVAL);
	REQUIRE(ops->group(stream, NULL, 0) == 0);
	rig_finish(rig);
	REQUIRE(!ft_cq_poll(rig->ep.cq, &done));

	/* An address is looked up only when the stream gets there. */
	FT_CHECK(ops->tsend(stream, buf.ptr, 8, 77, 1, &buf));
	expect_completion(rig, FI_EINVAL, &buf);
}

static void no_memory_operations(struct rig *rig)
{
	REQUIRE(rig->ops->attach(rig->ep.ep, rig->stream, 0, &rig->attached) ==
		-FI_EOPNOTSUPP);
}

static void outstanding_work_is_bounded(struct rig *rig)
{
	static struct fi_gpupipe_stream_op ops[512];
	size_t accepted = 0;
	ssize_t ret;

	for (size_t i = 0; i < FT_COUNT(ops); i++)
		ops[i].peer = rig->peer;
	rig_close_gate(rig);
	while (!(ret = rig->ops->group(rig->attached, ops, FT_COUNT(ops))))
		accepted += FT_COUNT(ops);
	REQUIRE(ret == -FI_EAGAIN && accepted == 4096);

	/* Sends do not keep receives out. */
	for (size_t i = 0; i < FT_COUNT(ops); i++)
		ops[i].verb = FI_GPUPIPE_TRECV;
	for (size_t i = 0; i < accepted; i += FT_COUNT(ops))
		FT_CHECK(rig->ops->group(rig->attached, ops, FT_COUNT(ops)));
	rig_open_gate(rig);
	ft_cq_wait(rig->ep.cq, 2 * accepted);
}

static void failing_attach(struct rig *rig)
{
	const struct simgpu_control *sim = simgpu_open();
	int ret = -1;

	for (uint64_t nth = 1; ret; nth++) {
		sim->fail(NULL, nth, CUDA_ERROR_OUT_OF_MEMORY, 1);
		ret = rig->ops->attach(rig->ep.ep, rig->stream, 0,
				       &rig->attached);
		REQUIRE(sim->stop_failing() || !ret);
	}
	rig_send(rig, NULL, 0, 1);
	rig_receive(rig, NULL, 0, 1);
	ft_cq_wait(rig->ep.cq, 2);
}

static void failing_enqueue(struct rig *rig)
{
	const struct simgpu_control *sim = simgpu_open();
	struct ft_buf buf;

	ft_buf_alloc(&buf, FT_DEVICE, LARGE);
	/* If nothing went in, nothing happened. */
	sim->fail("cuLaunchKernel", 1, CUDA_ERROR_UNKNOWN, 1);
	REQUIRE(rig->ops->tsend(rig->attached, buf.ptr, LARGE, rig->peer, 1,
				NULL) == -FI_EIO);

	rig_receive(rig, buf.ptr + 1, 8, 1);
	sim->fail("cuLaunchKernel", 3, CUDA_ERROR_UNKNOWN, 1);
	rig_send(rig, buf.ptr, LARGE, 1);
	rig_finish(rig);
	expect_completion(rig, FI_EIO, buf.ptr + 1);
	expect_completion(rig, FI_EIO, buf.ptr);
	REQUIRE(rig->ops->tsend(rig->attached, NULL, 0, rig->peer, 1, NULL) ==
		-FI_EOPBADSTATE);

	FT_CHECK(rig->ops->detach(rig->attached));
	rig_attach(rig);
	ft_ranks_barrier(&rig->ranks);
	rig_send(rig, NULL, 0, 1);
	rig_receive(rig, NULL, 0, 1);
	ft_cq_wait(rig->ep.cq, 2);
}

const struct stream_case failure_cases[] = {
	{.name = "truncation", .run = truncation},
	{.name = "cancel", .run = cancel},
	{.name = "dead-peer", .run = dead_peer},
	{.name = "close", .run = close_releases},
	{.name = "polling-kernel", .run = polling_kernel_is_released},
	{.name = "close-after-reset", .run = close_after_reset},
	{.name = "bad-arguments", .run = bad_arguments},
	{.name = "bounded", .run = outstanding_work_is_bounded},
	{.name = "no-memops",
	 .run = no_memory_operations,
	 .needs_simulation = true,
	 .starts_unattached = true,
	 .environment = "SIMGPU_STREAM_MEMOPS=0"},
	{.name = "no-wait-call",
	 .run = no_memory_operations,
	 .needs_simulation = true,
	 .starts_unattached = true,
	 .environment = "SIMGPU_MISSING=cuStreamWaitValue64"},
	{.name = "failing-attach",
	 .run = failing_attach,
	 .needs_simulation = true,
	 .starts_unattached = true},
	{.name = "failing-enqueue",
	 .run = failing_enqueue,
	 .needs_simulation = true},
	{0},
};
