/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Conveniences for test and benchmark programs, on the public API only. */

#ifndef FT_COMMON_H
#define FT_COMMON_H

#include "base.h"
#include "buffer.h"
#include "driver.h"
#include "endpoint.h"
#include "pattern.h"
#include "ranks.h"

#endif
