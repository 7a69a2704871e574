/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Bare CUDA copies, the limit for any transport that makes one. */

#include "channel.h"

struct copy_channel {
	struct perf_channel channel;
	const struct perf_job *job;
	CUstream stream;
	bool mapped;
	CUdeviceptr mapping;
};

static struct copy_channel *copy_of(struct perf_channel *channel)
{
	return (struct copy_channel *) channel;
}

static bool copy_carries(const struct perf_channel *channel,
			 const enum ft_mem memory[2])
{
	return (memory[0] == FT_DEVICE || ft_mem_on_host(memory[0])) &&
	       (memory[1] == FT_DEVICE || ft_mem_on_host(memory[1])) &&
	       (memory[0] == FT_DEVICE || memory[1] == FT_DEVICE);
}

const char *perf_copy_map(struct perf_channel *channel,
			  const struct ft_buf *buf)
{
	struct copy_channel *copy = copy_of(channel);
	CUipcMemHandle mine, handles[2];

	if (!copy->mapped) {
		FT_CU(cuIpcGetMemHandle(&mine,
					(uintptr_t) buf->ptr - FT_GUARD));
		copy->job->allgather(NULL, &mine, handles, sizeof(mine));
		if (copy->job->rank == 0)
			FT_CU(cuIpcOpenMemHandle(
				&copy->mapping, handles[1],
				CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
		copy->mapped = true;
	}
	return (char *) (uintptr_t) (copy->mapping + FT_GUARD);
}

void perf_copy_start(struct perf_channel *channel, void *dst, const void *src,
		     size_t len)
{
	FT_CU(cuMemcpyAsync((uintptr_t) dst, (uintptr_t) src, len,
			    copy_of(channel)->stream));
}

static void copy_wait(struct perf_channel *channel)
{
	FT_CU(cuStreamSynchronize(copy_of(channel)->stream));
}

static void copy_close(struct perf_channel *channel)
{
	struct copy_channel *copy = copy_of(channel);

	if (copy->mapping)
		FT_CU(cuIpcCloseMemHandle(copy->mapping));
	FT_CU(cuStreamDestroy(copy->stream));
}

struct perf_channel *perf_copy_open(const struct perf_job *job)
{
	static const struct perf_channel calls = {
		.carries = copy_carries,
		.wait = copy_wait,
		.close = copy_close,
		.bare_copy = true,
	};
	struct copy_channel *copy = perf_channel_alloc(&calls, sizeof(*copy));

	copy->job = job;
	ft_cuda_context();
	FT_CU(cuStreamCreate(&copy->stream, CU_STREAM_NON_BLOCKING));
	return &copy->channel;
}
