/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Random traffic into one receiver, against a plain model of matching. */

#include "harness.h"

#define SENDERS 3
#define STEPS 400
#define FENCE_TAG 0xfe00

/* A message or a receive. */
struct item {
	int sender; /* of a receive: -1 is anyone */
	bool untagged;
	uint64_t tag;
	uint64_t ignore;
	struct scatter data;
	struct op *op;
	struct item *partner;
	bool cancelled;
};

struct model {
	uint64_t random;
	struct node *senders[SENDERS];
	/* The one sender whose messages may not all have arrived, or -1. */
	int in_flight;
	struct item messages[STEPS], receives[2 * STEPS];
	size_t message_count, receive_count;
};

static size_t below(struct model *model, size_t limit)
{
	return ft_random(&model->random) % limit;
}

static struct scatter random_data(struct model *model, size_t len)
{
	size_t pieces = below(model, 4) ? 1 : 1 + below(model, SCATTER_MAX);

	return scatter_new(len, pieces, below(model, 16), &model->random);
}

static size_t random_len(struct model *model)
{
	return below(model, (size_t) 2 << below(model, 19));
}

static bool fits(const struct item *receive, const struct item *message)
{
	if (receive->partner || receive->cancelled || message->partner ||
	    receive->untagged != message->untagged)
		return false;
	if (receive->sender >= 0 && receive->sender != message->sender)
		return false;
	return receive->untagged ||
	       !((receive->tag ^ message->tag) & ~receive->ignore);
}

static void pair_if_fitting(struct item *receive, struct item *message)
{
	if (fits(receive, message)) {
		receive->partner = message;
		message->partner = receive;
	}
}

/* Arrivals from two senders have no order, so one waits for the other. */
static void await_arrivals(struct model *model)
{
	struct node *sender;

	if (model->in_flight < 0)
		return;
	sender = model->senders[model->in_flight];
	POST(fi_tinject(sender->ep, NULL, 0, addr_of(sender, bob), FENCE_TAG));
	EXPECT_DONE(RECV(bob, sender, .tag = FENCE_TAG));
	model->in_flight = -1;
}

static void random_send(struct model *model)
{
	struct item *message = &model->messages[model->message_count];
	struct scatter *data = &message->data;
	struct node *sender;

	message->sender = below(model, SENDERS);
	message->untagged = !below(model, 4);
	message->tag = below(model, 8);
	message->op = new_op();
	*data = random_data(model, random_len(model));
	scatter_fill(data, model->message_count++);

	if (model->in_flight != message->sender)
		await_arrivals(model);
	model->in_flight = message->sender;
	sender = model->senders[message->sender];
	if (message->untagged)
		POST(fi_sendv(sender->ep, data->iov, NULL, data->count,
			      addr_of(sender, bob), message->op));
	else
		POST(fi_tsendv(sender->ep, data->iov, NULL, data->count,
			       addr_of(sender, bob), message->tag,
			       message->op));
	for (size_t i = 0; i < model->receive_count; i++)
		pair_if_fitting(&model->receives[i], message);
}

static void post_receive(struct model *model, struct item wanted)
{
	struct item *receive = &model->receives[model->receive_count++];
	struct scatter *data = &receive->data;
	fi_addr_t from = FI_ADDR_UNSPEC;

	*receive = wanted;
	receive->op = new_op();
	*data = random_data(model,
			    below(model, 3) ? 512 * FT_KIB : random_len(model));
	if (receive->sender >= 0)
		from = addr_of(bob, model->senders[receive->sender]);
	if (receive->untagged)
		POST(fi_recvv(bob->ep, data->iov, NULL, data->count, from,
			      receive->op));
	else
		POST(fi_trecvv(bob->ep, data->iov, NULL, data->count, from,
			       receive->tag, receive->ignore, receive->op));
	for (size_t i = 0; i < model->message_count; i++)
		pair_if_fitting(receive, &model->messages[i]);
}

static void random_receive(struct model *model)
{
	struct item wanted = {.sender = (int) below(model, SENDERS + 1) - 1};

	wanted.untagged = !below(model, 4);
	wanted.tag = below(model, 8);
	wanted.ignore = below(model, 2) ? below(model, 8) : 0;
	post_receive(model, wanted);
}

static void cancel_if_unmatched(struct item *receive)
{
	if (receive->partner || receive->cancelled)
		return;
	CHECK_OK(fi_cancel(&bob->ep->fid, receive->op));
	receive->cancelled = true;
}

static void verify(struct model *model, struct item *receive)
{
	const struct item *message = receive->partner;
	size_t len = message ? MIN(message->data.len, receive->data.len) : 0;
	size_t seed = message ? message - model->messages : 0;

	describe("receive %td, message %zu", receive - model->receives, seed);
	if (message) {
		EXPECT_END(receive->op,
			   len < message->data.len ? FI_ETRUNC : 0);
		EXPECT_DONE(message->op);
		CHECK_EQ(receive->op->done.len, len);
		CHECK(message->untagged ||
		      receive->op->done.tag == message->tag);
		CHECK(receive->op->done.err ||
		      receive->op->source ==
			      addr_of(bob, model->senders[message->sender]));
	} else {
		EXPECT_END(receive->op, FI_ECANCELED);
	}
	CHECK(scatter_check(&receive->data, len, seed));
}

static void random_step(struct model *model)
{
	size_t choice = below(model, 20);

	if (choice < 9)
		random_send(model);
	else if (choice < 17)
		random_receive(model);
	else if (choice < 18 && model->receive_count)
		cancel_if_unmatched(
			&model->receives[below(model, model->receive_count)]);
	for (size_t polls = below(model, 4); polls; polls--)
		progress();
}

static void run_model(uint64_t variant)
{
	struct ft_opts opts = {.caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV |
				       FI_SOURCE};
	static struct model model = {.in_flight = -1};

	model.random = test_seed() * 16 + variant;
	bob = open_node(&opts);
	EACH(sender, model.senders) {
		*sender = open_node(&opts);
		addr_of(bob, *sender);
	}
	for (int step = 0; step < STEPS; step++)
		random_step(&model);

	for (size_t i = 0; i < model.message_count; i++)
		if (!model.messages[i].partner)
			post_receive(&model, model.messages[i]);
	for (size_t i = 0; i < model.receive_count; i++) {
		cancel_if_unmatched(&model.receives[i]);
		verify(&model, &model.receives[i]);
	}
}

TEST(model, between_hosts)
{
	run_model(0);
}

TEST(model, on_one_host)
{
	allow_same_node();
	run_model(1);
}

TEST(model, with_everything_scarce)
{
	ft_setting("EAGER_SIZE", "2K");
	ft_setting("CHUNK_SIZE", "64K");
	ft_setting("STAGING_SIZE", "128K");
	ft_setting("UNEXPECTED_SIZE", "16K");
	run_model(2);
}
