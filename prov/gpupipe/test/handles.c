/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Aliases, options, and the ways in which MPIs share our objects. */

#include "harness.h"

#define WINDOWS 50

/* Options of libfabric 1.18 and later. */
#define OPT_CUDA_API_PERMITTED 10
#define OPT_INJECT_TAGGED_SIZE 17

TEST(handles, an_alias_has_flags_of_its_own)
{
	struct ft_buf *in = blank(FT_HOST, SMALL);
	struct node loud;
	struct op *quiet;

	alice = open_node(
		&(struct ft_opts){.bind_flags = FI_SELECTIVE_COMPLETION});
	bob = open_node(NULL);
	addr_of(alice, bob);
	loud = *alice;
	CHECK_OK(fi_ep_alias(alice->ep, &loud.ep, FI_TRANSMIT | FI_COMPLETION));
	loud.ft.ep = loud.ep;

	quiet = post_tsend(alice, bob, filled(FT_HOST, SMALL, 1), 1);
	EXPECT_DONE(post_tsend(&loud, bob, filled(FT_HOST, SMALL, 2), 1));
	for (int seed = 1; seed <= 2; seed++) {
		EXPECT_DONE(post_trecv(bob, alice, in, 1));
		CHECK(ft_buf_check(in, SMALL, seed));
	}
	EXPECT_PENDING(quiet);
	CHECK_EQ(fi_close(&alice->ep->fid), -FI_EBUSY);
	CHECK_OK(fi_close(&loud.ep->fid));
}

TEST(handles, options_tell_the_truth)
{
	struct fid *ep = &open_node(NULL)->ep->fid;
	int p2p = FI_HMEM_P2P_REQUIRED;
	size_t size, len = sizeof(size);
	bool permitted = false;

	CHECK_EQ(fi_setopt(ep, FI_OPT_ENDPOINT, OPT_CUDA_API_PERMITTED,
			   &permitted, sizeof(permitted)),
		 -FI_EOPNOTSUPP);
	CHECK_EQ(fi_setopt(ep, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &p2p,
			   sizeof(p2p)),
		 -FI_EOPNOTSUPP);
	CHECK_OK(fi_getopt(ep, FI_OPT_ENDPOINT, OPT_INJECT_TAGGED_SIZE, &size,
			   &len));
	CHECK_EQ(size, 256);
}

/* Open MPI's second component asks with the first one's handles. */
TEST(handles, an_open_domain_comes_back_only_if_it_fits)
{
	struct ft_opts opts = {.caps = RMA_CAPS, .mr_mode = FT_CORE_MR_MODE};
	struct fi_info *hints = ft_hints(&opts), *info;

	alice = open_node(NULL);
	hints->fabric_attr->fabric = alice->ft.fabric;
	hints->domain_attr->domain = alice->ft.domain;
	CHECK_OK(ft_getinfo(hints, &info));
	CHECK(info->fabric_attr->fabric == alice->ft.fabric);
	CHECK(info->domain_attr->domain == alice->ft.domain);
	CHECK_EQ(info->domain_attr->mr_mode, 0);
	fi_freeinfo(info);

	hints->domain_attr->threading = FI_THREAD_SAFE;
	CHECK_OK(ft_getinfo(hints, &info));
	CHECK(!info->domain_attr->domain);
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

struct window_ep {
	struct fid_ep *ep;
	struct fid_cntr *cntr;
};

/* As MPICH opens one for each window. */
static struct window_ep open_window_ep(struct fid_stx *stx)
{
	struct fi_info *info = alice->ft.info;
	struct fi_cntr_attr attr = {0};
	struct window_ep out;

	info->caps = FI_RMA | FI_ATOMIC;
	info->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
	info->ep_attr->rx_ctx_cnt = 0;
	info->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	CHECK_OK(fi_cntr_open(alice->ft.domain, &attr, &out.cntr, NULL));
	CHECK_OK(fi_endpoint(alice->ft.domain, info, &out.ep, NULL));
	CHECK_OK(fi_ep_bind(out.ep, &stx->fid, 0));
	CHECK_OK(fi_ep_bind(out.ep, &out.cntr->fid, FI_READ | FI_WRITE));
	CHECK_OK(fi_ep_bind(out.ep, &alice->ft.av->fid, 0));
	CHECK_OK(fi_enable(out.ep));
	return out;
}

TEST(handles, windows_share_a_transport_and_count_apart)
{
	struct ft_buf *out = blank(FT_HOST, SMALL);
	struct window_ep eps[WINDOWS];
	struct window window;
	struct fid_stx *stx;

	open_rma_pair(0);
	window = open_window(blank(FT_DEVICE, SMALL), REMOTE_ACCESS);
	CHECK_OK(fi_stx_context(alice->ft.domain, NULL, &stx, NULL));
	own(alice, &stx->fid);
	EACH(each, eps)
		*each = open_window_ep(stx);

	for (int i = 0; i < WINDOWS; i++) {
		ft_buf_fill(out, i);
		CHECK_EQ(fi_cntr_read(eps[i].cntr), 0);
		POST(fi_inject_write(eps[i].ep, out->ptr, SMALL,
				     addr_of(alice, bob), window.addr,
				     window.key));
		AWAIT(fi_cntr_read(eps[i].cntr) == 1);
		CHECK(ft_buf_check(window.buf, SMALL, i));
		CHECK_EQ(ft_stat(eps[i].ep, "sent.eager.messages"), i + 1);
		CHECK_OK(fi_close(&eps[i].ep->fid));
		CHECK_OK(fi_close(&eps[i].cntr->fid));
	}
}

TEST(handles, a_waiting_trigger_cancels_and_a_failing_one_reports)
{
	struct fi_cntr_attr attr = {0};
	struct op *ops[2];
	struct fid_cntr *cntr;
	fi_addr_t addr;

	open_pair(NULL);
	CHECK_OK(fi_cntr_open(alice->ft.domain, &attr, &cntr, NULL));
	EACH(op, ops) {
		*op = new_op();
		(*op)->trigger.trigger.threshold =
			(struct fi_trigger_threshold){cntr, 1};
		SEND(alice, bob, .flags = FI_TRIGGER, .op = *op);
	}
	CHECK_EQ(fi_close(&cntr->fid), -FI_EBUSY);
	CHECK_OK(fi_cancel(&alice->ep->fid, ops[0]));
	EXPECT_END(ops[0], FI_ECANCELED);

	addr = addr_of(alice, bob);
	CHECK_OK(fi_av_remove(alice->ft.av, &addr, 1, 0));
	CHECK_OK(fi_cntr_add(cntr, 1));
	EXPECT_END(ops[1], FI_EINVAL);
	CHECK_OK(fi_close(&cntr->fid));
}
