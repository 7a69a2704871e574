/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* What the soak's supervisor and its workers share, in one mapping. */

#ifndef SOAK_BOARD_H
#define SOAK_BOARD_H

#include <stdatomic.h>

#include "common.h"

#define WORKERS 8
#define HOSTS 4

enum phase {
	STORM,	  /* kills and link drops; operations may fail */
	RECOVERY, /* no new faults; old ones may still fail operations */
	CALM,	  /* nothing may fail, and every message must arrive */
	DRAIN,	  /* no new operations */
	STOP,
};

struct seat {
	/* Odd while a process sits here under `name`. */
	atomic_uint tenancy;
	struct ft_name name;
	/* RECOVERY once it has reached every peer again; DRAIN once idle. */
	_Atomic enum phase reached;

	_Atomic uint64_t operations;
	_Atomic uint64_t bytes;
	_Atomic uint64_t errors;
	_Atomic uint64_t calm_sent;
	_Atomic uint64_t calm_received;
	_Atomic uint64_t heap_bytes;
};

struct board {
	_Atomic enum phase phase;
	struct seat seats[WORKERS];
};

/* Exchanges checked traffic until STOP, and dies at the first wrong result. */
void work(struct board *board, int index, uint64_t seed);

#endif
