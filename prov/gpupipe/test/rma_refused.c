/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* One-sided operations that the target must refuse, changing no byte. */

#include <rdma/fi_atomic.h>

#include "harness.h"

static struct op *post_add(const struct window *window, size_t off)
{
	static const uint8_t ones[2] = {1, 1};
	struct op *op = new_op();

	POST(fi_atomic(alice->ep, ones, 2, NULL, addr_of(alice, bob),
		       window->addr + off, window->key, FI_UINT8, FI_SUM, op));
	return op;
}

/* Host-to-host RMA goes straight to verbs, where a mistake ends a connection.
 */
static bool nic_refuses;

static void expect_failure(struct op *op, const struct window *window,
			   const struct ft_buf *local)
{
	EXPECT_END(op, ANY_ERROR);
	if (!nic_refuses || window->buf->kind != FT_HOST ||
	    local->kind != FT_HOST)
		return;
	close_node(alice);
	alice = open_node(&(struct ft_opts){.caps = RMA_CAPS,
					    .mr_mode = FT_CORE_MR_MODE});
}

/* Tries each kind of operation that `denied` names. */
static void expect_refused(const struct window *window, size_t off,
			   uint64_t denied)
{
	EACH(kind, host_and_device) {
		struct ft_buf *buf = blank(*kind, window->buf->len);

		if (denied & FI_REMOTE_READ)
			expect_failure(post_read(window, off, buf, 0), window,
				       buf);
		CHECK(ft_buf_check(buf, 0, 0));
		if (denied & FI_REMOTE_WRITE)
			expect_failure(post_write(window, off, buf,
						  FI_TRANSMIT_COMPLETE),
				       window, buf);
		release(buf);
	}
	if (denied & FI_REMOTE_WRITE)
		EXPECT_END(post_add(window, off + window->buf->len - 2),
			   ANY_ERROR);
	settle();
	CHECK(ft_buf_check(window->buf, window->buf->len, 1));
	CHECK_EQ(bob->unasked->count, 0);
	TRANSFER(alice, bob, FT_HOST, FT_HOST, SMALL);
}

static void for_each_window(void (*attempt)(struct ft_buf *buf))
{
	EACH(kind, host_and_device)
		EACH(len, small_and_large)
			attempt(filled(*kind, *len, 1));
}

static void wrong_key(struct ft_buf *buf)
{
	struct window window = open_window(buf, REMOTE_ACCESS);

	window.key += 1000;
	expect_refused(&window, 0, REMOTE_ACCESS);
}

static void outside(struct ft_buf *buf)
{
	struct window window = open_window(buf, REMOTE_ACCESS);

	expect_refused(&window, 1, REMOTE_ACCESS);
	expect_refused(&window, -buf->len, REMOTE_ACCESS);
}

static void closed(struct ft_buf *buf)
{
	struct fid_mr *mr = ft_mr_reg(&bob->ft, buf, REMOTE_ACCESS);
	struct window window = {buf, mr, ft_mr_addr(&bob->ft, buf),
				fi_mr_key(mr)};

	EXPECT_DONE(post_read(&window, 0, blank(FT_HOST, buf->len), 0));
	CHECK_OK(fi_close(&mr->fid));
	expect_refused(&window, 0, REMOTE_ACCESS);
}

static void not_granted(struct ft_buf *buf)
{
	struct window window = open_window(buf, FI_REMOTE_READ);

	expect_refused(&window, 0, FI_REMOTE_WRITE);
	window = open_window(buf, FI_REMOTE_WRITE);
	expect_refused(&window, 0, FI_REMOTE_READ);
	window = open_window(buf, FI_SEND | FI_RECV | FI_READ | FI_WRITE);
	expect_refused(&window, 0, REMOTE_ACCESS);
}

static void every_mistake(void)
{
	for_each_window(wrong_key);
	for_each_window(outside);
	for_each_window(closed);
	for_each_window(not_granted);
}

TEST(rma_refused, with_the_consumers_keys)
{
	open_rma_pair(0);
	every_mistake();
}

TEST(rma_refused, with_provider_keys)
{
	nic_refuses = strstr(ft_provider(), "verbs");
	open_rma_pair(FT_CORE_MR_MODE);
	every_mistake();
}

TEST(rma_refused, on_one_host)
{
	allow_same_node();
	open_rma_pair(FT_CORE_MR_MODE);
	introduce(alice, bob);
	every_mistake();
}

TEST(rma_refused, one_bad_piece_spoils_the_whole_write)
{
	struct ft_buf *out = filled(FT_HOST, 16, 2);
	struct iovec iov = {out->ptr, 16};
	struct fi_rma_iov remote[2];
	struct window window;
	struct fi_msg_rma msg = {&iov, NULL, 1, 0, remote, 2, new_op()};

	open_rma_pair(0);
	window = open_window(blank(FT_DEVICE, 16), REMOTE_ACCESS);
	remote[0] = (struct fi_rma_iov){0, 8, window.key};
	remote[1] = (struct fi_rma_iov){9, 8, window.key};
	msg.addr = addr_of(alice, bob);
	POST(fi_writemsg(alice->ep, &msg, 0));
	EXPECT_END(msg.context, ANY_ERROR);
	CHECK(ft_buf_check(window.buf, 0, 0));
}

/* The consumer may free the memory as soon as the region has closed. */
TEST(rma_refused, a_region_that_closes_under_a_write_is_left_alone)
{
	ft_setting("CHUNK_SIZE", "64K");
	alice = open_node(&(struct ft_opts){.caps = RMA_CAPS,
					    .progress = FI_PROGRESS_AUTO});
	bob = open_node(&(struct ft_opts){.caps = RMA_CAPS});
	introduce(alice, bob);
	EACH(pair, pairings) {
		struct ft_buf *buf = blank(pair->to, 8 * FT_MIB);
		struct fid_mr *mr = ft_mr_reg(&bob->ft, buf, REMOTE_ACCESS);
		struct window window = {buf, mr, 0, fi_mr_key(mr)};
		struct op *op = post_write(&window, 0,
					   filled(pair->from, buf->len, 1), 0);

		describe("%s to %s", ft_mem_name(pair->from),
			 ft_mem_name(pair->to));
		for (int polls = 0; polls < 4; polls++)
			progress();
		CHECK_OK(fi_close(&mr->fid));
		ft_buf_blank(buf);
		AWAIT(op->count);
		settle();
		CHECK(ft_buf_check(buf, 0, 0));
	}
}

TEST(rma_refused, a_key_that_is_reused_names_the_new_region)
{
	struct ft_buf *out = filled(FT_HOST, LARGE, 1);

	open_rma_pair(0);
	for (int round = 0; round < 6; round++) {
		struct window window = {
			blank(host_and_device[round % 2], LARGE), .key = 5};

		CHECK_OK(fi_mr_reg(bob->ft.domain, window.buf->ptr, LARGE,
				   FI_REMOTE_WRITE, 0, window.key, 0,
				   &window.mr, NULL));
		EXPECT_DONE(post_write(&window, 0, out, 0));
		CHECK(ft_buf_check(window.buf, LARGE, 1));
		CHECK_OK(fi_close(&window.mr->fid));
		release(window.buf);
	}
}
