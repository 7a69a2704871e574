/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "mpi/endpoint/roster.h"
#include "util/base.h"
#include "util/identity.h"

#define NAME_MAX_LEN 104
/* The MPI may use a network that works, where ours only drops packets. */
#define TRIAL_TIME (20 * GPUPIPE_SEC)

struct record {
	uint64_t node;
	uint64_t nonce;
	uint32_t format;
	/* None of its endpoints has been seen to reach another process. */
	uint32_t untried;
	char name[NAME_MAX_LEN];
};

/* A trial that has failed is not repeated, as it may have taken long. */
static atomic_bool tried, failed;

static bool all_say(MPI_Comm comm, bool yes)
{
	int objects = !yes;

	return !gpupipe_comm_max(comm, &objects) && !objects;
}

static bool describe(const struct gpupipe_mpi_endpoint *own,
		     struct record *record)
{
	size_t len = sizeof(record->name) - 1;

	*record = (struct record){own->coll->node(own->ep), gpupipe_random(),
				  own->info->addr_format, !tried, ""};
	return !fi_getname(&own->ep->fid, record->name, &len);
}

static bool insert(const struct gpupipe_mpi_endpoint *own,
		   struct fi_gpupipe_member *members,
		   const struct record *records, int count)
{
	for (int i = 0; i < count; i++) {
		members[i].node = records[i].node;
		if (records[i].format != own->info->addr_format ||
		    fi_av_insert(own->av, records[i].name, 1, &members[i].addr,
				 0, NULL) != 1)
			return false;
	}
	return true;
}

int gpupipe_roster_join(const struct gpupipe_roster *roster, uint64_t id,
			struct fid_mc **group)
{
	const struct gpupipe_mpi_endpoint *own =
		gpupipe_endpoint_get(roster->service);

	if (!roster->remote.count)
		return own->coll->join(own->ep, roster->members, roster->size,
				       roster->rank, id, group);
	return own->coll->join_parts(
		own->ep, roster->members, roster->size,
		MAX(roster->local.first, roster->remote.first), roster->rank,
		id, group);
}

static bool start_barrier(const struct gpupipe_mpi_endpoint *own,
			  const struct gpupipe_roster *roster,
			  struct gpupipe_operation *operation)
{
	const struct fi_gpupipe_coll_args args = {.kind = FI_GPUPIPE_BARRIER};
	struct fi_gpupipe_coll *barrier;
	struct fid_mc *group;
	int ret = gpupipe_roster_join(roster, ~roster->id, &group);

	if (ret)
		return false;
	ret = own->coll->init(group, &args, &barrier);
	if (!ret) {
		ret = own->coll->start(barrier, 0, operation);
		own->coll->free(barrier);
	}
	fi_close(&group->fid);
	return !ret;
}

/* A barrier that takes too long keeps its context, since it may yet end. */
static bool passes_trial(MPI_Comm comm, const struct gpupipe_mpi_endpoint *own,
			 const struct gpupipe_roster *roster)
{
	struct gpupipe_operation *trial = calloc(1, sizeof(*trial));
	uint64_t deadline = gpupipe_now() + TRIAL_TIME;
	struct gpupipe_patience patience = {0};
	bool passed = trial && start_barrier(own, roster, trial);

	while (passed && !trial->ended) {
		if (gpupipe_now() > deadline)
			return false;
		gpupipe_endpoint_poll(roster->service);
		gpupipe_mpi_take_turn(&patience, comm);
	}
	passed = passed && !trial->err;
	free(trial);
	return passed;
}

/* The records of two groups lie this far apart. */
static int larger_count(const struct gpupipe_roster *roster)
{
	return MAX(roster->local.count, roster->remote.count);
}

/*
 * Of two groups, each hears only the other's records, and so passes them back.
 * The one with the lower nonce comes first among the members.
 */
static int exchange(MPI_Comm comm, struct gpupipe_roster *roster,
		    const struct record *mine, struct record *ours)
{
	int most = larger_count(roster);
	struct record *theirs = roster->remote.count ? ours + most : ours;

	if (REAL(Allgather)(mine, sizeof(*mine), MPI_BYTE, theirs,
			    sizeof(*mine), MPI_BYTE, comm) ||
	    (theirs != ours &&
	     REAL(Allreduce)(theirs, ours, most * (int) sizeof(*ours), MPI_BYTE,
			     MPI_BOR, comm)))
		return -1;
	roster->id = MIN(ours->nonce, theirs->nonce);
	if (roster->id == ours->nonce)
		roster->remote.first = roster->local.count;
	else
		roster->local.first = roster->remote.count;
	roster->rank += roster->local.first;
	return 0;
}

static bool connect_all(MPI_Comm comm, const struct gpupipe_mpi_endpoint *own,
			struct gpupipe_roster *roster,
			const struct record *records)
{
	struct gpupipe_roster_part local = roster->local,
				   remote = roster->remote;
	const struct record *theirs = records + larger_count(roster);
	bool untried = false;

	if (!all_say(comm, insert(own, roster->members + local.first, records,
				  local.count) &&
				   insert(own, roster->members + remote.first,
					  theirs, remote.count)))
		return false;
	for (const struct record *at = records; at < theirs + remote.count;
	     at++)
		untried |= at->untried;
	if (!untried || roster->size == 1)
		return true;
	if (!all_say(comm, passes_trial(comm, own, roster))) {
		failed = !tried;
		return false;
	}
	tried = true;
	return true;
}

static struct gpupipe_roster *new_roster(MPI_Comm comm,
					 enum gpupipe_service service)
{
	struct gpupipe_roster draft = {.refs = 1, .service = service}, *roster;

	REAL(Comm_rank)(comm, &draft.rank);
	REAL(Comm_size)(comm, &draft.local.count);
	if (!gpupipe_comm_is_intra(comm))
		REAL(Comm_remote_size)(comm, &draft.remote.count);
	draft.size = draft.local.count + draft.remote.count;
	roster =
		malloc(sizeof(*roster) + draft.size * sizeof(*roster->members));
	if (roster)
		*roster = draft;
	return roster;
}

struct gpupipe_roster *
gpupipe_roster_open(MPI_Comm comm, enum gpupipe_service service, bool willing)
{
	const struct gpupipe_mpi_endpoint *own =
		willing && !failed ? gpupipe_endpoint_get(service) : NULL;
	struct gpupipe_roster *roster = own ? new_roster(comm, service) : NULL;
	struct record mine, *records = roster ? calloc(larger_count(roster),
						       2 * sizeof(*records))
					      : NULL;
	bool ready = records && describe(own, &mine);

	if (!all_say(comm, ready) || !ready ||
	    exchange(comm, roster, &mine, records) ||
	    !connect_all(comm, own, roster, records)) {
		free(roster);
		roster = NULL;
	}
	free(records);
	return roster;
}

void gpupipe_roster_put(struct gpupipe_roster *roster)
{
	if (roster && !--roster->refs)
		free(roster);
}
