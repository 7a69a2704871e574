/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The table of calls in which device memory is an error. */

#include "mpi/calls/table.h"

/* clang-format off */

#define REFUSED .refused = true

FORM(buffer, LOCAL, UPDATES(BYTES), REFUSED)
CALL(MPI_Buffer_attach, buffer, BLOCKING, rbuf, rcount)
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
CALL(MPI_Comm_attach_buffer, buffer, BLOCKING, comm, rbuf, rcount)
CALL(MPI_Session_attach_buffer, buffer, BLOCKING, session, rbuf, rcount)
#endif

/* Peers name attached memory by its address, so no mirror can stand in. */
FORM(attach, WINDOW, UPDATES(BYTES), REFUSED)
ONLY(MPI_Win_attach, attach, BLOCKING, win, rbuf, rspan)

FORM(split_read, FILE, GETS(BLOCK, EVERYWHERE), REFUSED)
FORM(split_write, FILE, SENDS(BLOCK, EVERYWHERE), REFUSED)

#define SPLIT(suffix, ...) \
	CALL(MPI_File_read_##suffix, split_read, BLOCKING, \
	     __VA_ARGS__, rbuf, rcount, rtype) \
	CALL(MPI_File_write_##suffix, split_write, BLOCKING, \
	     __VA_ARGS__, sbuf, scount, stype)

SPLIT(all_begin, file)
SPLIT(at_all_begin, file, offset)
SPLIT(ordered_begin, file)

FORM(send, LOCAL, SENDS(BLOCK, EVERYWHERE), REFUSED)
FORM(recv, LOCAL, GETS(BLOCK, EVERYWHERE), REFUSED)

/* Before MPICH 4.1 and Open MPI 5 these differ in const, or do not exist. */
#if !defined(MPICH_NUMVERSION) || MPICH_NUMVERSION >= 40100000
ONLY(MPI_Psend_init, send, PERSISTENT,
     sbuf, parts, spart, stype, dest, stag, comm, info, request)
ONLY(MPI_Precv_init, recv, PERSISTENT,
     rbuf, parts, rpart, rtype, source, rtag, comm, info, request)
#endif

#ifdef MPIX_STREAM_NULL
#define SEND sbuf, scount, stype, dest, stag, comm
#define RECV rbuf, rcount, rtype, source, rtag, comm

CALL(MPIX_Stream_send, send, BLOCKING, SEND, sstream, rstream)
CALL(MPIX_Stream_isend, send, NONBLOCKING, SEND, sstream, rstream, request)
CALL(MPIX_Stream_recv, recv, BLOCKING, RECV, sstream, rstream, status)
CALL(MPIX_Stream_irecv, recv, NONBLOCKING, RECV, sstream, rstream, request)
CALL(MPIX_Send_enqueue, send, BLOCKING, SEND)
CALL(MPIX_Isend_enqueue, send, NONBLOCKING, SEND, request)
CALL(MPIX_Recv_enqueue, recv, BLOCKING, RECV, status)
CALL(MPIX_Irecv_enqueue, recv, NONBLOCKING, RECV, request)

FORM(reduce, LOCAL, SENDS(BLOCK, EVERYWHERE), GETS(BLOCK, EVERYWHERE), ONE_TYPE,
     REFUSED)
CALL(MPIX_Allreduce_enqueue, reduce, BLOCKING,
     sbuf, rbuf, rcount, rtype, op, comm)
#endif
