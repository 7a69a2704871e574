/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The tests run more ranks than there are cores. A rank that only yields while
 * it waits still takes its whole share of them from those that it waits for.
 * This replaces the C library's call in all of a test program's process.
 */

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define YIELDS_PER_NAP 8
#define NAP_US 50

int sched_yield(void)
{
	static _Thread_local unsigned int yields;

	if (++yields % YIELDS_PER_NAP)
		return (int) syscall(SYS_sched_yield);
	usleep(NAP_US);
	return 0;
}
