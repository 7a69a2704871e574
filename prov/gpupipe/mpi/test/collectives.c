/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "scenario.h"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

/* Ints for each peer: enough for the algorithms on the GPU, and odd. */
#define BLOCK 9001
#define BYTES (BLOCK * sizeof(int))
#define RANKS_MAX 64

/* Small whole numbers, whose sums and products are exact in any order. */
static void *numbers(size_t count, size_t width, bool floating)
{
	char *values = malloc(count * width), *result = buffer(count * width);
	uint64_t seed = world.rank + 1;

	for (size_t i = 0; i < count; i++) {
		long value = (long) (ft_random(&seed) % 8) - 4;

		value += value >= 0;
		if (floating && width == 4)
			((float *) values)[i] = (float) value;
		else if (floating)
			((double *) values)[i] = (double) value;
		else if (width == 4)
			((int32_t *) values)[i] = (int32_t) value;
		else
			((int64_t *) values)[i] = value;
	}
	store(result, values, count * width);
	free(values);
	return result;
}

static void reduce_numbers(MPI_Datatype type, size_t width, bool floating,
			   MPI_Op op)
{
	size_t len = (32 * FT_KIB + 16) * world.size;
	int size;

	MPI_Type_size(type, &size);
	MUST(MPI_Allreduce(numbers(len / width, width, floating), buffer(len),
			   (int) (len / size), type, op, world.comm));
}

static void every_kernel(void)
{
	MPI_Op ops[] = {MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,
			MPI_BAND, MPI_BOR,  MPI_BXOR};
	long calls = 0;

	for (size_t i = 0; i < FT_COUNT(ops); i++) {
		reduce_numbers(MPI_INT, 4, false, ops[i]);
		reduce_numbers(MPI_INT64_T, 8, false, ops[i]);
		reduce_numbers(MPI_UNSIGNED, 4, false, ops[i]);
		reduce_numbers(MPI_UINT64_T, 8, false, ops[i]);
		calls += 4;
	}
	for (size_t i = 0; i < 4; i++) {
		reduce_numbers(MPI_FLOAT, 4, true, ops[i]);
		reduce_numbers(MPI_DOUBLE, 8, true, ops[i]);
		calls += 2;
	}
	reduce_numbers(MPI_C_DOUBLE_COMPLEX, 8, true, MPI_SUM);
	expect_device_collectives(calls + 1);
}

static void uneven(int *counts, int *displs)
{
	for (int i = 0; i < world.size; i++) {
		counts[i] = i == 1 ? 0 : 2 * BLOCK + i;
		displs[i] = (world.size - 1 - i) * 3 * BLOCK + 16;
	}
}

#define SUM MPI_UNSIGNED, MPI_SUM

static void large_reductions(void)
{
	int count = BLOCK * world.size, root = world.size - 1;
	int counts[RANKS_MAX], displs[RANKS_MAX];
	size_t len = 3 * BYTES * world.size;
	void *send = buffer(len), *recv;

	MUST(MPI_Allreduce(MPI_IN_PLACE, buffer(len), count, SUM, world.comm));
	MUST(MPI_Reduce(send, world.rank ? NULL : buffer(len), count, SUM, 0,
			world.comm));
	recv = buffer(len);
	MUST(MPI_Reduce(world.rank == root ? MPI_IN_PLACE : send, recv, count,
			SUM, root, world.comm));
	MUST(MPI_Reduce_scatter_block(send, buffer(BYTES), BLOCK, SUM,
				      world.comm));

	uneven(counts, displs);
	MUST(MPI_Reduce_scatter(send, buffer(3 * BYTES), counts, SUM,
				world.comm));

	/* In place, only the start of the buffer is defined afterwards. */
	recv = buffer(len);
	MUST(MPI_Reduce_scatter(MPI_IN_PLACE, recv, counts, SUM, world.comm));
	note_bytes(recv, counts[world.rank] * sizeof(int));
	store(recv, host_buffer(len), len);
	expect_device_collectives(6);
}

/* More than the scratch memory holds at once. */
static void reduction_in_rounds(void)
{
	int count = (int) (33 * FT_MIB / 8);

	MUST(MPI_Allreduce(MPI_IN_PLACE, buffer(count * sizeof(uint64_t)),
			   count, MPI_UINT64_T, MPI_BXOR, world.comm));
	expect_device_collectives(1);
}

#define ONE(addr) addr, BLOCK, MPI_INT

static void large_exchanges(void)
{
	int counts[RANKS_MAX], displs[RANKS_MAX], root = world.size / 2;
	size_t len = 3 * BYTES * world.size + 64;
	void *send = buffer(len), *recv;
	bool at_root = world.rank == root;

	MUST(MPI_Allgather(ONE(send), ONE(buffer(len)), world.comm));
	MUST(MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, ONE(buffer(len)),
			   world.comm));
	MUST(MPI_Alltoall(ONE(send), ONE(buffer(len)), world.comm));
	MUST(MPI_Gather(ONE(send), ONE(buffer(len)), root, world.comm));
	MUST(MPI_Gather(ONE(at_root ? MPI_IN_PLACE : send), ONE(buffer(len)),
			root, world.comm));
	MUST(MPI_Scatter(ONE(send), ONE(buffer(len)), root, world.comm));
	recv = buffer(len);
	MUST(MPI_Scatter(ONE(send), ONE(at_root ? MPI_IN_PLACE : recv), root,
			 world.comm));

	uneven(counts, displs);
	MUST(MPI_Allgatherv(send, counts[world.rank], MPI_INT, buffer(len),
			    counts, displs, MPI_INT, world.comm));
	for (int i = 0; i < world.size; i++)
		counts[i] = BLOCK + i + world.rank;
	MUST(MPI_Alltoallv(send, counts, displs, MPI_INT, buffer(len), counts,
			   displs, MPI_INT, world.comm));
	MUST(MPI_Bcast(ONE(send), root, world.comm));
	expect_device_collectives(10);
}

/* Our messages must not be among those that the user can receive. */
static void wildcard_stays_unmatched(void)
{
	MPI_Request request;
	int done;

	MUST(MPI_Irecv(host_buffer(BYTES), BLOCK, MPI_INT, MPI_ANY_SOURCE,
		       MPI_ANY_TAG, world.comm, &request));
	MUST(MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT,
			   ONE(buffer(BYTES * world.size)), world.comm));
	MUST(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
	EXPECT(!done);
	MUST(MPI_Cancel(&request));
	MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

/* With some displacement, one bounce buffer's base address is the other's. */
static void bounces_side_by_side(void)
{
	int *send = buffer(4096), *recv = buffer(256);
	MPI_Request request;

	for (int displ = 0; displ < 256; displ += 16) {
		MUST(MPI_Iscatterv(send, (int[]){64}, &displ, MPI_INT, recv, 64,
				   MPI_INT, 0, MPI_COMM_SELF, &request));
		MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
		note_bytes(recv, 256);
	}
}

/* Composes maps x -> ax + b, which do not commute, and lie between gaps. */
static void compose(void *in, void *inout, int *count, MPI_Datatype *type)
{
	unsigned int *first = in, *second = inout;

	for (int i = 0; i < *count; i++, first += 4, second += 4) {
		second[2] += second[0] * first[2];
		second[0] *= first[0];
	}
}

static void user_operation(void)
{
	void *send = buffer(1600);
	MPI_Datatype pair, type;
	MPI_Op op;

	MPI_Type_vector(2, 1, 2, MPI_UNSIGNED, &pair);
	MPI_Type_create_resized(pair, 0, 16, &type);
	MPI_Type_commit(&type);
	MPI_Op_create(compose, false, &op);
	MUST(MPI_Allreduce(send, buffer(1600), 100, type, op, world.comm));
	MUST(MPI_Scan(MPI_IN_PLACE, buffer(1600), 100, type, op, world.comm));
	MUST(MPI_Reduce_local(send, buffer(1600), 100, type, op));
	MPI_Op_free(&op);
	MPI_Type_free(&type);
	MPI_Type_free(&pair);
}

/* Of the even ranks and the odd. */
static MPI_Comm two_groups(void)
{
	int even = world.rank % 2 == 0;
	MPI_Comm half, inter;

	MUST(MPI_Comm_split(world.comm, even, 0, &half));
	MUST(MPI_Intercomm_create(half, 0, world.comm, even, 0, &inter));
	MUST(MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN));
	MPI_Comm_free(&half);
	return inter;
}

/* What this rank passes for a root of that rank in the world. */
static int root_between(int root)
{
	if (root % 2 != world.rank % 2)
		return root / 2;
	return root == world.rank ? MPI_ROOT : MPI_PROC_NULL;
}

/* As in mpi4py, a rank with no part in a call gives no real count or type. */
static void reduce_between(const void *send, int root, MPI_Op op,
			   MPI_Comm inter)
{
	bool idle = root == MPI_PROC_NULL;

	MUST(MPI_Reduce(send, buffer(BYTES), idle ? 0 : BLOCK,
			idle && op == MPI_BXOR ? MPI_BYTE : MPI_UNSIGNED, op,
			root, inter));
}

/* Each root has two turns, and first all ranks make a call that is refused. */
static void between_groups(void)
{
	size_t len = BYTES * world.size;
	void *send = buffer(len);
	MPI_Comm inter, derived;
	long calls = 0;

	if (world.size == 1)
		return;
	inter = two_groups();
	for (int turn = 0; turn < 2 * world.size; turn++) {
		int root = root_between(turn % world.size);

		EXPECT(MPI_Bcast(send, -1, MPI_INT, root, inter) ||
		       root == MPI_PROC_NULL);
		MUST(MPI_Bcast(ONE(buffer(BYTES)), root, inter));
		reduce_between(send, root, MPI_BXOR, inter);
		calls += root == MPI_PROC_NULL ? 0 : 2;
	}
	MUST(MPI_Comm_dup(inter, &derived));
	MUST(MPI_Alltoall(ONE(send), ONE(buffer(len)), derived));
	MUST(MPI_Allreduce(send, buffer(BYTES), BLOCK, SUM, derived));
	MPI_Comm_free(&derived);
	expect_device_collectives(calls + 2);

	/* These are left to the MPI. MPICH would hang if we voted on the first.
	 */
	for (int key = -1; key <= 1; key += 2) {
		MUST(MPI_Comm_split(inter, 0, key * world.rank, &derived));
		if (key > 0)
			MUST(MPI_Alltoall(ONE(send), ONE(buffer(len)),
					  derived));
		MPI_Comm_free(&derived);
	}
	EXPECT(MPI_Scan(send, buffer(BYTES), BLOCK, SUM, inter));
	MPI_Comm_free(&inter);
}

/* The line's ends have no neighbour, and that block keeps its bytes. */
static void open_line(void)
{
	void *send = buffer(800);
	MPI_Datatype types[] = {MPI_INT, MPI_INT};
	MPI_Aint displs[] = {400, 0};
	int counts[] = {100, 100};
	MPI_Comm line;

	MUST(MPI_Cart_create(world.comm, 1, &world.size, (int[]){0}, 0, &line));
	MUST(MPI_Neighbor_allgather(send, 100, MPI_INT, buffer(800), 100,
				    MPI_INT, line));
	MUST(MPI_Neighbor_alltoallw(send, counts, displs, types, buffer(800),
				    counts, displs, types, line));
	MPI_Comm_free(&line);
}

MPI_Request persistent_sum(const void *send, void *recv, int count,
			   MPI_Comm comm)
{
	MPI_Request request;

#if MPI_VERSION >= 4
	MUST(MPI_Allreduce_init_c(send, recv, count, SUM, comm, MPI_INFO_NULL,
				  &request));
#elif OMPI_MAJOR_VERSION >= 5
	MUST(MPI_Allreduce_init(send, recv, count, SUM, comm, MPI_INFO_NULL,
				&request));
#else
	MUST(MPIX_Allreduce_init(send, recv, count, SUM, comm, MPI_INFO_NULL,
				 &request));
#endif
	return request;
}

static void persistent_collective(void)
{
	int *send = buffer(400), *recv = buffer(400);
	MPI_Request request = persistent_sum(send, recv, 100, world.comm);

	for (int round = 0; round < 2; round++) {
		store(send, &round, sizeof(round));
		MUST(MPI_Start(&request));
		MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
		note_bytes(recv, 400);
	}
	MUST(MPI_Request_free(&request));
}

#if MPI_VERSION < 4 && OMPI_MAJOR_VERSION < 5
#define MPI_Allgather_init MPIX_Allgather_init
#endif

/* The request serves for as long as new memory gets the old address. */
static void persistent_outlives_its_memory(void)
{
	size_t count = 2 * FT_MIB / 4 / world.size + 1,
	       all = count * world.size;
	unsigned int *recv = buffer(4 * all), *result = host_buffer(4 * all);
	CUdeviceptr data, first;
	MPI_Request request;
	MPI_Datatype gapped;
	int same = true;

	MPI_Type_create_resized(MPI_INT, 0, 8, &gapped);
	MPI_Type_commit(&gapped);
	FT_CU(cuMemAlloc(&first, 8 * count));
	data = first;
	MUST(MPI_Allgather_init((void *) data, (int) count, gapped, recv,
				(int) count, MPI_INT, world.comm, MPI_INFO_NULL,
				&request));
	for (unsigned int round = 1; same && round <= 3; round++) {
		FT_CU(cuMemsetD32(data, round, 2 * count));
		MUST(MPI_Start(&request));
		MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
		load(result, recv, 4 * all);
		for (size_t i = 0; i < all; i++)
			EXPECT(result[i] == round);
		FT_CU(cuMemFree(data));
		FT_CU(cuMemAlloc(&data, 8 * count));
		same = data == first;
		MUST(MPI_Allreduce(MPI_IN_PLACE, &same, 1, MPI_INT, MPI_LAND,
				   world.comm));
	}
	MUST(MPI_Request_free(&request));
	FT_CU(cuMemFree(data));
	MPI_Type_free(&gapped);
}

static void CUDA_CB await(void *semaphore)
{
	while (sem_wait(semaphore))
		;
}

/* A post that waited for the default stream would never get to release it. */
static void behind_the_default_stream(void)
{
	size_t lens[] = {8, 256 * FT_KIB};
	MPI_Request requests[FT_COUNT(lens)];
	char *send = buffer(lens[1]),
	     *recv[] = {buffer(lens[0]), buffer(lens[1])};
	char *late = memset(host_buffer(lens[1]), 1 << world.rank % 8, lens[1]);
	static sem_t release;
	int done = 0;

	sem_init(&release, 0, 0);
	if (world.all_on_device) {
		FT_CU(cuLaunchHostFunc(CU_STREAM_LEGACY, await, &release));
		FT_CU(cuMemsetD8Async((CUdeviceptr) send, *late, lens[1],
				      CU_STREAM_LEGACY));
	} else {
		store(send, late, lens[1]);
	}
	for (size_t i = 0; i < FT_COUNT(lens); i++)
		MUST(MPI_Iallreduce(send, recv[i], (int) lens[i], MPI_BYTE,
				    MPI_BOR, world.comm, &requests[i]));
	if (world.all_on_device)
		MUST(MPI_Test(requests, &done, MPI_STATUS_IGNORE));
	EXPECT(!done);
	sem_post(&release);
	MUST(MPI_Waitall(FT_COUNT(lens), requests, MPI_STATUSES_IGNORE));
	expect_device_collectives(FT_COUNT(lens));
}

/* The first rank is inside the MPI, and the last needs it to take part. */
static void progress_in_other_calls(void)
{
	int last = world.size - 1, token = 0;
	MPI_Request request;

	MUST(MPI_Iallreduce(MPI_IN_PLACE, buffer(BYTES), BLOCK, SUM, world.comm,
			    &request));
	if (last && !world.rank)
		MUST(MPI_Recv(&token, 1, MPI_INT, last, 0, world.comm,
			      MPI_STATUS_IGNORE));
	MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
	if (last && world.rank == last)
		MUST(MPI_Send(&token, 1, MPI_INT, 0, 0, world.comm));
}

/* The other way round: the first rank's message must move while it waits for
 * us. */
static void progress_for_the_mpi(void)
{
	int len = FT_MIB, last = world.size - 1;
	void *data = host_buffer(len);
	MPI_Request request = MPI_REQUEST_NULL;

	if (last && !world.rank)
		MUST(MPI_Irecv(data, len, MPI_BYTE, last, 0, world.comm,
			       &request));
	if (last && world.rank == last)
		MUST(MPI_Ssend(data, len, MPI_BYTE, 0, 0, world.comm));
	MUST(MPI_Allreduce(MPI_IN_PLACE, buffer(8), 2, SUM, world.comm));
	MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

/* A request outlives its communicator, on which Open MPI 4 itself crashes. */
static void many_communicators(void)
{
	for (int i = 0; i < 8; i++) {
		MPI_Request request;
		MPI_Comm comm;

		if (i % 2)
			MUST(MPI_Comm_dup(world.comm, &comm));
		else
			MUST(MPI_Comm_split(world.comm, world.rank > i / 2, 0,
					    &comm));
		MUST(MPI_Iallreduce(MPI_IN_PLACE, buffer(8), 2, SUM, comm,
				    &request));
		MUST(MPI_Comm_free(&comm));
		MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
	}
	expect_device_collectives(8);
}

static void sum_and_free(MPI_Comm comm)
{
	MUST(MPI_Allreduce(MPI_IN_PLACE, buffer(8), 2, SUM, comm));
	MUST(MPI_Comm_free(&comm));
}

/* Open MPI 4 copies attributes to a subgroup, as if it were a duplicate. */
static void subgroup_and_duplicates(void)
{
	int last = world.size - 1, count = 0;
	MPI_Request request;
	MPI_Group all, rest;
	MPI_Comm comm;

	MPI_Comm_group(world.comm, &all);
	MPI_Group_excl(all, 1, &last, &rest);
	if (world.rank != last) {
		MUST(MPI_Comm_create_group(world.comm, rest, 0, &comm));
		MUST(MPI_Allreduce((int[]){1}, &count, 1, MPI_INT, MPI_SUM,
				   comm));
		EXPECT(count == last);
		sum_and_free(comm);
	}
	MUST(MPI_Comm_dup(world.comm, &comm));
	sum_and_free(comm);
	MUST(MPI_Comm_idup(world.comm, &comm, &request));
	MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
	MUST(MPI_Iallreduce(MPI_IN_PLACE, buffer(8), 2, SUM, comm, &request));
	MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
	MUST(MPI_Comm_free(&comm));
	MPI_Group_free(&rest);
	MPI_Group_free(&all);
	expect_device_collectives(2 + (world.rank != last));
}

/*
 * Each round may get the last one's address. Its barrier waits for peers to
 * unmap that, between groups of which one may lack our rank.
 */
static void memory_is_reused(void)
{
	int count = 40 * FT_KIB;
	unsigned int *result = host_buffer(4UL * count);
	MPI_Comm inter;
	CUdeviceptr data;

	if (world.size == 1)
		return;
	inter = two_groups();
	for (unsigned int round = 1; round <= 3; round++) {
		FT_CU(cuMemAlloc(&data, 4UL * count));
		FT_CU(cuMemsetD32(data, round, count));
		MUST(MPI_Allreduce(MPI_IN_PLACE, (void *) data, count, SUM,
				   world.comm));
		FT_CU(cuMemcpyDtoH(result, data, 4UL * count));
		for (int i = 0; i < count; i++)
			EXPECT(result[i] == round * world.size);
		FT_CU(cuMemFree(data));
		MPI_Comm_set_errhandler(inter, MPI_ERRORS_ARE_FATAL);
		MUST(MPI_Barrier(inter));
	}
	MPI_Comm_free(&inter);
}

/* It does not commute. */
static void join_halves(void *in, void *inout, int *count, MPI_Datatype *type)
{
	unsigned int *left = in, *right = inout;

	for (int i = 0; i < *count; i++)
		right[i] = (left[i] & 0xffff0000) | (right[i] & 0xffff);
}

/* Every result has the upper half of the first rank's operand. */
static void expect_first_ranks_half(const unsigned int *result,
				    unsigned int *input, size_t index)
{
	unsigned int first, got;

	load(&first, input + index, sizeof(first));
	load(&got, result + index, sizeof(got));
	MUST(MPI_Bcast(&first, 1, MPI_UNSIGNED, 0, world.comm));
	EXPECT(got >> 16 == first >> 16);
}

static void user_operation_in_pieces(void)
{
	int count = 7 * FT_MIB / 4 + 1;
	unsigned int *send = buffer(4UL * count), *recv = buffer(4UL * count);
	MPI_Op op;

	MPI_Op_create(join_halves, false, &op);
	MUST(MPI_Allreduce(send, recv, count, MPI_UNSIGNED, op, world.comm));
	for (size_t i = 0; i < (size_t) count; i += FT_MIB / 4)
		expect_first_ranks_half(recv, send, i);
	expect_first_ranks_half(recv, send, count - 1);
	MUST(MPI_Reduce(world.rank ? send : MPI_IN_PLACE,
			world.rank ? NULL : recv, count, MPI_UNSIGNED, op, 0,
			world.comm));
	MUST(MPI_Scan(MPI_IN_PLACE, send, count, MPI_UNSIGNED, op, world.comm));
	EXPECT(!world.all_on_device || counted("staged_calls") == 3);
	MPI_Op_free(&op);
}

/* The MPI's calls and ours take turns, at ranks with no part in them too. */
static void user_operation_between_groups(void)
{
	int count = 5 * FT_MIB / 4;
	void *send = buffer(4UL * count);
	MPI_Request requests[2];
	MPI_Comm inter;
	MPI_Op op;

	if (world.size == 1)
		return;
	inter = two_groups();
	MPI_Op_create(join_halves, false, &op);
	MUST(MPI_Allreduce(send, buffer(4UL * count), count, MPI_UNSIGNED, op,
			   inter));
	for (int root = 0; root < world.size; root++) {
		reduce_between(send, root_between(root), op, inter);
		reduce_between(send, root_between(0), MPI_BXOR, inter);
	}
	/* The idle ranks name an operation that we have, and the rest do not.
	 */
	MUST(MPI_Ireduce(send, buffer(BYTES), BLOCK, MPI_UNSIGNED,
			 root_between(0) == MPI_PROC_NULL ? MPI_SUM : op,
			 root_between(0), inter, &requests[0]));
	MUST(MPI_Ibarrier(inter, &requests[1]));
	MUST(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
	MPI_Op_free(&op);
	MPI_Comm_free(&inter);
}

const struct scenario collective_scenarios[] = {
	{.name = "every kernel", .run = every_kernel},
	{.name = "large reductions", .run = large_reductions},
	{.name = "reduction in rounds", .run = reduction_in_rounds},
	{.name = "large exchanges", .run = large_exchanges},
	{.name = "wildcard stays unmatched", .run = wildcard_stays_unmatched},
	{.name = "bounce buffers side by side", .run = bounces_side_by_side},
	{.name = "user operation", .run = user_operation},
	{.name = "user operation in pieces", .run = user_operation_in_pieces},
	{.name = "between groups", .run = between_groups},
	{.name = "user operation between groups",
	 .run = user_operation_between_groups},
	{.name = "memory is reused",
	 .run = memory_is_reused,
	 .device_only = true},
	{.name = "subgroup and duplicates", .run = subgroup_and_duplicates},
	{.name = "open line", .run = open_line},
	{.name = "persistent collective", .run = persistent_collective},
	{.name = "persistent collective outlives its memory",
	 .run = persistent_outlives_its_memory,
	 .device_only = true,
	 .own_endpoint = true},
	{.name = "behind the default stream",
	 .run = behind_the_default_stream,
	 .own_endpoint = true},
	{.name = "progress in other calls", .run = progress_in_other_calls},
	{.name = "progress for the MPI", .run = progress_for_the_mpi},
	{.name = "many communicators",
	 .run = many_communicators,
	 .own_endpoint = true},
	{0},
};
