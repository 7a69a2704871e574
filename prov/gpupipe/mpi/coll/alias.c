/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <pthread.h>
#include <stdlib.h>

#include "mpi/coll/alias.h"
#include "mpi/type/datatype.h"
#include "mpi/util/fault.h"

/* All that the MPIs are known to go by. */
struct question {
	const struct gpupipe_entry *entry;
	bool several_elements;
	bool same_lists;
};

struct answer {
	struct answer *next;
	struct question question;
	bool refused;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct answer *answers;

/* The block for a rank, or the only one. Empty if the buffer is not used. */
static struct gpupipe_block block_for(const struct gpupipe_call *call,
				      enum gpupipe_slot slot, int rank)
{
	const struct gpupipe_operand *operand = &call->operand[slot];
	struct gpupipe_access access;

	if (!gpupipe_call_access(call, slot, &access))
		return (struct gpupipe_block){0};
	if (access.shape != GPUPIPE_BLOCKS)
		return gpupipe_call_block(call, &access, rank);
	return (struct gpupipe_block){
		(char *) operand->addr +
			rank * operand->count *
				gpupipe_type_extent(operand->type),
		operand->count, operand->type};
}

/* How many elements are sent from the very place where they are received. */
static MPI_Count aliased_for(const struct gpupipe_call *call, int rank)
{
	struct gpupipe_block in = block_for(call, GPUPIPE_SEND, rank);
	struct gpupipe_block out = block_for(call, GPUPIPE_RECV, rank);

	if (!in.count || !out.count || in.addr != out.addr ||
	    in.addr == MPI_BOTTOM || in.type != out.type)
		return 0;
	return call->entry->form->one_type || in.count == out.count ? out.count
								    : 0;
}

static MPI_Count count_aliased(const struct gpupipe_call *call)
{
	enum fi_gpupipe_coll_kind kind = call->entry->form->kind;
	MPI_Count count = 0;

	if (call->group.inter)
		return 0;
	if (kind == FI_GPUPIPE_GATHER || kind == FI_GPUPIPE_SCATTER ||
	    kind == FI_GPUPIPE_ALLGATHER)
		return aliased_for(call, call->group.rank);
	if (kind == FI_GPUPIPE_NEIGHBORS ||
	    call->operand[GPUPIPE_SEND].addr !=
		    call->operand[GPUPIPE_RECV].addr)
		return 0;
	for (int rank = 0; !count && rank < call->group.size; rank++)
		count = aliased_for(call, rank);
	return count;
}

/* Makes such a call on host memory, with no other rank. */
static bool fails_alone(struct question question, MPI_Comm alone)
{
	int data[2] = {0}, count = 1 + question.several_elements;
	int counts[] = {count, count};
	MPI_Count large_counts[] = {count, count};
	MPI_Datatype types[] = {MPI_INT, MPI_INT};
	MPI_Request request = MPI_REQUEST_NULL;
	struct gpupipe_call call = {.entry = question.entry,
				    .comm = alone,
				    .op = MPI_SUM,
				    .info = MPI_INFO_NULL,
				    .request = &request};
	const MPI_Aint zero = 0;

	for (int slot = GPUPIPE_SEND; slot <= GPUPIPE_RECV; slot++) {
		int list = question.same_lists ? 0 : slot;

		call.operand[slot] = (struct gpupipe_operand){
			.addr = data,
			.count = count,
			.type = MPI_INT,
			.counts = call.entry->large
					  ? (void *) &large_counts[list]
					  : &counts[list],
			.displs = &zero,
			.types = &types[list]};
	}
	if (call.entry->invoke(&call))
		return true;
	if (call.entry->timing == GPUPIPE_PERSISTENT)
		REAL(Request_free)(&request);
	else
		REAL(Wait)(&request, MPI_STATUS_IGNORE);
	return false;
}

static bool ask(const struct gpupipe_call *call, struct question question)
{
	MPI_Comm alone = MPI_COMM_NULL;
	MPI_Group all, own;
	bool refused;

	REAL(Comm_group)(call->comm, &all);
	REAL(Group_incl)(all, 1, &call->group.rank, &own);
	refused = REAL(Comm_create_group)(call->comm, own, 0, &alone) ||
		  REAL(Comm_set_errhandler)(alone, MPI_ERRORS_RETURN) ||
		  fails_alone(question, alone);
	if (alone != MPI_COMM_NULL)
		REAL(Comm_free)(&alone);
	REAL(Group_free)(&own);
	REAL(Group_free)(&all);
	return refused;
}

static const struct answer *look_up(struct question question)
{
	const struct answer *answer;

	pthread_mutex_lock(&lock);
	for (answer = answers; answer; answer = answer->next) {
		const struct question *known = &answer->question;

		if (known->entry == question.entry &&
		    known->several_elements == question.several_elements &&
		    known->same_lists == question.same_lists)
			break;
	}
	pthread_mutex_unlock(&lock);
	return answer;
}

/* The MPI is asked unlocked, since it may run an error handler. */
static bool is_refused(const struct gpupipe_call *call,
		       struct question question)
{
	const struct answer *known = look_up(question);
	bool refused = known ? known->refused : ask(call, question);
	struct answer *answer = known ? NULL : malloc(sizeof(*answer));

	if (!answer)
		return refused;
	pthread_mutex_lock(&lock);
	*answer = (struct answer){answers, question, refused};
	answers = answer;
	pthread_mutex_unlock(&lock);
	return refused;
}

int gpupipe_alias_check(const struct gpupipe_call *call)
{
	const struct gpupipe_operand *send = &call->operand[GPUPIPE_SEND];
	const struct gpupipe_operand *recv = &call->operand[GPUPIPE_RECV];
	MPI_Count count = count_aliased(call);
	struct question question = {call->entry, count > 1,
				    send->counts == recv->counts &&
					    send->types == recv->types};

	if (!count || !is_refused(call, question))
		return 0;
	return gpupipe_fault(MPI_ERR_BUFFER,
			     "the send buffer is the receive buffer; "
			     "give MPI_IN_PLACE instead");
}
