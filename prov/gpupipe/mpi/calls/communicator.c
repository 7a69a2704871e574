/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The calls that make communicators. They block, so they can settle whether the
 * new one uses our endpoint, even if all of its collectives are nonblocking.
 */

#include "mpi/coll/team.h"
#include "mpi/node/create.h"

#ifdef OPEN_MPI
#define SPLIT_TYPE REAL(Comm_split_type)
#else
#define SPLIT_TYPE gpupipe_comm_split_type
#endif

/* clang-format off */

/* `params` and `args` lie between the old communicator and the new. */
#define DERIVES_BY(function, call, params, args) \
	INTERCEPT(MPI_##call, MPI_Comm comm, LIST params MPI_Comm *made) \
	{ \
		const struct gpupipe_mpi_team *team = gpupipe_team_meet(comm); \
		int error = (function)(comm, LIST args made); \
		if (!error) \
			gpupipe_team_inherit(team, *made); \
		return error; \
	}
#define DERIVES(call, ...) DERIVES_BY(REAL(call), call, __VA_ARGS__)

/* The new one gets its team as the MPI copies the attributes. */
#define DUPLICATES(call, blocks, params, args) \
	INTERCEPT(MPI_##call, MPI_Comm comm, LIST params) \
	{ \
		bool before; \
		int error; \
		if (blocks) \
			gpupipe_team_meet(comm); \
		before = gpupipe_team_set_duplicating(true); \
		error = REAL(call)(comm, LIST args); \
		gpupipe_team_set_duplicating(before); \
		return error; \
	}

DUPLICATES(Comm_dup, true, (MPI_Comm *made), (made))
DUPLICATES(Comm_dup_with_info, true, (MPI_Info info, MPI_Comm *made), (info, made))
DUPLICATES(Comm_idup, false, (MPI_Comm *made, MPI_Request *request), (made, request))
DUPLICATES(Comm_idup_with_info, false,
	   (MPI_Info info, MPI_Comm *made, MPI_Request *request), (info, made, request))

DERIVES(Comm_create, (MPI_Group group,), (group,))
DERIVES(Comm_split, (int color, int key,), (color, key,))
DERIVES(Cart_create, (int ndims, const int *dims, const int *periods, int reorder,),
	(ndims, dims, periods, reorder,))
DERIVES(Cart_sub, (const int *remain,), (remain,))
DERIVES(Graph_create, (int nodes, const int *index, const int *edges, int reorder,),
	(nodes, index, edges, reorder,))
DERIVES(Dist_graph_create_adjacent,
	(int in, const int *sources, const int *source_weights, int out,
	 const int *targets, const int *target_weights, MPI_Info info, int reorder,),
	(in, sources, source_weights, out, targets, target_weights, info, reorder,))
DERIVES_BY(gpupipe_dist_graph_create, Dist_graph_create,
	   (int count, const int *sources, const int *degrees,
	    const int *targets, const int *weights, MPI_Info info, int reorder,),
	   (count, sources, degrees, targets, weights, info, reorder,))
DERIVES_BY(SPLIT_TYPE, Comm_split_type,
	   (int type, int key, MPI_Info info,), (type, key, info,))

/* The ranks of these have no communicator in common before. */
#define FOUNDS(call, params, args) \
	INTERCEPT(MPI_##call, LIST params, MPI_Comm *made) \
	{ \
		int error = REAL(call)(LIST args, made); \
		if (!error) \
			gpupipe_team_found(*made); \
		return error; \
	}

FOUNDS(Comm_create_group, (MPI_Comm comm, MPI_Group group, int tag), (comm, group, tag))
FOUNDS(Comm_create_from_group,
       (MPI_Group group, const char *tag, MPI_Info info, MPI_Errhandler handler),
       (group, tag, info, handler))
FOUNDS(Intercomm_create, (MPI_Comm comm, int leader, MPI_Comm bridge, int remote_leader, int tag),
       (comm, leader, bridge, remote_leader, tag))
FOUNDS(Intercomm_merge, (MPI_Comm comm, int high), (comm, high))
