/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "harness.h"

/* A test may wait this many times FT_TIMEOUT in all, even inside one call. */
#define TEST_TIMEOUTS 5

void extend_time_limit(void)
{
	alarm((unsigned) (TEST_TIMEOUTS * (ft_deadline() - ft_now())));
}

void harness_begin(void)
{
	check_begin();
	extend_time_limit();
	unsetenv("FI_PROVIDER");
	ft_setting("RAILS", "1");
}

void harness_end(void)
{
	describe("closing");
	if (ranks.size)
		barrier();
	close_nodes();
	free_ops();
	free_buffers();
	expect_gpu_released();
	join_ranks();
}

void allow_same_node(void)
{
	ft_setting("RAILS", NULL);
}

void need_huge(void)
{
	if (!ft_env("FT_HUGE", NULL))
		cr_skip_test("set FT_HUGE=1 to move gigabytes");
}

uint64_t test_seed(void)
{
	return strtoull(ft_env("FT_SEED", "1"), NULL, 0);
}
