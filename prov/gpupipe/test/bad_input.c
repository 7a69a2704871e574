/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Wrong arguments, flags, settings and orders of calls. */

#include "harness.h"

#define NO_SUCH_ADDRESS 12345

static char data[8];

/* Nothing that was refused has left a trace. */
static void expect_unharmed(void)
{
	EXPECT_PENDING(alice->unasked);
	EXPECT_END(RECV(bob, .ignore = ~0ULL, .flags = FI_PEEK), FI_ENOMSG);
	TRANSFER(alice, bob, FT_HOST, FT_HOST, LARGE);
}

TEST(bad_input, a_send_to_nobody_is_refused_and_logged_once)
{
	size_t lines;

	capture_log("warn");
	open_pair(NULL);
	lines = log_lines("");
	for (int i = 0; i < 3; i++)
		CHECK_EQ(fi_tsend(alice->ep, data, 8, NULL, NO_SUCH_ADDRESS, 1,
				  NULL),
			 -FI_EINVAL);
	CHECK_EQ(log_lines("") - lines, 1);

	CHECK_EQ(fi_send(alice->ep, data, 8, NULL, FI_ADDR_UNSPEC, NULL),
		 -FI_EINVAL);
	CHECK_EQ(fi_tinject(alice->ep, data, 8, NO_SUCH_ADDRESS, 1),
		 -FI_EINVAL);
	CHECK_EQ(
		fi_trecv(alice->ep, data, 8, NULL, NO_SUCH_ADDRESS, 1, 0, NULL),
		-FI_EINVAL);
	expect_unharmed();
}

TEST(bad_input, buffers_that_cannot_be)
{
	struct iovec many[64] = {0};
	struct iovec wrapping[2] = {{data, SIZE_MAX}, {data, 2}};
	fi_addr_t to;

	open_pair(NULL);
	to = addr_of(alice, bob);
	CHECK_EQ(fi_tsend(alice->ep, NULL, 8, NULL, to, 1, NULL), -FI_EINVAL);
	CHECK_EQ(fi_trecv(alice->ep, NULL, 8, NULL, to, 1, 0, NULL),
		 -FI_EINVAL);
	CHECK_EQ(fi_tsendv(alice->ep, NULL, NULL, 1, to, 1, NULL), -FI_EINVAL);
	CHECK_EQ(fi_tsendv(alice->ep, many, NULL, FT_COUNT(many), to, 1, NULL),
		 -FI_EINVAL);
	CHECK_EQ(fi_recvv(alice->ep, many, NULL, FT_COUNT(many), to, NULL),
		 -FI_EINVAL);
	CHECK_EQ(fi_tsendv(alice->ep, wrapping, NULL, 2, to, 1, NULL),
		 -FI_EMSGSIZE);
	CHECK_EQ(fi_tsend(alice->ep, data,
			  alice->ft.info->ep_attr->max_msg_size + 1, NULL, to,
			  1, NULL),
		 -FI_EMSGSIZE);
	expect_unharmed();
}

TEST(bad_input, flags_that_make_no_sense)
{
	struct iovec iov[2] = {{data, 4}, {data + 4, 4}};
	struct fi_msg_tagged tagged = {.msg_iov = iov, .iov_count = 1};
	struct fi_msg plain = {.msg_iov = iov, .iov_count = 2};

	open_pair(NULL);
	tagged.addr = plain.addr = addr_of(alice, bob);
	CHECK_EQ(fi_tsendmsg(alice->ep, &tagged, FI_PEEK), -FI_EBADFLAGS);
	CHECK_EQ(fi_sendmsg(alice->ep, &plain, FI_MULTI_RECV), -FI_EBADFLAGS);
	CHECK_EQ(fi_trecvmsg(alice->ep, &tagged, FI_DISCARD), -FI_EBADFLAGS);
	CHECK_EQ(fi_recvmsg(alice->ep, &plain, FI_MULTI_RECV), -FI_EINVAL);

	/* A claim needs a context, and one that a peek has filled. */
	CHECK_EQ(fi_trecvmsg(alice->ep, &tagged, FI_PEEK | FI_CLAIM),
		 -FI_EINVAL);
	tagged.context = new_op();
	CHECK_EQ(fi_trecvmsg(alice->ep, &tagged, FI_CLAIM), -FI_EINVAL);
	expect_unharmed();
}

TEST(bad_input, an_endpoint_that_is_not_ready)
{
	struct fid_ep *unbound;

	alice = open_node(&(struct ft_opts){.disabled = true});
	bob = open_node(NULL);
	CHECK_EQ(fi_tsend(alice->ep, data, 8, NULL, addr_of(alice, bob), 1,
			  NULL),
		 -FI_EOPBADSTATE);
	CHECK_OK(fi_enable(alice->ep));

	CHECK_OK(fi_endpoint(alice->ft.domain, alice->ft.info, &unbound, NULL));
	CHECK(fi_enable(unbound) < 0);
	CHECK(fi_ep_bind(unbound, &bob->ft.cq->fid, FI_RECV) < 0);
	CHECK_EQ(fi_ep_bind(unbound, &alice->ft.domain->fid, 0), -FI_EINVAL);
	CHECK_OK(fi_close(&unbound->fid));
	expect_unharmed();
}

TEST(bad_input, an_object_in_use_does_not_close)
{
	open_pair(NULL);
	CHECK_EQ(fi_close(&alice->ft.cq->fid), -FI_EBUSY);
	CHECK_EQ(fi_close(&alice->ft.av->fid), -FI_EBUSY);
	CHECK_EQ(fi_close(&alice->ft.domain->fid), -FI_EBUSY);
	CHECK_EQ(fi_close(&alice->ft.fabric->fid), -FI_EBUSY);
	expect_unharmed();
}

TEST(bad_input, options_names_and_extensions)
{
	size_t len = 1;
	void *ops;

	open_pair(NULL);
	CHECK_EQ(fi_getname(&alice->ep->fid, data, &len), -FI_ETOOSMALL);
	CHECK_GE(len, 2);
	CHECK_EQ(fi_setopt(&alice->ep->fid, FI_OPT_ENDPOINT, 9999, data, 8),
		 -FI_ENOPROTOOPT);
	CHECK_EQ(fi_setopt(&alice->ep->fid, FI_OPT_ENDPOINT,
			   FI_OPT_MIN_MULTI_RECV, data, 1),
		 -FI_EINVAL);
	CHECK_EQ(fi_open_ops(&alice->ep->fid, "no_such_ops", 0, &ops, NULL),
		 -FI_ENOSYS);
	expect_unharmed();
}

TEST(bad_input, a_bad_setting_is_named)
{
	static const char *const settings[][2] = {
		{"PROTOCOL", "fastest"},
		{"EAGER_SIZE", "-1"},
		{"CHUNK_SIZE", "big"},
		{"PIN_MULTI_RECV", "maybe"},
	};
	struct ft_ep ep;

	capture_log("warn");
	EACH(setting, settings) {
		describe("%s", (*setting)[0]);
		ft_setting((*setting)[0], (*setting)[1]);
		CHECK_EQ(ft_ep_open(&ep, NULL), -FI_EINVAL);
		CHECK_EQ(log_lines((*setting)[0]), 1);
		ft_setting((*setting)[0], NULL);
	}
}

TEST(bad_input, a_failed_copy_ends_only_its_own_operation)
{
	const struct simgpu_control *sim = need_simulator();

	open_pair(NULL);
	TRANSFER(alice, bob, FT_DEVICE, FT_DEVICE, LARGE);
	EACH(len, small_and_large) {
		struct ft_buf *in = blank(FT_MANAGED, *len);
		struct op *send =
			post_tsend(alice, bob, filled(FT_HOST, *len, 1), 1);
		struct op *recv;

		await_unexpected(bob, 1);
		recv = post_trecv(bob, NULL, in, 2);
		sim->fail(NULL, 1, CUDA_ERROR_LAUNCH_FAILED, SIMGPU_FOREVER);
		post_tsend(alice, bob, filled(FT_HOST, *len, 1), 2);
		EXPECT_END(recv, ANY_ERROR);
		CHECK_GE(sim->stop_failing(), 1);

		EXPECT_DONE(post_trecv(bob, NULL, in, 1));
		EXPECT_DONE(send);
		CHECK(ft_buf_check(in, *len, 1));
	}
}
