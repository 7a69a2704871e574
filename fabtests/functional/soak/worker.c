/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* One process of the soak: random sends, reads and receives, all checked. */

#include <malloc.h>
#include <unistd.h>

#include "board.h"

#define SLOTS 6
#define MAX_LEN FT_MIB
#define WINDOW_KEY 1
#define CALM_TAG (1ULL << 63)
#define LOST_AFTER_SECONDS 120
#define ALL_SEATS ((1U << WORKERS) - 1)

enum job {
	SENDING,
	READING,
	RECEIVING
};

struct slot {
	struct ft_buf buf;
	enum job job;
	bool posted;
	bool after_storm;
	bool calm;
	int peer;
	size_t len;
	size_t offset;
	double started;
};

struct worker {
	struct board *board;
	struct seat *seat;
	struct ft_ep ep;
	uint64_t random;
	fi_addr_t addrs[WORKERS];
	unsigned int tenancies[WORKERS];
	/* Seats whose latest operation began after the storm, and passed. */
	unsigned int recovered;
	struct slot transmits[SLOTS], receives[SLOTS];
};

static size_t below(struct worker *worker, size_t limit)
{
	return ft_random(&worker->random) % limit;
}

/* Now and then a buffer is replaced, so that addresses recur. */
static void prepare(struct worker *worker, struct slot *slot)
{
	if (slot->buf.ptr && below(worker, 50))
		return;
	ft_buf_free(&slot->buf);
	ft_buf_alloc(&slot->buf, below(worker, FT_MEM_KINDS), MAX_LEN);
}

/* Returns false while the seat is empty. */
static bool follow_tenant(struct worker *worker, int peer)
{
	const struct seat *seat = &worker->board->seats[peer];
	unsigned int tenancy = seat->tenancy;
	struct ft_name name = seat->name;

	if (tenancy % 2 == 0 || tenancy != seat->tenancy)
		return false;
	if (tenancy == worker->tenancies[peer])
		return true;
	if (worker->tenancies[peer])
		FT_CHECK(fi_av_remove(worker->ep.av, &worker->addrs[peer], 1,
				      0));
	worker->addrs[peer] = ft_ep_insert(&worker->ep, &name);
	worker->tenancies[peer] = tenancy;
	return true;
}

/* A message's tag is its seed, and its CQ data its length. */
static ssize_t post_send(struct worker *worker, struct slot *slot)
{
	uint64_t tag = below(worker, CALM_TAG) | (slot->calm ? CALM_TAG : 0);

	ft_buf_fill_at(&slot->buf, 0, slot->len, tag, 0);
	return fi_tsenddata(worker->ep.ep, slot->buf.ptr, slot->len, NULL,
			    slot->len, worker->addrs[slot->peer], tag, slot);
}

static ssize_t post_read(struct worker *worker, struct slot *slot)
{
	slot->offset = below(worker, MAX_LEN - slot->len + 1);
	return fi_read(worker->ep.ep, slot->buf.ptr, slot->len, NULL,
		       worker->addrs[slot->peer], slot->offset, WINDOW_KEY,
		       slot);
}

static void count_error(struct worker *worker, struct slot *slot, int error)
{
	if (slot->calm)
		FT_DIE("an operation with worker %d failed in the calm: %s",
		       slot->peer, fi_strerror(error));
	if (slot->job != RECEIVING)
		worker->recovered &= ~(1U << slot->peer);
	worker->seat->errors++;
}

static void start_transmit(struct worker *worker, struct slot *slot,
			   enum phase phase)
{
	ssize_t ret;

	slot->peer = below(worker, WORKERS);
	if (!follow_tenant(worker, slot->peer))
		return;
	prepare(worker, slot);
	slot->job = below(worker, 4) ? SENDING : READING;
	slot->len = below(worker, (size_t) 2 << below(worker, 20));
	slot->after_storm = phase != STORM;
	slot->calm = phase == CALM;
	slot->started = ft_now();
	ret = slot->job == SENDING ? post_send(worker, slot)
				   : post_read(worker, slot);
	slot->posted = !ret;
	if (ret && ret != -FI_EAGAIN)
		count_error(worker, slot, -ret);
}

static void start_receive(struct worker *worker, struct slot *slot)
{
	prepare(worker, slot);
	slot->job = RECEIVING;
	FT_CHECK(fi_trecv(worker->ep.ep, slot->buf.ptr, MAX_LEN, NULL,
			  FI_ADDR_UNSPEC, 0, ~0ULL, slot));
	slot->posted = true;
}

static bool data_is_right(const struct slot *slot,
			  const struct fi_cq_err_entry *done)
{
	if (slot->job == RECEIVING)
		return done->len == done->data &&
		       ft_buf_check_at(&slot->buf, 0, done->len, done->tag, 0);
	return slot->job == SENDING ||
	       ft_buf_check_at(&slot->buf, 0, slot->len, slot->peer,
			       slot->offset);
}

static void finish(struct worker *worker, const struct fi_cq_err_entry *done)
{
	struct slot *slot = done->op_context;
	struct seat *seat = worker->seat;

	if (!slot || !slot->posted)
		FT_DIE("a completion came for no operation");
	slot->posted = false;
	if (!ft_buf_check_guards(&slot->buf) ||
	    (!done->err && !data_is_right(slot, done)))
		FT_DIE("wrong data in job %d, of %zu bytes", slot->job,
		       slot->job == RECEIVING ? done->len : slot->len);
	if (done->err) {
		if (worker->board->phase != STOP)
			count_error(worker, slot, done->err);
		return;
	}

	seat->operations++;
	seat->bytes += slot->job == RECEIVING ? 0 : slot->len;
	seat->calm_sent += slot->job == SENDING && slot->calm;
	seat->calm_received += slot->job == RECEIVING && done->tag & CALM_TAG;
	if (slot->job == READING && slot->after_storm)
		worker->recovered |= 1U << slot->peer;
}

static bool take_completions(struct worker *worker)
{
	struct fi_cq_err_entry done;
	bool any = false;

	for (; ft_cq_poll(worker->ep.cq, &done); any = true)
		finish(worker, &done);
	return any;
}

/* Returns how many are still under way. */
static int tend_transmits(struct worker *worker, enum phase phase)
{
	int busy = 0;

	for (int i = 0; i < SLOTS; i++) {
		struct slot *slot = &worker->transmits[i];

		if (!slot->posted && phase < DRAIN)
			start_transmit(worker, slot, phase);
		if (slot->posted &&
		    ft_now() > slot->started + LOST_AFTER_SECONDS)
			FT_DIE("job %d of %zu bytes with worker %d never ended",
			       slot->job, slot->len, slot->peer);
		busy += slot->posted;
	}
	return busy;
}

static void run(struct worker *worker)
{
	enum phase phase;

	for (unsigned int turn = 0; (phase = worker->board->phase) != STOP;
	     turn++) {
		int busy = tend_transmits(worker, phase);

		for (int i = 0; i < SLOTS; i++)
			if (!worker->receives[i].posted)
				start_receive(worker, &worker->receives[i]);
		if (!take_completions(worker))
			usleep(500);
		if ((phase == RECOVERY && worker->recovered == ALL_SEATS) ||
		    (phase == DRAIN && !busy))
			worker->seat->reached = phase;
		if (turn % 256 == 0) {
			struct mallinfo2 heap = mallinfo2();

			worker->seat->heap_bytes = heap.uordblks + heap.hblkhd;
		}
	}
}

/* A receive that a dead peer left hanging is matched, so it would not end. */
static void cancel_receives(struct worker *worker)
{
	double deadline = ft_now() + LOST_AFTER_SECONDS;

	for (int i = 0; i < SLOTS; i++) {
		struct slot *slot = &worker->receives[i];

		fi_cancel(&worker->ep.ep->fid, slot);
		while (slot->posted) {
			if (ft_now() > deadline)
				FT_DIE("a receive never ended");
			if (!take_completions(worker))
				usleep(500);
		}
	}
}

void work(struct board *board, int index, uint64_t seed)
{
	struct ft_opts opts = {.caps = FI_TAGGED | FI_RMA};
	struct worker worker = {
		.board = board, .seat = &board->seats[index], .random = seed};
	struct ft_buf window;
	struct fid_mr *mr;

	FT_CHECK(ft_ep_open(&worker.ep, &opts));
	ft_buf_alloc(&window, index % 3 ? FT_DEVICE : FT_HOST, MAX_LEN);
	ft_buf_fill(&window, index);
	FT_CHECK(fi_mr_reg(worker.ep.domain, window.ptr, MAX_LEN,
			   FI_REMOTE_READ, 0, WINDOW_KEY, 0, &mr, NULL));
	worker.seat->name = ft_ep_name(&worker.ep);
	worker.seat->tenancy++;

	run(&worker);
	cancel_receives(&worker);
	FT_CHECK(fi_close(&mr->fid));
	FT_CHECK(ft_ep_close(&worker.ep));
	if (!ft_buf_check(&window, MAX_LEN, index))
		FT_DIE("a read-only window has changed");
}
