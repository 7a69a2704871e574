/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The suite's harness. Each test is a process of its own, which usually holds
 * several endpoints and polls them in turn. README.md, one folder up, says how
 * to run it.
 */

#ifndef HARNESS_H
#define HARNESS_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common.h"
#include "allocation.h"
#include "check.h"
#include "memory.h"
#include "node.h"
#include "op.h"
#include "scatter.h"
#include "transfer.h"
#include "window.h"

/*
 * A test starts with RAILS=1, which keeps its traffic on the network paths.
 * When it returns, all that it opened is closed and checked for leaks.
 */
#define TEST(suite, name)                                                      \
	static void suite##_##name##_body(void);                               \
	Test(suite, name)                                                      \
	{                                                                      \
		harness_begin();                                               \
		suite##_##name##_body();                                       \
		harness_end();                                                 \
	}                                                                      \
	static void suite##_##name##_body(void)

/* Declares `item`, a pointer to each element in turn. */
#define EACH(item, array)                                                      \
	for (__typeof__ (&(array)[0])(item) = (array);                         \
	     (item) < (array) + FT_COUNT(array); (item)++)

void harness_begin(void);
void harness_end(void);

/* Starts the test's time limit afresh. */
void extend_time_limit(void);

/* Lets nodes that are opened later find out that they share this host. */
void allow_same_node(void);

/*
 * For a test in which a node must stand still while it is not polled, or that
 * counts batches or kernels. On a busy machine the thread may poll between any
 * two calls: that ends a batch, and it copies without loading the kernel.
 */
void no_progress_thread(void);

/* Gives this thread, and the ranks that it forks, a /dev/shm of their own. */
bool private_shm(const char *options);

/* Skips the test unless FT_HUGE is set. */
void need_huge(void);

/* Skips the test unless FT_SLOW is set. */
void need_slow(void);

/* Skips the test if the core is alike for a busy peer and for nobody. */
void need_refusals(void);

/* Skips the test if the core is shm. */
void need_network_core(void);

/* Skips the test unless a node can be given another's address. */
void need_chosen_addresses(void);

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define FT_SANITIZED true
#else
#define FT_SANITIZED false
#endif

/* $FT_SEED, or 1. */
uint64_t test_seed(void);

#endif
