/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Two ranks exchange checked buffers of growing size. The last line says how
 * many bytes left device memory, to be compared with the provider's counters.
 */

#include <inttypes.h>
#include <stdio.h>

#include "job.h"

/* Past every protocol threshold, one exchange of each size is enough. */
#define THOROUGH_SIZE (4 * FT_MIB)
#define SPARE 64

enum order {
	RECEIVE_FIRST,
	SEND_FIRST
};

static struct job job = {.max_size = 256 * FT_MIB, .mem = FT_DEVICE};
static uint64_t device_bytes;

static void exchange(size_t len, enum ft_mem from, enum ft_mem to,
		     enum order order)
{
	static uint64_t round;
	int peer = !job.rank, received;
	MPI_Request send, recv;
	struct ft_buf tx, rx;
	MPI_Status status;

	round += 2;
	ft_buf_alloc(&tx, from, len);
	ft_buf_alloc(&rx, to, len + SPARE);
	ft_buf_fill(&tx, round + job.rank);

	if (order == RECEIVE_FIRST) {
		MPI_Irecv(rx.ptr, (int) rx.len, MPI_BYTE, peer, 0,
			  MPI_COMM_WORLD, &recv);
		job_rest(MPI_COMM_WORLD);
		MPI_Send(tx.ptr, (int) len, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
		MPI_Wait(&recv, &status);
	} else {
		MPI_Isend(tx.ptr, (int) len, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
			  &send);
		MPI_Probe(peer, 0, MPI_COMM_WORLD, &status);
		MPI_Recv(rx.ptr, (int) rx.len, MPI_BYTE, peer, 0,
			 MPI_COMM_WORLD, &status);
		MPI_Wait(&send, MPI_STATUS_IGNORE);
	}

	MPI_Get_count(&status, MPI_BYTE, &received);
	if ((size_t) received != len || !ft_buf_check(&rx, len, round + peer))
		FT_DIE("%zu bytes from %s to %s arrived wrong, as %d", len,
		       ft_mem_name(from), ft_mem_name(to), received);
	if (!ft_mem_on_host(from))
		device_bytes += 2 * len;
	ft_buf_free(&tx);
	ft_buf_free(&rx);
}

static void exchange_size(size_t len)
{
	exchange(len, job.mem, job.mem, RECEIVE_FIRST);
	if (len <= THOROUGH_SIZE) {
		exchange(len + 1, job.mem, job.mem, SEND_FIRST);
		exchange(len, FT_HOST, job.mem, SEND_FIRST);
		exchange(len, job.mem, FT_HOST, RECEIVE_FIRST);
	}
	if (job.verbose && !job.rank)
		printf("%zu bytes: ok\n", len);
}

int main(int argc, char **argv)
{
	job_start(&job, argc, argv, " [--verbose]");
	if (job.size != 2)
		FT_DIE("this takes 2 ranks, not %d", job.size);

	exchange_size(0);
	for (size_t len = 1; len < job.max_size; len *= 4)
		exchange_size(len);
	exchange_size(job.max_size);

	job_rest(MPI_COMM_WORLD);
	if (!job.rank)
		printf("device bytes sent: %" PRIu64 "\n", device_bytes);
	return MPI_Finalize();
}
