/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Eight threads at once, each taking whichever completions it finds. */

#include <pthread.h>
#include <stdatomic.h>
#include <rdma/fi_atomic.h>

#include "harness.h"

#define THREADS 8
#define ROUNDS 24

struct worker {
	pthread_t thread;
	uint64_t id;
	struct node *from, *to;
	fi_addr_t addr;
	struct window counter;
	atomic_int pending;
};

static void poll_both(const struct worker *worker)
{
	struct fid_cq *cqs[] = {worker->from->ft.cq, worker->to->ft.cq};
	struct fi_cq_err_entry done;

	EACH(cq, cqs) {
		while (ft_cq_poll(*cq, &done)) {
			struct worker *owner = done.op_context;

			CHECK_OK(done.err);
			CHECK_GE(--owner->pending, 0);
		}
	}
}

#define UNTIL(worker, cond)                                                    \
	for (double deadline_ = ft_deadline(); !(cond); usleep(1)) {           \
		CHECK(ft_now() < deadline_);                                   \
		poll_both(worker);                                             \
	}

static bool accepted(ssize_t ret)
{
	CHECK(!ret || ret == -FI_EAGAIN);
	return !ret;
}

static void one_round(struct worker *worker, int round)
{
	static const size_t sizes[] = {8, 5000, LARGE};
	static const uint64_t one = 1;
	const struct pairing *pair = &pairings[(round + worker->id) % 4];
	uint64_t tag = worker->id << 32 | round;
	struct ft_buf *out = filled(pair->from, sizes[round % 3], tag);
	struct ft_buf *in = blank(pair->to, out->len);
	struct fid_mr *mr = ft_mr_reg(&worker->to->ft, in, FI_RECV);
	struct fid_ep *ep = worker->from->ep;

	worker->pending = 3;
	UNTIL(worker, accepted(fi_tsend(ep, out->ptr, out->len, NULL,
					worker->addr, tag, worker)));
	UNTIL(worker, accepted(fi_trecv(worker->to->ep, in->ptr, in->len,
					fi_mr_desc(mr), FI_ADDR_UNSPEC, tag, 0,
					worker)));
	UNTIL(worker,
	      accepted(fi_atomic(ep, &one, 1, NULL, worker->addr,
				 worker->counter.addr, worker->counter.key,
				 FI_UINT64, FI_SUM, worker)));
	UNTIL(worker, !worker->pending);
	CHECK(ft_buf_check(in, in->len, tag));
	CHECK_OK(fi_close(&mr->fid));
	release(out);
	release(in);
}

static void *work(void *worker)
{
	for (int round = 0; round < ROUNDS; round++)
		one_round(worker, round);
	return NULL;
}

/* Workers share endpoints in groups of `sharing`. */
static void run_workers(struct ft_opts opts, int sharing)
{
	static const uint64_t zero;
	struct worker workers[THREADS];
	struct window counter;
	uint64_t sum;

	opts.caps = RMA_CAPS;
	for (int i = 0; i < THREADS; i++) {
		if (i % sharing == 0) {
			open_pair(&opts);
			counter =
				open_window(blank(FT_DEVICE, 8), REMOTE_ACCESS);
			ft_buf_write(counter.buf, 0, &zero, 8);
		}
		workers[i] = (struct worker){
			.id = i, alice, bob, addr_of(alice, bob), counter};
	}
	EACH(worker, workers)
		CHECK_OK(pthread_create(&worker->thread, NULL, work, worker));
	EACH(worker, workers)
		CHECK_OK(pthread_join(worker->thread, NULL));
	settle();
	EACH(worker, workers) {
		ft_buf_read(worker->counter.buf, 0, &sum, 8);
		CHECK_EQ(sum, sharing * ROUNDS);
		CHECK_EQ(total_messages(tally_received(worker->to)),
			 2 * sharing * ROUNDS);
	}
}

TEST(threads, on_one_endpoint)
{
	run_workers((struct ft_opts){.threading = FI_THREAD_SAFE}, THREADS);
}

TEST(threads, on_one_endpoint_with_a_progress_thread_on_one_host)
{
	allow_same_node();
	run_workers((struct ft_opts){.threading = FI_THREAD_SAFE,
				     .progress = FI_PROGRESS_AUTO},
		    THREADS);
}

/* With no domain locks, only what the whole process shares is guarded. */
TEST(threads, each_in_its_own_domain)
{
	allow_same_node();
	run_workers((struct ft_opts){.threading = FI_THREAD_DOMAIN}, 1);
}
