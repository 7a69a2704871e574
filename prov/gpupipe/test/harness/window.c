/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "harness.h"

void open_rma_pair(int mr_mode)
{
	open_pair(&(struct ft_opts){.caps = RMA_CAPS, .mr_mode = mr_mode});
}

void for_each_mr_mode(void (*scenario)(void))
{
	static const int modes[] = {0, FT_CORE_MR_MODE};

	EACH(mode, modes) {
		open_rma_pair(*mode);
		scenario();
		close_nodes();
	}
}

struct window open_window(struct ft_buf *buf, uint64_t access)
{
	struct fid_mr *mr = expose(bob, buf, access);

	return (struct window){buf, mr, ft_mr_addr(&bob->ft, buf),
			       fi_mr_key(mr)};
}

static struct op *post_rma(const struct window *window, size_t off,
			   const struct ft_buf *local, bool writing,
			   uint64_t flags)
{
	struct iovec iov = {local->ptr, local->len};
	struct fi_rma_iov remote = {window->addr + off, local->len,
				    window->key};
	struct fi_msg_rma msg = {
		.msg_iov = &iov,
		.iov_count = 1,
		.addr = addr_of(alice, bob),
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.context = new_op(),
		.data = WRITE_DATA,
	};

	POST((writing ? fi_writemsg : fi_readmsg)(alice->ep, &msg, flags));
	return msg.context;
}

struct op *post_write(const struct window *window, size_t off,
		      const struct ft_buf *from, uint64_t flags)
{
	if (!(flags & (FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE)))
		flags |= FI_DELIVERY_COMPLETE;
	return post_rma(window, off, from, true, flags);
}

struct op *post_read(const struct window *window, size_t off,
		     const struct ft_buf *into, uint64_t flags)
{
	return post_rma(window, off, into, false, flags);
}
