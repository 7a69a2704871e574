/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The MPI below. We are preloaded into launchers and shells, and Python opens
 * its MPI late, so nothing of the MPI is linked: all is looked up on first use.
 */

#ifndef GPUPIPE_MPI_REAL_H
#define GPUPIPE_MPI_REAL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <mpi.h>

/* A function that the MPI lacks is replaced by one that fails. */
void *gpupipe_real_function(const char *name);
void *gpupipe_real_object(const char *name);
bool gpupipe_real_has(const char *name);

#define GPUPIPE_LOOKUP(find, name)                                             \
	({                                                                     \
		static void *_Atomic cache_;                                   \
		void *found_ =                                                 \
			atomic_load_explicit(&cache_, memory_order_relaxed);   \
		if (__builtin_expect(!found_, 0))                              \
			cache_ = found_ = find(name);                          \
		found_;                                                        \
	})

#define REAL_SYMBOL(symbol)                                                    \
	((__typeof__(symbol) *) GPUPIPE_LOOKUP(gpupipe_real_function,          \
					       "P" #symbol))

/* REAL(Send)(...) is the MPI's own PMPI_Send. */
#define REAL(name) REAL_SYMBOL(MPI_##name)

#ifdef OPEN_MPI
/* Its predefined handles are addresses of objects in the library. */
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global)                                   \
	((type) GPUPIPE_LOOKUP(gpupipe_real_object, #global))
#define GPUPIPE_OPEN_MPI true
#else
#define GPUPIPE_OPEN_MPI false
#endif

/* We define no call that the MPI lacks: programs look for them to choose. */
#define GPUPIPE_HAVE_LARGE_COUNTS (MPI_VERSION >= 4)
#define GPUPIPE_HAVE_MPI4_CALLS (MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5)

/* Drops the parentheses around a list of parameters or arguments. */
#define LIST(...) __VA_ARGS__

#define GPUPIPE_PUBLIC __attribute__((visibility("default")))

/*
 * Starts the definition of a call under both of its names. Fortran bindings
 * and profilers call the PMPI_ one.
 */
#define INTERCEPT(symbol, ...)                                                 \
	GPUPIPE_PUBLIC int P##symbol(__VA_ARGS__)                              \
		__attribute__((alias(#symbol)));                               \
	GPUPIPE_PUBLIC int symbol(__VA_ARGS__)

/*
 * Whether a handle is worth asking about. Asking about a bad one would raise
 * an error of our own, where the MPI should raise the call's.
 */
#ifdef OPEN_MPI
#define GPUPIPE_HANDLE_OK(handle, null) ((handle) && (handle) != (null))
#else
#define GPUPIPE_HANDLE_KIND 0x3c000000
#define GPUPIPE_HANDLE_OK(handle, null)                                        \
	((handle) != (null) && !(((handle) ^ (null)) & GPUPIPE_HANDLE_KIND))
#endif

static inline bool gpupipe_comm_ok(MPI_Comm comm)
{
	return GPUPIPE_HANDLE_OK(comm, MPI_COMM_NULL);
}

static inline bool gpupipe_type_ok(MPI_Datatype type)
{
	return GPUPIPE_HANDLE_OK(type, MPI_DATATYPE_NULL);
}

static inline bool gpupipe_win_ok(MPI_Win win)
{
	return GPUPIPE_HANDLE_OK(win, MPI_WIN_NULL);
}

#endif
