/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The rules of the windows that the companion serves. */

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "scenario.h"
#include "simgpu/simgpu.h"

#define COUNT 64
#define LEN (COUNT * sizeof(int))
#define INTS(addr, count) addr, count, MPI_INT
#define AT(rank, disp, count) rank, disp, count, MPI_INT
#define THREADS 3
#define ROUNDS 3

static const int zeros[COUNT], one = 1;

static bool maps_neighbours(void)
{
	return world.size == 1 ||
	       strcmp(ft_env("FI_OFI_GPUPIPE_IPC", "on"), "off") != 0;
}

static bool spans_nodes(void)
{
	return world.size > 1 &&
	       !strcmp(ft_env("FI_OFI_GPUPIPE_SAME_NODE", "on"), "off");
}

static MPI_Win expose_zeros(int **base)
{
	MPI_Win win;

	*base = buffer(LEN);
	store(*base, zeros, LEN);
	MUST(MPI_Win_create(*base, LEN, sizeof(int), MPI_INFO_NULL, world.comm,
			    &win));
	MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
	return win;
}

static int value_at(const int *addr)
{
	int value;

	load(&value, addr, sizeof(value));
	return value;
}

static void expect_zeros(const int *base)
{
	int seen[COUNT];

	load(seen, base, LEN);
	EXPECT(!memcmp(seen, zeros, LEN));
}

static void outside_epochs(MPI_Win win, const int *source)
{
	int to = world.right;

	expect_error(MPI_Put(INTS(source, 1), AT(to, 0, 1), win),
		     MPI_ERR_RMA_SYNC, "MPI_Put", "no epoch");
	expect_error(MPI_Win_unlock(to, win), MPI_ERR_RMA_SYNC,
		     "MPI_Win_unlock", "not locked");
	expect_error(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC,
		     "MPI_Win_flush_all", "no rank is locked");
	expect_error(MPI_Win_complete(win), MPI_ERR_RMA_SYNC,
		     "MPI_Win_complete", "MPI_Win_start");
	expect_error(MPI_Win_wait(win), MPI_ERR_RMA_SYNC, "MPI_Win_wait",
		     "MPI_Win_post");
	MUST(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
	expect_error(
		MPI_Accumulate(INTS(source, 1), AT(to, 0, 1), MPI_SUM, win),
		MPI_ERR_RMA_SYNC, "MPI_Accumulate", "no epoch");
}

static void bad_accesses(void)
{
	int *base, *source = buffer(2 * LEN), to = world.right;
	MPI_Win win = expose_zeros(&base);
	MPI_Request request;

	outside_epochs(win, source);
	MUST(MPI_Win_lock(MPI_LOCK_SHARED, to, 0, win));
	expect_error(MPI_Put(INTS(source, 2), AT(to, COUNT - 1, 2), win),
		     MPI_ERR_RMA_RANGE, "MPI_Put", "outside the target's");
	expect_error(MPI_Raccumulate(INTS(source, 1), AT(to, 1L << 62, 1),
				     MPI_SUM, win, &request),
		     MPI_ERR_RMA_RANGE, "MPI_Raccumulate", "outside");
	expect_error(MPI_Get(INTS(source, 1), AT(to, -1, 1), win), MPI_ERR_DISP,
		     "MPI_Get", "negative");
	expect_error(MPI_Put(INTS(source, 2), AT(to, 0, 1), win), MPI_ERR_TYPE,
		     "MPI_Put", "more data");
	expect_error(MPI_Put(INTS(source, 1), AT(world.size, 0, 1), win),
		     MPI_ERR_RANK, "MPI_Put", "no such rank");
	expect_error(MPI_Accumulate(source, 1, MPI_FLOAT, to, 0, 1, MPI_FLOAT,
				    MPI_BXOR, win),
		     MPI_ERR_OP, "MPI_Accumulate", "does not apply");
	expect_error(MPI_Win_lock(MPI_LOCK_SHARED, to, 0, win),
		     MPI_ERR_RMA_SYNC, "MPI_Win_lock", "locked already");
	expect_error(MPI_Win_attach(win, source, 4), MPI_ERR_RMA_FLAVOR,
		     "MPI_Win_attach", "not dynamic");
	expect_error(MPI_Win_free(&win), MPI_ERR_RMA_SYNC, "MPI_Win_free",
		     "still locked");
	MUST(MPI_Put(INTS(source, 1), AT(MPI_PROC_NULL, 0, 1), win));
	MUST(MPI_Win_unlock(to, win));
	MUST(MPI_Win_free(&win));
	expect_zeros(base);
}

static void bad_window(void)
{
	MPI_Win win;
	int error = MPI_Win_create(buffer(LEN), world.rank ? 4 : 1L << 30, 1,
				   MPI_INFO_NULL, world.comm, &win);

	expect_error(error, world.rank ? MPI_ERR_OTHER : MPI_ERR_BUFFER,
		     "MPI_Win_create",
		     world.rank ? "another rank" : "allocation");
}

static struct simgpu_usage usage(void)
{
	const struct simgpu_control *sim = simgpu_open();
	struct simgpu_usage now = {0};

	if (sim)
		sim->usage(0, &now);
	return now;
}

MPI_Aint right_address(const void *own)
{
	MPI_Aint here, there;

	MPI_Get_address(own, &here);
	MUST(MPI_Sendrecv(&here, 1, MPI_AINT, world.left, 0, &there, 1,
			  MPI_AINT, world.right, 0, world.comm,
			  MPI_STATUS_IGNORE));
	return there;
}

/* The origin has used the memory, so it knows of it and may have mapped it. */
static void detached_memory(void)
{
	uint64_t mappings = usage().ipc_mappings;
	int *base = buffer(LEN), to = world.right;
	MPI_Aint there = right_address(base);
	MPI_Win win;

	MUST(MPI_Win_create_dynamic(MPI_INFO_NULL, world.comm, &win));
	MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
	MUST(MPI_Win_attach(win, base, LEN));
	expect_error(MPI_Win_attach(win, base + 1, 4), MPI_ERR_RMA_ATTACH,
		     "MPI_Win_attach", "attached already");
	MUST(MPI_Win_fence(0, win));
	MUST(MPI_Put(INTS(zeros, COUNT), AT(to, there, COUNT), win));
	MUST(MPI_Win_fence(0, win));
	expect_error(MPI_Put(INTS(buffer(LEN), COUNT), AT(to, there + 4, COUNT),
			     win),
		     MPI_ERR_RMA_RANGE, "MPI_Put", "not attached");
	MUST(MPI_Win_fence(0, win));

	MUST(MPI_Win_detach(win, base));
	expect_error(MPI_Win_detach(win, base), MPI_ERR_BASE, "MPI_Win_detach",
		     "no memory is attached");
	MUST(MPI_Barrier(world.comm));
	expect_error(MPI_Put(INTS(&one, 1), AT(to, there, 1), win),
		     MPI_ERR_RMA_RANGE, "MPI_Put", "not attached");
	MUST(MPI_Win_fence(0, win));
	EXPECT(usage().ipc_mappings <= mappings);
	MUST(MPI_Win_free(&win));
	expect_zeros(base);
}

static void asserted_to_be_on_host(void)
{
	MPI_Info info;
	MPI_Win win;

	MPI_Info_create(&info);
	MPI_Info_set(info, "mpi_assert_memory_alloc_kinds", "system");
	MUST(MPI_Win_create_dynamic(info, MPI_COMM_SELF, &win));
	MPI_Info_free(&info);
	MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
	/* It is ours all the same if the MPI cannot make it. */
	if (!counted("windows"))
		expect_error(MPI_Win_attach(win, buffer(LEN), LEN),
			     MPI_ERR_RMA_ATTACH, "MPI_Win_attach",
			     "mpi_assert_memory_alloc_kinds");
#ifndef OPEN_MPI
	EXPECT(!counted("windows"));
#endif
	MUST(MPI_Win_free(&win));
}

static void allocated_on_device(void)
{
	struct simgpu_usage before = usage();
	int *flavor, found;
	CUmemorytype type;
	MPI_Aint *size;
	MPI_Info info;
	MPI_Win win;
	void *base;

	ft_cuda_context();
	MPI_Info_create(&info);
	MPI_Info_set(info, "mpi_memory_alloc_kinds", "cuda:device");
	MUST(MPI_Win_allocate(4 * FT_MIB, 1, info, world.comm, &base, &win));
	MPI_Info_free(&info);
	FT_CU(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
				    (CUdeviceptr) base));
	MUST(MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &found));
	MUST(MPI_Win_get_attr(win, MPI_WIN_SIZE, &size, &found));
	EXPECT(type == CU_MEMORYTYPE_DEVICE && *size == 4 * FT_MIB &&
	       *flavor == MPI_WIN_FLAVOR_ALLOCATE);
	MUST(MPI_Win_free(&win));
	EXPECT(usage().device_bytes < before.device_bytes + FT_MIB &&
	       usage().ipc_mappings <= before.ipc_mappings);
}

/* Rank 0 makes no MPI call until every other rank's accesses have arrived. */
static void target_makes_no_call(void)
{
	int *base, *source = buffer(sizeof(int)), *got = buffer(sizeof(int));
	MPI_Win win = expose_zeros(&base);
	double deadline = ft_deadline();

	store(source, &one, sizeof(one));
	while (!world.rank && value_at(base) < world.size - 1) {
		EXPECT(ft_now() < deadline);
		usleep(1000);
	}
	if (world.rank) {
		MUST(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
		MUST(MPI_Put(INTS(source, 1), AT(0, world.rank, 1), win));
		MUST(MPI_Win_flush(0, win));
		MUST(MPI_Get(INTS(got, 1), AT(0, world.rank, 1), win));
		MUST(MPI_Accumulate(INTS(source, 1), AT(0, 0, 1), MPI_SUM,
				    win));
		MUST(MPI_Win_unlock(0, win));
		EXPECT(value_at(got) == 1);
		EXPECT(counted(maps_neighbours() ? "mapped_accesses"
						 : "routed_accesses") == 3);
	}
	for (int rank = 1; !world.rank && rank < world.size; rank++)
		EXPECT(value_at(base + rank) == 1);
	MUST(MPI_Win_free(&win));
}

static void *draw_tickets(void *win)
{
	for (int i = 0, last = -1, ticket; i < 10; i++, last = ticket) {
		MUST(MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, 1, MPI_SUM,
				      *(MPI_Win *) win));
		MUST(MPI_Win_flush(0, *(MPI_Win *) win));
		EXPECT(ticket > last);
	}
	return NULL;
}

/* An increment by get and put is lost unless the lock excludes others. */
static void contention(void)
{
	int *base, value;
	MPI_Win win = expose_zeros(&base);
	pthread_t threads[THREADS];

	for (int i = 0; i < 10; i++) {
		MUST(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
		MUST(MPI_Get(INTS(&value, 1), AT(0, 0, 1), win));
		MUST(MPI_Win_flush(0, win));
		value++;
		MUST(MPI_Put(INTS(&value, 1), AT(0, 0, 1), win));
		MUST(MPI_Win_unlock(0, win));
	}
	MUST(MPI_Win_lock_all(0, win));
	for (int i = 0; i < THREADS; i++)
		MUST(pthread_create(&threads[i], NULL, draw_tickets, &win));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	MUST(MPI_Win_unlock_all(win));
	MUST(MPI_Win_free(&win));
	EXPECT(world.rank || (value_at(base) == 10 * world.size &&
			      value_at(base + 1) == 10 * THREADS * world.size));
}

struct worker {
	pthread_t thread;
	MPI_Win win;
	/* The counters of this rank, and of the one on the right. */
	MPI_Aint here, there;
	int *ones, *old, *spare;
};

/* Each round grows the table of attached memory, and outdates all copies. */
static void *work_beside_attaches(void *argument)
{
	struct worker *w = argument;
	MPI_Request request;

	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < COUNT; i += 8)
			MUST(MPI_Win_attach(w->win, w->spare + i, 4));
		MUST(MPI_Accumulate(INTS(w->ones, COUNT),
				    AT(world.right, w->there, COUNT), MPI_SUM,
				    w->win));
		MUST(MPI_Rget_accumulate(INTS(w->ones, COUNT),
					 INTS(w->old, COUNT),
					 AT(world.rank, w->here, COUNT),
					 MPI_SUM, w->win, &request));
		MUST(MPI_Accumulate(INTS(&one, 1), AT(world.right, w->there, 1),
				    MPI_SUM, w->win));
		for (int i = 0; i < COUNT; i += 8)
			MUST(MPI_Win_detach(w->win, w->spare + i));
		MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
		MUST(MPI_Win_flush(world.right, w->win));
	}
	return NULL;
}

static void threads_beside_attaches(void)
{
	int *base = buffer(LEN), ones[COUNT];
	struct worker workers[THREADS],
		all = {.there = right_address(base), .ones = buffer(LEN)};

	for (int i = 0; i < COUNT; i++)
		ones[i] = 1;
	store(all.ones, ones, LEN);
	store(base, zeros, LEN);
	MPI_Get_address(base, &all.here);
	MUST(MPI_Win_create_dynamic(MPI_INFO_NULL, world.comm, &all.win));
	MUST(MPI_Win_attach(all.win, base, LEN));
	MUST(MPI_Barrier(world.comm));
	MUST(MPI_Win_lock_all(0, all.win));
	for (struct worker *w = workers; w < workers + THREADS; w++) {
		*w = all;
		w->old = buffer(LEN);
		w->spare = buffer(LEN);
		MUST(pthread_create(&w->thread, NULL, work_beside_attaches, w));
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(workers[i].thread, NULL);
	MUST(MPI_Win_unlock_all(all.win));
	MUST(MPI_Win_free(&all.win));
	for (int i = 0; i < COUNT; i++)
		EXPECT(value_at(base + i) == (i ? 2 : 3) * THREADS * ROUNDS);
}

/* The message overtakes whatever the origin has left for later. */
static void test_after_complete(void)
{
	MPI_Group left = group_of(world.left), right = group_of(world.right);
	int *base, done;
	MPI_Win win = expose_zeros(&base);

	for (int round = 0; round < 20; round++) {
		MUST(MPI_Win_post(left, 0, win));
		MUST(MPI_Win_test(win, &done));
		EXPECT(!done);
		MUST(MPI_Barrier(world.comm));
		MUST(MPI_Win_start(right, 0, win));
		MUST(MPI_Win_complete(win));
		MUST(MPI_Sendrecv(NULL, 0, MPI_INT, world.right, 0, NULL, 0,
				  MPI_INT, world.left, 0, world.comm,
				  MPI_STATUS_IGNORE));
		MUST(MPI_Win_test(win, &done));
		EXPECT(done);
	}
	MUST(MPI_Win_free(&win));
	MPI_Group_free(&left);
	MPI_Group_free(&right);
}

/*
 * Rank 0 keeps its shared lock until rank 2 has had one. Meanwhile rank 1 asks
 * for an exclusive lock, most likely before rank 2 asks.
 */
static void reader_behind_writer(void)
{
	int *base, seen = 0;
	MPI_Win win;

	if (world.size < 3)
		return;
	win = expose_zeros(&base);
	if (!world.rank)
		MUST(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win));
	MUST(MPI_Barrier(world.comm));
	if (!world.rank) {
		MUST(MPI_Recv(INTS(&seen, 1), 2, 0, world.comm,
			      MPI_STATUS_IGNORE));
		EXPECT(!seen && !value_at(base));
		MUST(MPI_Win_unlock(0, win));
	} else if (world.rank == 1) {
		MUST(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
		MUST(MPI_Put(INTS(&one, 1), AT(0, 0, 1), win));
		MUST(MPI_Win_unlock(0, win));
	} else if (world.rank == 2) {
		usleep(20000);
		MUST(MPI_Win_lock_all(0, win));
		MUST(MPI_Get(INTS(&seen, 1), AT(0, 0, 1), win));
		MUST(MPI_Win_unlock_all(win));
		MUST(MPI_Send(INTS(&seen, 1), 0, 0, world.comm));
	}
	MUST(MPI_Win_free(&win));
	EXPECT(value_at(base) == !world.rank);
}

static void accumulates_share_launches(void)
{
	int *base, *source = buffer(sizeof(int));
	MPI_Win win = expose_zeros(&base);
	long kernels;

	store(source, &one, sizeof(one));
	MUST(MPI_Win_fence(0, win));
	kernels = counted("kernels");
	for (int i = 0; i < COUNT; i++)
		MUST(MPI_Accumulate(INTS(source, 1), AT(world.rank, i % 8, 1),
				    MPI_SUM, win));
	MUST(MPI_Win_fence(0, win));
	EXPECT(counted("kernels") - kernels <= COUNT / 16);
	for (int i = 0; i < COUNT; i++)
		EXPECT(value_at(base + i) == (i < 8 ? COUNT / 8 : 0));
	MUST(MPI_Win_free(&win));
}

/* The default stream has yet to write both the window and the origin. */
static void follows_default_stream(void)
{
	int *base, *got = buffer(sizeof(int));
	MPI_Win win = expose_zeros(&base);

	FT_CU(cuMemcpyDtoDAsync((CUdeviceptr) base,
				(CUdeviceptr) filled_late(sizeof(int)),
				sizeof(int), CU_STREAM_LEGACY));
	MUST(MPI_Win_fence(0, win));
	MUST(MPI_Get(INTS(got, 1), AT(world.right, 0, 1), win));
	MUST(MPI_Put(INTS(filled_late(sizeof(int)), 1), AT(world.right, 1, 1),
		     win));
	MUST(MPI_Win_fence(0, win));
	EXPECT(value_at(got) == 0x01010101 * (world.right + 1));
	EXPECT(value_at(base + 1) == 0x01010101 * (world.left + 1));
	MUST(MPI_Win_free(&win));
}

/* Another thread may have launched a kernel, however short the gap between. */
static void each_access_asks(void)
{
	const struct simgpu_control *sim = simgpu_open();
	int *base, *source = buffer(LEN);
	MPI_Win win = expose_zeros(&base);
	uint64_t before;

	MUST(MPI_Win_fence(0, win));
	before = sim ? sim->calls("cuStreamIsCapturing") : 0;
	for (int i = 0; i < COUNT; i++)
		MPI_Put(INTS(source + i, 1), AT(world.right, i, 1), win);
	EXPECT(!sim || sim->calls("cuStreamIsCapturing") - before >= COUNT);
	MUST(MPI_Win_fence(0, win));
	MUST(MPI_Win_free(&win));
}

/* As target_makes_no_call(), in host memory that the MPI has allocated. */
static void allocated_on_host(void)
{
	double deadline = ft_deadline();
	volatile int *base;
	MPI_Win win;

	/* On its own transports, MPICH needs the target for a lock. */
	if (!world.passthrough)
		return;
	MUST(MPI_Win_allocate(LEN, sizeof(int), MPI_INFO_NULL, world.comm,
			      &base, &win));
	*base = 0;
	MUST(MPI_Barrier(world.comm));
	while (!world.rank && *base < world.size - 1) {
		EXPECT(ft_now() < deadline);
		usleep(1000);
	}
	if (world.rank) {
		MUST(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
		MUST(MPI_Accumulate(INTS(&one, 1), AT(0, 0, 1), MPI_SUM, win));
		MUST(MPI_Win_unlock(0, win));
		EXPECT(counted("mapped_accesses") == counted("windows"));
	}
	MUST(MPI_Win_free(&win));
}

/* Loading a module would wait for a kernel, which may be waiting for a put. */
static void target_in_barrier(void)
{
	const struct simgpu_control *sim = simgpu_open();
	int *base, values[COUNT];
	MPI_Win win = expose_zeros(&base);
	uint64_t loads = sim ? sim->calls("cuModuleLoadData") : 0;

	for (int i = 0; i < COUNT; i++)
		values[i] = i + 1;
	for (int round = 0; world.rank == 1 && round < 2 * ROUNDS; round++) {
		MUST(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win));
		for (int i = 0; i < COUNT; i++)
			MUST(MPI_Put(INTS(values + i, 1), AT(0, i, 1), win));
		MUST(MPI_Win_unlock(0, win));
	}
	MUST(MPI_Barrier(world.comm));
	if (!world.rank && world.size > 1) {
		/* After our own collectives, a barrier begins by tidying up. */
		EXPECT(!sim || !spans_nodes() || !world.staged_collectives ||
		       sim->calls("cuModuleLoadData") == loads);
		for (int i = 0; i < COUNT; i++)
			EXPECT(value_at(base + i) == values[i]);
	}
	MUST(MPI_Win_free(&win));
}

/* With one thread and MPS, all but the first of each loop take the short way.
 */
static void bursts_on_device(void)
{
	int *base, *source = buffer(LEN), *got = buffer(LEN), values[COUNT];
	MPI_Win win = expose_zeros(&base);
	int error = MPI_SUCCESS, last;

	for (int i = 0; i < COUNT; i++)
		values[i] = world.rank + i;
	store(source, values, LEN);
	MUST(MPI_Win_fence(0, win));
	for (int i = 0; i < COUNT; i++)
		error |= MPI_Put(INTS(source + i, 1),
				 AT(world.right, COUNT - 1 - i, 1), win);
	last = MPI_Put(INTS(source, 1), AT(world.right, COUNT, 1), win);
	expect_error(last, MPI_ERR_RMA_RANGE, "MPI_Put", "outside");
	MUST(error | MPI_Win_fence(0, win));
	for (int i = 0; i < COUNT; i += 2)
		error |= MPI_Get(INTS(got + i, 2), AT(world.right, i, 2), win);
	MUST(error | MPI_Win_fence(0, win));
	for (int i = 0; i < COUNT; i++)
		EXPECT(value_at(base + COUNT - 1 - i) == world.left + i &&
		       value_at(got + COUNT - 1 - i) == values[i]);
	MUST(MPI_Win_free(&win));
}

/* On a node these join into one long copy. Few runs have time for them. */
static void adjacent_puts(void)
{
	const size_t block = FT_MIB + 4, len = 10 * block;
	char *base, *source, *sent, *seen;
	int level, tail;
	MPI_Win win;

	MPI_Query_thread(&level);
	if (level != MPI_THREAD_SINGLE)
		return;
	base = buffer(len + 4);
	source = buffer(len);
	sent = host_buffer(len);
	seen = host_buffer(len + 4);
	tail = value_at((int *) (base + len));
	MUST(MPI_Win_create(base, (MPI_Aint) len, 1, MPI_INFO_NULL, world.comm,
			    &win));
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < len; i++)
			sent[i] = (char) (i % 251 + round);
		store(source, sent, len);
		MUST(MPI_Win_fence(0, win));
		for (size_t at = 0; at < len; at += block)
			MUST(MPI_Put(source + at, block, MPI_BYTE, world.right,
				     at, block, MPI_BYTE, win));
		MUST(MPI_Win_fence(0, win));
		load(seen, base, len + 4);
		EXPECT(!memcmp(seen, sent, len) &&
		       !memcmp(seen + len, &tail, 4));
	}
	EXPECT(counted("kernels") <= 1);
	MUST(MPI_Win_free(&win));
}

/* Repeated with one type, these take the short way. */
static void copies_on_host(void)
{
	int *base, *on_device = buffer(LEN), values[COUNT], got[COUNT];
	int to = world.right;
	MPI_Win win;

	for (int i = 0; i < COUNT; i++)
		values[i] = world.rank + i;
	MUST(MPI_Win_allocate(LEN, sizeof(int), MPI_INFO_NULL, world.comm,
			      &base, &win));
	MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
	MUST(MPI_Win_fence(0, win));
	for (int i = 0; i < COUNT; i += 2)
		MUST(MPI_Put(INTS(values + i, 2), AT(to, i, 2), win));
	MUST(MPI_Win_fence(0, win));
	MUST(MPI_Get(INTS(got, COUNT), AT(to, 0, COUNT), win));
	MUST(MPI_Get(INTS(on_device, COUNT), AT(to, 0, COUNT), win));
	MUST(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
	EXPECT(!memcmp(got, values, LEN));
	if (counted("windows")) {
		expect_error(MPI_Put(INTS(zeros, 1), AT(to, 0, 1), win),
			     MPI_ERR_RMA_SYNC, "MPI_Put", "no epoch");
		MUST(MPI_Win_fence(0, win));
		expect_error(MPI_Put(INTS(zeros, 2), AT(to, COUNT - 1, 2), win),
			     MPI_ERR_RMA_RANGE, "MPI_Put", "outside");
		expect_error(MPI_Put(INTS(zeros, 2), AT(to, -1, 2), win),
			     MPI_ERR_DISP, "MPI_Put", "negative");
		MUST(MPI_Win_fence(0, win));
	}
	for (int i = 0; i < COUNT; i++)
		EXPECT(base[i] == world.left + i &&
		       value_at(on_device + i) == values[i]);
	MUST(MPI_Win_free(&win));
}

/* Returns how many of the epoch's puts were counted. */
static long put_and_fence(MPI_Win win, const int *source, int at)
{
	long before = counted("counted_puts");

	MUST(MPI_Put(INTS(source, 1), AT(world.right, at, 1), win));
	MUST(MPI_Win_fence(0, win));
	return counted("counted_puts") - before;
}

static void puts_between_fences(void)
{
	int *base;
	MPI_Win win = expose_zeros(&base);

	for (int i = 0; i < ROUNDS; i++) {
		MUST(MPI_Win_fence(0, win));
		EXPECT(put_and_fence(win, &one, i) == spans_nodes());
		for (int at = 0; at <= ROUNDS; at++)
			EXPECT(value_at(base + at) == (at <= i));
	}
	MUST(MPI_Win_free(&win));
}

/* The put lands late, and the get comes from a third rank if there is one. */
static void get_after_put(bool locks)
{
	const struct simgpu_control *sim = simgpu_open();
	int *base, got = 0;
	MPI_Win win = expose_zeros(&base);

	MUST(MPI_Win_fence(0, win));
	if (sim && !world.rank)
		sim->set(SIMGPU_DELAY_US, 20000);
	EXPECT(put_and_fence(win, &one, 0) == spans_nodes());
	if (sim && !world.rank)
		sim->set(SIMGPU_DELAY_US, 30);
	MUST(locks ? MPI_Win_lock_all(0, win) : MPI_SUCCESS);
	MUST(MPI_Get(INTS(&got, 1), AT(world.left, 0, 1), win));
	MUST(locks ? MPI_Win_unlock_all(win) : MPI_SUCCESS);
	MUST(MPI_Win_fence(0, win));
	EXPECT(got == 1);

	/* Asking has cost more than an acknowledgement, so counting pauses. */
	EXPECT(!put_and_fence(win, &one, 1) && value_at(base + 1) == 1);
	MUST(MPI_Win_free(&win));
}

static void gets_after_puts(void)
{
	for (int i = 0; i < 2 * ROUNDS; i++)
		get_after_put(i % 2);
}

/* Rank 0 puts to rank 1, and one of the two fails to copy. */
static void fail_put(const struct simgpu_control *sim, int failing)
{
	static const char *const copies[] = {
		"cuMemcpyDtoHAsync", "cuMemcpyHtoDAsync", "cuMemcpy2DAsync"};
	int *base, *source = buffer(sizeof(int)), error;
	MPI_Win win = expose_zeros(&base);

	for (size_t i = 0; world.rank == failing && i < FT_COUNT(copies); i++)
		sim->fail(copies[i], 1, CUDA_ERROR_UNKNOWN, SIMGPU_FOREVER);
	MUST(MPI_Win_fence(0, win));
	if (!world.rank)
		MUST(MPI_Put(INTS(source, 1), AT(1, 0, 1), win));
	error = MPI_Win_fence(0, win);
	sim->stop_failing();
	if (world.rank == 1 || world.rank == failing)
		expect_error(error, MPI_ERR_OTHER, "MPI_Win_fence",
			     world.rank ? "a put to this rank" : "CUDA call");
	else
		MUST(error);
	expect_zeros(base);

	MUST(MPI_Win_fence(0, win));
	EXPECT(!put_and_fence(win, &one, 1) && value_at(base + 1) == 1);
	MUST(MPI_Win_free(&win));
}

static void failed_puts(void)
{
	const struct simgpu_control *sim = simgpu_open();

	for (int rank = 0; sim && spans_nodes() && rank < 2; rank++)
		fail_put(sim, rank);
}

/* Rank 1 of 2 ends while it holds rank 0's lock. */
static void dead_rank(void)
{
	double deadline = ft_deadline();
	int *base, error, done;
	MPI_Win win = expose_zeros(&base);

	MUST(world.rank ? MPI_SUCCESS : MPI_Win_post(group_of(1), 0, win));
	MUST(MPI_Barrier(world.comm));
	if (world.rank) {
		MUST(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
		MUST(MPI_Put(INTS(&one, 1), AT(0, 0, 1), win));
		MUST(MPI_Win_flush(0, win));
		raise(SIGKILL);
	}
	while (!value_at(base))
		EXPECT(ft_now() < deadline);
	MUST(MPI_Win_lock(MPI_LOCK_SHARED, 1, MPI_MODE_NOCHECK, win));
	while (!(error = MPI_Put(INTS(&one, 1), AT(1, 0, 1), win)
				 ?: MPI_Win_flush(1, win)))
		EXPECT(ft_now() < deadline);
	expect_error(error, MPI_ERR_OTHER, "MPI_", "rank 1 has died");
	MUST(MPI_Win_unlock(1, win));
	expect_error(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win), MPI_ERR_OTHER,
		     "MPI_Win_lock", "rank 1 has died");
	while (!(error = MPI_Win_test(win, &done)))
		EXPECT(!done && ft_now() < deadline);
	expect_error(error, MPI_ERR_OTHER, "MPI_Win_test", "rank 1 has died");
	expect_error(MPI_Win_fence(0, win), MPI_ERR_OTHER, "MPI_Win_fence",
		     "has died");
	puts("ok window dead rank");
	_exit(0);
}

#define ROW(title, function)                                                   \
	.name = "window " title, .run = (function), .device_only = true

const struct scenario one_sided_scenarios[] = {
	{ROW("bad accesses", bad_accesses)},
	{ROW("past its allocation", bad_window)},
	{ROW("detached memory", detached_memory)},
	{ROW("asserted to be on the host", asserted_to_be_on_host)},
	{ROW("allocated on the device", allocated_on_device)},
	{ROW("allocated on the host", allocated_on_host)},
	{ROW("bursts on the device", bursts_on_device)},
	{ROW("bursts of adjacent puts", adjacent_puts)},
	{ROW("copies on the host", copies_on_host)},
	{ROW("target makes no call", target_makes_no_call),
	 .own_endpoint = true},
	{ROW("target in a barrier", target_in_barrier)},
	{ROW("contention", contention)},
	{ROW("threads beside attaches", threads_beside_attaches)},
	{ROW("test after complete", test_after_complete)},
	{ROW("reader behind a writer", reader_behind_writer)},
	{ROW("accumulates", accumulates_share_launches)},
	{ROW("default stream", follows_default_stream)},
	{ROW("asks at each access", each_access_asks)},
	{ROW("puts between fences", puts_between_fences)},
	{ROW("gets after puts", gets_after_puts)},
	{ROW("failed puts", failed_puts)},
	{ROW("dead rank", dead_rank), .fatal = true},
	{0},
};
