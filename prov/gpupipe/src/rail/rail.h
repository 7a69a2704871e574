/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A rail is one way to move bytes to peers. There are three kinds:
 *
 * - A core rail is an endpoint of a libfabric provider. It sends packets into
 *   posted buffers, may lose or reorder them, and moves bulk data.
 * - A socket rail moves only bulk data, on a thread of its own.
 * - A link rail connects to each peer that it can reach. Packets are written
 *   in place, and arrive in order for as long as the peer lives.
 *
 * The first two are addressed rails, and have an index.
 */

#ifndef GPUPIPE_RAIL_RAIL_H
#define GPUPIPE_RAIL_RAIL_H

#include <rdma/fi_domain.h>
#include <sys/uio.h>

#include "util/base.h"
#include "util/list.h"
#include "util/stats.h"

#define GPUPIPE_NAME_MAX 256

/* The NICs come first, then the GPUDirect rail, then the socket rails. */
#define GPUPIPE_RAIL_DEVICE GPUPIPE_RAIL_MAX
#define GPUPIPE_CORE_RAILS (GPUPIPE_RAIL_DEVICE + 1)
#define GPUPIPE_RAIL_INDEXES (GPUPIPE_CORE_RAILS + GPUPIPE_SOCKET_RAILS)
#define GPUPIPE_SOCKET_MASK                                                    \
	(((1U << GPUPIPE_SOCKET_RAILS) - 1) << GPUPIPE_CORE_RAILS)
#define GPUPIPE_RAIL_BIT(index) (1U << (index))

#define gpupipe_rails_foreach(mask, index)                                     \
	for (unsigned int left_ = (mask), index;                               \
	     left_ && ((index) = (unsigned int) __builtin_ctz(left_), true);   \
	     left_ &= left_ - 1)

/*
 * A move this short may not be DMA. mlx5 has the processor copy it into the
 * work request or out of the completion, and cxi calls cudaMemcpy().
 */
#define GPUPIPE_INLINE_MAX 1024

/* What the layers above may know about a rail, in place of its name. */
struct gpupipe_rail_attr {
	/* The largest payloads that are sent eagerly by default, and at all. */
	size_t eager_host;
	size_t eager_device;
	size_t eager_max;
	/* Records are batched into packets of up to this size. */
	size_t packet_size;
	size_t inject_size;
	size_t max_msg_size;
	size_t tx_size;
	size_t rx_size;
	/* How rarely it may be polled while it is idle and another is busy. */
	uint64_t idle_poll_ns;

	/* Its peers are on this host, and an inject is delivered at once. */
	bool intra_node;
	/* Each send and poll is a system call, and a reset loses writes. */
	bool sockets;
	/* It is a socket rail. It can cancel any move, and loses none
	 * unnoticed. */
	bool threaded;
	/* It leaves a packet in its socket until a buffer is posted for it. */
	bool leaves_unread;
	/* Each connection has receive buffers of its own at the peer. */
	bool connection_credits;
	/* It offers FI_HMEM, if at all, by DMA rather than by its own copies.
	 */
	bool does_dma;
	bool has_rma;
	/* A transfer may use its reads. */
	bool reads;
	/* An RMA write can raise a completion at the target. */
	bool reports_writes;
	/* That completion takes a GPUPIPE_MOVE_NOTIFY after the put. */
	bool reports_by_message;
	/* A send may have two buffers. */
	bool gathers;
	bool needs_local_mr;
	bool takes_dmabuf;
	/* A device registration covers only the mapping of its first byte. */
	bool maps_one_allocation;
};

/* The rail owns it from a successful post until done is called. */
struct gpupipe_core_op {
	struct fi_context2 context;
	void (*done)(struct gpupipe_core_op *op, int err, size_t len);
	/* A write whose CQ data the core has not taken yet, or NULL. */
	const struct gpupipe_core_move *unreported;
};

enum gpupipe_move {
	GPUPIPE_MOVE_READ,
	/* Raises a completion at the target that carries the label. */
	GPUPIPE_MOVE_WRITE,
	/* Completes once the data is at the target, and raises nothing there.
	 */
	GPUPIPE_MOVE_PUT,
	/*
	 * An empty message that reports a finished put, as a write would have.
	 * With a shared receive queue, verbs 1.17 to 2.6 takes a write's CQ
	 * data for a message, and delivers whatever the buffer last held.
	 */
	GPUPIPE_MOVE_NOTIFY,
	/* An empty write that only carries the label. It takes no op. */
	GPUPIPE_MOVE_REPORT,
	/* The label is the tag. */
	GPUPIPE_MOVE_SEND,
	GPUPIPE_MOVE_RECEIVE,
};

/* One contiguous move of bulk data. */
struct gpupipe_core_move {
	enum gpupipe_move kind;
	void *base;
	size_t len;
	void *desc;
	fi_addr_t peer;
	uint64_t addr;
	uint64_t key;
	uint32_t label;
	/* A GPU uses the bytes next, so they should not stay in a core's cache.
	 */
	bool demotes;
};

struct gpupipe_core_mr {
	/* NULL while not registered. */
	struct fid_mr *fid;
	void *desc;
	uint64_t key;
	/* Subtracted from an address to give the one that a peer uses. */
	uintptr_t origin;
	/* On the list of the rail that it serves. */
	struct gpupipe_list link;
};

struct gpupipe_mr_request {
	void *base;
	size_t len;
	uint64_t access;
	/* Its key must name this range alone, and end with the registration. */
	bool exact;
	bool on_device;
	int device;
	/* For device memory, a dma-buf of the range, or -1. */
	int dmabuf_fd;
};

/* Harmless on one that is not registered. */
static inline void gpupipe_core_mr_close(struct gpupipe_core_mr *mr)
{
	if (!mr->fid)
		return;
	fi_close(&mr->fid->fid);
	gpupipe_list_remove(&mr->link);
	mr->fid = NULL;
	mr->desc = NULL;
}

/* One direction of a link rail's connection with a peer. */
struct gpupipe_link {
	struct gpupipe_rail *rail;
	/* The owner's connection, or NULL. */
	void *conn;
};

/* What a link rail knows an endpoint by. */
struct gpupipe_link_name {
	/* See struct gpupipe_identity. */
	uint64_t space;
	const char *core;
	const void *bytes;
	size_t len;
};

/* How a rail reports to its owner, from within poll. */
struct gpupipe_rail_events {
	/* A peer's write has landed. */
	void (*on_write)(struct gpupipe_rail *rail, uint32_t label);
	/* packet is aligned to 8 bytes. With false, it comes again. */
	bool (*on_packet)(struct gpupipe_link *link, const void *packet,
			  size_t len);
	/* After all that had arrived was read. The link is freed next. */
	void (*on_hangup)(struct gpupipe_link *link, bool was_accepted);
};

struct gpupipe_rail_ops {
	/* Reports what has happened, and returns whether anything had. */
	bool (*poll)(struct gpupipe_rail *rail, uint64_t now);
	/*
	 * Returns 0 if the caller may sleep on wait_fd, -FI_EINPROGRESS if only
	 * briefly, and -FI_EAGAIN if it must poll first.
	 */
	int (*arm)(struct gpupipe_rail *rail);
	/* Ends its links and registrations. Posted ops are never reported. */
	void (*close)(struct gpupipe_rail *rail);
	void (*free)(struct gpupipe_rail *rail);

	/* Addressed rails. */
	int (*enable)(struct gpupipe_rail *rail, bool want_wait_fd);
	int (*getname)(struct gpupipe_rail *rail, void *name, size_t *len);
	int (*setname)(struct gpupipe_rail *rail, void *name, size_t len);
	/* name may come off the wire. sibling: it is in this process. */
	int (*insert)(struct gpupipe_rail *rail, const void *name, size_t len,
		      bool sibling, fi_addr_t *addr);
	/* Socket rails: a connection's token, or 0 while it is being made. */
	uint64_t (*connection)(struct gpupipe_rail *rail, fi_addr_t addr,
			       uint64_t now);
	/* Call it before a transmit that may have to connect again. */
	void (*prepare_connect)(struct gpupipe_rail *rail);
	int (*register_memory)(struct gpupipe_rail *rail,
			       const struct gpupipe_mr_request *request,
			       struct gpupipe_core_mr *mr);
	int (*inject)(struct gpupipe_rail *rail, const void *buf, size_t len,
		      fi_addr_t peer);
	/* desc is for the first buffer; a second needs none. */
	int (*send)(struct gpupipe_rail *rail, const struct iovec *iov,
		    size_t count, void *desc, fi_addr_t peer,
		    struct gpupipe_core_op *op);
	int (*receive)(struct gpupipe_rail *rail, void *buf, size_t len,
		       void *desc, struct gpupipe_core_op *op);
	/* A write's move must last as long as its op. */
	int (*move)(struct gpupipe_rail *rail,
		    const struct gpupipe_core_move *move,
		    struct gpupipe_core_op *op);
	void (*cancel)(struct gpupipe_rail *rail, struct gpupipe_core_op *op);

	/* Link rails. It may hold up to limit links in each direction. */
	int (*listen)(const struct gpupipe_link_name *name, size_t limit,
		      struct gpupipe_rail **rail);
	/* Refuses every link from now on. */
	void (*stop_accepting)(struct gpupipe_rail *rail);
	/* Whether an open endpoint has this name. */
	bool (*exists)(const struct gpupipe_link_name *name);
	/*
	 * The link takes packets once the peer has polled and accepted it; one
	 * that refuses hangs up. -FI_ECONNREFUSED means that nobody listens.
	 */
	int (*connect)(struct gpupipe_rail *rail,
		       const struct gpupipe_link_name *name,
		       struct gpupipe_link **link);
	/* Has the next poll free a link, without an event. */
	void (*disconnect)(struct gpupipe_link *link);
	/* Room for one packet, or NULL. Committing sends it. */
	void *(*reserve)(struct gpupipe_link *link, size_t len);
	void (*commit)(struct gpupipe_link *link, size_t len, uint64_t now);
	/* Whether the peer has gone. It never blocks. */
	bool (*probe)(struct gpupipe_link *link);
	/* Whether an inbound link is certain to hold no packet. */
	bool (*is_empty)(const struct gpupipe_link *link);
	/* As poll, but certain to report every packet and hangup there is. */
	bool (*drain)(struct gpupipe_rail *rail, uint64_t now);
};

struct gpupipe_rail {
	const struct gpupipe_rail_ops *ops;
	const struct gpupipe_rail_attr *attr;
	const char *name;
	/* NULL unless it is a core rail. */
	struct gpupipe_core_domain *core;
	/* Readable when it has work; -1 if it has no such thing. */
	int wait_fd;
	/* It lands a message in device memory without calling CUDA. */
	bool receives_on_device;
	uint64_t last_busy;
	uint64_t links_accepted;

	/* The rest is its owner's. */
	const struct gpupipe_rail_events *events;
	void *owner;
	struct gpupipe_list link;
	unsigned int index;
	/* Its wait fd wakes those who sleep on the domain. */
	bool watched;
	uint64_t bytes;
	uint64_t last_poll;
	/* Bytes of chunks on their way; a faster rail sheds them sooner. */
	size_t load;
	unsigned int packets_in_core;
	unsigned int chunk_receives;
	unsigned int chunk_transmits;
	/* The target of the empty write that answers a QUERY. */
	struct gpupipe_core_mr query_mr;
};

static inline bool gpupipe_rail_is_link(const struct gpupipe_rail *rail)
{
	return rail->ops->reserve;
}

#endif
