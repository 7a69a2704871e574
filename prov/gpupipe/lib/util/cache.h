/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Hints to the processor's caches. One that lacks them ignores them. */

#ifndef GPUPIPE_UTIL_CACHE_H
#define GPUPIPE_UTIL_CACHE_H

#include <stddef.h>

#define GPUPIPE_CACHE_LINE ((size_t) 64)

/* Takes lines over from other cores, ahead of writing to them. */
static inline void gpupipe_cache_own(const char *base, size_t len)
{
	for (size_t at = 0; at < len; at += GPUPIPE_CACHE_LINE) {
#ifdef __x86_64__
		__asm__ volatile("prefetchw %0" : : "m"(base[at]));
#else
		__builtin_prefetch(base + at, 1);
#endif
	}
}

/*
 * Pushes lines out of this core's own caches. The GPU's copy engine reads and
 * writes lines that a core holds at less than half of its rate.
 */
static inline void gpupipe_cache_demote(const char *base, size_t len)
{
#ifdef __x86_64__
	for (size_t at = 0; at < len; at += GPUPIPE_CACHE_LINE)
		__asm__ volatile("cldemote %0" : : "m"(base[at]));
#endif
}

#endif
