/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Runs each MPI call on host memory and then on device memory, over sizes and
 * rank counts, and prints its name and its worst verdict, with a tab between.
 * Exits with 1 only for wrong data: whether "CPU" is a failure is for the
 * caller to say.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "../job.h"
#include "call.h"
#include "trap.h"

#define MAX_ROWS 128

enum verdict {
	OK,
	CPU,
	WRONG
};
enum {
	SEND,
	RECV
};

struct row {
	const char *name;
	const struct call *call;
	bool nonblocking;
	int verdict;
};

struct buffers {
	struct ft_buf initial[TRAP_BUFFERS];
	struct ft_buf host[TRAP_BUFFERS];
	struct ft_buf device[TRAP_BUFFERS];
	struct ft_buf result;
};

static const char *const verdict_names[] = {"ok", "CPU", "WRONG"};
static const size_t sizes[] = {0,     8,	  200,	      4 * FT_KIB,
			       68000, FT_MIB / 2, 4 * FT_MIB, 64 * FT_MIB};

static struct job job = {.max_size = 4 * FT_MIB, .mem = FT_DEVICE};
static struct row rows[MAX_ROWS];
static size_t row_count;

static void add_row(const char *name, const struct call *call, bool nonblocking)
{
	if (!name || (job.only && strcmp(name, job.only) != 0))
		return;
	if (row_count == MAX_ROWS)
		FT_DIE("there are more than %d rows", MAX_ROWS);
	rows[row_count++] = (struct row){name, call, nonblocking, OK};
}

static void add_rows(const struct call *call)
{
	for (; call->name; call++) {
		add_row(call->name, call, false);
		add_row(call->nonblocking_name, call, true);
	}
}

/* Returns how many bytes a buffer needs. A ring has two neighbours. */
static size_t describe(struct call_args *args, MPI_Comm ring, size_t size)
{
	int blocks;

	*args = (struct call_args){.comm = ring, .count = (int) (size / 4)};
	MPI_Comm_rank(ring, &args->rank);
	MPI_Comm_size(ring, &args->size);
	MPI_Cart_shift(ring, 0, 1, &args->left, &args->right);
	args->root = args->size / 2;

	blocks = MAX(args->size, 2);
	args->block = (args->count + blocks - 1) / blocks;
	for (int i = 0; i < blocks; i++) {
		args->counts[i] = args->block - i % 2 * (args->block / 3);
		args->displs[i] = (blocks - 1 - i) * args->block;
	}
	return sizeof(int) * args->block * blocks;
}

static void buffers_alloc(struct buffers *bufs, size_t len)
{
	for (int i = SEND; i <= RECV; i++) {
		ft_buf_alloc(&bufs->initial[i], FT_HOST, len);
		ft_buf_alloc(&bufs->host[i], FT_HOST, len);
		ft_buf_alloc(&bufs->device[i], job.mem, len);
		ft_buf_fill(&bufs->initial[i], len + 2 * (size_t) job.rank + i);
	}
	ft_buf_alloc(&bufs->result, FT_HOST, len);
}

static void buffers_free(struct buffers *bufs)
{
	for (int i = SEND; i <= RECV; i++) {
		ft_buf_free(&bufs->initial[i]);
		ft_buf_free(&bufs->host[i]);
		ft_buf_free(&bufs->device[i]);
	}
	ft_buf_free(&bufs->result);
}

/* Returns whether `recv` is defined afterwards. */
static bool run_on(const struct row *row, struct call_args args,
		   const struct buffers *bufs, const struct ft_buf *pair)
{
	MPI_Request request;

	for (int i = SEND; i <= RECV; i++)
		ft_buf_write(&pair[i], 0, bufs->initial[i].ptr, pair[i].len);
	args.send = (int *) pair[SEND].ptr;
	args.recv = (int *) pair[RECV].ptr;
	args.request = row->nonblocking ? &request : NULL;
	row->call->run(&args);
	return !args.recv_undefined;
}

static bool same_as_host(const struct buffers *bufs, int which)
{
	const struct ft_buf *device = &bufs->device[which];

	ft_buf_read(device, 0, bufs->result.ptr, device->len);
	return !memcmp(bufs->result.ptr, bufs->host[which].ptr, device->len) &&
	       ft_buf_check_guards(device);
}

static enum verdict judge(const struct row *row, const struct call_args *args,
			  const struct buffers *bufs)
{
	bool recv_defined = run_on(row, *args, bufs, bufs->host);
	int faults[2];

	trap_arm(bufs->device);
	run_on(row, *args, bufs, bufs->device);
	faults[0] = trap_disarm();
	faults[1] = !same_as_host(bufs, SEND) ||
		    (recv_defined && !same_as_host(bufs, RECV));

	/* One rank's touch spoils the data of the others. */
	MPI_Allreduce(MPI_IN_PLACE, faults, 2, MPI_INT, MPI_MAX, args->comm);
	return faults[0] ? CPU : faults[1] ? WRONG : OK;
}

static void run_size(MPI_Comm ring, size_t size)
{
	struct call_args args;
	struct buffers bufs;

	buffers_alloc(&bufs, describe(&args, ring, size));
	for (struct row *row = rows; row < rows + row_count; row++) {
		int verdict;

		if (row->verdict != OK && !job.verbose)
			continue;
		verdict = judge(row, &args, &bufs);
		row->verdict = MAX(row->verdict, verdict);
		if (!job.rank && (job.verbose || verdict == WRONG))
			fprintf(stderr, "%s, %d ranks, %zu bytes: %s\n",
				row->name, args.size, size,
				verdict_names[verdict]);
	}
	buffers_free(&bufs);
}

static void share_verdicts(void)
{
	int verdicts[MAX_ROWS] = {0};

	for (size_t i = 0; i < row_count; i++)
		verdicts[i] = rows[i].verdict;
	MPI_Bcast(verdicts, MAX_ROWS, MPI_INT, 0, MPI_COMM_WORLD);
	for (size_t i = 0; i < row_count; i++)
		rows[i].verdict = verdicts[i];
}

static void run_ranks(int ranks)
{
	MPI_Comm ring;

	if (ranks < 1 || ranks > MIN(job.size, CALL_MAX_RANKS))
		FT_DIE("--ranks takes counts from 1 to %d, such as 2,3,4",
		       MIN(job.size, CALL_MAX_RANKS));
	MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, &(int){true}, false, &ring);
	if (ring != MPI_COMM_NULL) {
		for (size_t i = 0; i < FT_COUNT(sizes); i++) {
			if (sizes[i] < job.max_size)
				run_size(ring, sizes[i]);
		}
		run_size(ring, job.max_size);
		MPI_Comm_free(&ring);
	}
	job_rest(MPI_COMM_WORLD);
	share_verdicts();
}

int main(int argc, char **argv)
{
	bool wrong = false;
	char *end;

	job_start(&job, argc, argv,
		  " [--ranks N,N...] [--only ROW] [--verbose]");
	add_rows(point_to_point_calls);
	add_rows(collective_calls);
	add_rows(one_sided_calls);
	if (!row_count)
		FT_DIE("there is no row \"%s\"", job.only);

	if (!job.ranks)
		run_ranks(job.size);
	for (const char *next = job.ranks; next; next = *end ? end + 1 : NULL)
		run_ranks((int) strtol(next, &end, 10));

	for (const struct row *row = rows; row < rows + row_count; row++) {
		if (!job.rank)
			printf("%s\t%s\n", row->name,
			       verdict_names[row->verdict]);
		wrong |= row->verdict == WRONG;
	}
	MPI_Finalize();
	return wrong;
}
