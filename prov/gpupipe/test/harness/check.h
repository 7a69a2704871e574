/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Assertions that also work in a test's threads and forked ranks. */

#ifndef HARNESS_CHECK_H
#define HARNESS_CHECK_H

#include <criterion/criterion.h>

#define FAIL(...) check_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(cond) ((cond) ? (void) 0 : FAIL("not true: %s", #cond))

#define CHECK_THAT(left, relation, right)                                      \
	do {                                                                   \
		long long left_ = (long long) (left);                          \
		long long right_ = (long long) (right);                        \
		if (!(left_ relation right_))                                  \
			FAIL("%s %s %s, but they are %lld and %lld", #left,    \
			     #relation, #right, left_, right_);                \
	} while (0)

#define CHECK_EQ(left, right) CHECK_THAT(left, ==, right)
#define CHECK_LE(left, right) CHECK_THAT(left, <=, right)
#define CHECK_GE(left, right) CHECK_THAT(left, >=, right)
#define CHECK_OK(call) CHECK_EQ(call, 0)

void check_begin(void);
_Noreturn void check_fail(const char *file, int line, const char *fmt, ...)
	__attribute__((format(printf, 3, 4)));

/* Names the case in hand, for the message of a later failure. */
void describe(const char *fmt, ...) __attribute__((format(printf, 1, 2)));

/*
 * Collects stderr, with the provider logging at this level (NULL leaves the
 * default). Call it before libfabric is first used.
 */
void capture_log(const char *level);

/* How many collected lines hold this text; "" counts all. */
size_t log_lines(const char *text);

#endif
