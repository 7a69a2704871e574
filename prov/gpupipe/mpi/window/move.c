/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <string.h>

#include "mpi/window/cma.h"
#include "mpi/window/move.h"
#include "mpi/window/region.h"
#include "util/base.h"

/* So many copies of this size, to the host and back, beat one time slice. */
#define BOUNCES_MAX 4
#define BOUNCE_SIZE_MAX (256 * GPUPIPE_KIB)

struct end {
	const struct gpupipe_view *view;
	uint64_t position;
};

static bool on_host(struct end end)
{
	return !end.view->allocation_count;
}

static bool is_dense(struct end end)
{
	return gpupipe_layout_dense(&end.view->layout);
}

static void copy_on_host(struct end to, struct end from, size_t len)
{
	if (is_dense(to) && is_dense(from))
		memmove(gpupipe_view_base(to.view) + to.position,
			gpupipe_view_base(from.view) + from.position, len);
	else
		gpupipe_view_copy_view(to.view, to.view->address + to.position,
				       from.view,
				       from.view->address + from.position, len,
				       NULL, &(struct gpupipe_copy){0});
}

static int relay(struct end device, struct end host, size_t len, bool to_host)
{
	struct gpupipe_gpu *gpu = gpupipe_gpu_for(device.view->allocations);
	struct gpupipe_shape shape = gpupipe_layout_shape(
		&host.view->layout, host.view->origin, host.position);

	return gpu ? gpupipe_device_relay(gpu, device.view, device.position,
					  shape, len, to_host)
		   : -1;
}

/*
 * Makes the copies that the CPU has a part in. Gives 1 for the others. With
 * gaps, host memory goes through a pinned chunk, which a kernel can reach.
 */
static int copy_at_once(struct end to, struct end from, size_t len)
{
	if (on_host(to) && on_host(from)) {
		copy_on_host(to, from, len);
		return 0;
	}
	if (on_host(to) == on_host(from) || (is_dense(to) && is_dense(from)))
		return 1;
	return on_host(to) ? relay(from, to, len, true)
			   : relay(to, from, len, false);
}

int gpupipe_views_copy(const struct gpupipe_view *to, uint64_t to_position,
		       const struct gpupipe_view *from, uint64_t from_position,
		       size_t len)
{
	struct gpupipe_copy copy = {0};
	int ret = copy_at_once((struct end){to, to_position},
			       (struct end){from, from_position}, len);

	if (ret <= 0)
		return ret;
	gpupipe_device_move(to, to_position, from, from_position, len, &copy);
	return gpupipe_device_wait(&copy);
}

/* Without MPS, a copy within a shared GPU waits for our time slice. */
static bool should_bounce(const struct gpupipe_window_run *run,
			  const struct gpupipe_view *local)
{
	struct gpupipe_window *window = run->window;
	const struct gpupipe_gpu *gpu = run->region->gpu;

	return gpu && gpupipe_gpu_takes_turns(gpu) && local->allocation_count &&
	       ++window->copies <= BOUNCES_MAX &&
	       window->last_copies <= BOUNCES_MAX &&
	       run->len <= BOUNCE_SIZE_MAX && gpupipe_view_plain(local) &&
	       gpupipe_layout_dense(run->layout);
}

static int bounce(const struct gpupipe_window_run *run, struct end to,
		  struct end from)
{
	struct gpupipe_host host = {0};
	struct gpupipe_view view;
	int ret = gpupipe_host_get(&host, run->region->gpu, run->len, false);

	gpupipe_view_of_bytes(&view, host.addr, run->len, NULL);
	if (!ret)
		ret = gpupipe_views_copy(&view, 0, from.view, from.position,
					 run->len);
	if (!ret)
		ret = gpupipe_views_copy(to.view, to.position, &view, 0,
					 run->len);
	gpupipe_host_put(&host);
	return ret;
}

static void copied(struct gpupipe_copy *copy)
{
	gpupipe_transfer_put(
		gpupipe_container(copy, struct gpupipe_transfer, copy));
}

/* NULL after a fault. */
static struct gpupipe_transfer *open_copy(const struct gpupipe_window_run *run)
{
	struct gpupipe_transfer *transfer = gpupipe_transfer_open(run);

	if (transfer) {
		transfer->mapping = gpupipe_mapping_get(run->region->mapping);
		gpupipe_copy_init(&transfer->copy, copied);
	}
	return transfer;
}

static int start_copy(const struct gpupipe_window_run *run, struct end to,
		      struct end from)
{
	struct gpupipe_transfer *transfer = open_copy(run);

	if (!transfer)
		return -1;
	transfer->layouts[0] = gpupipe_layout_get(&to.view->layout);
	transfer->layouts[1] = gpupipe_layout_get(&from.view->layout);
	gpupipe_device_move(to.view, to.position, from.view, from.position,
			    run->len, &transfer->copy);
	return 0;
}

int gpupipe_run_copy(const struct gpupipe_window_run *run, char *to, char *from)
{
	struct gpupipe_transfer *transfer;

	if (!run->region->gpu) {
		memmove(to, from, run->len);
		return 0;
	}
	transfer = open_copy(run);
	if (!transfer)
		return -1;
	gpupipe_device_move_within(run->region->gpu, to, from, run->len,
				   &transfer->copy);
	return 0;
}

int gpupipe_run_move(const struct gpupipe_window_run *run,
		     const struct gpupipe_view *local, uint64_t position,
		     bool put)
{
	const struct gpupipe_window_region *region = run->region;
	struct gpupipe_view mapped;
	struct end ends[] = {{local, position}, {&mapped, run->position}};
	int ret;

	if (!region->base)
		return gpupipe_cma_move(run, local, position, put)
			       ? 0
			       : run->window->route->move(run, local, position,
							  put);

	gpupipe_view_assume(&mapped, run->layout,
			    (char *) ((uintptr_t) region->base + run->origin),
			    region->gpu);
	ret = should_bounce(run, local)
		      ? bounce(run, ends[put], ends[!put])
		      : copy_at_once(ends[put], ends[!put], run->len);
	if (ret > 0)
		ret = start_copy(run, ends[put], ends[!put]);
	gpupipe_view_cleanup(&mapped);
	return ret;
}
