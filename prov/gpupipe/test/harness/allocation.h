/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Makes the provider's own allocations fail, and nobody else's. */

#ifndef HARNESS_ALLOCATION_H
#define HARNESS_ALLOCATION_H

#include <stdbool.h>
#include <stdint.h>

/* Fails the nth from now (1 is the next). The provider must be loaded. */
void fail_allocation(uint64_t nth);

/* Returns whether one was failed. */
bool stop_failing_allocations(void);

#endif
