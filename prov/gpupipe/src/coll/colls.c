/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "coll/colls.h"
#include "coll/dispute.h"
#include "coll/pipeline.h"
#include "coll/run.h"
#include "engine/endpoint.h"

/* As for the engine's own copies, which nothing announces either. */
#define NAP_MIN (20 * GPUPIPE_USEC)
#define NAP_MAX GPUPIPE_MSEC
#define NAP_SHARE_OF_IDLE 16

static bool run_hook(struct gpupipe_hook *hook)
{
	struct gpupipe_colls *colls =
		gpupipe_container(hook, struct gpupipe_colls, hook);
	bool moved = gpupipe_disputes_poll(colls);

	moved |= gpupipe_jobs_poll(colls);
	if (gpupipe_list_empty(&colls->runs) && !colls->disputes.has_notice &&
	    !gpupipe_coll_gpus_load_kernels(colls))
		gpupipe_list_remove(&hook->link);
	return moved;
}

/* Unless the domain sleeps on the core's fds, no message wakes it. */
static bool needs_polling(const struct gpupipe_colls *colls)
{
	return gpupipe_jobs_need_polling(colls) ||
	       (!colls->endpoint->domain->sleeps &&
		!gpupipe_list_empty(&colls->runs));
}

static uint64_t sleep_limit(struct gpupipe_hook *hook, uint64_t idle)
{
	const struct gpupipe_colls *colls =
		gpupipe_container(hook, struct gpupipe_colls, hook);

	if (!gpupipe_list_empty(&colls->ready) || colls->disputes.has_notice)
		return 0;
	if (!needs_polling(colls))
		return GPUPIPE_TICK;
	return gpupipe_min(gpupipe_max(idle / NAP_SHARE_OF_IDLE, NAP_MIN),
			   NAP_MAX);
}

int gpupipe_colls_open(struct gpupipe_endpoint *endpoint, void *owner,
		       struct gpupipe_colls **opened)
{
	struct gpupipe_colls *colls = calloc(1, sizeof(*colls));
	int ret = colls ? gpupipe_queue_open(endpoint->domain, &colls->queue)
			: -FI_ENOMEM;

	if (ret) {
		free(colls);
		return ret;
	}
	colls->endpoint = endpoint;
	colls->owner = owner;
	colls->hook = (struct gpupipe_hook){.run = run_hook,
					    .sleep_limit = sleep_limit};
	gpupipe_list_init(&colls->hook.link);
	gpupipe_list_init(&colls->runs);
	gpupipe_list_init(&colls->gpus);
	gpupipe_list_init(&colls->ready);
	gpupipe_list_init(&colls->later);
	gpupipe_list_init(&colls->unposted);
	gpupipe_list_init(&colls->receives);
	gpupipe_list_init(&colls->sends);
	gpupipe_list_init(&colls->awaiting_reserve);
	gpupipe_pool_init(&colls->run_pool, sizeof(struct gpupipe_coll_run));
	gpupipe_pipeline_init_pool(&colls->chunk_pool);
	gpupipe_coll_scratch_open();
	gpupipe_endpoint_attach(endpoint, GPUPIPE_OP_RX_COLLECTIVES,
				colls->queue, NULL);
	*opened = colls;
	return 0;
}

void gpupipe_colls_stop(struct gpupipe_colls *colls)
{
	struct gpupipe_coll_gpu *device;
	struct gpupipe_coll_run *run;

	colls->stopped = true;
	gpupipe_list_remove(&colls->hook.link);
	gpupipe_list_foreach(&colls->gpus, device, link) {
		if (device->kernel)
			gpupipe_reduce_queue_close(device->kernel);
		device->kernel = NULL;
	}
	gpupipe_list_foreach(&colls->runs, run, link)
		gpupipe_coll_run_stop(run);
}

void gpupipe_colls_close(struct gpupipe_colls *colls)
{
	struct gpupipe_coll_run *run;

	gpupipe_queue_close(colls->queue);
	gpupipe_list_foreach_safe(&colls->runs, run, link)
		gpupipe_coll_run_free(run);
	gpupipe_coll_gpus_close(colls);
	gpupipe_coll_scratch_close();
	gpupipe_pool_cleanup(&colls->run_pool);
	gpupipe_pool_cleanup(&colls->chunk_pool);
	free(colls);
}

uint64_t gpupipe_colls_node(const struct gpupipe_endpoint *endpoint)
{
	const struct gpupipe_conn_table *conns = &endpoint->conns;

	if (gpupipe_allows_ipc(conns->settings) ||
	    gpupipe_allows_local(conns->settings))
		return gpupipe_hash(conns->identity.host,
				    ~conns->identity.space);
	return gpupipe_hash(conns->identity.process, conns->instance);
}
