/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "engine/domain.h"
#include "engine/thread.h"
#include "mem/import.h"
#include "mem/region.h"
#include "rail/ofi/core_domain.h"
#include "rail/ofi/discover.h"
#include "request/request.h"

/*
 * Only a NIC does RMA without the target's progress, and counting at the target
 * needs the target to see every operation.
 */
static void set_key_rules(struct gpupipe_domain *domain,
			  const struct fi_info *info)
{
	struct gpupipe_regions *regions = domain->regions;
	const struct gpupipe_core_domain *core = domain->core;
	int mr_mode = info->domain_attr->mr_mode;

	regions->provider_keys = mr_mode & FI_MR_PROV_KEY;
	regions->virtual_addresses = mr_mode & FI_MR_VIRT_ADDR;
	regions->may_bypass =
		regions->provider_keys && !(info->caps & FI_RMA_EVENT) &&
		core->attr.has_rma && core->attr.does_dma &&
		!(core->info->domain_attr->mr_mode & FI_MR_ENDPOINT);
}

/* Without FI_PROGRESS_AUTO, everything works without the thread too. */
static int start_thread(struct gpupipe_domain *domain,
			const struct fi_info *info)
{
	domain->background.automatic =
		info->domain_attr->data_progress == FI_PROGRESS_AUTO;
	if (domain->background.automatic)
		return gpupipe_progress_thread_start(domain);
	if (domain->settings.progress_thread)
		gpupipe_progress_thread_start(domain);
	return 0;
}

static int start(struct gpupipe_domain *domain, const struct fi_info *info)
{
	struct fi_info *core;
	int ret = gpupipe_settings_read(&domain->settings);

	if (!ret)
		ret = gpupipe_sleep_open(domain);
	if (!ret)
		ret = gpupipe_regions_open(&domain->regions);
	if (!ret)
		ret = gpupipe_copier_open(domain->settings.copy_kernel,
					  &domain->copier);
	if (!ret)
		ret = gpupipe_core_info(info, 0, &core);
	if (!ret)
		ret = gpupipe_core_domain_open(core, &domain->core);
	if (!ret)
		set_key_rules(domain, info);
	return ret ? ret : start_thread(domain, info);
}

int gpupipe_domain_open(const struct fi_info *info,
			struct gpupipe_domain **opened)
{
	struct gpupipe_domain *domain = calloc(1, sizeof(*domain));
	int ret;

	if (!domain)
		return -FI_ENOMEM;
	gpupipe_lock_init(&domain->lock,
			  info->domain_attr->threading != FI_THREAD_DOMAIN);
	gpupipe_list_init(&domain->hooks);
	gpupipe_list_init(&domain->endpoints);
	gpupipe_list_init(&domain->queues);
	gpupipe_list_init(&domain->atomics.queue);
	gpupipe_list_init(&domain->atomics.batch);
	gpupipe_pool_init(&domain->requests, sizeof(struct gpupipe_request));
	domain->wait_fd = domain->timer_fd = domain->background.wake_fd = -1;
	domain->now = domain->application_poll = gpupipe_now();
	domain->has_hmem = info->caps & FI_HMEM;
	gpupipe_cuda_load();

	ret = start(domain, info);
	if (ret)
		gpupipe_domain_close(domain);
	else
		*opened = domain;
	return ret;
}

void gpupipe_domain_close(struct gpupipe_domain *domain)
{
	gpupipe_progress_thread_stop(domain);
	if (gpupipe_imports_untidy() && !domain->settings.no_cuda)
		gpupipe_imports_flush();
	gpupipe_block_free(domain->atomics.scratch);
	gpupipe_block_free(domain->signals);
	if (domain->copier)
		gpupipe_copier_close(domain->copier);
	if (domain->regions)
		gpupipe_regions_close(domain->regions);
	if (domain->core)
		gpupipe_core_domain_close(domain->core);
	gpupipe_sleep_close(domain);
	gpupipe_av_cleanup(&domain->strangers);
	gpupipe_pool_cleanup(&domain->requests);
	pthread_mutex_destroy(&domain->lock.mutex);
	free(domain);
}
