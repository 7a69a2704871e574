/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <dlfcn.h>
#include <stddef.h>

#include "mpi/util/real.h"

#define SONAME (GPUPIPE_OPEN_MPI ? "libmpi.so.40" : "libmpi.so.12")

/* An MPI opened with RTLD_LOCAL is in neither of the standard scopes. */
static void *find(void *scope, const char *name)
{
	void *found = dlsym(scope, name);
	void *mpi;

	if (found)
		return found;

	mpi = dlopen(SONAME, RTLD_LAZY | RTLD_NOLOAD);
	if (!mpi)
		return NULL;
	found = dlsym(mpi, name);
	dlclose(mpi);
	return found;
}

static int missing(void)
{
	return MPI_ERR_UNSUPPORTED_OPERATION;
}

void *gpupipe_real_function(const char *name)
{
	void *found = find(RTLD_NEXT, name);

	return found ? found : (void *) missing;
}

/* The program may hold the only live copy, so the search starts there. */
void *gpupipe_real_object(const char *name)
{
	return find(RTLD_DEFAULT, name);
}

bool gpupipe_real_has(const char *name)
{
	return find(RTLD_NEXT, name);
}
