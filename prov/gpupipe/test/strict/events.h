/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Counting, failing on request, and complaining. */

#ifndef STRICT_EVENTS_H
#define STRICT_EVENTS_H

#include <stdbool.h>

#include "strict.h"

void strict_count(enum strict_event event, uint64_t amount);

/* Whether this call, or this operation, is the one that a test asked to fail.
 */
bool strict_call_fails(enum strict_event call);
bool strict_operation_fails(enum strict_event call);

/*
 * Reports that the layer above broke a core's terms, and aborts. With
 * FI_STRICT_ABORT=0 it returns -FI_EINVAL instead.
 */
__attribute__((format(printf, 1, 2))) int strict_violation(const char *format,
							   ...);

#endif
