/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* An operation as the application posts it, and how its end is reported. */

#ifndef GPUPIPE_REQUEST_OP_H
#define GPUPIPE_REQUEST_OP_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>
#include <rdma/fabric.h>
#include <rdma/fi_ext_gpupipe.h>
#include <rdma/fi_rma.h>

#include "conn/wire.h"

#define GPUPIPE_TRANSFER_CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)

#define GPUPIPE_OP_IOV_MAX 4
#define GPUPIPE_OP_INJECT_MAX 256
/* Bytes of operands in one atomic operation; compare values are extra. */
#define GPUPIPE_OP_ATOMIC_MAX 16384
#define GPUPIPE_OP_RX_MAX 64
/* A receive context past the application's. */
#define GPUPIPE_OP_RX_COLLECTIVES GPUPIPE_OP_RX_MAX

/* With the FI_* flags of an operation, and FI_GPUPIPE_UNANSWERED. */
/* Success is counted but gets no CQ entry, as for fi_inject(). */
#define GPUPIPE_OP_SILENT (1ULL << 60)
/* A send whose data is not there yet: see send/announce.h. No call takes this
 * bit. */
#define GPUPIPE_OP_ANNOUNCE FI_SOURCE
/* The buffers are host memory, so the operation makes no CUDA call. */
#define GPUPIPE_OP_HOST (1ULL << 62)
/* An inject call, which may be answered with GPUPIPE_RETRY_INJECT. */
#define GPUPIPE_OP_RETRYABLE (1ULL << 63)

/* -FI_EAGAIN for the application, but a retry needs no progress. */
#define GPUPIPE_RETRY_INJECT 1

struct gpupipe_cq;
struct gpupipe_cntr;

/* Every field of a CQ entry, whatever its format. */
struct gpupipe_result {
	void *context;
	uint64_t flags;
	size_t len;
	void *buf;
	uint64_t data;
	uint64_t tag;
	fi_addr_t source;
	size_t olen;
	/* 0, or a positive FI_E* code. */
	int err;
	/* See request/source.h; 0 unless FI_SOURCE_ERR reports the sender. */
	uint32_t stranger;
};

/* Where one direction of a context reports. Any member may be NULL. */
struct gpupipe_binding {
	struct gpupipe_cq *cq;
	/* Bound with FI_SELECTIVE_COMPLETION. */
	bool selective;
	/* FI_SEND or FI_RECV. */
	struct gpupipe_cntr *msg_cntr;
	/* FI_READ and FI_WRITE, or FI_REMOTE_READ and FI_REMOTE_WRITE. */
	struct gpupipe_cntr *read_cntr;
	struct gpupipe_cntr *write_cntr;
	/*
	 * For transmits: the FI_ORDER_* bits that the application was promised.
	 */
	uint64_t order;
	/* For receives: the application has asked for FI_SOURCE_ERR. */
	bool reports_strangers;
};

/* A list of buffers. desc may be NULL, and any of its values stale. */
struct gpupipe_iov {
	const struct iovec *iov;
	void **desc;
	size_t count;
};

struct gpupipe_atomic_args {
	/* enum gpupipe_atomic_form, fi_datatype and fi_op; already checked. */
	uint8_t form;
	uint8_t datatype;
	uint8_t op;
	struct gpupipe_iov compare;
	struct gpupipe_iov result;
};

/*
 * Says that a message is one of `count` that go to or come from different peers
 * at the same time. Receivers that differ in `index` use different socket
 * rails, and so different threads of a sender that they share. Zeroed, it says
 * nothing.
 */
struct gpupipe_lane {
	uint8_t index;
	uint8_t count;
};

/* Runs inside progress, with the domain locked. It must not post or poll. */
typedef void (*gpupipe_done_fn)(const struct gpupipe_result *result);

/* Nothing here is used after the call that takes it returns. */
struct gpupipe_op {
	enum gpupipe_verb verb;
	/* For FI_ATOMIC_READ, no buffers. */
	struct gpupipe_iov local;
	/*
	 * An index into the address vector, without receive-context bits; for
	 * a receive, FI_ADDR_UNSPEC too.
	 */
	fi_addr_t addr;
	unsigned int rx_index;
	struct gpupipe_lane lane;
	uint64_t tag;
	uint64_t ignore;
	uint64_t data;
	/* With the context's defaults already applied. */
	uint64_t flags;
	void *context;
	/* RMA and atomics; lengths in bytes, and equal to the local total. */
	const struct fi_rma_iov *remote;
	size_t remote_count;
	const struct gpupipe_atomic_args *atomic;
	/* If set, called once at the end in place of all other reporting. */
	gpupipe_done_fn done;
	/* If set, counts this operation in place of the binding's counter. */
	struct gpupipe_cntr *cntr;
};

#endif
