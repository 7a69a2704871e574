/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "trap.h"

static const struct ft_buf *watched;
static volatile sig_atomic_t touched[TRAP_BUFFERS];
static struct sigaction previous;
static uintptr_t page_size;

static int protect(const struct ft_buf *buf, int rights)
{
	char *start = buf->ptr - (uintptr_t) buf->ptr % page_size;

	return mprotect(start, buf->ptr + buf->len - start, rights);
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
	const char *address = info->si_addr;

	for (int i = 0; i < TRAP_BUFFERS; i++) {
		const struct ft_buf *buf = &watched[i];

		if (address >= buf->ptr && address < buf->ptr + buf->len &&
		    !protect(buf, PROT_READ | PROT_WRITE)) {
			touched[i] = true;
			return;
		}
	}
	/* A real fault: it recurs, and goes to its usual handler. */
	sigaction(SIGSEGV, &previous, NULL);
}

void trap_arm(const struct ft_buf bufs[TRAP_BUFFERS])
{
	struct sigaction action = {.sa_sigaction = on_fault,
				   .sa_flags = SA_SIGINFO};

	page_size = sysconf(_SC_PAGESIZE);
	watched = bufs;
	sigaction(SIGSEGV, &action, &previous);
}

bool trap_disarm(void)
{
	bool any = false;

	sigaction(SIGSEGV, &previous, NULL);
	for (int i = 0; i < TRAP_BUFFERS; i++) {
		if (touched[i] && protect(&watched[i], PROT_NONE))
			FT_DIE("cannot protect device memory again");
		any |= touched[i];
		touched[i] = false;
	}
	return any;
}
