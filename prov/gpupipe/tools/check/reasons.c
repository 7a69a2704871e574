/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Explains the path that the counters showed a message to take. */

#include <string.h>

#include "findings.h"

bool core_does_peer_dma(const char *core)
{
	return strstr(core, "verbs") || strstr(core, "cxi");
}

static bool is_path(const struct route *route, const char *path)
{
	return !strcmp(route->path, path);
}

static bool is_forced(const struct gpupipe_settings *settings,
		      const struct route *route)
{
	struct gpupipe_setting_view view;

	for (size_t i = 0; gpupipe_settings_view(settings, i, &view); i++) {
		if (!strcmp(view.name, "PROTOCOL"))
			return is_path(route, view.text);
	}
	return false;
}

static const char *staging_reason(const struct findings *findings,
				  enum scope scope, const struct route *route)
{
	const struct gpupipe_settings *settings = &findings->settings;
	bool ipc_fits = scope == WITHIN_HOST && route->from == FT_DEVICE &&
			route->to == FT_DEVICE;

	if (route->from == FT_HOST && route->to == FT_HOST)
		return "staging is the core's quicker way for this size";
	if (ipc_fits && !settings->ipc)
		return "staged: IPC is off";
	if (ipc_fits && settings->rails.count == 1 && !settings->rails.named)
		return "staged: RAILS=1 rules out IPC";
	if (settings->gpu_direct == GPUPIPE_GPU_DIRECT_OFF)
		return "staged: GPU_DIRECT is off";
	if (!core_does_peer_dma(findings->nic->core))
		return "staged: this core cannot reach GPU memory";
	if (!findings->survey.gpus[0].gpudirect)
		return "staged: the GPU lacks GPUDirect RDMA";
	return scope == WITHIN_HOST
		       ? "staged: shared memory is nearer than the NIC"
		       : "staged: the NIC was not given this GPU memory";
}

const char *route_reason(const struct findings *findings, enum scope scope,
			 const struct route *route)
{
	if (route->fell_back)
		return "a better path failed to start; see the fallbacks";
	if (is_path(route, "eager"))
		return "small enough to travel with its header";
	if (is_forced(&findings->settings, route))
		return "PROTOCOL asks for it";
	if (is_path(route, "ipc"))
		return "the receiver maps the sender's GPU memory";
	if (!is_path(route, "direct"))
		return staging_reason(findings, scope, route);
	return route->from == FT_HOST && route->to == FT_HOST
		       ? "the core reaches host memory"
		       : "the NIC reaches GPU memory by GPUDirect";
}
