/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* One MPI call: its arguments, and what the table says of its buffers. */

#ifndef GPUPIPE_MPI_CALL_H
#define GPUPIPE_MPI_CALL_H

#include <stddef.h>
#include <rdma/fi_ext_gpupipe.h>

#include "mpi/util/real.h"

enum gpupipe_slot {
	GPUPIPE_SEND,
	GPUPIPE_RECV,
	GPUPIPE_COMPARE,
	GPUPIPE_SLOTS,
};

/* How a buffer's arguments give its blocks. */
enum gpupipe_blocks {
	GPUPIPE_UNUSED,
	GPUPIPE_ELEMENT,    /* one element */
	GPUPIPE_BLOCK,	    /* count elements */
	GPUPIPE_BLOCKS,	    /* count elements for each peer */
	GPUPIPE_PARTITIONS, /* count elements for each partition */
	GPUPIPE_VECTOR,	    /* counts and displacements */
	GPUPIPE_TYPED,	    /* counts, byte displacements and types */
	GPUPIPE_ALL_BLOCKS, /* count elements for each rank of our group */
	GPUPIPE_ALL_COUNTS, /* the sum of the counts */
	GPUPIPE_OWN_COUNT,  /* this rank's entry of the counts */
	GPUPIPE_PACKED,	    /* bytes from the call's position on */
};

/* The ranks at which a buffer is read, or written. */
enum gpupipe_ranks {
	GPUPIPE_NOWHERE,
	GPUPIPE_EVERYWHERE,
	GPUPIPE_AT_ROOT,
	GPUPIPE_AT_MEMBERS, /* all with whom the root deals, even itself */
	GPUPIPE_AT_OTHERS,  /* those, less the root */
};

struct gpupipe_use {
	enum gpupipe_blocks shape;
	enum gpupipe_ranks read, written;
	/* MPIs hand it to libfabric untouched; see stage/pass.c for when. */
	bool passes;
	/* It is a message, so its bytes may stand in for count and type. */
	bool packs;
	/* Part of it may be left as it was, and no status says which. */
	bool partial;
};

enum gpupipe_scope {
	GPUPIPE_LOCAL,
	GPUPIPE_PAIR,
	GPUPIPE_GROUP,
	GPUPIPE_NEIGHBORS,
	GPUPIPE_WINDOW,
	GPUPIPE_FILE,
	GPUPIPE_STREAM, /* it is enqueued */
};

struct gpupipe_call;

/* What the blocking, nonblocking and persistent forms of a call share. */
struct gpupipe_form {
	enum gpupipe_scope scope;
	struct gpupipe_use use[GPUPIPE_SLOTS];
	/* Of a collective. */
	enum fi_gpupipe_coll_kind kind;
	/* One count and type, the receive buffer's, describe all buffers. */
	bool one_type;
	/* Of a one-sided call: it is an accumulate or an atomic. */
	bool updates;
	/* Only the receive's status says how much arrived. */
	bool by_status;
	/* Data is packed as external32, and the position is an MPI_Aint. */
	bool external;
	/* Gives true if it has carried out the call on the GPU. */
	bool (*on_gpu)(struct gpupipe_call *call, int *error);
	/* Of a send that may be deferred: makes a persistent one of its mode.
	 */
	int (*persist)(const struct gpupipe_call *call);
};

enum gpupipe_timing {
	GPUPIPE_BLOCKING,
	GPUPIPE_NONBLOCKING,
	GPUPIPE_PERSISTENT,
	GPUPIPE_EPOCH, /* ends at a window's synchronisation, or a file's end
			  call */
};

struct gpupipe_entry {
	const char *name;
	const struct gpupipe_form *form;
	enum gpupipe_timing timing;
	bool large; /* counts are MPI_Count, displacements MPI_Aint */
	int (*invoke)(const struct gpupipe_call *call);
};

struct gpupipe_operand {
	const void *addr;
	MPI_Count count;
	MPI_Datatype type;
	const void *counts, *displs;
	const MPI_Datatype *types;
	int peer, tag;
};

/* Where this process stands in the call's communicator. */
struct gpupipe_group {
	int rank, size;
	int peers[GPUPIPE_SLOTS];
	bool inter;
};

struct gpupipe_call {
	const struct gpupipe_entry *entry;
	struct gpupipe_operand operand[GPUPIPE_SLOTS];
	struct gpupipe_group group;

	MPI_Comm comm;
	MPI_Op op;
	int root;
	MPI_Info info;
	MPI_Request *request;
	MPI_Status *status;
	MPI_Message *message;
	void *position;
	const char *datarep;
	int partitions;
	int streams[2];
	/* Device memory of ours that it sends. Its job takes this over. */
	struct gpupipe_device_block *scratch;

	MPI_Win win;
	int target;
	MPI_Aint target_disp;
	MPI_Count target_count;
	MPI_Datatype target_type;

	MPI_File file;
	MPI_Offset offset;
};

/* `count` elements at `addr`. */
struct gpupipe_block {
	char *addr;
	MPI_Count count;
	MPI_Datatype type;
};

/* What this rank does with one buffer in one call. */
struct gpupipe_access {
	enum gpupipe_slot slot;
	enum gpupipe_blocks shape;
	bool read, written;
	int blocks;
};

/*
 * Fills in what the arguments imply. False if they are so wrong that the MPI
 * will refuse them before it touches a buffer.
 */
bool gpupipe_call_prepare(struct gpupipe_call *call);

bool gpupipe_call_in_place(const struct gpupipe_call *call);
bool gpupipe_call_has_root(const struct gpupipe_call *call);
bool gpupipe_call_at(const struct gpupipe_call *call, enum gpupipe_ranks ranks);

/* False if this rank leaves the buffer alone, or its arguments are bad. */
bool gpupipe_call_access(const struct gpupipe_call *call,
			 enum gpupipe_slot slot, struct gpupipe_access *access);

struct gpupipe_block gpupipe_call_block(const struct gpupipe_call *call,
					const struct gpupipe_access *access,
					int index);

/* The bytes of data in all its blocks. */
size_t gpupipe_call_bytes(const struct gpupipe_call *call,
			  const struct gpupipe_access *access);

MPI_Count gpupipe_call_count(const struct gpupipe_call *call,
			     enum gpupipe_slot slot, int index);
MPI_Aint gpupipe_call_displacement(const struct gpupipe_call *call,
				   const struct gpupipe_access *access,
				   int index);
bool gpupipe_call_has_wide_displacements(const struct gpupipe_call *call,
					 const struct gpupipe_access *access);
MPI_Count gpupipe_call_position(const struct gpupipe_call *call);
/* Not for a call that packs as external32. */
void gpupipe_call_set_position(const struct gpupipe_call *call,
			       MPI_Count position);

/* Raises the thread's fault on the call's communicator, window or file. */
int gpupipe_call_raise(const struct gpupipe_call *call);

#endif
