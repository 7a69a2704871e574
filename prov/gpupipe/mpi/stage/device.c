/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <rdma/fi_errno.h>

#include "gpu/device_block.h"
#include "gpu/memory.h"
#include "mpi/stage/device.h"
#include "mpi/util/fault.h"
#include "mpi/util/settings.h"
#include "util/base.h"

#define CHUNK GPUPIPE_MIB
#define CHUNKS_PINNED 2
/* After so many bytes of copies, we look whether the GPU is free for them. */
#define GATHER_MAX (16 * GPUPIPE_MIB)
#define LONG_RUN 8

atomic_bool gpupipe_gpu_seen;
atomic_bool gpupipe_stream_comms_seen;

/* It guards the copier and the pools. Nobody waits for the GPU under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpupipe_copier *copier;
/* The copier was busy when it was last used. */
static atomic_bool moving;
static struct gpupipe_pinned pool, chunks;
static const struct gpupipe_view_hooks *_Atomic hooks;

#define LOCKED(expression)                                                     \
	({                                                                     \
		pthread_mutex_lock(&lock);                                     \
		__auto_type result_ = (expression);                            \
		pthread_mutex_unlock(&lock);                                   \
		result_;                                                       \
	})

bool gpupipe_gpu_probe(void)
{
	if (gpupipe_mpi->needs_companion && gpupipe_cuda_initialised())
		gpupipe_gpu_seen = true;
	return gpupipe_gpu_seen || gpupipe_stream_comms_seen;
}

bool gpupipe_on_device(const void *addr)
{
	struct gpupipe_memory memory;

	gpupipe_pointer_query(addr, &memory);
	return memory.kind == GPUPIPE_MEMORY_DEVICE;
}

int gpupipe_device_check(int ret)
{
	if (!ret)
		return 0;
	return gpupipe_fault(ret == -FI_ENOMEM ? MPI_ERR_NO_MEM : MPI_ERR_OTHER,
			     "%s", gpupipe_cuda_last_failure());
}

static bool provider_is_idle(void)
{
	const struct gpupipe_view_hooks *provider =
		gpupipe_provider_views() ?: hooks;

	return !provider || provider->device_ops_idle();
}

static int open_copier(void)
{
	gpupipe_other_device_ops_idle = provider_is_idle;
	return gpupipe_copier_open(true, &copier);
}

static int get_gpu(const struct gpupipe_memory *memory,
		   struct gpupipe_gpu **gpu)
{
	int ret = copier ? 0 : open_copier();

	return ret ? ret : gpupipe_gpu_get(&copier->gpus, memory, gpu);
}

struct gpupipe_gpu *gpupipe_gpu_for(const struct gpupipe_memory *memory)
{
	struct gpupipe_gpu *gpu = NULL;

	return gpupipe_device_check(LOCKED(get_gpu(memory, &gpu))) ? NULL : gpu;
}

struct gpupipe_gpu *gpupipe_gpu_current(void)
{
	struct gpupipe_memory memory = {.kind = GPUPIPE_MEMORY_DEVICE};

	if (!gpupipe_gpu_in_use() ||
	    !gpupipe_context_current(&memory.context, &memory.device))
		return NULL;
	return gpupipe_gpu_for(&memory);
}

/* Like the copier, the page of signals stays for good. */
static void use_signals(struct gpupipe_gpu *gpu)
{
	size_t size = getpagesize();
	char *page = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return;
	if (gpupipe_gpu_pin(&gpu->context, page, size))
		munmap(page, size);
	else
		gpupipe_gpu_use_signals(gpu, page);
}

void gpupipe_device_tune(struct gpupipe_gpu *gpu)
{
	pthread_mutex_lock(&lock);
	if (!gpu->has_signals && !gpupipe_copier_busy(copier))
		use_signals(gpu);
	gpupipe_copier_need_kernel(copier, gpu);
	if (copier->kernel_wanted && !gpupipe_copier_busy(copier))
		gpupipe_copier_load_kernels(copier);
	pthread_mutex_unlock(&lock);
}

static int find_gpu(const void *addr, struct gpupipe_gpu **gpu)
{
	struct gpupipe_memory memory;
	int ret = gpupipe_pointer_query(addr, &memory);

	if (!ret)
		ret = get_gpu(&memory, gpu);
	return ret ? ret
		   : gpupipe_copier_sync_memops(copier, *gpu, addr, 1, &memory);
}

struct gpupipe_gpu *gpupipe_gpu_of(const void *addr)
{
	struct gpupipe_gpu *gpu = NULL;

	if (gpupipe_device_check(LOCKED(find_gpu(addr, &gpu))))
		return NULL;
	while (!gpupipe_mpi_settings()->follow_default &&
	       gpupipe_gpu_holds(addr))
		sched_yield();
	return gpu;
}

static int follow(struct gpupipe_gpu *gpu, const void *key)
{
	int ret;

	if (!gpu || !gpupipe_mpi_settings()->follow_default)
		return gpu ? 0 : -1;
	ret = LOCKED(gpupipe_fences_follow(&copier->fences, gpu, key, 1));
	return ret < 0 ? gpupipe_device_check(ret) : ret;
}

int gpupipe_gpu_follow(const void *addr, const void *key)
{
	return follow(gpupipe_gpu_of(addr), key);
}

bool gpupipe_gpu_holds(const void *key)
{
	return LOCKED(copier && gpupipe_fences_find(&copier->fences, key, 1));
}

static int catch_up(struct gpupipe_gpu *gpu)
{
	const char key = 0;
	int ret = follow(gpu, &key);

	while (ret > 0 && gpupipe_gpu_holds(&key))
		sched_yield();
	return ret < 0 ? ret : 0;
}

int gpupipe_gpu_catch_up(const void *addr)
{
	return addr ? catch_up(gpupipe_gpu_of(addr)) : 0;
}

static int catch_up_on(const struct gpupipe_memory *memory, const void *unused)
{
	return catch_up(gpupipe_gpu_for(memory));
}

int gpupipe_view_catch_up(const struct gpupipe_view *view)
{
	return view->several_gpus
		       ? gpupipe_view_each_gpu(view, catch_up_on, NULL)
		       : 0;
}

void gpupipe_device_add(struct gpupipe_gpu *gpu, struct gpupipe_copy *copy,
			char *device, const struct gpupipe_span *span,
			bool into_span)
{
	pthread_mutex_lock(&lock);
	gpupipe_copier_add(copier, gpu, copy, device, span, into_span);
	pthread_mutex_unlock(&lock);
}

/* Gives its first GPU, or NULL. */
static int prepare_view(const struct gpupipe_view *view,
			struct gpupipe_gpu **gpu)
{
	int ret = gpupipe_view_sync_memops(view, copier);

	*gpu = NULL;
	if (!ret && view->allocation_count)
		ret = gpupipe_gpu_get(&copier->gpus, view->allocations, gpu);
	if (*gpu && !(*gpu)->kernel_tried && !gpupipe_view_plain(view)) {
		gpupipe_copier_need_kernel(copier, *gpu);
		gpupipe_copier_load_kernels(copier);
	}
	return ret;
}

static int add_view(const struct gpupipe_view *view, size_t position,
		    struct gpupipe_copy *copy, const struct gpupipe_span *span,
		    bool into_span)
{
	struct gpupipe_gpu *gpu;
	int ret = prepare_view(view, &gpu);

	if (ret)
		return ret;
	if (gpu && gpupipe_view_plain(view))
		gpupipe_copier_add(copier, gpu, copy,
				   gpupipe_view_base(view) + position, span,
				   into_span);
	else
		gpupipe_view_copy(view, position, span, into_span, copier,
				  copy);
	return 0;
}

void gpupipe_device_add_view(const struct gpupipe_view *view, size_t position,
			     struct gpupipe_copy *copy,
			     const struct gpupipe_span *span, bool into_span)
{
	int ret;

	pthread_mutex_lock(&lock);
	if (span->len &&
	    (ret = add_view(view, position, copy, span, into_span)))
		copy->err = ret;
	pthread_mutex_unlock(&lock);
}

/* While its copies run, a context is not checked again for each new one. */
static int gpu_of_view(const struct gpupipe_view *view,
		       struct gpupipe_gpu **gpu)
{
	static struct gpupipe_gpu *latest;
	int ret = 0;

	if (!moving || !latest || latest->gone ||
	    !gpupipe_gpu_owns(latest, view->allocations))
		ret = get_gpu(view->allocations, &latest);
	*gpu = latest;
	return ret;
}

static void add_ranges(const struct gpupipe_view *device, char *address,
		       const struct gpupipe_view *other,
		       struct gpupipe_span span, bool into_span,
		       struct gpupipe_copy *copy)
{
	struct gpupipe_gpu *gpu, *other_gpu = NULL;

	span.on_device = other->allocation_count;
	copy->err = gpu_of_view(device, &gpu);
	if (!copy->err && span.on_device)
		copy->err = gpu_of_view(other, &other_gpu);
	span.mapped_in = other_gpu ? &other_gpu->context : NULL;
	if (!copy->err)
		gpupipe_copier_add(copier, gpu, copy, address, &span,
				   into_span);
}

static void add_views(const struct gpupipe_view *to, uint64_t to_position,
		      const struct gpupipe_view *from, uint64_t from_position,
		      size_t len, struct gpupipe_copy *copy)
{
	char *to_base = gpupipe_view_base(to) + to_position;
	char *from_base = gpupipe_view_base(from) + from_position;

	if (!gpupipe_view_plain(to) || !gpupipe_view_plain(from))
		gpupipe_view_copy_view(to, to->address + to_position, from,
				       from->address + from_position, len,
				       copier, copy);
	else if (from->allocation_count)
		add_ranges(from, from_base, to,
			   (struct gpupipe_span){.base = to_base, .len = len},
			   true, copy);
	else
		add_ranges(to, to_base, from,
			   (struct gpupipe_span){.base = from_base, .len = len},
			   false, copy);
}

/*
 * Small copies gather while others run, and then share a launch. After a long
 * run of them another is likely, so its first copy waits for the rest.
 */
static void start_move(struct gpupipe_copy *copy, size_t len)
{
	static size_t gathered, run, last_run;

	if (!moving) {
		last_run = run;
		run = 0;
	}
	run++;
	if (!copy->pending && copy->done)
		copy->done(copy);
	gathered = moving ? gathered + len : 0;
	if (gathered >= GATHER_MAX) {
		gathered = 0;
		gpupipe_copier_poll(copier);
	}
	if (last_run < LONG_RUN || len >= GATHER_MAX)
		gpupipe_copier_start(copier, 1);
	atomic_store_explicit(&moving, gpupipe_copier_busy(copier),
			      memory_order_release);
}

void gpupipe_device_move(const struct gpupipe_view *to, uint64_t to_position,
			 const struct gpupipe_view *from,
			 uint64_t from_position, size_t len,
			 struct gpupipe_copy *copy)
{
	pthread_mutex_lock(&lock);
	add_views(to, to_position, from, from_position, len, copy);
	start_move(copy, len);
	pthread_mutex_unlock(&lock);
}

void gpupipe_device_move_within(struct gpupipe_gpu *gpu, char *to, char *from,
				size_t len, struct gpupipe_copy *copy)
{
	const struct gpupipe_span span = {.base = to,
					  .len = len,
					  .on_device = true,
					  .mapped_in = &gpu->context};

	pthread_mutex_lock(&lock);
	gpupipe_copier_add(copier, gpu, copy, from, &span, true);
	start_move(copy, len);
	pthread_mutex_unlock(&lock);
}

static bool progress(const struct gpupipe_copy *copy)
{
	gpupipe_copier_start(copier, UINT_MAX);
	gpupipe_copier_poll(copier);
	moving = gpupipe_copier_busy(copier);
	if (copier->kernel_wanted && !gpupipe_copier_busy(copier))
		gpupipe_copier_load_kernels(copier);
	gpupipe_counters.kernels += copier->kernels;
	copier->kernels = 0;
	return copy->pending;
}

void gpupipe_device_poll(void)
{
	if (moving)
		LOCKED(progress(&(struct gpupipe_copy){0}));
}

int gpupipe_device_wait(struct gpupipe_copy *copy)
{
	for (unsigned int spins = 1; LOCKED(progress(copy)); spins++) {
		if (spins > GPUPIPE_SPINS_BEFORE_YIELD)
			sched_yield();
	}
	return gpupipe_device_check(copy->err);
}

int gpupipe_device_copy_view(const struct gpupipe_view *to,
			     const struct gpupipe_view *from)
{
	struct gpupipe_copy copy = {0};
	struct gpupipe_gpu *gpu;

	copy.err = LOCKED(prepare_view(to, &gpu) ?: prepare_view(from, &gpu));
	if (!copy.err)
		gpupipe_device_move(to, 0, from, 0, from->layout.size, &copy);
	return gpupipe_device_wait(&copy);
}

/* A GPU's reduction kernel. The queue is NULL if that failed to load. */
struct reducer {
	struct reducer *next;
	struct gpupipe_gpu *gpu;
	struct gpupipe_reduce_queue *queue;
};

static struct gpupipe_reduce_queue *queue_of(struct gpupipe_gpu *gpu)
{
	static struct reducer *reducers;
	struct reducer *reducer = reducers;

	while (reducer && reducer->gpu != gpu)
		reducer = reducer->next;
	if (!reducer && (reducer = malloc(sizeof(*reducer)))) {
		*reducer = (struct reducer){.next = reducers, .gpu = gpu};
		reducers = reducer;
		gpupipe_reduce_queue_open(gpu, &reducer->queue);
	}
	return reducer ? reducer->queue : NULL;
}

static void reduced(struct gpupipe_reduce_work *work)
{
	work->done = NULL;
}

bool gpupipe_device_can_reduce(struct gpupipe_gpu *gpu)
{
	return LOCKED(queue_of(gpu));
}

int gpupipe_device_reduce(struct gpupipe_gpu *gpu,
			  enum gpupipe_reduction reduction,
			  const struct gpupipe_operands *tasks, size_t count)
{
	struct gpupipe_reduce_queue *queue = LOCKED(queue_of(gpu));
	struct gpupipe_reduce_work work = {.done = reduced};

	if (!queue)
		return 1;
	pthread_mutex_lock(&lock);
	gpupipe_reduce_begin(queue, reduction, count > 1);
	for (size_t i = 0; i < count; i++)
		gpupipe_reduce_add(queue, &tasks[i]);
	gpupipe_counters.kernels += gpupipe_reduce_end(queue, &work);
	pthread_mutex_unlock(&lock);
	for (unsigned int spins = 1;
	     LOCKED((gpupipe_reduce_poll(queue), work.done)); spins++) {
		if (spins > GPUPIPE_SPINS_BEFORE_YIELD)
			sched_yield();
	}
	return gpupipe_device_check(work.err);
}

static int get_from(struct gpupipe_pinned *pinned, size_t cap,
		    struct gpupipe_host *host, struct gpupipe_gpu *gpu,
		    size_t size, bool sparse)
{
	char *addr = NULL;

	size = gpupipe_round_up(size + !size, GPUPIPE_PINNED_ALIGN);
	host->slab = NULL;
	if (!sparse)
		addr = LOCKED(gpupipe_pinned_get(pinned, size, cap,
						 &gpu->context, &host->slab));
	if (!addr)
		addr = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (addr == MAP_FAILED)
		return sparse ? gpupipe_fault(MPI_ERR_NO_MEM,
					      "the buffer's parts lie too far "
					      "apart to stage")
			      : gpupipe_fault_no_memory();
	if (!host->slab)
		madvise(addr, size, sparse ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
	host->addr = addr;
	host->size = size;
	gpupipe_counters.pinned_bytes = LOCKED(pool.size + chunks.size);
	gpupipe_counters.held_bytes += size;
	return 0;
}

int gpupipe_host_get(struct gpupipe_host *host, struct gpupipe_gpu *gpu,
		     size_t size, bool sparse)
{
	return get_from(&pool, gpupipe_mpi_settings()->staging_size, host, gpu,
			size, sparse);
}

void gpupipe_host_put(struct gpupipe_host *host)
{
	if (!host->addr)
		return;
	if (host->slab) {
		pthread_mutex_lock(&lock);
		gpupipe_pinned_put(host->slab, host->addr, host->size);
		pthread_mutex_unlock(&lock);
	} else {
		munmap(host->addr, host->size);
	}
	gpupipe_counters.held_bytes -= host->size;
	host->addr = NULL;
}

int gpupipe_device_relay(struct gpupipe_gpu *gpu,
			 const struct gpupipe_view *view, size_t position,
			 struct gpupipe_shape host, size_t len, bool to_host)
{
	struct gpupipe_host chunk = {0};
	int ret = get_from(&chunks, CHUNKS_PINNED * CHUNK, &chunk, gpu,
			   gpupipe_min(len, CHUNK), false);

	for (size_t done = 0; done < len && !ret; done += CHUNK) {
		struct gpupipe_span span = gpupipe_host_span(
			&chunk, chunk.addr, gpupipe_min(len - done, CHUNK));
		struct gpupipe_copy copy = {0};

		if (!to_host)
			gpupipe_shape_copy(&host, chunk.addr, span.len, true);
		gpupipe_device_add_view(view, position + done, &copy, &span,
					to_host);
		ret = gpupipe_device_wait(&copy);
		if (to_host && !ret)
			gpupipe_shape_copy(&host, chunk.addr, span.len, false);
		host.position += CHUNK;
	}
	gpupipe_host_put(&chunk);
	return ret;
}

/* The provider is never unloaded. */
static void find_hooks(void)
{
	void *provider = dlopen("libgpupipe-fi.so", RTLD_LAZY | RTLD_NOLOAD);
	const struct gpupipe_view_hooks *found =
		provider ? dlsym(provider, "gpupipe_view_hooks") : NULL;

	if (found && found->version == GPUPIPE_VIEW_HOOKS_VERSION)
		hooks = found;
	dlerror();
}

const struct gpupipe_view_hooks *gpupipe_provider_hooks(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!hooks)
		pthread_once(&once, find_hooks);
	return hooks;
}

const struct gpupipe_view_hooks *gpupipe_provider_views(void)
{
	return gpupipe_passes(GPUPIPE_TRAFFIC_MESSAGES)
		       ? gpupipe_provider_hooks()
		       : NULL;
}
