/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Datatypes that the provider moves itself, and what must hold all the same. */

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "scenario.h"
#include "simgpu/simgpu.h"

#define ROWS 3000
#define FIELD 1024
#define FACES 16
#define FEW 6
/* More posts than may wait for the default stream with an event each. */
#define RUN 140

static MPI_Datatype every_other_int(int count)
{
	MPI_Datatype type;

	MPI_Type_vector(count, 1, 2, MPI_INT, &type);
	MUST(MPI_Type_commit(&type));
	return type;
}

static void expect_unstaged(long mapped_calls)
{
	if (world.all_on_device && world.passthrough)
		EXPECT(counted("mapped_calls") == mapped_calls &&
		       !counted("staged_calls"));
}

static void note_status(const MPI_Status *status)
{
	int count;

	MPI_Get_count(status, MPI_INT, &count);
	note(count);
	note(status->MPI_SOURCE);
	note(status->MPI_TAG);
}

static void translated_once(void)
{
	int *send = buffer(ROWS * 8), *recv = buffer(ROWS * 8);
	MPI_Datatype type = every_other_int(ROWS);

	for (int i = 0; i < 5; i++)
		MUST(MPI_Sendrecv(send, 1, type, world.right, 0, recv, 1, type,
				  world.left, 0, world.comm,
				  MPI_STATUS_IGNORE));
	EXPECT(!world.all_on_device || counted("translated_types") == 1);
	expect_unstaged(5);
	MPI_Type_free(&type);
}

/* Sends with gaps and without them share a tag, and so have an order. */
static void order_and_probes(void)
{
	int *send = buffer(ROWS * 8), *recv = buffer(3 * ROWS * 8);
	MPI_Datatype type = every_other_int(ROWS);
	MPI_Request requests[3];
	MPI_Message message;
	MPI_Status status;

	MUST(MPI_Isend(send, 1, type, world.right, 5, world.comm,
		       &requests[0]));
	MUST(MPI_Isend(host_buffer(12), 3, MPI_INT, world.right, 5, world.comm,
		       &requests[1]));
	MUST(MPI_Isend(send, ROWS / 2, MPI_INT, world.right, 5, world.comm,
		       &requests[2]));
	MUST(MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, world.comm, &status));
	note_status(&status);
	for (int i = 0; i < 2; i++) {
		MUST(MPI_Recv(recv + i * 2 * ROWS, 1, type, MPI_ANY_SOURCE,
			      MPI_ANY_TAG, world.comm, &status));
		note_status(&status);
	}
	MUST(MPI_Mprobe(world.left, 5, world.comm, &message, &status));
	/* Open MPI 4.1 does not unpack a matched receive into host memory. */
	MUST(MPI_Mrecv(recv + 4 * ROWS, ROWS, MPI_INT, &message, &status));
	note_status(&status);
	MUST(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE));
	MPI_Type_free(&type);
}

/* MPICH copies a rank's message to itself with the CPU, even into this. */
static void any_source(void)
{
	int *send = buffer(ROWS * 8), *recv = buffer(2 * ROWS * 8);
	MPI_Datatype type = every_other_int(ROWS);
	MPI_Request requests[2];

	for (int tag = 0; tag < 2; tag++)
		MUST(MPI_Irecv(recv + tag * 2 * ROWS, 1, type, MPI_ANY_SOURCE,
			       tag, world.comm, &requests[tag]));
	MUST(MPI_Send(send, ROWS, MPI_INT, world.right, 0, world.comm));
	MUST(MPI_Send(host_buffer(400), 100, MPI_INT, world.rank, 1,
		      world.comm));
	MUST(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
	expect_unstaged(2);
	MPI_Type_free(&type);
}

/* The source's rank is this rank's own number, but in the other group. */
static void any_source_between_groups(void)
{
	int *send = buffer(ROWS * 8), *recv = buffer(ROWS * 8);
	MPI_Datatype type = every_other_int(ROWS);
	MPI_Comm pair;

	if ((world.rank ^ 1) < world.size) {
		MUST(MPI_Intercomm_create(MPI_COMM_SELF, 0, world.comm,
					  world.rank ^ 1, 0, &pair));
		MUST(MPI_Sendrecv(send, 1, type, 0, 0, recv, 1, type,
				  MPI_ANY_SOURCE, 0, pair, MPI_STATUS_IGNORE));
		MPI_Comm_free(&pair);
	}
	MPI_Type_free(&type);
}

/* A header in host memory, and two fields that may be neighbours. */
static MPI_Datatype record_from(const void *base)
{
	void *arrays[] = {host_buffer(20), buffer(FIELD * 4),
			  buffer(FIELD * 4)};
	MPI_Aint at[3];
	MPI_Datatype type;

	for (int i = 0; i < 3; i++)
		at[i] = (MPI_Aint) ((uintptr_t) arrays[i] - (uintptr_t) base);
	MPI_Type_create_struct(3, (int[]){5, FIELD, FIELD}, at,
			       (MPI_Datatype[]){MPI_INT, MPI_INT, MPI_INT},
			       &type);
	MUST(MPI_Type_commit(&type));
	return type;
}

static int to_all(void *base, MPI_Datatype out, MPI_Datatype in, int shift)
{
	int counts[2][8] = {{0}}, zeros[8] = {0};
	MPI_Datatype types[2][8];

	EXPECT(world.size <= 8);
	for (int i = 0; i < world.size; i++) {
		types[0][i] = out;
		types[1][i] = in;
	}
	counts[0][(world.rank + shift) % world.size] = 1;
	counts[1][(world.rank + world.size - shift) % world.size] = 1;
	return MPI_Alltoallw(base, counts[0], zeros, types[0], MPI_BOTTOM,
			     counts[1], zeros, types[1], world.comm);
}

static void separate_arrays(void)
{
	enum {
		TOTAL = 5 + 2 * FIELD
	};
	void *base = buffer(8);
	MPI_Datatype types[] = {record_from(base), record_from(base),
				record_from(MPI_BOTTOM),
				record_from(MPI_BOTTOM)};
	int position = 0;

	MUST(MPI_Sendrecv(base, 1, types[0], world.right, 0, base, 1, types[1],
			  world.left, 0, world.comm, MPI_STATUS_IGNORE));
	MUST(MPI_Allgather(base, 1, types[1], buffer(TOTAL * 4UL * world.size),
			   TOTAL, MPI_INT, world.comm));
	MUST(to_all(base, types[1], types[2], 1));
	MUST(to_all(base, types[0], types[3], 0));
	MUST(MPI_Pack(base, 1, types[0], buffer(TOTAL * 4), TOTAL * 4,
		      &position, world.comm));
	for (size_t i = 0; i < FT_COUNT(types); i++)
		MPI_Type_free(&types[i]);
}

/* Each element has a number in each of three arrays. */
static void struct_of_arrays(void)
{
	char *arrays[] = {buffer(ROWS * 8), buffer(ROWS * 8), buffer(ROWS * 8)};
	MPI_Datatype raw, type;
	MPI_Aint at[3];

	for (int i = 0; i < 3; i++)
		at[i] = (MPI_Aint) ((uintptr_t) arrays[i] -
				    (uintptr_t) arrays[0]);
	MPI_Type_create_hindexed_block(3, 1, at, MPI_DOUBLE, &raw);
	MPI_Type_create_resized(raw, 0, 8, &type);
	MUST(MPI_Type_commit(&type));
	MUST(MPI_Sendrecv_replace(arrays[0], 100, type, world.right, 0,
				  world.left, 0, world.comm,
				  MPI_STATUS_IGNORE));
	MPI_Type_free(&raw);
	MPI_Type_free(&type);
}

static MPI_Datatype tile_of(int side, int index)
{
	MPI_Datatype type;

	MPI_Type_create_subarray(2, (int[]){side, side * world.size},
				 (int[]){side, side}, (int[]){0, index * side},
				 MPI_ORDER_C, MPI_INT, &type);
	MUST(MPI_Type_commit(&type));
	return type;
}

/* Each rank gets a tile from each, itself included, with gaps at both ends. */
static void tiles(void)
{
	static const int sides[] = {4, 120};
	int ones[8] = {1, 1, 1, 1, 1, 1, 1, 1}, zeros[8] = {0};
	MPI_Datatype out[8], in[8];

	EXPECT(world.size <= 8);
	for (size_t n = 0; n < FT_COUNT(sides); n++) {
		size_t len = 4UL * sides[n] * sides[n] * world.size;

		for (int i = 0; i < world.size; i++) {
			out[i] = tile_of(sides[n], i);
			in[i] = tile_of(sides[n], world.size - 1 - i);
		}
		MUST(MPI_Alltoallw(buffer(len), ones, zeros, out, buffer(len),
				   ones, zeros, in, world.comm));
		MUST(MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, buffer(len),
				   ones, zeros, in, world.comm));
		MUST(MPI_Bcast(buffer(len), 1, out[0], 0, world.comm));
		for (int i = 0; i < world.size; i++) {
			MPI_Type_free(&out[i]);
			MPI_Type_free(&in[i]);
		}
	}
	EXPECT(!world.all_on_device || world.staged_collectives ||
	       !counted("staged_calls"));
}

static void reduce_local(void)
{
	MUST(MPI_Reduce_local(buffer(ROWS * 4), buffer(ROWS * 4), ROWS,
			      MPI_UNSIGNED, MPI_SUM));
	MUST(MPI_Reduce_local((char *) buffer(99) + 1, buffer(99), 97, MPI_BYTE,
			      MPI_BXOR));
	MUST(MPI_Reduce_local(buffer(800), buffer(800), 100, MPI_2INT,
			      MPI_MINLOC));
	EXPECT(!world.all_on_device ||
	       (counted("kernels") == 3 && !counted("staged_calls")));
}

static void expect_refusal(int error, int class, const char *reason)
{
	char text[MPI_MAX_ERROR_STRING];
	int len;

	MPI_Error_string(error, text, &len);
	EXPECT(error_class(error) == class && strstr(text, reason));
}

static void beyond_limits(void)
{
	int *data = buffer(ROWS * 8), position = 0, pending;
	MPI_Datatype past = every_other_int(16 << 20), plane, vast;
	MPI_Request request;

	MPI_Type_vector(1 << 20, 1, 0, MPI_INT, &plane);
	MPI_Type_vector(1 << 20, 1, 0, plane, &vast);
	MUST(MPI_Type_commit(&vast));
	expect_refusal(MPI_Send(data, 1, past, world.right, 0, world.comm),
		       MPI_ERR_BUFFER, "leaves its allocation");
	expect_refusal(
		MPI_Irecv(data, 1, past, world.left, 0, world.comm, &request),
		MPI_ERR_BUFFER, "leaves its allocation");
	expect_refusal(MPI_Unpack(data, 64 << 20, &position, data, 1, past,
				  world.comm),
		       MPI_ERR_BUFFER, "leaves its allocation");
	expect_refusal(MPI_Send(data, 1, vast, world.right, 0, world.comm),
		       MPI_ERR_TYPE, "256 GiB");
	MUST(MPI_Barrier(world.comm));
	MUST(MPI_Iprobe(MPI_ANY_SOURCE, 0, world.comm, &pending,
			MPI_STATUS_IGNORE));
	EXPECT(!pending && !position && !counted("staged_bytes"));
	MPI_Type_free(&past);
	MPI_Type_free(&plane);
	MPI_Type_free(&vast);
}

/* The root's fault reaches those who wait for it. */
static void root_beyond_limits(void)
{
	int *data = buffer(ROWS * 8);
	MPI_Datatype sparse;

	MPI_Type_vector(ROWS, 1, 1 << 14, MPI_INT, &sparse);
	MUST(MPI_Type_commit(&sparse));
	while (!counted("device_collectives"))
		MUST(MPI_Bcast(data, ROWS, MPI_INT, 0, world.comm));
	if (world.rank)
		expect_refusal(MPI_Bcast(data, ROWS, MPI_INT, 0, world.comm),
			       MPI_ERR_OTHER, "another rank");
	else
		expect_refusal(MPI_Bcast(data, 1, sparse, 0, world.comm),
			       MPI_ERR_BUFFER, "leaves its allocation");
	MPI_Type_free(&sparse);
}

static unsigned int *closed_gate;

static void await_gate(void *gate)
{
	while (!__atomic_load_n((unsigned int *) gate, __ATOMIC_ACQUIRE))
		usleep(100);
}

/*
 * Until it is opened, the default stream has yet to fill the buffer. On the
 * simulator, a wait on a value may stall any other stream by its queue.
 */
static unsigned int *close_gate(void *data, size_t len)
{
	if (!closed_gate)
		FT_CU(cuMemHostAlloc(
			(void **) &closed_gate, sizeof(*closed_gate),
			CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_PORTABLE));
	FT_CU(cuStreamSynchronize(CU_STREAM_LEGACY));
	*closed_gate = 0;
	if (simgpu_open())
		FT_CU(cuLaunchHostFunc(CU_STREAM_LEGACY, await_gate,
				       closed_gate));
	else
		FT_CU(cuStreamWaitValue32(CU_STREAM_LEGACY,
					  (CUdeviceptr) closed_gate, 1,
					  CU_STREAM_WAIT_VALUE_EQ));
	FT_CU(cuMemsetD8Async((CUdeviceptr) data, 7, len, CU_STREAM_LEGACY));
	return closed_gate;
}

static void expect_sevens(const int *data, int count)
{
	int got[2 * ROWS];

	load(got, data, count * sizeof(int));
	for (int i = 0; i < count; i++)
		EXPECT(got[i] == 0x07070707);
}

/* A call that waited for the default stream would never return. */
static void post_behind_gate(int to, int from, int count, bool persistent)
{
	int *send = buffer(ROWS * 8), *recv = buffer(ROWS * 4), note_out = 1,
	    note_in = 0, done;
	MPI_Datatype type = every_other_int(count);
	MPI_Request requests[4];
	unsigned int *gate;

	MUST(MPI_Barrier(world.comm));
	gate = close_gate(send, ROWS * 8);
	MUST(MPI_Irecv(recv, ROWS, MPI_INT, from, 0, world.comm, &requests[0]));
	MUST(MPI_Irecv(&note_in, 1, MPI_INT, from, 0, world.comm,
		       &requests[1]));
	MUST((persistent ? MPI_Send_init : MPI_Isend)(
		send, 1, type, to, 0, world.comm, &requests[2]));
	if (persistent)
		MUST(MPI_Start(&requests[2]));
	MUST(MPI_Isend(&note_out, 1, MPI_INT, to, 0, world.comm, &requests[3]));
	MUST(MPI_Test(&requests[2], &done, MPI_STATUS_IGNORE));
	EXPECT(!done);

	__atomic_store_n(gate, 1, __ATOMIC_RELEASE);
	MUST(MPI_Waitall(4, requests, MPI_STATUSES_IGNORE));
	if (persistent)
		MUST(MPI_Request_free(&requests[2]));
	EXPECT(requests[2] == MPI_REQUEST_NULL && note_in == 1);
	expect_sevens(recv, count);
	MPI_Type_free(&type);
}

static void posts_do_not_wait(void)
{
	for (int i = 0; i < 4; i++) {
		int count = i % 2 ? ROWS : 4;

		post_behind_gate(world.rank, world.rank, count, i / 2);
		if (world.passthrough)
			post_behind_gate(world.right, world.left, count, i / 2);
	}
}

static void *open_after_exchange(void *gate)
{
	int token = 0, level;

	usleep(2000);
	MPI_Query_thread(&level);
	if (level == MPI_THREAD_MULTIPLE)
		MUST(MPI_Sendrecv_replace(&token, 1, MPI_INT, world.right, 1,
					  world.left, 1, world.comm,
					  MPI_STATUS_IGNORE));
	__atomic_store_n((unsigned int *) gate, 1, __ATOMIC_RELEASE);
	return NULL;
}

/* Other threads go on while a small, blocking send waits for the stream. */
static void blocking_send_behind_gate(void)
{
	int *send = buffer(ROWS * 8), *recv = buffer(ROWS * 4);
	MPI_Datatype type = every_other_int(4);
	MPI_Request request;
	pthread_t thread;

	MUST(MPI_Irecv(recv, 4, MPI_INT, world.left, 0, world.comm, &request));
	EXPECT(!pthread_create(&thread, NULL, open_after_exchange,
			       close_gate(send, ROWS * 8)));
	MUST(MPI_Send(send, 1, type, world.right, 0, world.comm));
	store(send, (int[]){0}, sizeof(int));
	MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
	pthread_join(thread, NULL);
	expect_sevens(recv, 4);
	MPI_Type_free(&type);
}

/* The receive is there first, so its sender copies to it: but not yet. */
static void self_behind_gate(void)
{
	post_behind_gate(world.rank, world.rank, ROWS, false);
}

/* The first post finds the stream idle, which soon stops being true. */
static void posts_in_quick_succession(void)
{
	int *early = buffer(ROWS * 8), *late = buffer(ROWS * 8),
	    *recv = buffer(ROWS * 8);
	MPI_Datatype type = every_other_int(ROWS);
	MPI_Request requests[4];
	unsigned int *gate;

	for (int round = 0; round < 3 && world.passthrough; round++) {
		store(late, &round, sizeof(round));
		for (int i = 0; i < 2; i++)
			MUST(MPI_Irecv(recv + i * ROWS, ROWS, MPI_INT,
				       world.left, i, world.comm,
				       &requests[i]));
		MUST(MPI_Isend(early, 1, type, world.right, 0, world.comm,
			       &requests[2]));
		gate = close_gate(late, ROWS * 8);
		MUST(MPI_Isend(late, 1, type, world.right, 1, world.comm,
			       &requests[3]));
		MUST(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
		__atomic_store_n(gate, 1, __ATOMIC_RELEASE);
		MUST(MPI_Waitall(4, requests, MPI_STATUSES_IGNORE));
		expect_sevens(recv + ROWS, ROWS);
	}
	MPI_Type_free(&type);
}

static uint64_t driver_calls(const char *name)
{
	const struct simgpu_control *sim = simgpu_open();

	return sim ? sim->calls(name) : 0;
}

/* What starting some receives takes of a driver call. */
static uint64_t calls_to_start(const char *name, bool together)
{
	int *recv = buffer(ROWS * 8);
	MPI_Datatype type = every_other_int(ROWS);
	MPI_Request requests[FACES];
	uint64_t before, calls;

	for (int i = 0; i < FACES; i++)
		MUST(MPI_Recv_init(recv, 1, type, MPI_ANY_SOURCE, 0, world.comm,
				   &requests[i]));
	FT_CU(cuStreamSynchronize(CU_STREAM_LEGACY));
	before = driver_calls(name);
	if (together)
		MUST(MPI_Startall(FACES, requests));
	for (int i = 0; !together && i < FACES; i++)
		MUST(MPI_Start(&requests[i]));
	calls = driver_calls(name) - before;
	for (int i = 0; i < FACES; i++) {
		MUST(MPI_Cancel(&requests[i]));
		MUST(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
		MUST(MPI_Request_free(&requests[i]));
	}
	MPI_Type_free(&type);
	return calls;
}

/* Each question about the default stream begins with cuStreamIsCapturing. */
static void posts_share_a_query(void)
{
	EXPECT(calls_to_start("cuStreamIsCapturing", true) < FACES / 2);
	EXPECT(calls_to_start("cuStreamIsCapturing", false) < FACES / 2);
}

/* A driver takes next to no time to make that stream wait for an event. */
static void posts_mark_each_call(void)
{
	EXPECT(calls_to_start("cuEventRecord", false) >= FACES ||
	       !world.passthrough || !simgpu_open());
}

/*
 * Posts `count` receives and as many sends, and the last `late` sends behind a
 * gate. That opens only once all the others have arrived. Under real MPS this
 * needs CUDA_DEVICE_MAX_CONNECTIONS=32, or the gate may stall a copy's queue.
 */
static void run_of_posts(int *send, int *recv, int count, int late, int value)
{
	const size_t each = FIELD / sizeof(int);
	MPI_Datatype type = every_other_int((int) each / 2);
	int early = count - late, got[FIELD / sizeof(int)];
	MPI_Request requests[2 * RUN];
	unsigned int *gate = NULL;

	FT_CU(cuMemsetD32((CUdeviceptr) send, value, count * each));
	FT_CU(cuStreamSynchronize(CU_STREAM_LEGACY));
	for (int i = 0; i < count; i++)
		MUST(MPI_Irecv(recv + i * each, 1, type, world.left, i,
			       world.comm, &requests[i]));
	for (int i = 0; i <= count; i++) {
		if (i == early)
			gate = close_gate(send + i * each, late * FIELD + 1);
		if (i < count)
			MUST(MPI_Isend(send + i * each, 1, type, world.right, i,
				       world.comm, &requests[count + i]));
	}
	MUST(MPI_Waitall(early, requests, MPI_STATUSES_IGNORE));
	__atomic_store_n(gate, 1, __ATOMIC_RELEASE);
	MUST(MPI_Waitall(2 * count, requests, MPI_STATUSES_IGNORE));
	for (int i = 0; i < count; i++) {
		load(got, recv + i * each, sizeof(got));
		for (size_t j = 0; j < each; j += 2)
			EXPECT(got[j] == (i < early ? value : 0x07070707));
	}
	MPI_Type_free(&type);
}

/* Each run is as long as the one before, or shorter, or longer. */
static void posts_in_runs(void)
{
	static const int runs[][2] = {{8, 0}, {8, 0}, {8, 3},
				      {5, 1}, {9, 0}, {RUN, 1}};
	int *send = buffer((RUN + 1) * FIELD),
	    *recv = buffer((RUN + 1) * FIELD);

	for (size_t i = 0;
	     world.passthrough && world.size > 1 && i < FT_COUNT(runs); i++)
		run_of_posts(send, recv, runs[i][0], runs[i][1], (int) i);
}

static void *open_late(void *gate)
{
	usleep(20000);
	__atomic_store_n((unsigned int *) gate, 1, __ATOMIC_RELEASE);
	return NULL;
}

/* The send must have left the attached space by the time of the detach. */
static void buffered_behind_gate(void)
{
	int *send = buffer(ROWS * 8), *recv = buffer(ROWS * 4);
	int size = ROWS * 4 + MPI_BSEND_OVERHEAD;
	MPI_Request requests[2];
	pthread_t thread;
	void *space;

	MUST(MPI_Buffer_attach(host_buffer(size), size));
	MUST(MPI_Irecv(recv, ROWS, MPI_INT, world.rank, 0, world.comm,
		       &requests[0]));
	EXPECT(!pthread_create(&thread, NULL, open_late,
			       close_gate(send, ROWS * 8)));
	MUST(MPI_Ibsend(send, ROWS, MPI_INT, world.rank, 0, world.comm,
			&requests[1]));
	MUST(MPI_Buffer_detach(&space, &size));
	MUST(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
	pthread_join(thread, NULL);
	expect_sevens(recv, ROWS);
}

static void *receive_last(void *recv)
{
	MPI_Datatype type = every_other_int(4);

	MUST(MPI_Recv(recv, 1, type, world.left, 1, world.comm,
		      MPI_STATUS_IGNORE));
	MPI_Type_free(&type);
	return NULL;
}

/*
 * Open MPI posts a request's first partitions from its progress: in a wait, or
 * in the call of another thread, which has found the default stream idle.
 */
static void partitions_behind_gate(int count, bool beside_receive)
{
	int *send = buffer(ROWS * 8), *recv = buffer(ROWS * 8);
	pthread_t opener, receiver;
	MPI_Request requests[2];

	if (beside_receive) {
		EXPECT(!pthread_create(&receiver, NULL, receive_last,
				       buffer(32)));
		usleep(5000);
	}
	MUST(MPI_Psend_init(send, 1, count, MPI_INT, world.right, 0, world.comm,
			    MPI_INFO_NULL, &requests[0]));
	MUST(MPI_Start(&requests[0]));
	EXPECT(!pthread_create(&opener, NULL, open_late,
			       close_gate(send, ROWS * 8)));
	MUST(MPI_Pready(0, requests[0]));
	MUST(MPI_Precv_init(recv, 1, count, MPI_INT, world.left, 0, world.comm,
			    MPI_INFO_NULL, &requests[1]));
	MUST(MPI_Start(&requests[1]));
	if (beside_receive)
		usleep(10000);
	MUST(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
	EXPECT(__atomic_load_n(closed_gate, __ATOMIC_ACQUIRE));
	MUST(MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
	pthread_join(opener, NULL);
	expect_sevens(recv, count);
	if (beside_receive) {
		MUST(MPI_Send(send, 4, MPI_INT, world.right, 1, world.comm));
		pthread_join(receiver, NULL);
	}
	for (int i = 0; i < 2; i++)
		MUST(MPI_Request_free(&requests[i]));
}

static void partitions_follow(void)
{
	if (!dlsym(RTLD_DEFAULT, "MPI_Psend_init"))
		return;
	partitions_behind_gate(4, false);
	partitions_behind_gate(ROWS, true);
	partitions_behind_gate(2 * ROWS, false);
}

/* MPICH 5.0 garbles gaps in this call, so the blocking one is the reference. */
static void replace_like_host(int count, MPI_Datatype type, int to, int from)
{
	int *data = buffer(ROWS * 8), expected[2 * ROWS], got[2 * ROWS];
	MPI_Request request;

	load(expected, data, sizeof(expected));
	MUST(MPI_Sendrecv_replace(expected, count, type, to, 0, from, 0,
				  world.comm, MPI_STATUS_IGNORE));
	MUST(MPI_Isendrecv_replace(data, count, type, to, 1, from, 1,
				   world.comm, &request));
	MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
	load(got, data, sizeof(got));
	EXPECT(!memcmp(got, expected, sizeof(got)));
}

static void replace_without_blocking(void)
{
	static const int counts[] = {4, ROWS};
	int partner = world.rank ^ 1;

	if (!dlsym(RTLD_DEFAULT, "MPI_Isendrecv_replace"))
		return;
	for (size_t i = 0; i < FT_COUNT(counts); i++) {
		MPI_Datatype type = every_other_int(counts[i]);

		replace_like_host(counts[i], MPI_INT, world.left, world.right);
		replace_like_host(1, type, world.right, world.left);
		MPI_Type_free(&type);
	}
	/* A shorter message leaves the rest as it was. */
	if (partner < world.size && world.rank % 2)
		replace_like_host(ROWS, MPI_INT, MPI_PROC_NULL, partner);
	else if (partner < world.size)
		replace_like_host(100, MPI_INT, partner, MPI_PROC_NULL);
	EXPECT(!world.passthrough || world.size == 1 ||
	       !counted("staged_calls"));
	replace_like_host(ROWS, MPI_INT, world.rank, world.rank);
	MUST(MPI_Barrier(world.comm));
	replace_like_host(ROWS, MPI_INT, world.right, MPI_ANY_SOURCE);
}

/* Whichever GPU has its first byte, each default stream is waited for. */
static void record_on_two_gpus(void)
{
	CUcontext usual = ft_cuda_context();
	int *packed = host_buffer(80);
	MPI_Datatype type;
	MPI_Aint at[2];

	if (!simgpu_open())
		return;
	for (int i = 0; i < 2; i++) {
		ft_cuda_use(i);
		at[i] = (MPI_Aint) buffer(40);
	}
	MPI_Type_create_hindexed_block(2, 10, at, MPI_INT, &type);
	MUST(MPI_Type_commit(&type));
	for (int i = 0; i < 4; i++) {
		int position = 0;
		pthread_t thread;

		ft_cuda_use(i % 2);
		store((void *) at[i % 2], &i, sizeof(i));
		EXPECT(!pthread_create(&thread, NULL, open_late,
				       close_gate((void *) at[i % 2], 40)));
		MUST(i / 2 ? MPI_Sendrecv(MPI_BOTTOM, 1, type, 0, 0, packed, 20,
					  MPI_INT, 0, 0, MPI_COMM_SELF,
					  MPI_STATUS_IGNORE)
			   : MPI_Pack(MPI_BOTTOM, 1, type, packed, 80,
				      &position, world.comm));
		pthread_join(thread, NULL);
		expect_sevens(packed + i % 2 * 10, 10);
	}
	MPI_Type_free(&type);
	FT_CU(cuCtxSetCurrent(usual));
}

/* A message's handle does not say whether MPICH will copy it with the CPU. */
static void matched_after_self(void)
{
	const int peers[][2] = {{world.rank, world.rank},
				{world.right, world.left}};
	MPI_Request request;
	MPI_Message message;
	long staged = 0;

	for (size_t i = 0; i < FT_COUNT(peers); i++) {
		staged = counted("staged_bytes");
		MUST(MPI_Isend(host_buffer(ROWS * 4), ROWS, MPI_INT,
			       peers[i][0], 0, world.comm, &request));
		MUST(MPI_Mprobe(peers[i][1], 0, world.comm, &message,
				MPI_STATUS_IGNORE));
		MUST(MPI_Mrecv(buffer(ROWS * 8), 2 * ROWS, MPI_INT, &message,
			       MPI_STATUS_IGNORE));
		MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
	}
	EXPECT(!world.passthrough || world.size == 1 ||
	       counted("staged_bytes") == staged);
}

/* Freeing would wait for a kernel, which may be waiting for that receive. */
static void nothing_freed_beside_receive(void)
{
	const int len = 65 << 20;
	MPI_Request pending;
	CUdeviceptr data;
	uint64_t before;

	if (!world.passthrough || world.size == 1)
		return;
	FT_CU(cuMemAlloc(&data, len));
	MUST(MPI_Irecv(buffer(4), 1, MPI_INT, world.left, 0, world.comm,
		       &pending));
	before = driver_calls("cuMemFree");
	MUST(MPI_Sendrecv_replace((void *) data, len, MPI_BYTE, MPI_PROC_NULL,
				  0, MPI_PROC_NULL, 0, world.comm,
				  MPI_STATUS_IGNORE));
	EXPECT(driver_calls("cuMemFree") == before);
	MUST(MPI_Barrier(world.comm));
	MUST(MPI_Send(&len, 1, MPI_INT, world.right, 0, world.comm));
	MUST(MPI_Wait(&pending, MPI_STATUS_IGNORE));
	FT_CU(cuMemFree(data));
}

/* Without the kernel, each block would be a copy of the driver's. */
static void list_beside_pending_receive(void)
{
	int *send = buffer(ROWS * 16), *recv = buffer(ROWS * 16), at[ROWS];
	MPI_Request pending;
	MPI_Datatype type;
	uint64_t before;

	for (int i = 0; i < ROWS; i++)
		at[i] = 4 * i + i % 3;
	MPI_Type_create_indexed_block(ROWS, 1, at, MPI_INT, &type);
	MUST(MPI_Type_commit(&type));
	MUST(MPI_Irecv(buffer(4), 1, MPI_INT, world.left, 1, world.comm,
		       &pending));
	before = driver_calls("cuMemcpyDtoHAsync");
	if (world.all_on_device)
		FT_CU(cuStreamSynchronize(CU_STREAM_LEGACY));
	MUST(MPI_Sendrecv(send, 1, type, world.right, 0, recv, 1, type,
			  world.left, 0, world.comm, MPI_STATUS_IGNORE));
	EXPECT(!world.all_on_device ||
	       driver_calls("cuMemcpyDtoHAsync") - before < ROWS / 2);
	MUST(MPI_Send(send, 1, MPI_INT, world.right, 1, world.comm));
	MUST(MPI_Wait(&pending, MPI_STATUS_IGNORE));
	MPI_Type_free(&type);
}

/* While another device send is pending, a post does not look for frees. */
static void persistent_outlives_its_memory(void)
{
	const size_t count = 64 * FT_KIB, span = 8 * count;
	unsigned int *recv = buffer(span), *result = host_buffer(span);
	MPI_Datatype type = every_other_int((int) count);
	MPI_Request pending, send = MPI_REQUEST_NULL;
	CUdeviceptr data, last = 0;

	/* The first loads the kernel, without which nothing is mapped. */
	MUST(MPI_Sendrecv(buffer(span), 1, type, world.right, 0, recv, 1, type,
			  world.left, 0, world.comm, MPI_STATUS_IGNORE));
	MUST(MPI_Issend(buffer(span), (int) count, MPI_INT, world.right, 1,
			world.comm, &pending));
	for (unsigned int round = 1; round <= 3; round++) {
		FT_CU(cuMemAlloc(&data, span));
		FT_CU(cuMemsetD32(data, round, 2 * count));
		if (data != last && last)
			MUST(MPI_Request_free(&send));
		if (data != last)
			MUST(MPI_Send_init((void *) data, 1, type, world.right,
					   0, world.comm, &send));
		last = data;
		MUST(MPI_Start(&send));
		MUST(MPI_Recv(recv, (int) count, MPI_INT, world.left, 0,
			      world.comm, MPI_STATUS_IGNORE));
		MUST(MPI_Wait(&send, MPI_STATUS_IGNORE));
		load(result, recv, 4 * count);
		for (size_t i = 0; i < count; i++)
			EXPECT(result[i] == round);
		FT_CU(cuMemFree(data));
	}
	MUST(MPI_Recv(recv, (int) count, MPI_INT, world.left, 1, world.comm,
		      MPI_STATUS_IGNORE));
	MUST(MPI_Wait(&pending, MPI_STATUS_IGNORE));
	MUST(MPI_Request_free(&send));
	MPI_Type_free(&type);
}

/* The first half of the receives name the last half's tags. The rest take any.
 */
static void shuffle_to_self(MPI_Comm comm, int *const *ints, uint64_t seed,
			    bool receives_first)
{
	MPI_Datatype type = every_other_int(FEW);
	MPI_Request requests[2 * FEW];
	MPI_Status statuses[2 * FEW];
	int tags[FEW], sent = 0, posted = 0;

	for (int i = 0; i < FEW; i++)
		tags[i] = (int) (ft_random(&seed) % 3);
	while (sent + posted < 2 * FEW) {
		bool gaps = ft_random(&seed) % 2;
		int count = 1 + (int) (ft_random(&seed) % FEW);

		if (posted < FEW &&
		    (receives_first || sent == FEW || ft_random(&seed) % 2)) {
			MUST(MPI_Irecv(ints[posted], gaps ? 1 : FEW,
				       gaps ? type : MPI_INT, world.rank,
				       posted < FEW / 2 ? tags[FEW - 1 - posted]
							: MPI_ANY_TAG,
				       comm, &requests[posted]));
			posted++;
			continue;
		}
		MUST((count % 2 ? MPI_Isend : MPI_Issend)(
			ints[FEW + sent], gaps ? 1 : count,
			gaps ? type : MPI_INT, world.rank, tags[sent], comm,
			&requests[FEW + sent]));
		sent++;
	}
	MUST(MPI_Waitall(2 * FEW, requests, statuses));
	for (int i = 0; i < FEW; i++) {
		note_status(&statuses[i]);
		note_bytes(ints[i], FEW * 8);
	}
	MPI_Type_free(&type);
}

/* An earlier receive from any source must get the first message. */
static void self_behind_wildcard(MPI_Comm comm, int *const *ints)
{
	MPI_Request requests[2];
	MPI_Status statuses[2];

	for (int i = 0; i < 2; i++)
		MUST(MPI_Irecv(ints[i], FEW, MPI_INT,
			       i ? world.rank : MPI_ANY_SOURCE, 0, comm,
			       &requests[i]));
	for (int i = 0; i < 2; i++)
		MUST(MPI_Send(ints[FEW + i], 2 + i, MPI_INT, world.rank, 0,
			      comm));
	MUST(MPI_Waitall(2, requests, statuses));
	note_status(&statuses[0]);
	note_status(&statuses[1]);
}

/* An MPI that copies these itself gets them empty, if it has one thread. */
static void posts_to_self(void)
{
	int *ints[2 * FEW], level;
	MPI_Status status;
	MPI_Comm comm;

	MUST(MPI_Comm_dup(world.comm, &comm));
	for (int i = 0; i < 2 * FEW; i++)
		ints[i] = buffer(FEW * 8);
	shuffle_to_self(comm, ints, 4, true);
	MUST(MPI_Sendrecv(ints[FEW], 3, MPI_INT, world.rank, 0, ints[0], FEW,
			  MPI_INT, world.rank, 0, comm, &status));
	note_status(&status);
	MPI_Query_thread(&level);
	EXPECT(level == MPI_THREAD_MULTIPLE || !world.all_on_device ||
	       !counted("staged_bytes"));
	for (uint64_t seed = 1; seed < 4; seed++)
		shuffle_to_self(comm, ints, seed, false);
	self_behind_wildcard(comm, ints);
	MUST(MPI_Comm_free(&comm));
}

/* The same arguments name a new array, and then a new type. */
static void posts_again(void)
{
	const size_t len = sizeof(int) * 2 * FIELD;
	int *recv = buffer(len), *got = host_buffer(len);
	MPI_Datatype type = every_other_int(FIELD);
	CUdeviceptr data = 0;
	MPI_Request request;
	MPI_Status status;
	int count;

	for (int round = 0; round < 9; round++) {
		if (round % 3 == 0 && data)
			FT_CU(cuMemFree(data));
		if (round % 3 == 0)
			FT_CU(cuMemAlloc(&data, len));
		if (round == 8) {
			MPI_Type_free(&type);
			type = every_other_int(FIELD / 2);
		}
		FT_CU(cuMemsetD32(data, round, len / sizeof(int)));
		MUST(MPI_Irecv(recv, 1, type, world.left, 0, world.comm,
			       &request));
		MUST(MPI_Send((void *) data, 1, type, world.right, 0,
			      world.comm));
		MUST(MPI_Wait(&request, &status));
		MUST(MPI_Get_count(&status, MPI_INT, &count));
		EXPECT(count == (round == 8 ? FIELD / 2 : FIELD));
		load(got, recv, len);
		for (size_t i = 0; i < FIELD; i++)
			EXPECT(got[2 * i] == round - ((int) i >= count));
	}
	FT_CU(cuMemFree(data));
	MPI_Type_free(&type);
}

const struct scenario layout_scenarios[] = {
	{.name = "posts to self", .run = posts_to_self},
	{.name = "posts to self, behind the default stream",
	 .run = self_behind_gate,
	 .device_only = true},
	{.name = "posts of a list load the kernel",
	 .run = list_beside_pending_receive},
	{.name = "posts in quick succession",
	 .run = posts_in_quick_succession,
	 .device_only = true},
	{.name = "posts share a query",
	 .run = posts_share_a_query,
	 .device_only = true},
	{.name = "posts mark each call",
	 .run = posts_mark_each_call,
	 .device_only = true},
	{.name = "posts again", .run = posts_again, .device_only = true},
	{.name = "posts in runs", .run = posts_in_runs, .device_only = true},
	{.name = "posts keep the attached space",
	 .run = buffered_behind_gate,
	 .device_only = true},
	{.name = "MPI 4: partitions follow the default stream",
	 .run = partitions_follow,
	 .device_only = true},
	{.name = "MPI 4: Isendrecv_replace",
	 .run = replace_without_blocking,
	 .device_only = true},
	{.name = "persistent message outlives its memory",
	 .run = persistent_outlives_its_memory,
	 .device_only = true},
	{.name = "a record on two GPUs",
	 .run = record_on_two_gpus,
	 .device_only = true},
	{.name = "matched receive after one from self",
	 .run = matched_after_self},
	{.name = "nothing is freed beside a receive",
	 .run = nothing_freed_beside_receive,
	 .device_only = true},
	{.name = "a type is translated once", .run = translated_once},
	{.name = "order and probes", .run = order_and_probes},
	{.name = "any source", .run = any_source},
	{.name = "any source, between groups",
	 .run = any_source_between_groups},
	{.name = "separate arrays", .run = separate_arrays},
	{.name = "struct of arrays", .run = struct_of_arrays},
	{.name = "tiles", .run = tiles},
	{.name = "local reduction", .run = reduce_local},
	{.name = "beyond limits", .run = beyond_limits, .device_only = true},
	{.name = "a root beyond limits",
	 .run = root_beyond_limits,
	 .device_only = true,
	 .own_endpoint = true},
	{.name = "posts that block let threads go on",
	 .run = blocking_send_behind_gate,
	 .device_only = true},
	{.name = "posts do not wait",
	 .run = posts_do_not_wait,
	 .device_only = true},
	{0},
};
