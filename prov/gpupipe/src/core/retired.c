/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <pthread.h>
#include <stdlib.h>

#include "core/retired.h"

struct retired {
	struct retired *next;
	struct gpupipe_rail rail;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct retired *retirees;
static size_t in_service;

void gpupipe_retired_enlist(void)
{
	pthread_mutex_lock(&lock);
	in_service++;
	pthread_mutex_unlock(&lock);
}

static bool retire(struct gpupipe_rail *rail)
{
	struct retired *retired = malloc(sizeof(*retired));

	if (!retired)
		return false;
	*retired = (struct retired){retirees, *rail};
	retirees = retired;
	rail->nic->users++;
	return true;
}

void gpupipe_retired_close(struct gpupipe_rail *rail)
{
	pthread_mutex_lock(&lock);
	if (!--in_service || !rail->met_own_process || !retire(rail))
		gpupipe_rail_close_fids(rail);
	while (!in_service && retirees) {
		struct retired *retired = retirees;

		retirees = retired->next;
		gpupipe_rail_close_fids(&retired->rail);
		gpupipe_nic_close(retired->rail.nic);
		free(retired);
	}
	pthread_mutex_unlock(&lock);
}
