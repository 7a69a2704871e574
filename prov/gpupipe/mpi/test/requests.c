/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Each transfer has a type with gaps, so it is staged on every MPI. */

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

#include "scenario.h"

#define ROWS 50
#define LEN (ROWS * 2 * sizeof(int))
#define PAIRS 10
#define THREADS 4
#define FREED 300
#define SOLO_ROUNDS 50

static MPI_Datatype strided(void)
{
	static MPI_Datatype type;
	static bool made;

	if (!made) {
		MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type);
		MPI_Type_commit(&type);
		made = true;
	}
	return type;
}

static void *start_receive(int tag, MPI_Request *request)
{
	void *recv = buffer(LEN);

	MUST(MPI_Irecv(recv, ROWS, strided(), world.left, tag, world.comm,
		       request));
	return recv;
}

static void start_send(int tag, int rows, MPI_Request *request)
{
	MUST(MPI_Isend(buffer(2 * LEN), rows, strided(), world.right, tag,
		       world.comm, request));
}

/* Each completes some of the requests, and says how many. */
static int by_test(int count, MPI_Request *requests)
{
	int done = 0;

	while (*requests == MPI_REQUEST_NULL)
		requests++;
	MUST(MPI_Test(requests, &done, MPI_STATUS_IGNORE));
	return done;
}

static int by_testall(int count, MPI_Request *requests)
{
	int done;

	MUST(MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE));
	return done ? count : 0;
}

static int by_testany(int count, MPI_Request *requests)
{
	int index, done;

	MUST(MPI_Testany(count, requests, &index, &done, MPI_STATUS_IGNORE));
	return done;
}

static int by_waitany(int count, MPI_Request *requests)
{
	MPI_Status status;
	int index;

	MUST(MPI_Waitany(count, requests, &index, &status));
	return 1;
}

static int by_testsome(int count, MPI_Request *requests)
{
	int indices[2 * PAIRS], done;
	MPI_Status statuses[2 * PAIRS];

	MUST(MPI_Testsome(count, requests, &done, indices, statuses));
	return done;
}

static int by_waitsome(int count, MPI_Request *requests)
{
	int indices[2 * PAIRS], done;

	MUST(MPI_Waitsome(count, requests, &done, indices,
			  MPI_STATUSES_IGNORE));
	return done;
}

/* Messages differ in length, so a status given to the wrong job shows. */
static void every_completion_call(void)
{
	int (*const ways[])(int, MPI_Request *) = {by_test,	by_testall,
						   by_testany,	by_waitany,
						   by_testsome, by_waitsome};
	MPI_Request requests[2 * PAIRS];

	for (size_t way = 0; way < FT_COUNT(ways); way++) {
		for (int i = 0; i < PAIRS; i++) {
			start_receive(i, &requests[2 * i]);
			start_send(PAIRS - 1 - i, 5 * i, &requests[2 * i + 1]);
		}
		for (int left = 2 * PAIRS; left; sched_yield())
			left -= ways[way](2 * PAIRS, requests);
	}
}

static void status_without_freeing(void)
{
	MPI_Request requests[2];
	void *recv = start_receive(0, &requests[0]);

	start_send(0, ROWS, &requests[1]);
	for (int done = 0; !done; sched_yield())
		MUST(MPI_Request_get_status(requests[0], &done,
					    MPI_STATUS_IGNORE));
	note_bytes(recv, LEN);
	store(recv, "mine", 4);
	MUST(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
}

static void cancelled(void)
{
	MPI_Request request;
	MPI_Status status;
	int was_cancelled;

	start_receive(99, &request);
	MUST(MPI_Cancel(&request));
	MUST(MPI_Wait(&request, &status));
	MPI_Test_cancelled(&status, &was_cancelled);
	EXPECT(was_cancelled);
}

static void wait_until_none_held(void)
{
	for (int busy = 1; busy; sched_yield()) {
		MUST(MPI_Barrier(world.comm));
		busy = counted("held_bytes") != 0;
		MUST(MPI_Allreduce(MPI_IN_PLACE, &busy, 1, MPI_INT, MPI_MAX,
				   world.comm));
	}
}

/* Only a later message shows that a freed transfer has been matched. */
static void send_last(int to, int from, int tag)
{
	MUST(MPI_Sendrecv(NULL, 0, MPI_INT, to, tag, NULL, 0, MPI_INT, from,
			  tag, world.comm, MPI_STATUS_IGNORE));
}

static void freed_while_active(void)
{
	MPI_Request request;

	start_receive(0, &request);
	MUST(MPI_Request_free(&request));
	start_send(0, ROWS, &request);
	MUST(MPI_Request_free(&request));
	EXPECT(request == MPI_REQUEST_NULL);
	send_last(world.right, world.left, 0);
	wait_until_none_held();
}

/* None of them can complete before the barrier, so all pile up. */
static void many_freed(void)
{
	int *send = buffer(LEN), *recv = buffer(FREED * 4 * sizeof(int));
	int *reply = host_buffer(FREED * 2 * sizeof(int));
	MPI_Request request;

	for (int i = 0; i < FREED; i++) {
		MUST(MPI_Irecv(recv + 4 * i, 2, strided(), world.right, 1,
			       world.comm, &request));
		MUST(MPI_Request_free(&request));
		MUST(MPI_Issend(send, 2, strided(), world.right, 0, world.comm,
				&request));
		MUST(MPI_Request_free(&request));
	}
	EXPECT(counted("freed_request_tests") <= 100L * FREED);
	MUST(MPI_Barrier(world.comm));

	for (int i = 0; i < FREED; i++) {
		MUST(MPI_Recv(host_buffer(2 * sizeof(int)), 2, MPI_INT,
			      world.left, 0, world.comm, MPI_STATUS_IGNORE));
		MUST(MPI_Send(reply + 2 * i, 2, MPI_INT, world.left, 1,
			      world.comm));
	}
	send_last(world.left, world.right, 1);
	wait_until_none_held();
}

/* The data is in place as soon as the later message has been received. */
static void freed_receive_in_order(void)
{
	int *recv = buffer(PAIRS * LEN), *send = host_buffer(LEN);
	MPI_Request request;

	for (int i = 0; i < PAIRS; i++) {
		MUST(MPI_Irecv(recv + 2 * ROWS * i, 2, strided(), world.left, 0,
			       world.comm, &request));
		MUST(MPI_Request_free(&request));
	}
	MUST(MPI_Barrier(world.comm));
	for (int i = 0; i < PAIRS; i++)
		MUST(MPI_Send(send + i, 2, MPI_INT, world.right, 0,
			      world.comm));
	send_last(world.right, world.left, 0);
	note_bytes(recv, PAIRS * LEN);
}

static void persistent(void)
{
	int *send = buffer(LEN), *recv = buffer(LEN);
	MPI_Request requests[2];

	MUST(MPI_Recv_init(recv, ROWS, strided(), world.left, 0, world.comm,
			   &requests[0]));
	MUST(MPI_Send_init(send, ROWS, strided(), world.right, 0, world.comm,
			   &requests[1]));
	for (int round = 0; round < 3; round++) {
		store(send + 2 * round, &round, sizeof(round));
		MUST(round ? MPI_Startall(2, requests)
			   : MPI_Start(requests) || MPI_Start(requests + 1));
		MUST(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
		note_bytes(recv, LEN);
	}

	/* Waiting for an inactive request writes nothing. */
	store(recv, "mine", 4);
	MUST(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
	MUST(MPI_Request_free(&requests[0]));
	MUST(MPI_Request_free(&requests[1]));
}

#define PARTS 5

/* Each part is written after the start, and one is altered on arrival. */
static void partitioned_round(int *send, int *recv, size_t len,
			      MPI_Request *requests, int round)
{
	const size_t part = len / sizeof(*send) / PARTS;

	MUST(MPI_Startall(2, requests));
	for (int i = 0; i < PARTS; i++)
		store(send + i * part, &round, sizeof(round));
	MUST(MPI_Pready(4, requests[1]));
	MUST(MPI_Pready_range(1, 3, requests[1]));
	MUST(MPI_Pready_list(1, (int[]){0}, requests[1]));

	for (int arrived = 0; !arrived; sched_yield())
		MUST(MPI_Parrived(requests[0], round, &arrived));
	note_bytes(recv + round * part, len / PARTS);
	store(recv + round * part, "mine", 4);
	MUST(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
	note_bytes(recv, len);
}

static void partitioned(void)
{
#ifdef OPEN_MPI
	/* Even in host memory, it misplaces partitions that have gaps. */
	MPI_Datatype type = MPI_2INT;
#else
	MPI_Datatype type = strided();
#endif
	int *send = buffer(LEN), *recv = buffer(LEN);
	MPI_Request requests[2];

	if (!dlsym(RTLD_DEFAULT, "MPI_Psend_init"))
		return;
	MUST(MPI_Precv_init(recv, PARTS, ROWS / PARTS, type, world.left, 0,
			    world.comm, MPI_INFO_NULL, &requests[0]));
	MUST(MPI_Psend_init(send, PARTS, ROWS / PARTS, type, world.right, 0,
			    world.comm, MPI_INFO_NULL, &requests[1]));
	for (int round = 0; round < PARTS; round++)
		partitioned_round(send, recv, LEN, requests, round);
	MUST(MPI_Request_free(&requests[0]));
	MUST(MPI_Request_free(&requests[1]));
#ifdef OPEN_MPI
	EXPECT(!world.all_on_device || !world.passthrough ||
	       (counted("mapped_calls") == 2 && !counted("staged_calls")));
#endif
}

/* MPICH copies up to 16 KiB itself, and has the provider read the rest. */
static void long_partitions(int ints, bool gaps)
{
	const size_t len = (size_t) ints * PARTS * (1 + gaps) * sizeof(int);
	int *send = buffer(len), *recv = buffer(len);
	MPI_Request requests[2];
	MPI_Datatype type;

	MPI_Type_create_resized(MPI_INT, 0, (1 + gaps) * sizeof(int), &type);
	MUST(MPI_Type_commit(&type));
	MUST(MPI_Precv_init(recv, PARTS, ints, type, world.left, 0, world.comm,
			    MPI_INFO_NULL, &requests[0]));
	MUST(MPI_Psend_init(send, PARTS, ints, type, world.right, 0, world.comm,
			    MPI_INFO_NULL, &requests[1]));
	for (int round = 0; round < 2; round++)
		partitioned_round(send, recv, len, requests, round);
	MUST(MPI_Request_free(&requests[0]));
	MUST(MPI_Request_free(&requests[1]));
	MPI_Type_free(&type);
}

static void partitioned_long(void)
{
	if (!dlsym(RTLD_DEFAULT, "MPI_Psend_init"))
		return;
	long_partitions(4096 / PARTS + 1, false);
#ifndef OPEN_MPI
	long_partitions(4096 / PARTS + 1, true);
#endif
	EXPECT(!world.passthrough || world.size == 1 ||
	       !counted("staged_bytes"));
	long_partitions(4096 / PARTS, false);
}

/* What a truncated receive holds is undefined; its gaps and guards are not. */
static void truncated(void)
{
	MPI_Request requests[2];
	int *recv = start_receive(0, &requests[0]);

	start_send(0, ROWS + 1, &requests[1]);
	note(error_class(MPI_Wait(&requests[0], MPI_STATUS_IGNORE)));
	MUST(MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
	for (int i = 0; i < ROWS; i++)
		store(recv + 2 * i, &i, sizeof(i));
}

static void from_self(void)
{
	int *send = buffer(LEN);
	MPI_Request request;
	MPI_Message message;

	MUST(MPI_Isend(send, ROWS, MPI_INT, world.rank, 0, world.comm,
		       &request));
	MUST(MPI_Mprobe(MPI_ANY_SOURCE, 0, world.comm, &message,
			MPI_STATUS_IGNORE));
	MUST(MPI_Mrecv(buffer(LEN), ROWS, MPI_INT, &message,
		       MPI_STATUS_IGNORE));
	MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));

	MUST(MPI_Sendrecv(send, ROWS, MPI_INT, world.rank, 1, buffer(LEN), ROWS,
			  MPI_INT, MPI_ANY_SOURCE, 1, world.comm,
			  MPI_STATUS_IGNORE));
	MUST(MPI_Sendrecv(send, ROWS, strided(), MPI_PROC_NULL, 1, buffer(LEN),
			  ROWS, strided(), MPI_PROC_NULL, 1, world.comm,
			  MPI_STATUS_IGNORE));
}

/* What the attached space holds afterwards is undefined. */
static void attached_space(void)
{
	int size = LEN + MPI_BSEND_OVERHEAD;
	void *space = buffer(size), *returned;

	MUST(MPI_Buffer_attach(space, size));
	MUST(MPI_Bsend(buffer(LEN), ROWS, MPI_INT, world.right, 0, world.comm));
	MUST(MPI_Recv(buffer(LEN), ROWS, MPI_INT, world.left, 0, world.comm,
		      MPI_STATUS_IGNORE));
	MUST(MPI_Buffer_detach(&returned, &size));
	EXPECT(returned == space);
	store(space, host_buffer(size), size);
}

struct thread {
	pthread_t id;
	MPI_Comm comm;
	int *data, *spare;
};

static void *thread_main(void *arg)
{
	struct thread *thread = arg;
	MPI_Request requests[2];

	for (int round = 0; round < 5; round++) {
		MUST(MPI_Irecv(thread->spare, ROWS, strided(), world.left, 0,
			       thread->comm, &requests[0]));
		MUST(MPI_Isend(thread->data, ROWS, strided(), world.right, 0,
			       thread->comm, &requests[1]));
		for (int left = 2; left; sched_yield())
			left -= by_testany(2, requests);
		MUST(MPI_Allreduce(thread->spare, thread->data, 2 * ROWS,
				   MPI_UNSIGNED, MPI_SUM, thread->comm));
	}
	return NULL;
}

/* None of the threads has a CUDA context. */
static void run_threads(MPI_Comm parent, void *(*run)(void *) )
{
	struct thread all[THREADS];

	strided();
	for (int i = 0; i < THREADS; i++) {
		MUST(MPI_Comm_dup(parent, &all[i].comm));
		all[i].data = buffer(LEN);
		all[i].spare = buffer(LEN);
	}
	for (int i = 0; i < THREADS; i++)
		EXPECT(!pthread_create(&all[i].id, NULL, run, &all[i]));
	for (int i = 0; i < THREADS; i++)
		pthread_join(all[i].id, NULL);
	for (int i = 0; i < THREADS; i++)
		MPI_Comm_free(&all[i].comm);
}

static void threads(void)
{
	run_threads(world.comm, thread_main);
}

/* On one rank it is complete at birth, under a handle that all threads get. */
static void *reduce_alone(void *arg)
{
	struct thread *thread = arg;
	MPI_Request request;

	for (int round = 0; round < SOLO_ROUNDS; round++) {
		int got;

		store(thread->data, &round, sizeof(round));
		MUST(MPI_Iallreduce(thread->data, thread->spare, 2 * ROWS,
				    MPI_INT, MPI_SUM, thread->comm, &request));
		sched_yield();
		MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
		load(&got, thread->spare, sizeof(got));
		EXPECT(got == round);
	}
	return NULL;
}

/* A job that is kept under such a handle could go to the wrong thread. */
static void complete_at_birth(void)
{
	MPI_Request requests[2];
	long held[2];

	for (int i = 0; i < 2; i++) {
		MUST(MPI_Iallreduce(buffer(LEN), buffer(LEN), ROWS, MPI_INT,
				    MPI_SUM, MPI_COMM_SELF, &requests[i]));
		held[i] = counted("held_bytes");
	}
	if (world.all_on_device && requests[0] == requests[1])
		EXPECT(!held[0] && !held[1]);
	MUST(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
	run_threads(MPI_COMM_SELF, reduce_alone);
}

const struct scenario request_scenarios[] = {
	{.name = "every completion call", .run = every_completion_call},
	{.name = "status without freeing", .run = status_without_freeing},
	{.name = "cancelled", .run = cancelled},
	{.name = "freed while active", .run = freed_while_active},
	{.name = "many freed", .run = many_freed},
	{.name = "freed receive, in order", .run = freed_receive_in_order},
	{.name = "persistent requests", .run = persistent},
	{.name = "MPI 4: partitioned", .run = partitioned},
	{.name = "MPI 4: long partitions", .run = partitioned_long},
	{.name = "truncated", .run = truncated},
	{.name = "from self", .run = from_self},
	{.name = "attached space", .run = attached_space},
	{.name = "threads", .run = threads},
	{.name = "complete at birth", .run = complete_at_birth},
	{0},
};
