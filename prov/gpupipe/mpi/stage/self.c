/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <utlist.h>

#include "mpi/stage/pass.h"
#include "mpi/stage/self.h"

struct item {
	struct item *prev, *next;
	int tag;
	struct gpupipe_job *receiver;
};

/* What has no match yet on a communicator. It is kept as an attribute. */
struct queues {
	struct item *sends, *receives;
	bool given_up;
};

atomic_bool gpupipe_self_stopped;
static int key = MPI_KEYVAL_INVALID;

/* Between threads, our order need not be the MPI's. So there is no lock. */
static bool may_predict(void)
{
	return !gpupipe_self_stopped && !gpupipe_pass_messages_to_self() &&
	       gpupipe_calls_are_serial();
}

static struct item *find(struct item *list, int tag)
{
	while (list && list->tag != tag && list->tag != MPI_ANY_TAG &&
	       tag != MPI_ANY_TAG)
		list = list->next;
	return list;
}

static struct gpupipe_job *take(struct item **list, struct item *item)
{
	struct gpupipe_job *receiver = item->receiver;

	DL_DELETE(*list, item);
	free(item);
	return receiver;
}

/* Takes its match off one queue, or else joins the other. */
static struct gpupipe_job *match(struct item **theirs, struct item **ours,
				 int tag, struct gpupipe_job *receiver)
{
	struct item *item = find(*theirs, tag);

	if (item)
		return take(theirs, item);
	item = malloc(sizeof(*item));
	if (item) {
		*item = (struct item){.tag = tag, .receiver = receiver};
		DL_APPEND(*ours, item);
	} else {
		gpupipe_self_stop();
	}
	return NULL;
}

static int free_queues(MPI_Comm comm, int keyval, void *value, void *extra)
{
	struct queues *queues = value;

	while (queues->sends)
		take(&queues->sends, queues->sends);
	while (queues->receives)
		take(&queues->receives, queues->receives);
	free(queues);
	return MPI_SUCCESS;
}

/* NULL if we predict nothing for it. */
static struct queues *queues_of(MPI_Comm comm)
{
	struct queues *queues = NULL;
	int found = 0;

	if (!gpupipe_comm_ok(comm))
		return NULL;
	if (key == MPI_KEYVAL_INVALID)
		key = gpupipe_comm_key(free_queues);
	if (!REAL(Comm_get_attr)(comm, key, &queues, &found) && found)
		return queues->given_up ? NULL : queues;
	queues = calloc(1, sizeof(*queues));
	if (queues && !REAL(Comm_set_attr)(comm, key, queues))
		return queues;
	free(queues);
	gpupipe_self_stop();
	return NULL;
}

void gpupipe_self_give_up(MPI_Comm comm)
{
	struct queues *queues = may_predict() ? queues_of(comm) : NULL;

	if (queues)
		queues->given_up = true;
}

/* A blocking receive cannot take one of our messages that is yet to be sent. */
static bool wildcard_is_harmless(const struct gpupipe_call *call,
				 const struct queues *queues)
{
	return call->entry->timing == GPUPIPE_BLOCKING &&
	       !gpupipe_sends_to_self(call) &&
	       !find(queues->sends, call->operand[GPUPIPE_RECV].tag);
}

static struct gpupipe_job *post(const struct gpupipe_call *call,
				struct gpupipe_job *receiver)
{
	const struct gpupipe_operand *send = &call->operand[GPUPIPE_SEND],
				     *recv = &call->operand[GPUPIPE_RECV];
	bool wildcard = call->entry->form->use[GPUPIPE_RECV].written &&
			recv->peer == MPI_ANY_SOURCE;
	bool sends = gpupipe_sends_to_self(call),
	     receives = gpupipe_receives_from_self(call);
	struct queues *queues =
		wildcard || sends || receives ? queues_of(call->comm) : NULL;

	if (!queues)
		return NULL;
	queues->given_up = call->entry->timing == GPUPIPE_PERSISTENT ||
			   (sends && send->tag < 0) ||
			   (wildcard && !wildcard_is_harmless(call, queues));
	if (queues->given_up)
		return NULL;
	if (receives)
		match(&queues->sends, &queues->receives, recv->tag, receiver);
	return sends ? match(&queues->receives, &queues->sends, send->tag, NULL)
		     : NULL;
}

struct gpupipe_job *gpupipe_self_post(const struct gpupipe_call *call,
				      struct gpupipe_job *receiver)
{
	if (!gpupipe_form_is_message(call->entry->form) || call->message ||
	    !may_predict())
		return NULL;
	if (call->entry->form->scope == GPUPIPE_PAIR)
		return post(call, receiver);
	gpupipe_self_give_up(call->comm);
	return NULL;
}
