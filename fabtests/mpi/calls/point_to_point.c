/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Every rank sends to its right and receives from its left. */

#include <stdlib.h>

#include "call.h"

#define OUT(a) (a)->send, (a)->count, MPI_INT, (a)->right, 0, (a)->comm
#define IN(a) (a)->recv, (a)->count, MPI_INT, (a)->left, 0, (a)->comm

static void send_with(struct call_args *a, __typeof__(MPI_Send) *send)
{
	MPI_Request request;

	MPI_Irecv(IN(a), &request);
	MPI_Barrier(a->comm);
	send(OUT(a));
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void send(struct call_args *a)
{
	send_with(a, MPI_Send);
}

static void ssend(struct call_args *a)
{
	send_with(a, MPI_Ssend);
}

static void rsend(struct call_args *a)
{
	send_with(a, MPI_Rsend);
}

static void bsend(struct call_args *a)
{
	int size = a->count * (int) sizeof(int) + 2 * MPI_BSEND_OVERHEAD;
	void *space = malloc(size);

	MPI_Buffer_attach(space, size);
	send_with(a, MPI_Bsend);
	MPI_Buffer_detach(&space, &size);
	free(space);
}

static void recv(struct call_args *a)
{
	MPI_Request request;

	MPI_Isend(OUT(a), &request);
	MPI_Recv(IN(a), MPI_STATUS_IGNORE);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Not Issend: over libfabric, Open MPI 4.1's Mrecv never acknowledges one. */
static void mrecv(struct call_args *a)
{
	MPI_Request request;
	MPI_Message message;

	MPI_Isend(OUT(a), &request);
	MPI_Mprobe(a->left, 0, a->comm, &message, MPI_STATUS_IGNORE);
	MPI_Mrecv(a->recv, a->count, MPI_INT, &message, MPI_STATUS_IGNORE);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void persistent(struct call_args *a)
{
	MPI_Request requests[2];
	MPI_Status statuses[2];

	MPI_Recv_init(IN(a), &requests[0]);
	MPI_Send_init(OUT(a), &requests[1]);
	for (int round = 0; round < 2; round++) {
		MPI_Startall(2, requests);
		/* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker) */
		MPI_Waitall(2, requests, statuses);
	}
	MPI_Request_free(&requests[0]);
	MPI_Request_free(&requests[1]);
}

static void sendrecv(struct call_args *a)
{
	MPI_Sendrecv(a->send, a->count, MPI_INT, a->right, 0, IN(a),
		     MPI_STATUS_IGNORE);
}

static void sendrecv_replace(struct call_args *a)
{
	MPI_Sendrecv_replace(a->recv, a->count, MPI_INT, a->right, 0, a->left,
			     0, a->comm, MPI_STATUS_IGNORE);
}

static void send_to_self(struct call_args *a)
{
	a->left = a->right = a->rank;
	recv(a);
}

/* Half of the buffer, in runs that grow with it to keep their number down. */
static MPI_Datatype vector_of(const struct call_args *a)
{
	int run = 1 + a->count / 1024;
	MPI_Datatype type;

	MPI_Type_vector(a->count / (2 * run), run, 2 * run, MPI_INT, &type);
	MPI_Type_commit(&type);
	return type;
}

static void vector(struct call_args *a)
{
	MPI_Datatype type = vector_of(a);

	MPI_Sendrecv(a->send, 1, type, a->right, 0, a->recv, 1, type, a->left,
		     0, a->comm, MPI_STATUS_IGNORE);
	MPI_Type_free(&type);
}

static void pack(struct call_args *a)
{
	MPI_Datatype type = vector_of(a);
	int position = 0;

	MPI_Pack(a->send, 1, type, a->recv, a->count * (int) sizeof(int),
		 &position, a->comm);
	MPI_Type_free(&type);
}

static void unpack(struct call_args *a)
{
	MPI_Datatype type = vector_of(a);
	int position = 0;

	MPI_Unpack(a->send, a->count * (int) sizeof(int), &position, a->recv, 1,
		   type, a->comm);
	MPI_Type_free(&type);
}

const struct call point_to_point_calls[] = {
	{.name = "Send, Irecv", .run = send},
	{.name = "Isend, Recv", .run = recv},
	{.name = "Ssend", .run = ssend},
	{.name = "Rsend", .run = rsend},
	{.name = "Isend, Mprobe, Mrecv", .run = mrecv},
	{.name = "Send_init, Recv_init", .run = persistent},
	{.name = "Sendrecv", .run = sendrecv},
	{.name = "Isend to self", .run = send_to_self},
	{.name = "Bsend", .run = bsend},
	{.name = "Sendrecv_replace", .run = sendrecv_replace},
	{.name = "Sendrecv of a vector", .run = vector},
	{.name = "Pack", .run = pack},
	{.name = "Unpack", .run = unpack},
	{0},
};
