/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Running a test over the strict core, whatever the suite runs over. */

#ifndef NETWORKS_CORE_H
#define NETWORKS_CORE_H

#include "harness.h"
#include "strict/strict.h"

/*
 * Nodes that are opened later run over this profile. It forgets the FI_STRICT_*
 * variables set so far, and skips the test if the plug-in is not on the path.
 */
void use_strict(const char *profile);

/* Sets FI_STRICT_<name>; NULL unsets it. */
void strict_setting(const char *name, const char *value);

/* Turns on reordering and -FI_EAGAIN. */
void be_hostile(void);

const struct strict_control *strict(void);

#endif
