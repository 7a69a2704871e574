/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* A profile's terms, as adjusted by the FI_STRICT_* variables. */

#ifndef STRICT_TERMS_H
#define STRICT_TERMS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STRICT_NAME "strict"

enum {
	STRICT_HMEM_OFFERED = 1,
	STRICT_HMEM_PEER = 2,
	STRICT_HMEM_DMABUF = 4,
};

struct strict_terms {
	int mr_mode;
	uint64_t mode;
	uint64_t msg_order;
	unsigned int hmem;
	bool rma;
	bool write_data;    /* writes may carry remote CQ data */
	bool acks_delivery; /* sends honour FI_DELIVERY_COMPLETE */
	bool wide_keys;	    /* provider keys use the top bit */
	size_t tag_bits;
	size_t cq_data_size;
	size_t inject_size;
	size_t max_msg_size;
	size_t queue_size;
	size_t cq_size;
	size_t memlock;
	size_t device_limit; /* bytes of device memory registered at once */

	size_t domains;
	size_t broken_domain;
	size_t slow_domain;

	size_t seed;
	size_t reorder; /* an arrival waits for up to this many polls */
	size_t again_percent;
};

/* Returns -FI_EINVAL, having said why, if a variable is malformed. */
int strict_terms_read(struct strict_terms *terms);

#endif
