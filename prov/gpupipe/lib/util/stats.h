/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* An endpoint's counters, by name and as a line of JSON. */

#ifndef GPUPIPE_UTIL_STATS_H
#define GPUPIPE_UTIL_STATS_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "util/settings.h"

#define GPUPIPE_STATS_RAILS 16

/* The values of both enums go on the wire: add only at the end. */
enum gpupipe_path {
	GPUPIPE_PATH_EAGER,
	GPUPIPE_PATH_DIRECT,
	GPUPIPE_PATH_READ,
	GPUPIPE_PATH_WRITE,
	GPUPIPE_PATH_PIPELINE,
	GPUPIPE_PATH_IPC,
	GPUPIPE_PATHS,
};

#define GPUPIPE_FALLBACK_LIST(X)                                               \
	X(REGISTRATION, registration_refused)                                  \
	X(GPU_DIRECT, gpu_direct_unavailable)                                  \
	X(READ, read_failed)                                                   \
	X(IPC_EXPORT, ipc_not_exportable)                                      \
	X(IPC_OPEN, ipc_open_failed)                                           \
	X(IPC_CACHE, ipc_cache_full)                                           \
	X(RING, device_ring_unavailable)                                       \
	X(SHARED, shared_staging_unavailable)                                  \
	X(LOCAL_RAIL, local_rail_unavailable)                                  \
	X(CONTAINER, peer_in_other_container)                                  \
	X(RAIL, rail_unavailable)                                              \
	X(PIN, pin_refused)                                                    \
	X(FORCED, forced_path_impossible)                                      \
	X(UNEXPECTED, unexpected_budget_spent)                                 \
	X(PACKETS, eager_buffers_busy)                                         \
	X(MAILBOX, mailbox_unavailable)                                        \
	X(CMA, cross_memory_refused)                                           \
	X(LAYOUT_KERNEL, layout_kernel_unavailable)

#define GPUPIPE_COUNTER_LIST(X)                                                \
	X(flushes)                                                             \
	X(pinned_bytes)                                                        \
	X(pinned_bytes_peak)                                                   \
	X(multi_recv_pins)                                                     \
	X(device_bytes)                                                        \
	X(device_bytes_peak)                                                   \
	X(staging_bytes)                                                       \
	X(staging_bytes_peak)                                                  \
	X(unexpected_bytes)                                                    \
	X(unexpected_bytes_peak)                                               \
	X(device_registrations)                                                \
	X(ipc_opens)                                                           \
	X(ipc_closes)                                                          \
	X(ipc_mapped_bytes)                                                    \
	X(device_ring_bytes)                                                   \
	X(shared_staging_bytes)                                                \
	X(copy_kernels)                                                        \
	X(layout_kernels)                                                      \
	X(one_sided)                                                           \
	X(peers)                                                               \
	X(peer_failures)                                                       \
	X(malformed_packets)                                                   \
	X(mailboxes)                                                           \
	X(mailbox_packets)                                                     \
	X(loans)                                                               \
	X(deflected_injects)                                                   \
	X(collectives)                                                         \
	X(mirrored_results)                                                    \
	X(announced_sends)                                                     \
	X(fused_collectives)                                                   \
	X(collective_kernels)                                                  \
	X(collective_scratch_bytes)                                            \
	X(collective_overflows)                                                \
	X(retransmitted_packets)                                               \
	X(io_threads)                                                          \
	X(striped_bytes)                                                       \
	X(rail_failovers)                                                      \
	X(background_polls)                                                    \
	X(batched_rma)

enum gpupipe_fallback {
#define GPUPIPE_FALLBACK_ENUM(id, name) GPUPIPE_FALLBACK_##id,
	GPUPIPE_FALLBACK_LIST(GPUPIPE_FALLBACK_ENUM) GPUPIPE_FALLBACKS,
};

struct gpupipe_traffic {
	uint64_t messages;
	uint64_t bytes;
	uint64_t device_bytes;
};

struct gpupipe_stats {
	const char *core;
	struct gpupipe_traffic sent[GPUPIPE_PATHS];
	struct gpupipe_traffic received[GPUPIPE_PATHS];
	uint64_t fallbacks[GPUPIPE_FALLBACKS];
	/* Why the latest announced message that we took had its path. */
	const char *path_reason;
#define GPUPIPE_COUNTER_MEMBER(name) uint64_t name;
	GPUPIPE_COUNTER_LIST(GPUPIPE_COUNTER_MEMBER)
	size_t rail_count;
	struct {
		const char *domain;
		uint64_t bytes;
	} rails[GPUPIPE_STATS_RAILS];
};

const char *gpupipe_path_name(enum gpupipe_path path);

/* As in fi_ext_gpupipe.h. */
int gpupipe_stats_get(const struct gpupipe_stats *stats, const char *key,
		      uint64_t *value);
ssize_t gpupipe_stats_json(const struct gpupipe_stats *stats, char *buf,
			   size_t len);

/* Appends the line to a file, or to "stderr". */
void gpupipe_stats_write(const struct gpupipe_stats *stats, const char *where);

/* A row of a plain table of counters, which ends with an empty row. */
struct gpupipe_counter {
	const char *name;
	const _Atomic uint64_t *value;
};

/* Gives -1 if there is none of that name. */
int64_t gpupipe_counters_get(const struct gpupipe_counter *table,
			     const char *name);
void gpupipe_counters_write(const struct gpupipe_counter *table,
			    const char *where);

#endif
