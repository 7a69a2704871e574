/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Memory that we hold for others: mappings of freed memory, and staging. */

#include <unistd.h>

#include "harness/harness.h"

#define TAG 9

/* As an MPI's: an empty message each way, and no more progress than that. */
static void fabric_barrier(struct node *me)
{
	struct node *peer = me == alice ? bob : alice;
	struct op *recv = RECV(me, peer, .tag = TAG);

	POST(fi_tinject(me->ep, NULL, 0, addr_of(me, peer), TAG));
	EXPECT_DONE(recv);
}

static void free_and_pass_a_barrier(int late_rank)
{
	struct ft_buf *in, head;
	CUdeviceptr out;
	struct node *me;

	need_simulator();
	me = open_ipc_ranks();
	in = blank(FT_DEVICE, FT_MIB);
	/* Not blanked, since touching a gigabyte takes seconds. */
	FT_CU(cuMemAlloc(&out, me == alice ? FT_GIB : FT_MIB));
	head = (struct ft_buf){(char *) (uintptr_t) out, FT_MIB};
	EXPECT_DONE(me == alice ? post_tsend(alice, bob, &head, 1)
				: post_trecv(bob, alice, in, 1));
	CHECK_EQ(gpu_usage(0).ipc_mappings, me == bob);
	ranks.progress = NULL;
	barrier();
	if (ranks.rank == late_rank)
		usleep(late_rank ? 300000 : 20000);
	if (me == alice)
		FT_CU(cuMemFree(out));
	fabric_barrier(me);
	CHECK_EQ(gpu_usage(0).ipc_mappings, 0);
	if (me == bob)
		FT_CU(cuMemFree(out));
}

TEST(reclaim, a_peer_that_waits_in_the_barrier_unmaps_before_it_leaves)
{
	free_and_pass_a_barrier(0);
}

TEST(reclaim, a_peer_that_comes_late_unmaps_before_it_enters)
{
	free_and_pass_a_barrier(1);
}

TEST(reclaim, thousands_of_allocations_stay_mapped)
{
	enum {
		COUNT = 1500
	};
	const struct simgpu_control *gpu = need_simulator();
	struct node *me = open_ipc_ranks();
	struct ft_buf *bufs[COUNT];

	for (int i = 0; i < COUNT; i++)
		bufs[i] = me == alice || !i ? blank(FT_DEVICE, 32 * FT_KIB)
					    : bufs[0];
	for (int pass = 0; pass < 2; pass++) {
		uint64_t fewest = UINT64_MAX;

		for (int i = 0; i < COUNT; i++) {
			uint64_t before = gpu->calls("cuPointerGetAttributes");

			EXPECT_DONE(
				me == alice
					? post_tsend(alice, bob, bufs[i], 1)
					: post_trecv(bob, alice, bufs[i], 1));
			if (i >= COUNT / 2)
				fewest = MIN(
					fewest,
					gpu->calls("cuPointerGetAttributes") -
						before);
		}
		/* Each pause adds queries, and a busy machine causes many. */
		CHECK_LE(fewest, 200);
	}
	CHECK_EQ(ft_stat(me->ep, "ipc_opens"), me == bob ? COUNT : 0);
	CHECK_EQ(ft_stat(me->ep, "ipc_closes"), 0);
	barrier();
}

TEST(reclaim, every_endpoint_of_a_process_gets_pinned_staging)
{
	struct node *nodes[7];

	EACH(node, nodes)
		*node = open_node(NULL);
	for (size_t i = 0; i < FT_COUNT(nodes); i++)
		TRANSFER(nodes[i], nodes[(i + 1) % FT_COUNT(nodes)], FT_DEVICE,
			 FT_DEVICE, 6 * FT_MIB);
	EACH(node, nodes)
		CHECK_EQ(ft_stat((*node)->ep, "fallbacks.pin_refused"), 0);
	CHECK_LE(ft_stat(nodes[0]->ep, "pinned_bytes_peak"), 64 * FT_MIB);
}

/* Unmapping would wait for a kernel, which may be waiting for that receive. */
TEST(reclaim, closing_one_endpoint_unmaps_nothing_under_anothers_receive)
{
	struct node *me;

	need_simulator();
	me = open_ipc_ranks();
	/* The source is kept, since freeing it would close the mapping. */
	TRANSFER(alice, bob, .to = FT_DEVICE, FT_MIB, PATH_IPC,
		 .source = filled(FT_DEVICE, FT_MIB, 1));
	if (me == bob) {
		struct op *recv =
			post_trecv(bob, NULL, blank(FT_DEVICE, 8), TAG);

		close_node(open_node(NULL));
		CHECK_EQ(gpu_usage(0).ipc_mappings, 1);
		CHECK_OK(fi_cancel(&bob->ep->fid, recv));
		EXPECT_END(recv, FI_ECANCELED);
	}
}
