/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include "harness.h"

/* A test may wait this many times FT_TIMEOUT in all, even inside one call. */
#define TEST_TIMEOUTS 5

void extend_time_limit(void)
{
	alarm((unsigned) (TEST_TIMEOUTS * (ft_deadline() - ft_now())));
}

/* A real driver may need sockets that lie outside. */
static bool needs_only_loopback(void)
{
	const char *provider = ft_provider();

	return (strstr(provider, "tcp") || strstr(provider, "shm") ||
		strstr(provider, "strict")) &&
	       !getenv("FT_DOMAIN") && !getenv("FT_RAILS") &&
	       access("/dev/nvidiactl", F_OK);
}

/*
 * Tests run side by side. One that calls a dead peer, or restarts at its old
 * address, would now and then find that port given to another.
 */
static void use_own_loopback(void)
{
	struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
	int fd;

	if (!needs_only_loopback() || unshare(CLONE_NEWNET))
		return;
	fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	CHECK_OK(ioctl(fd, SIOCSIFFLAGS, &loopback));
	close(fd);
}

void harness_begin(void)
{
	check_begin();
	extend_time_limit();
	use_own_loopback();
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

void no_progress_thread(void)
{
	ft_setting("PROGRESS_THREAD", "off");
}

bool private_shm(const char *options)
{
	return !unshare(CLONE_NEWNS) &&
	       !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
	       !mount("tmpfs", "/dev/shm", "tmpfs", 0, options);
}

void need_huge(void)
{
	if (!ft_env("FT_HUGE", NULL))
		cr_skip_test("set FT_HUGE=1 to move gigabytes");
}

void need_slow(void)
{
	if (!ft_env("FT_SLOW", NULL))
		cr_skip_test("set FT_SLOW=1, as root, to wait many seconds");
}

void need_refusals(void)
{
	const char *provider = ft_provider();

	if (!strstr(provider, "tcp") && !strstr(provider, "shm") &&
	    !strstr(provider, "verbs"))
		cr_skip_test("this core cannot tell nobody from a busy peer");
}

uint64_t test_seed(void)
{
	return strtoull(ft_env("FT_SEED", "1"), NULL, 0);
}

void need_network_core(void)
{
	if (strstr(ft_provider(), "shm"))
		cr_skip_test("the named core is shared memory already");
}

void need_chosen_addresses(void)
{
	if (!strstr(ft_provider(), "tcp"))
		cr_skip_test("this needs a core whose address can be set");
}
