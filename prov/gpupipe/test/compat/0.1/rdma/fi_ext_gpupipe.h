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
#include <rdma/fabric.h>
#include <rdma/fi_endpoint.h>

#ifdef __cplusplus
extern "C" {
#endif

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

#ifdef __cplusplus
}
#endif

#endif
