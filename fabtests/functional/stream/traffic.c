/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Stream-ordered operations that succeed. */

#include <stdio.h>

#include "cases.h"

#define SMALL_SENDS 10000
#define THOUSAND 1000
#define GROUP_SIZE 40

static void send_sees_earlier_kernel_not_later(struct rig *rig)
{
	const size_t lens[] = {8, 5 * FT_MIB};
	struct ft_buf buf;

	ft_buf_alloc(&buf, FT_DEVICE, lens[1]);
	for (uint32_t i = 0; i < FT_COUNT(lens); i++) {
		if (rig->rank == 0) {
			rig_delay(rig, 50000);
			rig_fill(rig, buf.ptr, lens[i], i + 1);
			rig_send(rig, buf.ptr, lens[i], i);
			rig_fill(rig, buf.ptr, lens[i], 99);
			expect_completion(rig, 0, buf.ptr);
		} else {
			plain_receive(rig, buf.ptr, lens[i], i);
			expect_completion(rig, 0, buf.ptr);
			rig_check(rig, buf.ptr, lens[i], i + 1);
		}
		rig_finish(rig);
	}
}

/* Rank 0 uses its stream and rank 1 ordinary calls, there and back. */
static void echo(struct rig *rig, enum ft_mem kind, size_t offset, size_t len)
{
	size_t room = len + 3 * (len % 2) * FT_MIB;
	struct fi_cq_err_entry done;
	struct ft_buf out, in;

	ft_buf_alloc(&out, kind, offset + len);
	ft_buf_alloc(&in, kind, offset + room);
	if (rig->rank == 0) {
		ft_buf_fill_at(&out, offset, len, len, 0);
		rig_send(rig, out.ptr + offset, len, len);
		expect_completion(rig, 0, out.ptr + offset);
		rig_receive(rig, in.ptr + offset, room, len);
	} else {
		plain_receive(rig, in.ptr + offset, room, len);
	}
	done = expect_completion(rig, 0, in.ptr + offset);
	REQUIRE(done.flags == (FI_TAGGED | FI_RECV));
	REQUIRE(done.len == len && done.tag == len);
	/* On another stream: the completion promises that the data is there. */
	REQUIRE(ft_buf_check_at(&in, offset, len, len, 0));
	REQUIRE(ft_buf_check_blank(&in, 0, offset));
	REQUIRE(ft_buf_check_blank(&in, offset + len, room - len));
	REQUIRE(ft_buf_check_guards(&in));
	if (rig->rank == 1) {
		plain_send(rig, in.ptr + offset, len, len);
		expect_completion(rig, 0, in.ptr + offset);
	}
	rig_finish(rig);
	ft_buf_free(&out);
	ft_buf_free(&in);
}

static void matches_ordinary_calls(struct rig *rig)
{
	const size_t lens[] = {
		0,   1,	    14,	    16,		30,
		513, 65536, FT_MIB, FT_MIB + 2, 4 * FT_MIB + 1,
	};

	for (size_t i = 0; i < FT_COUNT(lens); i++) {
		echo(rig, FT_DEVICE, 0, lens[i]);
		echo(rig, FT_DEVICE, 1 + i % 15, lens[i]);
	}
	for (enum ft_mem kind = FT_PINNED; kind < FT_MEM_KINDS; kind++)
		echo(rig, kind, 3, 70000);
}

/* More pieces than one kernel takes, and receives listed in reverse. */
static void large_group(struct rig *rig)
{
	struct fi_gpupipe_stream_op ops[2 * GROUP_SIZE];
	struct ft_buf out[GROUP_SIZE], in[GROUP_SIZE];

	for (size_t i = 0; i < GROUP_SIZE; i++) {
		size_t len = i % 13 == 5 ? 3 * FT_MIB / 2 : i * i * 7;

		ft_buf_alloc(&out[i], FT_DEVICE, len);
		ft_buf_alloc(&in[i], FT_DEVICE, len);
		ft_buf_fill(&out[i], 2 * i + rig->rank);
		ops[i] = (struct fi_gpupipe_stream_op){.verb = FI_GPUPIPE_TSEND,
						       .buf = out[i].ptr,
						       .len = len,
						       .peer = rig->peer,
						       .tag = i};
		ops[FT_COUNT(ops) - 1 - i] =
			(struct fi_gpupipe_stream_op){.verb = FI_GPUPIPE_TRECV,
						      .buf = in[i].ptr,
						      .len = len,
						      .peer = FI_ADDR_UNSPEC,
						      .tag = i};
	}
	FT_CHECK(rig->ops->group(rig->attached, ops, FT_COUNT(ops)));
	rig_finish(rig);
	for (size_t i = 0; i < GROUP_SIZE; i++)
		REQUIRE(ft_buf_check(&in[i], in[i].len, 2 * i + !rig->rank));
	ft_cq_wait(rig->ep.cq, FT_COUNT(ops));
}

static void write_lands_before_later_send(struct rig *rig)
{
	uint64_t region[2];
	struct fid_mr *mr;
	struct ft_buf buf;

	ft_buf_alloc(&buf, FT_DEVICE, 5 * FT_MIB + 1);
	if (rig->rank == 0) {
		ft_buf_fill(&buf, 7);
		ft_ranks_recv(&rig->ranks, 1, region, sizeof(region));
		FT_CHECK(rig->ops->write(rig->attached, buf.ptr, 8, rig->peer,
					 region[0], region[1] + 1, region));
		FT_CHECK(rig->ops->write(rig->attached, buf.ptr, buf.len,
					 rig->peer, region[0], region[1],
					 &buf));
		rig_send(rig, NULL, 0, 1);
		REQUIRE(ft_cq_next(rig->ep.cq, &(struct fi_cq_err_entry){0}) ==
			-FI_ENOKEY);
		REQUIRE(expect_completion(rig, 0, &buf).flags ==
			(FI_RMA | FI_WRITE));
		expect_completion(rig, 0, NULL);
		return;
	}
	mr = ft_mr_reg(&rig->ep, &buf, FI_REMOTE_WRITE);
	region[0] = ft_mr_addr(&rig->ep, &buf);
	region[1] = fi_mr_key(mr);
	ft_ranks_send(&rig->ranks, 0, region, sizeof(region));
	plain_receive(rig, NULL, 0, 1);
	expect_completion(rig, 0, NULL);
	REQUIRE(ft_buf_check(&buf, buf.len, 7));
	FT_CHECK(fi_close(&mr->fid));
}

static void send_thousand(struct rig *rig, const struct ft_buf *words,
			  size_t first)
{
	static const uint64_t beside = 0;

	for (size_t i = first; i < first + THOUSAND; i++) {
		rig_send(rig, words->ptr + 8 * i, 8, 1);
		if (i % 10 == 0)
			plain_send(rig, &beside, sizeof(beside), 2);
	}
	ft_cq_wait(rig->ep.cq, THOUSAND + THOUSAND / 10);
}

static void receive_thousand(struct rig *rig, const struct ft_buf *words,
			     size_t first)
{
	uint64_t beside;

	for (size_t i = first; i < first + THOUSAND; i += 10) {
		for (size_t j = i; j < i + 10; j++)
			plain_receive(rig, words->ptr + 8 * j, 8, 1);
		plain_receive(rig, &beside, sizeof(beside), 2);
		ft_cq_wait(rig->ep.cq, 11);
	}
}

static void small_sends_keep_order_and_cost(struct rig *rig)
{
	const struct simgpu_control *sim = simgpu_open();
	uint64_t calls[SMALL_SENDS / THOUSAND] = {0};
	double seconds[FT_COUNT(calls)];
	size_t last = FT_COUNT(calls) - 1;
	struct simgpu_misuse misuse;
	struct ft_buf words;

	ft_buf_alloc(&words, rig->rank ? FT_HOST : FT_DEVICE,
		     8UL * SMALL_SENDS);
	if (rig->rank == 1) {
		for (size_t i = 0; i <= last; i++)
			receive_thousand(rig, &words, i * THOUSAND);
		REQUIRE(ft_buf_check(&words, words.len, 18));
		return;
	}
	ft_buf_fill(&words, 18);
	for (size_t i = 0; i <= last; i++) {
		uint64_t before = sim ? sim->calls(NULL) : 0;
		double start = ft_now();

		send_thousand(rig, &words, i * THOUSAND);
		seconds[i] = ft_now() - start;
		calls[i] = sim ? sim->calls(NULL) - before : 0;
	}
	printf("     first thousand %.1f ms, second %.1f ms, last %.1f ms\n",
	       seconds[0] * 1e3, seconds[1] * 1e3, seconds[last] * 1e3);
	if (sim) {
		sim->misuse(&misuse);
		REQUIRE(calls[last] <= calls[0] + calls[0] / 10);
		REQUIRE(!misuse.calls_from_host_functions);
		REQUIRE(!sim->calls("cuLaunchHostFunc"));
	}
}

static void two_streams_on_one_endpoint(struct rig *rig)
{
	struct rig other = *rig;
	struct ft_buf first, second;

	ft_buf_alloc(&first, FT_DEVICE, FT_KIB);
	ft_buf_alloc(&second, FT_DEVICE, FT_KIB);
	FT_CU(cuStreamCreate(&other.stream, CU_STREAM_NON_BLOCKING));
	rig_attach(&other);
	rig_fill(&other, first.ptr, FT_KIB, 1 + rig->rank);
	rig_send(&other, first.ptr, FT_KIB, 1);
	rig_receive(rig, second.ptr, FT_KIB, 1);
	rig_check(rig, second.ptr, FT_KIB, 1 + !rig->rank);
	FT_CHECK(rig->ops->detach(other.attached));
	ft_cq_wait(rig->ep.cq, 2);
}

static void holds_nothing_after_detach(struct rig *rig)
{
	const struct simgpu_control *sim = simgpu_open();
	struct simgpu_usage before, after;

	sim->usage(SIMGPU_ALL_DEVICES, &before);
	for (int i = 0; i < 3; i++) {
		rig_attach(rig);
		rig_send(rig, NULL, 0, 1);
		rig_receive(rig, NULL, 0, 1);
		ft_cq_wait(rig->ep.cq, 2);
		FT_CHECK(rig->ops->detach(rig->attached));
	}
	sim->usage(SIMGPU_ALL_DEVICES, &after);
	REQUIRE(after.pins == before.pins && after.modules == before.modules &&
		after.device_bytes == before.device_bytes);
}

const struct stream_case traffic_cases[] = {
	{.name = "C17-order", .run = send_sees_earlier_kernel_not_later},
	{.name = "C18-small-sends", .run = small_sends_keep_order_and_cost},
	{.name = "ordinary-peer", .run = matches_ordinary_calls},
	{.name = "group", .run = large_group},
	{.name = "write", .run = write_lands_before_later_send},
	{.name = "two-streams", .run = two_streams_on_one_endpoint},
	{.name = "detach",
	 .run = holds_nothing_after_detach,
	 .needs_simulation = true,
	 .starts_unattached = true},
	{0},
};
