/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The table of file calls. */

#include "mpi/calls/table.h"
#include "mpi/stage/pending.h"
#include "mpi/util/fault.h"

static int end_split(const char *name, MPI_File file, int error)
{
	struct gpupipe_job *jobs = gpupipe_pending_take_epoch(
		(uintptr_t) file, GPUPIPE_ALL_TARGETS);

	return gpupipe_pending_end_epoch(jobs, error)
		       ? gpupipe_fault_raise_file(name, file)
		       : error;
}

/* clang-format off */

/* A read may meet the end of the file. */
FORM(reading, FILE, GETS(BLOCK, EVERYWHERE, PARTIAL))
FORM(writing, FILE, SENDS(BLOCK, EVERYWHERE))

#define READ rbuf, rcount, rtype
#define WRITE sbuf, scount, stype

#define BLOCKING(suffix, ...) \
	CALL(MPI_File_read##suffix, reading, BLOCKING, \
	     __VA_ARGS__, READ, status) \
	CALL(MPI_File_write##suffix, writing, BLOCKING, \
	     __VA_ARGS__, WRITE, status)

#define BOTH(suffix, ...) \
	BLOCKING(suffix, __VA_ARGS__) \
	CALL(MPI_File_iread##suffix, reading, NONBLOCKING, \
	     __VA_ARGS__, READ, request) \
	CALL(MPI_File_iwrite##suffix, writing, NONBLOCKING, \
	     __VA_ARGS__, WRITE, request)

#define END(call, buffer_type) \
	INTERCEPT(MPI_##call, MPI_File file, buffer_type buffer, \
		  MPI_Status *status) \
	{ \
		return end_split("MPI_" #call, file, \
				 REAL(call)(file, buffer, status)); \
	}

#define SPLIT(suffix, ...) \
	CALL(MPI_File_read##suffix##_begin, reading, EPOCH, __VA_ARGS__, READ) \
	CALL(MPI_File_write##suffix##_begin, writing, EPOCH, \
	     __VA_ARGS__, WRITE) \
	END(File_read##suffix##_end, void *) \
	END(File_write##suffix##_end, const void *)

BOTH(, file)
BOTH(_all, file)
BOTH(_shared, file)
BOTH(_at, file, offset)
BOTH(_at_all, file, offset)
BLOCKING(_ordered, file)
SPLIT(_all, file)
SPLIT(_at_all, file, offset)
SPLIT(_ordered, file)
