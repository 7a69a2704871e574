/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The provider is linked into the fuzzer, and the linker's --wrap gives it the
 * mock core, a clock of ours and no randomness, so that a finding replays.
 */

#ifndef FUZZ_WORLD_H
#define FUZZ_WORLD_H

#include <stdint.h>

void world_reset(void);
void world_wait(uint64_t nanoseconds);

#endif
