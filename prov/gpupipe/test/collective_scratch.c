/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Scratch memory stays within its cap, however many collectives are waiting. */

#include "group.h"
#include "harness.h"

#define SIZE 3
#define COUNT 50
/* Each takes 512 KiB of a pool, so two members' fill all the pools. */
#define LEN (400 * FT_KIB)
/* The first chunk takes 2 MiB, so a few of these fill them. */
#define TWO_CHUNKS (SIZE * FT_MIB + 40 * FT_KIB)
#define FEW 10
/* The host's pools, and a reserve of 1 MiB for each member. */
#define HOST_CAP (18 * FT_MIB + SIZE * FT_MIB)

static int count;
static struct member members[SIZE];
static struct sum sums[SIZE][COUNT];
static struct fi_gpupipe_coll *colls[SIZE][COUNT];
static struct op *ops[SIZE][COUNT];

/* A member's collectives share their input. */
static void set_up(enum ft_mem kind, size_t len, int each)
{
	count = each;
	open_group(members, SIZE, NULL);
	run_sums(members, SIZE, FT_HOST, 400);
	for (int r = 0; r < SIZE; r++) {
		struct sum sum = new_sum(&members[r], kind, len);

		for (int i = 0; i < count; i++) {
			sum.out = blank(kind, len);
			sum.args.recv.buf = sum.out->ptr;
			sums[r][i] = sum;
			CHECK_OK(members[r].ops->init(members[r].group,
						      &sum.args, &colls[r][i]));
		}
	}
}

static void start(int r, int i)
{
	CHECK_OK(members[r].ops->start(colls[r][i], 0, ops[r][i] = new_op()));
	CHECK_OK(members[r].ops->free(colls[r][i]));
}

static void finish(size_t cap)
{
	for (int r = 0; r < SIZE; r++) {
		for (int i = 0; i < count; i++) {
			EXPECT_DONE(ops[r][i]);
			check_sum(&sums[r][i]);
		}
		CHECK_LE(ft_stat(members[r].node->ep,
				 "collective_scratch_bytes"),
			 cap);
	}
	for (int r = 0; r < SIZE; r++)
		leave_group(&members[r]);
}

/* The last member waits for each, and begins with those that found no room. */
TEST(collective_scratch, pools_held_by_those_that_cannot_go_on)
{
	set_up(FT_HOST, TWO_CHUNKS, FEW);
	for (int i = 0; i < 2 * FEW; i++)
		start(i % 2, i / 2);
	for (int i = FEW - 1; i >= 0; i--) {
		start(2, i);
		EXPECT_DONE(ops[2][i]);
	}
	finish(HOST_CAP + SIZE * FT_MIB);
	CHECK_GE(ft_stat(members[0].node->ep, "collective_overflows"), 1);
}

/* They compete for the reserves, which each member meets in another order. */
static void start_in_random_orders(enum ft_mem kind, size_t cap)
{
	uint64_t random = test_seed();

	set_up(kind, LEN, COUNT);
	for (int r = 0; r < SIZE; r++) {
		for (int left = COUNT; left;) {
			int i = (int) (ft_random(&random) % COUNT);

			if (!ops[r][i]) {
				start(r, i);
				left--;
			}
		}
	}
	finish(cap);
}

TEST(collective_scratch, random_orders_on_the_host)
{
	start_in_random_orders(FT_HOST, HOST_CAP);
}

TEST(collective_scratch, random_orders_on_the_device)
{
	setenv("SIMGPU_MPS", "1", 1);
	start_in_random_orders(FT_DEVICE, HOST_CAP + 32 * FT_MIB);
}

TEST(collective_scratch, a_member_goes_while_others_lack_scratch)
{
	set_up(FT_HOST, LEN, COUNT);
	for (int i = 0; i < SIZE * COUNT; i++)
		start(i / COUNT,
		      i / COUNT == 1 ? COUNT - 1 - i % COUNT : i % COUNT);
	AWAIT(ft_stat(members[2].node->ep, "collectives") > 1);
	for (int r = 0; r < SIZE; r++)
		leave_group(&members[r]);
	close_node(members[2].node);
	for (int i = 0; i < 2 * COUNT; i++) {
		struct op *op = ops[i % 2][i / 2];

		AWAIT(op->count);
		if (!op->done.err)
			check_sum(&sums[i % 2][i / 2]);
	}
}
