/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "mpi/coll/team.h"
#include "mpi/stage/device.h"
#include "mpi/util/fault.h"
#include "mpi/util/settings.h"
#include "util/index.h"

#define INTERVAL_MAX 4096

static int key = MPI_KEYVAL_INVALID;
/* Those that have a group. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpupipe_list grouped = {&grouped, &grouped};

/* A thread's last team spares it the attribute, until any team is deleted. */
static atomic_ulong deletions;
static _Thread_local struct {
	MPI_Comm comm;
	struct gpupipe_mpi_team *team;
	unsigned long deletions;
} latest;

static _Thread_local bool duplicating;

bool gpupipe_team_set_duplicating(bool now)
{
	bool before = duplicating;

	duplicating = now;
	return before;
}

static struct gpupipe_mpi_team *new_team(void)
{
	struct gpupipe_mpi_team *team = calloc(1, sizeof(*team));

	if (team) {
		team->refs = 1;
		team->comm = MPI_COMM_NULL;
		gpupipe_list_init(&team->link);
	}
	return team;
}

static void close_groups(struct gpupipe_mpi_team *team)
{
	if (team->group)
		fi_close(&team->group->fid);
	team->group = NULL;
	gpupipe_rooted_close(&team->rooted);
	gpupipe_list_remove(&team->link);
}

void gpupipe_mpi_team_put(struct gpupipe_mpi_team *team)
{
	if (--team->refs)
		return;
	pthread_mutex_lock(&lock);
	close_groups(team);
	pthread_mutex_unlock(&lock);
	gpupipe_roster_put(team->roster);
	free(team);
}

/* So GPU work is staged for at most half as long as the job has gone without.
 */
static void put_off_vote(struct gpupipe_mpi_team *team, uint64_t weight)
{
	team->weight = weight;
	team->vote_at = weight + MIN(weight / 2, INTERVAL_MAX);
}

/*
 * A duplicate has the same ranks, so it needs no message. Open MPI 4 also calls
 * this in MPI_Comm_create_group(), for a communicator with other ranks.
 */
static int duplicate(MPI_Comm comm, int keyval, void *extra, void *in,
		     void *out, int *copied)
{
	struct gpupipe_mpi_team *parent = in;
	struct gpupipe_mpi_team *team = duplicating ? new_team() : NULL;

	*copied = team != NULL;
	if (!team)
		return duplicating ? MPI_ERR_NO_MEM : MPI_SUCCESS;
	team->inter = parent->inter;
	team->state = parent->state;
	put_off_vote(team, parent->weight);
	team->id =
		gpupipe_hash(gpupipe_hash(0, parent->id), ++parent->duplicates);
	team->roster = parent->roster;
	if (team->roster)
		team->roster->refs++;
	*(void **) out = team;
	return MPI_SUCCESS;
}

static int delete (MPI_Comm comm, int keyval, void *value, void *extra)
{
	struct gpupipe_mpi_team *team = value;

	deletions++;
	team->comm = MPI_COMM_NULL;
	gpupipe_mpi_team_put(team);
	return MPI_SUCCESS;
}

static void create_key(void)
{
	if (gpupipe_mpi_settings()->collectives != GPUPIPE_MPI_OFF)
		REAL(Comm_create_keyval)(duplicate, delete, &key, NULL);
}

/*
 * An intercommunicator votes only once it is known to be safe. It may lead to a
 * job without the companion, and MPICH 5.0 hangs in an allgather on one whose
 * ranks a split has reordered.
 */
static struct gpupipe_mpi_team *attach(MPI_Comm comm)
{
	struct gpupipe_mpi_team *team = new_team();

	if (!team || REAL(Comm_set_attr)(comm, key, team)) {
		free(team);
		return NULL;
	}
	team->inter = !gpupipe_comm_is_intra(comm);
	team->state = team->inter ? GPUPIPE_TEAM_STAGED : GPUPIPE_TEAM_VOTING;
	return team;
}

static struct gpupipe_mpi_team *look_up(MPI_Comm comm)
{
	static atomic_uint life;
	struct gpupipe_mpi_team *team;
	int found = 0;

	if (!gpupipe_mpi->needs_companion || !gpupipe_mpi->on_every_rank ||
	    !gpupipe_comm_ok(comm))
		return NULL;
	gpupipe_once_in_life(&life, create_key);
	if (key == MPI_KEYVAL_INVALID ||
	    REAL(Comm_get_attr)(comm, key, &team, &found))
		return NULL;
	if (!found)
		team = attach(comm);
	if (team)
		team->comm = comm;
	return team;
}

struct gpupipe_mpi_team *gpupipe_team_of(MPI_Comm comm)
{
	unsigned long now = deletions;

	if (!latest.team || latest.comm != comm || latest.deletions != now) {
		latest.team = look_up(comm);
		latest.comm = comm;
		latest.deletions = now;
	}
	return latest.team;
}

/* A bad setting is reported by the call that is then staged. */
static void join(struct gpupipe_mpi_team *team)
{
	team->roster = gpupipe_roster_open(team->comm, GPUPIPE_COLLECTIVES,
					   !gpupipe_mpi_settings_check());
	team->state = team->roster ? GPUPIPE_TEAM_JOINED : GPUPIPE_TEAM_STAGED;
	team->id = team->roster ? team->roster->id : 0;
	team->duplicates = 0;
}

static void vote(struct gpupipe_mpi_team *team)
{
	int wanted = gpupipe_gpu_in_use() ||
		     gpupipe_mpi_settings()->collectives == GPUPIPE_MPI_ON;

	gpupipe_counters.votes++;
	put_off_vote(team, team->weight);
	if (!gpupipe_comm_max(team->comm, &wanted) && wanted)
		join(team);
}

static bool is_alone(const struct gpupipe_mpi_team *team)
{
	int size = 0;

	REAL(Comm_size)(team->comm, &size);
	return size == 1 && !team->inter;
}

bool gpupipe_team_is_due(const struct gpupipe_mpi_team *team, uint64_t weight,
			 enum gpupipe_timing timing)
{
	return timing == GPUPIPE_PERSISTENT ||
	       (team->weight + weight > team->vote_at &&
		(timing == GPUPIPE_BLOCKING || is_alone(team)));
}

void gpupipe_team_count(struct gpupipe_mpi_team *team, uint64_t weight,
			enum gpupipe_timing timing)
{
	bool due = gpupipe_team_is_due(team, weight, timing);

	team->weight += weight;
	if (due)
		vote(team);
}

struct gpupipe_mpi_team *gpupipe_team_meet(MPI_Comm comm)
{
	struct gpupipe_mpi_team *team = gpupipe_team_of(comm);

	if (team && team->state == GPUPIPE_TEAM_VOTING)
		gpupipe_team_count(team, 1, GPUPIPE_BLOCKING);
	return team;
}

/* All ranks get the same answer, and without a message. */
static bool is_within_job(MPI_Comm inter)
{
	int initialized = 0, finalized = 0, foreign = 0;
	MPI_Group groups[2], world, rest;

	REAL(Initialized)(&initialized);
	REAL(Finalized)(&finalized);
	if (!initialized || finalized)
		return false;
	REAL(Comm_group)(MPI_COMM_WORLD, &world);
	REAL(Comm_group)(inter, &groups[0]);
	REAL(Comm_remote_group)(inter, &groups[1]);
	for (size_t i = 0; i < GPUPIPE_COUNT(groups); i++) {
		REAL(Group_difference)(groups[i], world, &rest);
		foreign |= rest != MPI_GROUP_EMPTY;
		if (rest != MPI_GROUP_EMPTY)
			REAL(Group_free)(&rest);
		REAL(Group_free)(&groups[i]);
	}
	REAL(Group_free)(&world);
	return !foreign;
}

void gpupipe_team_found(MPI_Comm comm)
{
	struct gpupipe_mpi_team *team = gpupipe_team_of(comm);

	if (team && team->inter && is_within_job(comm))
		team->state = GPUPIPE_TEAM_VOTING;
	gpupipe_team_meet(comm);
}

bool gpupipe_team_join(struct gpupipe_mpi_team *team)
{
	if (team->state == GPUPIPE_TEAM_VOTING)
		join(team);
	return team->state == GPUPIPE_TEAM_JOINED;
}

void gpupipe_team_inherit(const struct gpupipe_mpi_team *parent, MPI_Comm child)
{
	struct gpupipe_mpi_team *team = parent ? gpupipe_team_of(child) : NULL;

	if (!team || team->state != GPUPIPE_TEAM_VOTING)
		return;
	if (parent->state == GPUPIPE_TEAM_JOINED)
		join(team);
	else
		put_off_vote(team, parent->weight);
}

static void enlist(struct gpupipe_mpi_team *team)
{
	pthread_mutex_lock(&lock);
	gpupipe_list_enlist(&grouped, &team->link);
	pthread_mutex_unlock(&lock);
}

struct fid_mc *gpupipe_team_group(struct gpupipe_mpi_team *team)
{
	if (!team->group && !gpupipe_endpoint_check(gpupipe_roster_join(
				    team->roster, team->id, &team->group)))
		enlist(team);
	return team->group;
}

struct fid_mc *gpupipe_team_rooted_group(struct gpupipe_mpi_team *team,
					 int root)
{
	if (!team->rooted.roots)
		enlist(team);
	return gpupipe_rooted_group(&team->rooted, team->roster, team->id,
				    root);
}

void gpupipe_teams_close(void)
{
	struct gpupipe_mpi_team *team;

	pthread_mutex_lock(&lock);
	gpupipe_list_foreach_safe(&grouped, team, link)
		close_groups(team);
	pthread_mutex_unlock(&lock);
}
