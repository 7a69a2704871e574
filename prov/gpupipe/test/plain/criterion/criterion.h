/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The little of Criterion that the harness uses. The real one maps memory at
 * addresses that ThreadSanitizer reserves, and cannot start under it.
 */

#ifndef PLAIN_CRITERION_H
#define PLAIN_CRITERION_H

#include <err.h>
#include <stdlib.h>

#define PLAIN_SKIPPED 77

void plain_add_test(const char *name, void (*run)(void));

#define Test(suite, name)                                                      \
	static void suite##_##name(void);                                      \
	__attribute__((constructor)) static void add_##suite##_##name(void)    \
	{                                                                      \
		plain_add_test(#suite "/" #name, suite##_##name);              \
	}                                                                      \
	static void suite##_##name(void)

#define cr_assert_fail(...) errx(EXIT_FAILURE, __VA_ARGS__)
#define cr_skip_test(...) errx(PLAIN_SKIPPED, __VA_ARGS__)

#endif
