/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Every size and pairing of memory, over the network paths. */

#include "harness.h"

#define THRESHOLD (8 * FT_KIB)

static void both_orders(const struct pairing *pair, size_t len, enum path path)
{
	for (int late = 0; late < 2; late++)
		TRANSFER(alice, bob, pair->from, pair->to, len, path, late);
}

/* The default limits depend on the core, but all are powers of two. */
static void sweep(enum ft_mem from, enum ft_mem to)
{
	struct pairing pair = {from, to};

	open_pair(NULL);
	for (size_t len = 1; len <= 2 * FT_MIB; len *= 2) {
		enum path path = PATH_ANY;

		if (len <= 32)
			path = PATH_EAGER;
		if (len > 128 * FT_KIB)
			path = network_path(from, to);
		for (size_t near = len - 1; near <= len + 1; near++)
			both_orders(&pair, near, path);
	}
}

TEST(sizes, device_to_device)
{
	sweep(FT_DEVICE, FT_DEVICE);
	TRANSFER(alice, bob, FT_DEVICE, FT_DEVICE, 64 * FT_MIB,
		 network_path(FT_DEVICE, FT_DEVICE));
}

TEST(sizes, host_to_device)
{
	sweep(FT_HOST, FT_DEVICE);
}

TEST(sizes, device_to_host)
{
	sweep(FT_DEVICE, FT_HOST);
}

TEST(sizes, host_to_host)
{
	sweep(FT_HOST, FT_HOST);
}

TEST(sizes, the_eager_size_is_the_threshold)
{
	ft_setting("EAGER_SIZE", "8K");
	open_pair(NULL);
	introduce(alice, bob);
	EACH(pair, pairings) {
		both_orders(pair, THRESHOLD - 1, PATH_EAGER);
		both_orders(pair, THRESHOLD, PATH_EAGER);
		both_orders(pair, THRESHOLD + 1,
			    network_path(pair->from, pair->to));
	}
}

static void open_over_rxm(void)
{
	if (!strstr(ft_provider(), "tcp"))
		cr_skip_test("this needs rxm over tcp");
	open_pair(&(struct ft_opts){.provider = "tcp;ofi_rxm;ofi_gpupipe"});
}

TEST(sizes, the_threshold_follows_rxm_s_buffers)
{
	setenv("FI_OFI_RXM_BUFFER_SIZE", "66112", 1);
	open_over_rxm();
	introduce(alice, bob);
	EACH(pair, pairings) {
		both_orders(pair, 64 * FT_KIB, PATH_EAGER);
		/* If it waited for its receive, it might be prefetched. */
		TRANSFER(alice, bob, pair->from, pair->to, 65 * FT_KIB,
			 network_path(pair->from, pair->to));
	}
}

TEST(sizes, around_chunk_edges_with_one_chunk_in_flight)
{
	ft_setting("EAGER_SIZE", "8K");
	ft_setting("CHUNK_SIZE", "64K");
	ft_setting("INFLIGHT", "1");
	open_pair(NULL);
	EACH(pair, pairings)
		for (size_t edge = 1; edge <= 4; edge++)
			for (size_t near = 0; near < 3; near++)
				TRANSFER(alice, bob, pair->from, pair->to,
					 edge * 64 * FT_KIB + near - 1,
					 network_path(pair->from, pair->to));
}

TEST(sizes, peers_with_different_settings_work_together)
{
	static const size_t sizes[] = {100 * FT_KIB, 1, 3000, 3 * FT_MIB + 1};

	alice = open_node(NULL);
	ft_setting("EAGER_SIZE", "1K");
	ft_setting("CHUNK_SIZE", "64K");
	ft_setting("INFLIGHT", "3");
	ft_setting("STAGING_SIZE", "1M");
	bob = open_node(NULL);
	EACH(len, sizes) {
		EACH(pair, pairings) {
			TRANSFER(alice, bob, pair->from, pair->to, *len);
			TRANSFER(bob, alice, pair->from, pair->to, *len);
		}
	}
}

TEST(sizes, unaligned_buffers)
{
	static const size_t sizes[] = {1, 77, 5001, LARGE};

	open_pair(NULL);
	EACH(pair, pairings) {
		EACH(len, sizes) {
			struct ft_buf *out = filled(pair->from, *len + 1, 1);
			struct ft_buf *in = blank(pair->to, *len + 3);
			struct ft_buf from = {.ptr = out->ptr + 1, .len = *len};
			struct ft_buf to = {.ptr = in->ptr + 3, .len = *len};
			struct op *recv = post_recv(bob, alice, &to);

			EXPECT_DONE(post_send(alice, bob, &from));
			EXPECT_DONE(recv);
			CHECK(ft_buf_check_at(in, 3, *len, 1, 1));
			CHECK(ft_buf_check_blank(in, 0, 3));
			CHECK(ft_buf_check_guards(in));
		}
	}
}

static void move_scalars(enum ft_mem kind)
{
	for (size_t len = 2; len <= 20; len += 2) {
		for (size_t offset = 0; offset <= 8; offset += 2) {
			struct ft_buf *out = filled(FT_HOST, len, len + offset);
			struct ft_buf *in = blank(kind, 32);
			struct ft_buf to = {.ptr = in->ptr + offset,
					    .len = len};
			struct op *recv = post_recv(bob, alice, &to);

			EXPECT_DONE(post_send(alice, bob, out));
			EXPECT_DONE(recv);
			CHECK(ft_buf_check_at(in, offset, len, len + offset,
					      0));
			CHECK(ft_buf_check_blank(in, 0, offset));
			CHECK(ft_buf_check_blank(in, offset + len,
						 32 - offset - len));
			release(in);
			release(out);
		}
	}
}

TEST(sizes, a_scalar_touches_only_its_own_bytes)
{
	static const enum ft_mem kinds[] = {FT_DEVICE, FT_POOL, FT_VMM,
					    FT_MANAGED};

	open_pair(NULL);
	EACH(kind, kinds)
		move_scalars(*kind);
}

TEST(sizes, a_scalar_goes_with_its_signal_unless_the_driver_refuses)
{
	const struct simgpu_control *sim = need_simulator();

	sim->set(SIMGPU_MPS, 1);
	open_pair(NULL);
	TRANSFER(alice, bob, FT_HOST, FT_MANAGED, 8);
	CHECK_EQ(sim->calls("cuStreamBatchMemOp"), 0);
	TRANSFER(alice, bob, FT_HOST, FT_DEVICE, 8);
	CHECK_EQ(sim->calls("cuStreamBatchMemOp"), 1);
	sim->fail("cuStreamBatchMemOp", 1, CUDA_ERROR_NOT_SUPPORTED, 1);
	TRANSFER(alice, bob, FT_HOST, FT_DEVICE, 8);
	CHECK_EQ(sim->stop_failing(), 1);
}

TEST(sizes, to_self)
{
	alice = open_node(NULL);
	EACH(pair, pairings)
		EACH(len, small_and_large)
			for (int late = 0; late < 2; late++)
				TRANSFER(alice, alice, pair->from, pair->to,
					 *len, PATH_ANY, late);
}

TEST(sizes, a_sender_that_never_uses_cuda)
{
	int rank = fork_ranks(2);
	CUcontext context;

	open_ranks(NULL);
	TRANSFER(bob, alice, FT_HOST, FT_DEVICE, 8, PATH_EAGER);
	TRANSFER(bob, alice, FT_HOST, FT_DEVICE, 8 * FT_MIB,
		 network_path(FT_HOST, FT_DEVICE));
	TRANSFER(alice, bob, FT_DEVICE, FT_HOST, 8 * FT_MIB,
		 network_path(FT_DEVICE, FT_HOST));
	if (rank == 1 && cuda_is_loaded() && ft_cuda_load())
		CHECK_EQ(ft_cu.cuCtxGetCurrent(&context),
			 CUDA_ERROR_NOT_INITIALIZED);
}

TEST(huge, a_gigabyte_stays_within_the_pinned_cap)
{
	struct node *me;

	need_huge();
	fork_ranks(2);
	me = open_ranks(NULL);
	EACH(pair, pairings)
		TRANSFER(alice, bob, pair->from, pair->to, FT_GIB,
			 network_path(pair->from, pair->to));
	CHECK_LE(ft_stat(me->ep, "pinned_bytes_peak"), 64 * FT_MIB);
}

/* rxm 2.0 to 2.6 crashes if a peer goes in the middle of a longer message. */
TEST(sizes, eager_size_stays_within_what_the_core_survives)
{
	bool fragile = fi_version() >= FI_VERSION(2, 0) &&
		       fi_version() < FI_VERSION(2, 7);

	ft_setting("EAGER_SIZE", "128K");
	open_over_rxm();
	TRANSFER(alice, bob, FT_HOST, FT_HOST, 120000,
		 fragile ? PATH_DIRECT : PATH_EAGER);
}
