/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * How long ago a resent packet was first sent. One from before we took our
 * address is dropped, so an age may be too low but never too high.
 */

#ifndef GPUPIPE_CONN_AGE_H
#define GPUPIPE_CONN_AGE_H

#include "conn/wire.h"
#include "util/base.h"

/* Rounding may add a wire unit to an age, and to each of two lags. */
#define GPUPIPE_AGE_ROUNDING 3

static inline struct gpupipe_wire_times gpupipe_times_for(uint64_t now,
							  uint64_t age)
{
	uint64_t units = age ? age / GPUPIPE_WIRE_TIME_UNIT + 1 : 0;

	return (struct gpupipe_wire_times){
		.age = (uint32_t) gpupipe_min(units, UINT32_MAX),
		.clock = (uint32_t) (now / GPUPIPE_WIRE_TIME_UNIT),
	};
}

/* A packet's delay, plus the offset between its sender's clock and ours. */
static inline uint32_t gpupipe_lag_of(struct gpupipe_wire_times times,
				      uint64_t now)
{
	return (uint32_t) (now / GPUPIPE_WIRE_TIME_UNIT) - times.clock;
}

/* Lag beyond the least from that sender is delay. Keeps least_lag current. */
static inline uint64_t gpupipe_age_on_arrival(struct gpupipe_wire_times times,
					      uint64_t now, uint32_t *least_lag)
{
	uint32_t lag = gpupipe_lag_of(times, now);
	int32_t delay = (int32_t) (lag - *least_lag);
	uint64_t units = times.age;

	if (delay < 0)
		*least_lag = lag;
	else if (units)
		units += (uint32_t) delay;
	return (units - gpupipe_min(units, GPUPIPE_AGE_ROUNDING)) *
	       GPUPIPE_WIRE_TIME_UNIT;
}

#endif
