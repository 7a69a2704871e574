/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The program under attack: an endpoint with regions and operations. Memory
 * that no peer may reach is poisoned: the guards around each buffer, the
 * regions that were not offered or are withdrawn, and buffers whose operation
 * has ended.
 */

#ifndef FUZZ_CONSUMER_H
#define FUZZ_CONSUMER_H

#include "script.h"

#define PEER_PORT 2

void consumer_open(uint8_t options);
void consumer_post(const struct step *step, const struct step_post *post);
void consumer_cancel(uint32_t which);
void consumer_withdraw(uint32_t which);
void consumer_progress(void);
void consumer_wait(uint64_t nanoseconds);

/* Checks every guard, and all that was only to be read. */
void consumer_close(void);

#endif
