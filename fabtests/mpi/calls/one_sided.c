/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* `recv` is the window, and every rank acts on the one to its right. */

#include "call.h"

#define ORIGIN(a) (a)->send, (a)->count, MPI_INT
#define TARGET(a) (a)->right, 0, (a)->count, MPI_INT

static MPI_Win expose(const struct call_args *a)
{
	MPI_Win win;

	MPI_Win_create(a->recv, a->count * (MPI_Aint) sizeof(int), sizeof(int),
		       MPI_INFO_NULL, a->comm, &win);
	return win;
}

static MPI_Win fence_begin(const struct call_args *a)
{
	MPI_Win win = expose(a);

	MPI_Win_fence(0, win);
	return win;
}

static void fence_end(MPI_Win win)
{
	MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
	MPI_Win_free(&win);
}

static MPI_Win lock_begin(const struct call_args *a)
{
	MPI_Win win = expose(a);

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, a->right, 0, win);
	return win;
}

static void lock_end(const struct call_args *a, MPI_Win win)
{
	/* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker) */
	MPI_Wait(a->request, MPI_STATUS_IGNORE);
	MPI_Win_unlock(a->right, win);
	MPI_Win_free(&win);
}

/* The blocking form runs between fences, the other under a lock. */
#define EPOCH(a, blocking, nonblocking, ...)                                   \
	do {                                                                   \
		MPI_Win win = (a)->request ? lock_begin(a) : fence_begin(a);   \
		if ((a)->request) {                                            \
			MPI_##nonblocking(__VA_ARGS__, win, (a)->request);     \
			lock_end(a, win);                                      \
		} else {                                                       \
			MPI_##blocking(__VA_ARGS__, win);                      \
			fence_end(win);                                        \
		}                                                              \
	} while (0)

static void put(struct call_args *a)
{
	EPOCH(a, Put, Rput, ORIGIN(a), TARGET(a));
}

static void get(struct call_args *a)
{
	EPOCH(a, Get, Rget, ORIGIN(a), TARGET(a));
}

static void accumulate(struct call_args *a)
{
	EPOCH(a, Accumulate, Raccumulate, ORIGIN(a), TARGET(a), MPI_SUM);
}

/* The second half of `send` takes the result. */
static void get_accumulate(struct call_args *a)
{
	a->count /= 2;
	EPOCH(a, Get_accumulate, Rget_accumulate, ORIGIN(a), a->send + a->count,
	      a->count, MPI_INT, TARGET(a), MPI_SUM);
}

static void fetch_and_op(struct call_args *a)
{
	MPI_Win win = fence_begin(a);

	if (a->count >= 2)
		MPI_Fetch_and_op(a->send, a->send + 1, MPI_INT, a->right, 0,
				 MPI_SUM, win);
	fence_end(win);
}

/* The first attempt fetches the value with which the second one matches. */
static void compare_and_swap(struct call_args *a)
{
	MPI_Win win = fence_begin(a);

	for (int i = 1; i <= 2 && a->count >= 4; i++) {
		MPI_Compare_and_swap(a->send, a->send + i, a->send + i + 1,
				     MPI_INT, a->right, 0, win);
		MPI_Win_fence(0, win);
	}
	fence_end(win);
}

const struct call one_sided_calls[] = {
	{"Put", put, "Rput"},
	{"Get", get, "Rget"},
	{"Accumulate", accumulate, "Raccumulate"},
	{"Get_accumulate", get_accumulate, "Rget_accumulate"},
	{.name = "Fetch_and_op", .run = fetch_and_op},
	{.name = "Compare_and_swap", .run = compare_and_swap},
	{0},
};
