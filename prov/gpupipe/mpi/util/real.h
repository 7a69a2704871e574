/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The MPI below. Nothing of it is linked, and each name is looked up on first
 * use, so that one build serves every version and vendor of an ABI.
 */

#ifndef GPUPIPE_MPI_REAL_H
#define GPUPIPE_MPI_REAL_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Headers differ over what is const in these, so our own declarations stand. */
#define MPI_Pready_list gpupipe_unused_Pready_list
#define MPI_Request_get_status_all gpupipe_unused_Request_get_status_all
#define MPI_Request_get_status_any gpupipe_unused_Request_get_status_any
#define MPI_Request_get_status_some gpupipe_unused_Request_get_status_some
#include <mpi.h>
#undef MPI_Pready_list
#undef MPI_Request_get_status_all
#undef MPI_Request_get_status_any
#undef MPI_Request_get_status_some

#include "mpi/interface.h"

extern const struct gpupipe_mpi *gpupipe_mpi;

/* A function that the MPI lacks is replaced by one that fails. */
void *gpupipe_real_function(const char *name);
void *gpupipe_real_object(const char *name);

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
#define GPUPIPE_HAVE_LARGE_COUNTS 0
#else
#define GPUPIPE_HAVE_LARGE_COUNTS 1
#endif

/* Headers from before MPI 4 lack these, which the library may well have. */
#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
typedef struct ompi_instance_t *MPI_Session;
#elif defined(MPICH_VERSION) && MPI_VERSION < 4
typedef int MPI_Session;
#endif

#if MPI_VERSION < 4
int MPI_Type_get_envelope_c(MPI_Datatype, MPI_Count *, MPI_Count *, MPI_Count *,
			    MPI_Count *, int *);
int MPI_Type_get_contents_c(MPI_Datatype, MPI_Count, MPI_Count, MPI_Count,
			    MPI_Count, int *, MPI_Aint *, MPI_Count *,
			    MPI_Datatype *);
int MPI_Win_create_c(void *, MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, MPI_Win *);
#endif

/* Drops the parentheses around a list of parameters or arguments. */
#define LIST(...) __VA_ARGS__

/*
 * Starts the definition of a call's wrapper, which is used only if the MPI has
 * the call. Where mpi.h declares it, the compiler checks the parameters.
 */
#define INTERCEPT(symbol, ...)                                                 \
	int symbol(__VA_ARGS__);                                               \
	static int wrap_##symbol(__VA_ARGS__);                                 \
	static const struct gpupipe_wrapper wrapper_##symbol                   \
		__attribute__((used, section("gpupipe_wrappers"),              \
			       aligned(sizeof(void *)))) = {#symbol,           \
							    wrap_##symbol};    \
	static int wrap_##symbol(__VA_ARGS__)

/*
 * Whether a handle is worth asking about. Asking about a bad one would raise
 * an error of our own, where the MPI should raise the call's.
 */
#if defined(OPEN_MPI) || defined(MPI_ABI_VERSION)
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

/* False for an intercommunicator, and for a bad handle. */
bool gpupipe_comm_is_intra(MPI_Comm comm);
/* Replaces a value by the largest of any rank, in either group. */
int gpupipe_comm_max(MPI_Comm comm, int *value);

static inline bool gpupipe_type_ok(MPI_Datatype type)
{
	return GPUPIPE_HANDLE_OK(type, MPI_DATATYPE_NULL);
}

static inline bool gpupipe_win_ok(MPI_Win win)
{
	return GPUPIPE_HANDLE_OK(win, MPI_WIN_NULL);
}

/* False, with `value` empty, if there is no such info object or key. */
bool gpupipe_info_get(MPI_Info info, const char *key, char *value, int size);

/* A key for attributes that a duplicate does not get, or MPI_KEYVAL_INVALID. */
int gpupipe_comm_key(MPI_Comm_delete_attr_function *delete);

/*
 * Calls `make` unless it has in this life of the MPI; `life` starts as 0. Open
 * MPI forgets its attribute keys once its last session has ended.
 */
void gpupipe_once_in_life(atomic_uint *life, void (*make)(void));

/* What MPI_Init has provided, or -1 in a program that has only sessions. */
int gpupipe_thread_level(void);

/* Whether no two threads may be in the MPI at once. A session may allow it. */
static inline bool gpupipe_calls_are_serial(void)
{
	int level = gpupipe_thread_level();

	return level >= 0 && level != MPI_THREAD_MULTIPLE &&
	       !gpupipe_mpi->has_sessions;
}

/* For what only the program's calls touch. The second takes the first's result.
 */
static inline bool gpupipe_lock_calls(pthread_mutex_t *lock)
{
	return !gpupipe_calls_are_serial() && !pthread_mutex_lock(lock);
}

static inline void gpupipe_unlock_calls(pthread_mutex_t *lock, bool locked)
{
	if (locked)
		pthread_mutex_unlock(lock);
}

#endif
