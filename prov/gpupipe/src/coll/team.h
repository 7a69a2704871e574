/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Groups, and the collectives that are set up on them. Only a put needs no
 * lock. */

#ifndef GPUPIPE_COLL_TEAM_H
#define GPUPIPE_COLL_TEAM_H

#include "coll/base/state.h"

/* If `first` is not 0, so many members are one part, and the rest another. */
int gpupipe_team_open(struct gpupipe_colls *colls,
		      const struct fi_gpupipe_member *members, size_t count,
		      size_t first, size_t rank, uint64_t id,
		      struct gpupipe_team **opened);
void gpupipe_team_put(struct gpupipe_team *team);

/* Checks the arguments, and logs what is wrong with them. Copies their lists.
 */
int gpupipe_coll_open(struct gpupipe_team *team,
		      const struct fi_gpupipe_coll_args *args,
		      struct gpupipe_coll **opened);
void gpupipe_coll_put(struct gpupipe_coll *coll);

#endif
