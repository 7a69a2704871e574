/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/stream/stream.h"
#include "mpi/util/fault.h"

static int key = MPI_KEYVAL_INVALID;

bool gpupipe_stream_comm_find(MPI_Comm comm, struct gpupipe_stream_comm *found)
{
	int has = 0;

	if (!gpupipe_stream_comms_seen || !gpupipe_comm_ok(comm) ||
	    REAL(Comm_get_attr)(comm, key, &found->stream, &has) || !has)
		return false;
	found->comm = comm;
	found->team = gpupipe_team_of(comm);
	return true;
}

#ifdef MPICH_VERSION

/* Ours lie among the handles of predefined streams, of which MPICH has none. */
#define STREAM_NULL 0x3c000000
#define FIRST_HANDLE 0x7c000000
#define HANDLES 0x4000000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Those whose handle the program has not freed. */
static struct gpupipe_list streams = {&streams, &streams};
static unsigned int created;

static struct gpupipe_mpi_stream *find(int handle)
{
	struct gpupipe_mpi_stream *stream, *found = NULL;

	pthread_mutex_lock(&lock);
	gpupipe_list_foreach(&streams, stream, link) {
		if (stream->handle == handle)
			found = stream;
	}
	pthread_mutex_unlock(&lock);
	return found;
}

static int for_the_mpi(int handle)
{
	return handle >= FIRST_HANDLE ? STREAM_NULL : handle;
}

/* What has been enqueued goes on. */
static void put(struct gpupipe_mpi_stream *stream)
{
	const struct gpupipe_mpi_endpoint *own;

	if (!stream || --stream->refs)
		return;
	own = gpupipe_endpoint_get(GPUPIPE_COLLECTIVES);
	if (stream->mark)
		own->coll->free(stream->mark);
	if (stream->attached)
		own->stream->detach(stream->attached);
	free(stream);
}

/* MPIX_Info_set_hex() writes byte by byte, or [n] for a run of n zeros. */
static bool decode(MPI_Info info, void **cuda_stream)
{
	unsigned char bytes[sizeof(*cuda_stream)] = {0};
	char text[4 * sizeof(bytes)], *at = text;
	size_t len = 0;

	gpupipe_info_get(info, "value", text, sizeof(text));
	while (*at && len < sizeof(bytes)) {
		if (at[0] == '[' && isdigit((unsigned char) at[1]) &&
		    at[2] == ']') {
			len += at[1] - '0';
			at += 3;
		} else if (isxdigit((unsigned char) at[0]) &&
			   isxdigit((unsigned char) at[1])) {
			bytes[len++] = (unsigned char) strtoul(
				(char[]){at[0], at[1], 0}, NULL, 16);
			at += 2;
		} else {
			return false;
		}
	}
	memcpy(cuda_stream, bytes, sizeof(bytes));
	return !*at && len == sizeof(bytes);
}

static int attach(struct gpupipe_mpi_stream *stream, MPI_Info info)
{
	const struct gpupipe_mpi_endpoint *own =
		gpupipe_endpoint_get(GPUPIPE_COLLECTIVES);

	if (!decode(info, &stream->cuda_stream))
		return gpupipe_fault(
			MPI_ERR_ARG,
			"the key \"value\" must hold a cudaStream_t");
	if (!own)
		return gpupipe_fault(MPI_ERR_OTHER,
				     "a CUDA stream needs the provider, which "
				     "does not open");
	if (own->stream->attach(own->ep, stream->cuda_stream, 0,
				&stream->attached))
		return gpupipe_fault(MPI_ERR_OTHER,
				     "cannot use that CUDA stream; "
				     "FI_LOG_LEVEL=warn says why");
	stream->mark = gpupipe_lone_barrier(GPUPIPE_COLLECTIVES);
	return stream->mark ? 0 : gpupipe_fault_no_memory();
}

INTERCEPT(MPIX_Stream_create, MPI_Info info, int *handle)
{
	struct gpupipe_mpi_stream *stream;
	char type[16];

	if (!gpupipe_mpi->needs_companion || !handle ||
	    !gpupipe_info_get(info, "type", type, sizeof(type)) ||
	    strcmp(type, "cudaStream_t") != 0)
		return REAL_SYMBOL(MPIX_Stream_create)(info, handle);
	stream = calloc(1, sizeof(*stream));
	if (stream)
		stream->refs = 1;
	if (stream ? attach(stream, info) : gpupipe_fault_no_memory()) {
		put(stream);
		return gpupipe_fault_raise("MPIX_Stream_create", MPI_COMM_NULL);
	}
	pthread_mutex_lock(&lock);
	*handle = stream->handle = FIRST_HANDLE + (int) (created++ % HANDLES);
	gpupipe_list_append(&streams, &stream->link);
	pthread_mutex_unlock(&lock);
	return MPI_SUCCESS;
}

INTERCEPT(MPIX_Stream_free, int *handle)
{
	struct gpupipe_mpi_stream *stream = handle ? find(*handle) : NULL;

	if (!stream)
		return REAL_SYMBOL(MPIX_Stream_free)(handle);
	pthread_mutex_lock(&lock);
	gpupipe_list_remove(&stream->link);
	pthread_mutex_unlock(&lock);
	put(stream);
	*handle = STREAM_NULL;
	return MPI_SUCCESS;
}

static int duplicate(MPI_Comm comm, int keyval, void *extra, void *in,
		     void *out, int *copied)
{
	struct gpupipe_mpi_stream *stream = in;

	if (stream)
		stream->refs++;
	*(void **) out = stream;
	*copied = true;
	return MPI_SUCCESS;
}

static int delete (MPI_Comm comm, int keyval, void *value, void *extra)
{
	put(value);
	return MPI_SUCCESS;
}

static void create_key(void)
{
	REAL(Comm_create_keyval)(duplicate, delete, &key, NULL);
}

static int adopt(MPI_Comm comm, struct gpupipe_mpi_stream *stream)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct gpupipe_mpi_team *team = gpupipe_team_of(comm);
	int mine = stream != NULL, any = mine;

	if (team)
		REAL(Allreduce)(&mine, &any, 1, MPI_INT, MPI_LOR, comm);
	if (!any &&
	    gpupipe_stream_comm_find(comm, &(struct gpupipe_stream_comm){0}))
		REAL(Comm_delete_attr)(comm, key);
	if (!any)
		return 0;
	if (!team || team->inter || !gpupipe_team_join(team))
		return gpupipe_fault(MPI_ERR_OTHER,
				     "a CUDA stream needs an intracommunicator "
				     "whose collectives the companion can run");
	pthread_once(&once, create_key);
	if (REAL(Comm_set_attr)(comm, key, stream))
		return gpupipe_fault_no_memory();
	if (stream)
		stream->refs++;
	gpupipe_stream_comms_seen = true;
	return 0;
}

INTERCEPT(MPIX_Stream_comm_create, MPI_Comm comm, int handle, MPI_Comm *made)
{
	int error = REAL_SYMBOL(MPIX_Stream_comm_create)(
		comm, for_the_mpi(handle), made);

	if (error || !adopt(*made, find(handle)))
		return error;
	REAL(Comm_free)(made);
	return gpupipe_fault_raise("MPIX_Stream_comm_create", comm);
}

INTERCEPT(MPIX_Comm_get_stream, MPI_Comm comm, int index, int *handle)
{
	int error = REAL_SYMBOL(MPIX_Comm_get_stream)(comm, index, handle);
	struct gpupipe_stream_comm found;

	if (!error && !index && gpupipe_stream_comm_find(comm, &found) &&
	    found.stream)
		*handle = found.stream->handle;
	return error;
}

INTERCEPT(MPIX_Stream_progress, int handle)
{
	return REAL_SYMBOL(MPIX_Stream_progress)(for_the_mpi(handle));
}

/* The provider's thread serves our streams already. */
INTERCEPT(MPIX_Start_progress_thread, int handle)
{
	return find(handle) ? MPI_SUCCESS
			    : REAL_SYMBOL(MPIX_Start_progress_thread)(handle);
}

INTERCEPT(MPIX_Stop_progress_thread, int handle)
{
	return find(handle) ? MPI_SUCCESS
			    : REAL_SYMBOL(MPIX_Stop_progress_thread)(handle);
}

#endif
