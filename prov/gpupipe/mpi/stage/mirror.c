/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "mpi/gpu/copy.h"
#include "mpi/stage/mirror.h"
#include "mpi/util/fault.h"
#include "mpi/util/options.h"
#include "mpi/util/stats.h"

#define CHUNK ((size_t) 1 << 20)
#define LINE 256

/* Changes this close are written as one, which keeps the copies few. */
#define BRIDGED_GAP 3

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpupipe_mirror *_Atomic mirrors;

static int read_device(struct gpupipe_mirror *mirror, size_t at, size_t len)
{
	return gpupipe_copy_bytes(mirror->gpu, mirror->device + at,
				  mirror->host.addr, len, false) ||
	       gpupipe_gpu_wait(mirror->gpu);
}

/* Peers may be writing to the public copy, so only changed bytes are stored. */
static void publish(char *exposed, char *base, const char *own, size_t len)
{
	for (size_t at = 0; at < len; at += LINE) {
		size_t end = MIN(at + LINE, len);

		if (!memcmp(base + at, own + at, end - at))
			continue;
		for (size_t i = at; i < end; i++) {
			if (base[i] != own[i])
				exposed[i] = base[i] = own[i];
		}
	}
}

/* Takes the public copy's changes into `base`, and lists them. */
static int collect(struct gpupipe_layout *changes, const char *exposed,
		   char *base, size_t len)
{
	size_t start = 0, end = 0;

	for (size_t i = 0; i < len; i++) {
		char value;

		if (i % LINE == 0 &&
		    !memcmp(base + i, exposed + i, MIN(LINE, len - i))) {
			i += LINE - 1;
			continue;
		}
		value = ((const volatile char *) exposed)[i];
		if (value == base[i])
			continue;
		base[i] = value;
		if (!end || i - end > BRIDGED_GAP) {
			if (gpupipe_layout_add_bytes(changes, (ptrdiff_t) start,
						     end - start))
				return -1;
			start = i;
		}
		end = i + 1;
	}
	return gpupipe_layout_add_bytes(changes, (ptrdiff_t) start,
					end - start);
}

/* Kernels may be writing to the rest, so only the changes go to the device. */
static int update_device(struct gpupipe_mirror *mirror, size_t at, size_t len)
{
	struct gpupipe_layout *changes = gpupipe_layout_new();
	int ret = !changes || collect(changes, mirror->exposed + at,
				      mirror->base + at, len);

	if (!ret && changes->size) {
		struct gpupipe_copy copy = {
			.layout = changes,
			.count = 1,
			.len = changes->size,
			.device = mirror->device + at,
			.host = mirror->base + at,
			.to_device = true,
		};

		ret = gpupipe_copy_start(mirror->gpu, &copy);
	}
	gpupipe_layout_put(changes);
	return ret;
}

/* Entering the GPU also keeps other threads out of the mirror. */
int gpupipe_mirror_sync(struct gpupipe_mirror *mirror)
{
	int ret = 0;

	if (gpupipe_gpu_enter(mirror->gpu))
		return -1;

	for (size_t at = 0; at < mirror->size && !ret; at += CHUNK) {
		size_t len = MIN(CHUNK, mirror->size - at);

		ret = read_device(mirror, at, len);
		if (ret)
			break;
		publish(mirror->exposed + at, mirror->base + at,
			mirror->host.addr, len);
		ret = update_device(mirror, at, len);
	}
	return gpupipe_gpu_leave(mirror->gpu, ret);
}

static int allocate(struct gpupipe_mirror *mirror)
{
	mirror->exposed = calloc(1, mirror->size);
	mirror->base = calloc(1, mirror->size);
	if (!mirror->exposed || !mirror->base)
		return gpupipe_fault_no_memory();

	return gpupipe_gpu_enter(mirror->gpu) ||
	       gpupipe_gpu_leave(mirror->gpu,
				 gpupipe_host_get(&mirror->host,
						  MIN(CHUNK, mirror->size),
						  false));
}

struct gpupipe_mirror *gpupipe_mirror_open(void *device, size_t size)
{
	struct gpupipe_mirror *mirror = calloc(1, sizeof(*mirror));

	if (!mirror) {
		(void) gpupipe_fault_no_memory();
		return NULL;
	}
	mirror->device = device;
	mirror->size = size;
	mirror->gpu = gpupipe_gpu_of(device);
	if (!mirror->gpu || gpupipe_options_check() || allocate(mirror) ||
	    gpupipe_mirror_sync(mirror)) {
		gpupipe_mirror_close(mirror);
		return NULL;
	}
	gpupipe_stat_add(GPUPIPE_STAT_MIRRORED_WINDOWS, 1);
	return mirror;
}

void gpupipe_mirror_close(struct gpupipe_mirror *mirror)
{
	gpupipe_host_put(&mirror->host);
	free(mirror->base);
	free(mirror->exposed);
	free(mirror);
}

void gpupipe_mirror_add(struct gpupipe_mirror *mirror)
{
	pthread_mutex_lock(&lock);
	mirror->next = mirrors;
	mirrors = mirror;
	pthread_mutex_unlock(&lock);
}

void gpupipe_mirror_remove(struct gpupipe_mirror *mirror)
{
	struct gpupipe_mirror *list;

	pthread_mutex_lock(&lock);
	list = mirrors;
	LL_DELETE(list, mirror);
	mirrors = list;
	pthread_mutex_unlock(&lock);
}

struct gpupipe_mirror *gpupipe_mirror_find(MPI_Win win)
{
	struct gpupipe_mirror *mirror;

	if (!mirrors)
		return NULL;

	pthread_mutex_lock(&lock);
	for (mirror = mirrors; mirror && mirror->win != win;)
		mirror = mirror->next;
	pthread_mutex_unlock(&lock);
	return mirror;
}

int gpupipe_mirror_sync_all(void)
{
	int ret = 0;

	if (!mirrors)
		return 0;

	/* A program may free the memory before it frees the window. */
	pthread_mutex_lock(&lock);
	for (struct gpupipe_mirror *m = mirrors; m; m = m->next) {
		if (gpupipe_on_device(m->device))
			ret |= gpupipe_mirror_sync(m);
	}
	pthread_mutex_unlock(&lock);
	return ret;
}
