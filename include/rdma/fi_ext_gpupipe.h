/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Extensions of the ofi_gpupipe provider. Each table is fetched from an
 * endpoint with fi_open_ops(&ep->fid, NAME, 0, (void **) &ops, NULL). Tables
 * only grow at their end: check `size` before using a later member.
 */

#ifndef FI_EXT_GPUPIPE_H
#define FI_EXT_GPUPIPE_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * For fi_writemsg(): the target need not answer. The write may then complete
 * before it has landed, nothing is ordered after it, and a failure at the
 * target shows only as an error on the counter of the target's region.
 */
#define FI_GPUPIPE_UNANSWERED (1ULL << 61)

#define FI_GPUPIPE_STATS_OPS "ofi_gpupipe_stats"

struct fi_gpupipe_ops_stats {
	size_t size;
	uint32_t version;
	/*
	 * Reads one counter by its dotted path in the stats line, such as
	 * "sent.pipeline.device_bytes" or "rails.0.bytes". Returns -FI_ENOENT
	 * if there is none of that name.
	 */
	int (*get)(struct fid_ep *ep, const char *key, uint64_t *value);
	/* Writes the stats line. Returns its full length, as snprintf does. */
	ssize_t (*json)(struct fid_ep *ep, char *buf, size_t len);
};

#define FI_GPUPIPE_FLUSH_OPS "ofi_gpupipe_flush"

struct fi_gpupipe_ops_flush {
	size_t size;
	uint32_t version;
	/* Returns once the NICs' earlier writes are visible to kernels. */
	int (*flush)(struct fid_ep *ep);
};

#define FI_GPUPIPE_LAYOUT_OPS "ofi_gpupipe_layout"

/* Where a buffer's bytes lie, counted from an origin, in the order sent. */
struct fi_gpupipe_layout;

struct fi_gpupipe_dim {
	size_t count;
	ptrdiff_t stride; /* in bytes */
};

struct fi_gpupipe_block {
	ptrdiff_t offset;
	size_t len;
};

/* Operations wait for what the default stream held when they were posted. */
#define FI_GPUPIPE_MAP_AFTER_DEFAULT_STREAM (1ULL << 0)
/* Blocks may lie in several allocations, and in both host and device memory. */
#define FI_GPUPIPE_MAP_SEPARATE (1ULL << 1)

/* Layouts and their mappings belong to the process, not to the endpoint. */
struct fi_gpupipe_ops_layout {
	size_t size;
	uint32_t version;
	/* Rows of len bytes, repeated by each dimension, outermost first. */
	int (*strided)(size_t len, const struct fi_gpupipe_dim *dims,
		       size_t count, struct fi_gpupipe_layout **layout);
	int (*list)(const struct fi_gpupipe_block *blocks, size_t count,
		    struct fi_gpupipe_layout **layout);
	int (*repeat)(const struct fi_gpupipe_layout *part, size_t count,
		      ptrdiff_t stride, struct fi_gpupipe_layout **layout);
	/* What was made or mapped from it stays valid. */
	int (*free)(struct fi_gpupipe_layout *layout);
	/*
	 * Gives a buffer of len bytes that stands for the layout at origin. Any
	 * call of the provider takes it, or a part of it. The CPU cannot.
	 */
	int (*map)(const struct fi_gpupipe_layout *layout, void *origin,
		   uint64_t flags, void **buf, size_t *len);
	/* Its operations must have ended, and its regions must be closed. */
	int (*unmap)(void *buf);
};

#define FI_GPUPIPE_STREAM_OPS "ofi_gpupipe_stream"

/* A CUDA stream that is attached to an endpoint. */
struct fi_gpupipe_stream;

enum fi_gpupipe_stream_verb {
	FI_GPUPIPE_TSEND,
	FI_GPUPIPE_TRECV,
	FI_GPUPIPE_WRITE,
};

struct fi_gpupipe_stream_op {
	enum fi_gpupipe_stream_verb verb;
	void *buf;
	size_t len;
	fi_addr_t peer;
	uint64_t tag;	 /* TSEND, TRECV */
	uint64_t ignore; /* TRECV */
	uint64_t addr;	 /* WRITE */
	uint64_t key;	 /* WRITE */
	void *context;
};

struct fi_gpupipe_ops_stream {
	size_t size;
	uint32_t version;
	/* cuda_stream is a CUstream or cudaStream_t; flags must be 0. */
	int (*attach)(struct fid_ep *ep, void *cuda_stream, uint64_t flags,
		      struct fi_gpupipe_stream **stream);
	int (*detach)(struct fi_gpupipe_stream *stream);
	ssize_t (*tsend)(struct fi_gpupipe_stream *stream, const void *buf,
			 size_t len, fi_addr_t dest, uint64_t tag,
			 void *context);
	ssize_t (*trecv)(struct fi_gpupipe_stream *stream, void *buf,
			 size_t len, fi_addr_t src, uint64_t tag,
			 uint64_t ignore, void *context);
	ssize_t (*write)(struct fi_gpupipe_stream *stream, const void *buf,
			 size_t len, fi_addr_t dest, uint64_t addr,
			 uint64_t key, void *context);
	/* Starts every operation; later work on the stream waits for all. */
	ssize_t (*group)(struct fi_gpupipe_stream *stream,
			 const struct fi_gpupipe_stream_op *ops, size_t count);
};

#define FI_GPUPIPE_COLL_OPS "ofi_gpupipe_coll"

/* A collective that is set up, and may be started any number of times. */
struct fi_gpupipe_coll;

struct fi_gpupipe_member {
	fi_addr_t addr;
	uint64_t node; /* what node() gave at that member */
};

enum fi_gpupipe_coll_kind {
	FI_GPUPIPE_BARRIER,
	FI_GPUPIPE_BROADCAST,
	FI_GPUPIPE_GATHER,
	FI_GPUPIPE_SCATTER,
	FI_GPUPIPE_ALLGATHER,
	FI_GPUPIPE_ALLTOALL,
	FI_GPUPIPE_NEIGHBORS,
	FI_GPUPIPE_REDUCE,
	FI_GPUPIPE_ALLREDUCE,
	FI_GPUPIPE_REDUCE_SCATTER,
	FI_GPUPIPE_SCAN,
	FI_GPUPIPE_EXSCAN,
};

/*
 * Beyond enum fi_datatype. The first two have libfabric 2's values. The rest
 * are C structures of a value and a location, for FI_MIN and FI_MAX.
 */
enum {
	FI_GPUPIPE_FLOAT16 = 16,
	FI_GPUPIPE_BFLOAT16,
	FI_GPUPIPE_FLOAT_INT32 = 1024,
	FI_GPUPIPE_DOUBLE_INT32,
	FI_GPUPIPE_LONG_DOUBLE_INT32,
	FI_GPUPIPE_INT16_INT32,
	FI_GPUPIPE_INT32_INT32,
	FI_GPUPIPE_INT64_INT32,
	FI_GPUPIPE_FLOAT_FLOAT,
	FI_GPUPIPE_DOUBLE_DOUBLE,
};

/* One block, or one for each member or neighbour. Lengths are in bytes. */
struct fi_gpupipe_coll_buffer {
	/* Blocks of this length lie one after another from buf. */
	void *buf;
	size_t len;
	/* If not NULL, this lists the blocks instead. */
	const struct iovec *blocks;
	/* NEIGHBORS: how many blocks there are, and each one's member. */
	size_t count;
	const uint32_t *ranks;
};

struct fi_gpupipe_coll_args {
	enum fi_gpupipe_coll_kind kind;
	struct fi_gpupipe_coll_buffer send;
	struct fi_gpupipe_coll_buffer recv;
	size_t root;
	/* Reductions: an enum fi_datatype or one of ours, and an enum fi_op. */
	int datatype;
	int op;
	uint64_t flags; /* must be 0 */
};

/* For start. The buffers are used only after the default stream's work so far.
 */
#define FI_GPUPIPE_AFTER_DEFAULT_STREAM (1ULL << 0)
/* For start. This member fails, and so does every one that depends on it. */
#define FI_GPUPIPE_FAILED (1ULL << 1)

struct fi_gpupipe_ops_coll {
	size_t size;
	uint32_t version;
	/* A value that is equal for endpoints that can map each other's memory.
	 */
	uint64_t (*node)(struct fid_ep *ep);
	/* Makes a group without communicating. End it with fi_close(). */
	int (*join)(struct fid_ep *ep, const struct fi_gpupipe_member *members,
		    size_t count, size_t rank, uint64_t id,
		    struct fid_mc **group);
	/* Every member makes a group's init calls in the same order. */
	int (*init)(struct fid_mc *group,
		    const struct fi_gpupipe_coll_args *args,
		    struct fi_gpupipe_coll **coll);
	int (*start)(struct fi_gpupipe_coll *coll, uint64_t flags,
		     void *context);
	/* Starts it when the stream gets there, and holds the stream until its
	 * end. */
	int (*enqueue)(struct fi_gpupipe_coll *coll,
		       struct fi_gpupipe_stream *stream, void *context);
	/* What has been started or enqueued goes on. */
	int (*free)(struct fi_gpupipe_coll *coll);
	/*
	 * As join. The first so many members are one part and the rest another,
	 * and a reduction gives each part the other's result.
	 */
	int (*join_parts)(struct fid_ep *ep,
			  const struct fi_gpupipe_member *members, size_t count,
			  size_t first, size_t rank, uint64_t id,
			  struct fid_mc **group);
};

#ifdef __cplusplus
}
#endif

#endif
