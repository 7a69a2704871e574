/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * What the MPI gets in place of a device buffer: a bounce buffer in host
 * memory, or the addresses of a layout that the provider has mapped.
 */

#ifndef GPUPIPE_MPI_BOUNCE_H
#define GPUPIPE_MPI_BOUNCE_H

#include "mpi/stage/call.h"
#include "mpi/stage/device.h"

struct gpupipe_bounce_piece {
	struct gpupipe_view view;
	/* Its first byte in a packed bounce buffer; else its origin there. */
	char *host;
};

struct gpupipe_bounce {
	/* NULL if nothing is to be copied. */
	struct gpupipe_gpu *gpu;
	const void *on_device;
	struct gpupipe_bounce_piece *pieces;
	int piece_count;
	struct gpupipe_host host;
	void *mapped;
	/* Its view, if it is just mapped, and in one ordinary allocation. */
	const struct gpupipe_view *reusable;
	/* If the mapping follows the default stream, a byte of it on a device.
	 */
	const void *follows;
	/* The arguments that describe it to the MPI. */
	MPI_Datatype packed_type;
	void *arrays;
	bool has_type;
	bool packed, read, written;
};

/*
 * One of the buffer's bytes that is on a device, or NULL. If there is one,
 * `first` tells where the lowest byte of that block is.
 */
const void *gpupipe_bounce_locate(const struct gpupipe_call *call,
				  const struct gpupipe_access *access,
				  struct gpupipe_memory *first);

static inline const void *
gpupipe_bounce_needed(const struct gpupipe_call *call,
		      const struct gpupipe_access *access)
{
	struct gpupipe_memory first;

	return gpupipe_bounce_locate(call, access, &first);
}

/* The view of a block, for the caller to clean up. */
int gpupipe_block_view(const struct gpupipe_block *block,
		       struct gpupipe_view *view);

/* These two also point the call's arguments at what they make. */
int gpupipe_bounce_init(struct gpupipe_bounce *bounce,
			struct gpupipe_call *call,
			const struct gpupipe_access *access,
			const void *on_device);

/* For a send that gpupipe_bounce_forward() will copy. The MPI gets no bytes. */
int gpupipe_bounce_withhold(struct gpupipe_bounce *bounce,
			    struct gpupipe_call *call,
			    const struct gpupipe_access *access,
			    const void *on_device);

/* It stands for GPUPIPE_VIEW_FOLLOWS, if the buffer has gaps. */
#define GPUPIPE_BOUNCE_GAPS_FOLLOW (1U << 31)

/*
 * Maps a buffer of one block, with GPUPIPE_VIEW_* flags. Gives 1 if the
 * provider has no room. A backed mapping is a bounce buffer too, which is
 * stored only if the MPI has written it.
 */
int gpupipe_bounce_map(struct gpupipe_bounce *bounce, struct gpupipe_call *call,
		       const struct gpupipe_access *access,
		       const void *on_device,
		       const struct gpupipe_memory *first, unsigned int flags);
void gpupipe_bounce_cleanup(struct gpupipe_bounce *bounce);

/* For one that is reusable or unused: whether its allocation is still there. */
bool gpupipe_bounce_lasts(const struct gpupipe_bounce *bounce);

/* Then this points another call's arguments at it. */
void gpupipe_bounce_reuse(const struct gpupipe_bounce *bounce,
			  struct gpupipe_call *call, enum gpupipe_slot slot);

/* The program may learn that its receive has ended, and free the memory. */
void gpupipe_bounce_let_go(const struct gpupipe_bounce *bounce);

/* Before a persistent request starts, as its memory may have been made anew. */
int gpupipe_bounce_renew(const struct gpupipe_bounce *bounce);

/* After each message: a backed mapping forgets it, and frees its pages. */
void gpupipe_bounce_reset(const struct gpupipe_bounce *bounce);

/* Fills up to len bytes from a position on, if the MPI will read it. */
int gpupipe_bounce_load(const struct gpupipe_bounce *bounce, size_t from,
			size_t len);

/* Copies all of one's buffer to another's. Each is a single block. */
int gpupipe_bounce_forward(const struct gpupipe_bounce *from,
			   const struct gpupipe_bounce *to);

/* Writes them back behind the default stream, if the MPI has written it. */
int gpupipe_bounce_store(const struct gpupipe_bounce *bounce, size_t from,
			 size_t len);

#endif
