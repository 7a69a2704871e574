/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Whether a communicator's collectives run on the companion's endpoint.
 *
 * All ranks must take the same way, wherever their buffers lie, and a job
 * without GPUs should keep the MPI's collectives. So the ranks vote, until one
 * of them has initialised CUDA; from then on the endpoint serves every call.
 * Only a blocking call can hold a vote. They come ever more rarely, by a count
 * that all ranks keep alike. The call that makes a persistent collective
 * always holds one, since it settles the way of every start.
 */

#ifndef GPUPIPE_MPI_TEAM_H
#define GPUPIPE_MPI_TEAM_H

#include "mpi/coll/rooted.h"
#include "mpi/stage/call.h"
#include "util/list.h"

enum gpupipe_team_state {
	GPUPIPE_TEAM_VOTING,
	GPUPIPE_TEAM_JOINED,
	/* Some rank has no endpoint, or the ranks cannot vote. */
	GPUPIPE_TEAM_STAGED,
};

struct gpupipe_mpi_team {
	atomic_int refs;
	/* MPI_COMM_NULL once the program has freed it. */
	MPI_Comm comm;
	bool inter;
	enum gpupipe_team_state state;
	/* The weight of its calls and its ancestors', and that of the next
	 * vote. */
	uint64_t weight, vote_at;

	struct gpupipe_roster *roster;
	uint64_t id, duplicates;
	/* Made at the first collective. */
	struct fid_mc *group;
	struct gpupipe_rooted rooted;
	struct gpupipe_list link;
};

/* The weight of a call whose size only some ranks know. */
#define GPUPIPE_WEIGHT_UNKNOWN 64
/* Any other weighs one, and one more for so many bytes. */
#define GPUPIPE_WEIGHT_BYTES 4096

/* NULL if the endpoint is ruled out for the process, or the handle is bad. */
struct gpupipe_mpi_team *gpupipe_team_of(MPI_Comm comm);
void gpupipe_mpi_team_put(struct gpupipe_mpi_team *team);

/* For a team that is voting: whether a call of this weight holds a vote. */
bool gpupipe_team_is_due(const struct gpupipe_mpi_team *team, uint64_t weight,
			 enum gpupipe_timing timing);
/* Counts that call, and holds any vote. */
void gpupipe_team_count(struct gpupipe_mpi_team *team, uint64_t weight,
			enum gpupipe_timing timing);

/* The same for a blocking call that stays with the MPI. Returns the team. */
struct gpupipe_mpi_team *gpupipe_team_meet(MPI_Comm comm);

/* The same after a call that has made comm from ranks with none in common. */
void gpupipe_team_found(MPI_Comm comm);

/* A blocking collective that joins without a vote. False if that fails. */
bool gpupipe_team_join(struct gpupipe_mpi_team *team);

/* Whether this thread is duplicating a communicator. Returns what it was. */
bool gpupipe_team_set_duplicating(bool now);

/* After the call that has made child, with what gpupipe_team_meet() gave
 * before. */
void gpupipe_team_inherit(const struct gpupipe_mpi_team *parent,
			  MPI_Comm child);

/* For a team that has joined. NULL after a fault. */
struct fid_mc *gpupipe_team_group(struct gpupipe_mpi_team *team);

/* The same for the next call with a root, on an intercommunicator. */
struct fid_mc *gpupipe_team_rooted_group(struct gpupipe_mpi_team *team,
					 int root);

/* At the end of the job. */
void gpupipe_teams_close(void);

#endif
