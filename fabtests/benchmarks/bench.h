/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* What every benchmark needs: counts, cores and statistics. */

#ifndef BENCH_H
#define BENCH_H

#include "common.h"

struct bench_summary {
	double median;
	double spread; /* the interquartile range over the median */
};

/* Sorts the samples. */
struct bench_summary bench_summarise(double *samples, size_t count);

/* A number from 1 to max, with K, M or G for powers of 1024; else fatal. */
size_t bench_parse_count(const char *what, const char *text, size_t max);

/* Zeroed; failure is fatal. */
void *bench_alloc(size_t count, size_t size);

/* Two allowed processors, on separate cores if there are such. */
void bench_pick_cores(int cores[2]);

/* Binds the calling thread, unless core is negative. */
void bench_pin(int core);

#endif
