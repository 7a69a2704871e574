/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Uses everything that release 0.1 promised. It must keep passing unedited. */

#include <stdio.h>
#include <string.h>
#include <rdma/fi_ext_gpupipe.h>

#include "common.h"

#define LEN (256 * FT_KIB)
#define TAG 7

static const char *const settings[][2] = {
	{"PROTOCOL", "pipeline"}, {"EAGER_SIZE", "16K"},
	{"CHUNK_SIZE", "1 MiB"},  {"INFLIGHT", "4"},
	{"STAGING_SIZE", "16M"},  {"UNEXPECTED_SIZE", "8M"},
	{"IPC_CACHE_SIZE", "0"},  {"PIN_MULTI_RECV", "keep"},
	{"IPC", "off"},		  {"SYNC_MEMOPS", "on"},
	{"GPU_DIRECT", "off"},	  {"FLUSH", "auto"},
	{"RAILS", "1"},		  {"PEER_TIMEOUT", "600"},
	{"STATS", "/dev/null"},	  {"SAME_NODE", "off"},
	{"COPY_KERNEL", "on"},
};

static const char *const directions[] = {"sent", "received"};
static const char *const paths[] = {"eager", "direct",	 "read",
				    "write", "pipeline", "ipc"};
static const char *const measures[] = {"messages", "bytes", "device_bytes"};
static const char *const counters[] = {
	"pid",
	"rails.0.bytes",
	"flushes",
	"pinned_bytes",
	"pinned_bytes_peak",
	"multi_recv_pins",
	"device_bytes",
	"device_bytes_peak",
	"staging_bytes",
	"staging_bytes_peak",
	"unexpected_bytes",
	"unexpected_bytes_peak",
	"device_registrations",
	"ipc_opens",
	"ipc_closes",
	"ipc_mapped_bytes",
	"device_ring_bytes",
	"shared_staging_bytes",
	"copy_kernels",
	"one_sided",
	"peers",
	"peer_failures",
	"malformed_packets",
	"fallbacks.registration_refused",
	"fallbacks.gpu_direct_unavailable",
	"fallbacks.read_failed",
	"fallbacks.ipc_not_exportable",
	"fallbacks.ipc_open_failed",
	"fallbacks.ipc_cache_full",
	"fallbacks.device_ring_unavailable",
	"fallbacks.shared_staging_unavailable",
	"fallbacks.local_rail_unavailable",
	"fallbacks.peer_in_other_container",
	"fallbacks.rail_unavailable",
	"fallbacks.pin_refused",
	"fallbacks.forced_path_impossible",
	"fallbacks.unexpected_budget_spent",
	"fallbacks.eager_buffers_busy",
};
static const char *const json_keys[] = {
	"pid",
	"core",
	"sent",
	"received",
	"fallbacks",
	"path_reason",
	"flushes",
	"pinned_bytes_peak",
	"multi_recv_pins",
	"rails",
	"domain",
};

static struct ft_ep ep;
static fi_addr_t self;
static struct ft_buf source, target;

static void *open_ops(const char *name, size_t size)
{
	void *ops;

	FT_CHECK(fi_open_ops(&ep.ep->fid, name, 0, &ops, NULL));
	if (*(size_t *) ops < size)
		FT_DIE("the table %s has shrunk", name);
	return ops;
}

static void use_settings(void)
{
	struct fi_param *params;
	char variable[64];
	int count, found;

	FT_CHECK(fi_getparams(&params, &count));
	for (size_t i = 0; i < FT_COUNT(settings); i++) {
		snprintf(variable, sizeof(variable), "FI_OFI_GPUPIPE_%s",
			 settings[i][0]);
		for (found = 0; found < count; found++) {
			if (!strcmp(params[found].name, variable))
				break;
		}
		if (found == count)
			FT_DIE("the setting %s is gone", variable);
		ft_setting(settings[i][0], settings[i][1]);
	}
	fi_freeparams(params);
}

static void expect_arrival(size_t completions, uint64_t *seed)
{
	ft_cq_wait(ep.cq, completions);
	FT_CU(cuCtxSynchronize());
	if (!ft_buf_check(&target, LEN, *seed))
		FT_DIE("transfer %d arrived damaged", (int) *seed);
	ft_buf_fill(&source, ++*seed);
}

static uint64_t counter(const struct fi_gpupipe_ops_stats *stats,
			const char *key)
{
	uint64_t value;

	if (stats->get(ep.ep, key, &value))
		FT_DIE("the counter %s is gone", key);
	return value;
}

static void use_path_counters(const struct fi_gpupipe_ops_stats *stats,
			      const char *direction)
{
	const uint64_t one_message[] = {1, LEN, LEN};
	char key[64];

	for (size_t path = 0; path < FT_COUNT(paths); path++) {
		bool used = !strcmp(paths[path], "pipeline");

		for (size_t i = 0; i < FT_COUNT(measures); i++) {
			snprintf(key, sizeof(key), "%s.%s.%s", direction,
				 paths[path], measures[i]);
			if (counter(stats, key) != (used ? one_message[i] : 0))
				FT_DIE("%s has changed its meaning", key);
		}
	}
}

static void use_stats(uint64_t *seed)
{
	struct fi_gpupipe_ops_stats *stats =
		open_ops(FI_GPUPIPE_STATS_OPS, sizeof(*stats));
	static char line[16384];
	char key[64];

	FT_POST(ep.cq, fi_trecv(ep.ep, target.ptr, LEN, NULL, FI_ADDR_UNSPEC,
				TAG, 0, NULL));
	FT_POST(ep.cq, fi_tsend(ep.ep, source.ptr, LEN, NULL, self, TAG, NULL));
	expect_arrival(2, seed);

	for (size_t i = 0; i < FT_COUNT(directions); i++)
		use_path_counters(stats, directions[i]);
	for (size_t i = 0; i < FT_COUNT(counters); i++)
		counter(stats, counters[i]);
	FT_CHECK(stats->json(ep.ep, line, sizeof(line)));
	for (size_t i = 0; i < FT_COUNT(json_keys); i++) {
		snprintf(key, sizeof(key), "\"%s\":", json_keys[i]);
		if (!strstr(line, key))
			FT_DIE("the stats line has lost %s", key);
	}
}

static void use_flush(void)
{
	struct fi_gpupipe_ops_flush *flush =
		open_ops(FI_GPUPIPE_FLUSH_OPS, sizeof(*flush));

	FT_CHECK(flush->flush(ep.ep));
}

static void use_streams(uint64_t *seed)
{
	struct fi_gpupipe_ops_stream *ops =
		open_ops(FI_GPUPIPE_STREAM_OPS, sizeof(*ops));
	const struct fi_gpupipe_stream_op exchange[] = {
		{.verb = FI_GPUPIPE_TRECV,
		 .buf = target.ptr,
		 .len = LEN,
		 .peer = self,
		 .tag = TAG},
		{.verb = FI_GPUPIPE_TSEND,
		 .buf = source.ptr,
		 .len = LEN,
		 .peer = self,
		 .tag = TAG},
	};
	struct fid_mr *mr = ft_mr_reg(&ep, &target, FI_REMOTE_WRITE);
	struct fi_gpupipe_stream *stream;
	CUstream cuda_stream;

	FT_CU(cuStreamCreate(&cuda_stream, CU_STREAM_NON_BLOCKING));
	FT_CHECK(ops->attach(ep.ep, cuda_stream, 0, &stream));

	FT_POST(ep.cq, ops->tsend(stream, source.ptr, LEN, self, TAG, NULL));
	FT_POST(ep.cq, ops->trecv(stream, target.ptr, LEN, self, TAG, 0, NULL));
	expect_arrival(2, seed);

	FT_POST(ep.cq, ops->group(stream, exchange, FT_COUNT(exchange)));
	expect_arrival(2, seed);

	FT_POST(ep.cq,
		ops->write(stream, source.ptr, LEN, self,
			   ft_mr_addr(&ep, &target), fi_mr_key(mr), NULL));
	expect_arrival(1, seed);

	FT_CHECK(ops->detach(stream));
	FT_CU(cuStreamDestroy(cuda_stream));
	FT_CHECK(fi_close(&mr->fid));
}

int main(void)
{
	const struct ft_opts opts = {
		.caps = FI_TAGGED | FI_RMA | FI_HMEM,
		.tx_op_flags = FI_DELIVERY_COMPLETE,
		.threading = FI_THREAD_SAFE,
	};
	struct ft_name name;
	uint64_t seed = 1;

	use_settings();
	FT_CHECK(ft_ep_open(&ep, &opts));
	name = ft_ep_name(&ep);
	self = ft_ep_insert(&ep, &name);
	ft_buf_alloc(&source, FT_DEVICE, LEN);
	ft_buf_alloc(&target, FT_DEVICE, LEN);
	ft_buf_fill(&source, seed);

	use_stats(&seed);
	use_flush();
	use_streams(&seed);

	FT_CHECK(ft_ep_close(&ep));
	ft_buf_free(&target);
	ft_buf_free(&source);
	puts("every setting, counter and extension of release 0.1 works");
	return 0;
}
