/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Registered memory, and the NIC's access to it. */

#ifndef STRICT_MR_H
#define STRICT_MR_H

#include "objects.h"

extern struct fi_ops_mr strict_mr_ops;

/* Checks a call's buffer and descriptor; `access` is one bit, as FI_SEND. */
int strict_mr_check(const struct strict_ep *ep,
		    const struct strict_buffer *buffer, uint64_t access,
		    bool inject);

/* Finds the memory that a peer names. Returns 0 or a positive FI_E*. */
int strict_mr_target(const struct strict_ep *ep,
		     const struct strict_header *header, uint64_t access,
		     struct strict_buffer *buffer);

bool strict_mr_on_device(const struct strict_domain *domain,
			 const struct strict_buffer *buffer);

/* Each moves `len` bytes, and returns 0 or a positive FI_E*. */
int strict_dma_read(const struct strict_domain *domain,
		    const struct strict_buffer *from, void *to, size_t len);
int strict_dma_write(const struct strict_domain *domain,
		     const struct strict_buffer *to, const void *from,
		     size_t len);

#endif
