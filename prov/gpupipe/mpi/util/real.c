/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>

#include "mpi/util/real.h"

const struct gpupipe_mpi *gpupipe_mpi;

static int missing(void)
{
	return MPI_ERR_UNSUPPORTED_OPERATION;
}

void *gpupipe_real_function(const char *name)
{
	void *found = gpupipe_mpi->symbol(name);

	return found ? found : (void *) missing;
}

/* The program may hold the only live copy, so the search starts there. */
void *gpupipe_real_object(const char *name)
{
	void *found = dlsym(RTLD_DEFAULT, name);

	return found ? found : gpupipe_mpi->symbol(name);
}

bool gpupipe_info_get(MPI_Info info, const char *key, char *value, int size)
{
	int found = 0;

	*value = '\0';
	if (GPUPIPE_HANDLE_OK(info, MPI_INFO_NULL))
		REAL(Info_get)(info, key, size - 1, value, &found);
	return found;
}

static int copy_nothing(MPI_Comm comm, int keyval, void *extra, void *in,
			void *out, int *copied)
{
	*copied = 0;
	return MPI_SUCCESS;
}

int gpupipe_comm_key(MPI_Comm_delete_attr_function *delete)
{
	int key = MPI_KEYVAL_INVALID;

	REAL(Comm_create_keyval)(copy_nothing, delete, &key, NULL);
	return key;
}

bool gpupipe_comm_is_intra(MPI_Comm comm)
{
	int inter;

	return gpupipe_comm_ok(comm) && !REAL(Comm_test_inter)(comm, &inter) &&
	       !inter;
}

/* A group hears only of the other's values, so its own take a second round. */
int gpupipe_comm_max(MPI_Comm comm, int *value)
{
	int error = MPI_SUCCESS;

	for (int rounds = gpupipe_comm_is_intra(comm) ? 1 : 2; !error && rounds;
	     rounds--) {
		int heard = *value;

		error = REAL(Allreduce)(value, &heard, 1, MPI_INT, MPI_MAX,
					comm);
		if (heard > *value)
			*value = heard;
	}
	return error;
}

void gpupipe_once_in_life(atomic_uint *life, void (*make)(void))
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	unsigned int now = gpupipe_mpi->life + 1;

	if (*life == now)
		return;
	pthread_mutex_lock(&lock);
	if (*life != now)
		make();
	*life = now;
	pthread_mutex_unlock(&lock);
}

int gpupipe_thread_level(void)
{
	static atomic_int known = -1;
	int level = known, initialized = 0;

	if (level < 0 && !REAL(Initialized)(&initialized) && initialized &&
	    !REAL(Query_thread)(&level))
		known = level;
	return level;
}
