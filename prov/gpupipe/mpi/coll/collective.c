/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "mpi/coll/alias.h"
#include "mpi/coll/arguments.h"
#include "mpi/coll/collective.h"
#include "mpi/coll/pieces.h"
#include "mpi/coll/team.h"
#include "mpi/endpoint/request.h"
#include "mpi/endpoint/settle.h"
#include "mpi/stage/device.h"
#include "mpi/type/datatype.h"
#include "mpi/util/fault.h"
#include "mpi/util/settings.h"

struct collective {
	struct gpupipe_own_request request;
	struct gpupipe_mpi_team *team;
	const struct fi_gpupipe_ops_coll *ops;
	struct fi_gpupipe_coll *coll;
	struct gpupipe_arguments arguments;
	/* Why the latest run had to fail, as in the arguments. */
	int failure;
};

static struct collective *collective_of(struct gpupipe_own_request *request)
{
	return gpupipe_container(request, struct collective, request);
}

static struct fid_mc *find_group(struct collective *collective,
				 const struct gpupipe_call *call)
{
	struct gpupipe_mpi_team *team = collective->team;

	if (team->inter && gpupipe_call_has_root(call))
		return gpupipe_team_rooted_group(team, call->root);
	if (team->inter)
		collective->arguments.first_peer = team->roster->remote.first;
	return gpupipe_team_group(team);
}

static int init(struct collective *collective, const struct gpupipe_call *call)
{
	struct fid_mc *group;

	collective->request =
		(struct gpupipe_own_request){.call = call->entry->name};
	collective->ops = gpupipe_endpoint_get(GPUPIPE_COLLECTIVES)->coll;
	collective->coll = NULL;
	/* This rank has no part in it, but may need a request. */
	if (call->root == MPI_PROC_NULL) {
		collective->coll = gpupipe_lone_barrier(GPUPIPE_COLLECTIVES);
		return collective->coll ? 0 : gpupipe_fault_no_memory();
	}
	group = find_group(collective, call);
	if (!group || gpupipe_arguments_make(call, &collective->arguments))
		return -1;
	if (collective->arguments.on_device)
		gpupipe_settle_prepare(GPUPIPE_COLLECTIVES);
	return gpupipe_endpoint_check(collective->ops->init(
		group, &collective->arguments.args, &collective->coll));
}

static void cleanup(struct collective *collective)
{
	if (collective->coll)
		collective->ops->free(collective->coll);
	gpupipe_arguments_cleanup(&collective->arguments);
}

static int start(struct gpupipe_own_request *request)
{
	struct collective *collective = collective_of(request);
	uint64_t flags = gpupipe_mpi_settings()->follow_default
				 ? FI_GPUPIPE_AFTER_DEFAULT_STREAM
				 : 0;

	collective->failure =
		request->persistent
			? gpupipe_arguments_renew(&collective->arguments)
			: collective->arguments.failure;
	if (collective->failure)
		flags |= FI_GPUPIPE_FAILED;
	gpupipe_counters.device_collectives +=
		collective->arguments.on_device != NULL;
	return gpupipe_endpoint_check(collective->ops->start(
		collective->coll, flags, &request->operation));
}

static int finish(struct gpupipe_own_request *request)
{
	struct collective *collective = collective_of(request);

	if (gpupipe_layout_check(collective->failure))
		return -1;
	return gpupipe_endpoint_check(request->operation.err);
}

static void raise_error(struct gpupipe_own_request *request, int code)
{
	gpupipe_code_raise(code, collective_of(request)->team->comm);
}

static void free_collective(struct gpupipe_own_request *request)
{
	struct collective *collective = collective_of(request);

	cleanup(collective);
	gpupipe_mpi_team_put(collective->team);
	free(collective);
}

static const struct gpupipe_request_ops request_ops = {
	GPUPIPE_COLLECTIVES, start, finish, raise_error, free_collective};

static int run_blocking(struct collective *collective,
			const struct gpupipe_call *call)
{
	int ret = init(collective, call);

	if (!ret)
		ret = start(&collective->request);
	if (!ret) {
		gpupipe_operation_wait(GPUPIPE_COLLECTIVES,
				       &collective->request.operation,
				       call->comm);
		ret = finish(&collective->request);
	}
	cleanup(collective);
	return ret;
}

static int make_request(const struct collective *draft,
			const struct gpupipe_call *call)
{
	struct collective *collective = malloc(sizeof(*collective));

	if (!collective)
		return gpupipe_fault_no_memory();
	collective->team = draft->team;
	collective->team->refs++;
	collective->arguments = draft->arguments;
	if (init(collective, call)) {
		free_collective(&collective->request);
		return -1;
	}
	collective->request.ops = &request_ops;
	if (call->entry->timing == GPUPIPE_PERSISTENT)
		return gpupipe_request_persistent(&collective->request,
						  call->comm, call->request);
	return gpupipe_request_nonblocking(&collective->request, call->request);
}

static bool is_valid(struct gpupipe_call *call)
{
	return gpupipe_call_prepare(call) && gpupipe_arguments_valid(call);
}

int gpupipe_collective_init(struct gpupipe_call *call,
			    struct fi_gpupipe_coll **coll)
{
	struct collective draft = {.team = gpupipe_team_of(call->comm)};
	int ret;

	if (!is_valid(call) || !gpupipe_arguments_fit(call, &draft.arguments))
		return 0;
	if (gpupipe_alias_check(call))
		return -1;
	ret = init(&draft, call);
	*coll = draft.coll;
	gpupipe_arguments_cleanup(&draft.arguments);
	return ret;
}

/* By the bytes for each peer, where every rank knows them. */
static uint64_t weight_of(const struct gpupipe_call *call,
			  const struct gpupipe_mpi_team *team)
{
	const struct gpupipe_form *form = call->entry->form;
	const struct gpupipe_operand *send = &call->operand[GPUPIPE_SEND];
	const struct gpupipe_operand *recv = &call->operand[GPUPIPE_RECV];
	const struct gpupipe_operand *known = recv;

	if (team->inter || form->scope == GPUPIPE_NEIGHBORS ||
	    form->use[GPUPIPE_SEND].shape >= GPUPIPE_VECTOR ||
	    form->use[GPUPIPE_RECV].shape >= GPUPIPE_VECTOR)
		return GPUPIPE_WEIGHT_UNKNOWN;
	if (form->kind == FI_GPUPIPE_GATHER
		    ? send->addr != MPI_IN_PLACE
		    : form->kind == FI_GPUPIPE_SCATTER &&
			      recv->addr == MPI_IN_PLACE)
		known = send;
	if (known->count <= 0 || !gpupipe_type_ok(known->type))
		return 1;
	return 1 + (known->count * gpupipe_type_size(known->type) /
		    GPUPIPE_WEIGHT_BYTES);
}

/*
 * A call that is refused at one rank must not count there, since the others may
 * never make it. So that a job without GPUs pays nothing for that, its calls
 * are looked at only once they have failed.
 */
static int pass_on(struct gpupipe_call *call, struct gpupipe_mpi_team *team,
		   uint64_t weight)
{
	int error;

	team->weight += weight;
	error = call->entry->invoke(call);
	if (error && team == gpupipe_team_of(call->comm) &&
	    (!is_valid(call) || gpupipe_alias_check(call)))
		team->weight -= weight;
	return error;
}

static bool run(struct gpupipe_call *call, struct gpupipe_mpi_team *team,
		int (*dispatch)(struct gpupipe_call *call), int *error)
{
	struct collective draft;
	int ret;

	if (!gpupipe_arguments_fit(call, &draft.arguments)) {
		if (!gpupipe_pieces_suit(call))
			return false;
		*error = gpupipe_pieces_run(call, dispatch);
		return true;
	}
	draft.team = team;
	ret = call->entry->timing == GPUPIPE_BLOCKING
		      ? run_blocking(&draft, call)
		      : make_request(&draft, call);
	*error = ret ? gpupipe_call_raise(call) : MPI_SUCCESS;
	return true;
}

bool gpupipe_collective_try(struct gpupipe_call *call,
			    int (*dispatch)(struct gpupipe_call *call),
			    int *error)
{
	struct gpupipe_mpi_team *team = gpupipe_team_of(call->comm);
	bool voting = team && team->state == GPUPIPE_TEAM_VOTING;
	uint64_t weight = voting ? weight_of(call, team) : 0;

	/* Its ranks cannot tell whether the others refuse it, so none counts
	 * it. */
	if (voting && team->inter && gpupipe_call_has_root(call))
		return false;
	if (voting && !gpupipe_gpu_in_use() &&
	    !gpupipe_team_is_due(team, weight, call->entry->timing)) {
		*error = pass_on(call, team, weight);
		return true;
	}
	if (!team || team->state == GPUPIPE_TEAM_STAGED || !is_valid(call))
		return false;
	if (gpupipe_alias_check(call)) {
		*error = gpupipe_call_raise(call);
		return true;
	}
	if (voting)
		gpupipe_team_count(team, weight, call->entry->timing);
	return team->state == GPUPIPE_TEAM_JOINED &&
	       run(call, team, dispatch, error);
}
