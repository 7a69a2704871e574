/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <unistd.h>

#include "rig.h"

#define THREADS 128
#define MAX_BLOCKS 128
#define BYTES_PER_BLOCK (64 * FT_KIB)

static const char ptx[] =
	".version 6.0\n"
	".target sm_60\n"
	".address_size 64\n"
	".visible .entry delay(.param .u32 microseconds_arg)\n"
	"{\n"
	"  .reg .pred p;\n"
	"  .reg .b32 t;\n"
	"  .reg .b64 end, now;\n"
	"  mov.u64 end, %globaltimer;\n"
	"  ld.param.u32 t, [microseconds_arg];\n"
	"  mad.wide.u32 end, t, 1000, end;\n"
	"again:\n"
	"  mov.u64 now, %globaltimer;\n"
	"  setp.lt.u64 p, now, end;\n"
	"  @p bra again;\n"
	"  ret;\n"
	"}\n"
	/* Checks if wrong_arg is given, and fills otherwise. */
	".visible .entry pattern(.param .u64 buf_arg, .param .u64 len_arg,\n"
	"  .param .u32 seed_arg, .param .u64 wrong_arg)\n"
	"{\n"
	"  .reg .pred p, fill;\n"
	"  .reg .b32 seed, t, u, n;\n"
	"  .reg .b64 buf, len, wrong, at, stride, word, seen, a;\n"
	"  ld.param.u64 buf, [buf_arg];\n"
	"  ld.param.u64 len, [len_arg];\n"
	"  ld.param.u32 seed, [seed_arg];\n"
	"  ld.param.u64 wrong, [wrong_arg];\n"
	"  setp.eq.u64 fill, wrong, 0;\n"
	"  mov.u32 n, %ntid.x;\n"
	"  mov.u32 t, %ctaid.x;\n"
	"  mov.u32 u, %tid.x;\n"
	"  mad.lo.u32 t, t, n, u;\n"
	"  mul.wide.u32 at, t, 8;\n"
	"  mov.u32 t, %nctaid.x;\n"
	"  shl.b32 n, n, 3;\n"
	"  mul.wide.u32 stride, t, n;\n"
	"next:\n"
	"  setp.ge.u64 p, at, len;\n"
	"  @p ret;\n"
	"  mad.wide.u32 word, seed, 0x40000001, at;\n"
	"  mul.lo.u64 word, word, 0x1e3779b97f4a7c15;\n"
	"  add.u64 a, buf, at;\n"
	"  add.u64 at, at, stride;\n"
	"  @fill st.global.u64 [a], word;\n"
	"  @fill bra next;\n"
	"  ld.global.u64 seen, [a];\n"
	"  xor.b64 seen, seen, word;\n"
	"  setp.eq.u64 p, seen, 0;\n"
	"  @p bra next;\n"
	/* Bytes of the last word that lie past the end do not count. */
	"  sub.u64 a, at, stride;\n"
	"  sub.u64 a, len, a;\n"
	"  min.u64 a, a, 8;\n"
	"  cvt.u32.u64 t, a;\n"
	"  mad.lo.s32 t, t, -8, 64;\n"
	"  shl.b64 seen, seen, t;\n"
	"  setp.ne.u64 p, seen, 0;\n"
	"  @p st.global.u32 [wrong], seed;\n"
	"  bra next;\n"
	"}\n";

static void load_kernels(struct rig *rig)
{
	CUmodule module;
	void *words;

	FT_CU(cuModuleLoadData(&module, ptx));
	FT_CU(cuModuleGetFunction(&rig->pattern, module, "pattern"));
	FT_CU(cuModuleGetFunction(&rig->delay, module, "delay"));
	FT_CU(cuMemHostAlloc(&words, 2 * sizeof(uint32_t), 0));
	rig->gate = words;
	rig->wrong_seed = rig->gate + 1;
	*rig->wrong_seed = 0;
}

void rig_open(struct rig *rig, bool default_stream)
{
	struct ft_opts opts = {
		.caps = FI_TAGGED | FI_MSG | FI_RMA | FI_DIRECTED_RECV |
			FI_MULTI_RECV,
		.mr_mode = FI_MR_VIRT_ADDR,
	};
	fi_addr_t addrs[2];

	*rig = (struct rig){0};
	ft_ranks_fork(&rig->ranks, 2);
	rig->rank = rig->ranks.rank;
	ft_cuda_use(0);
	load_kernels(rig);
	if (!default_stream)
		FT_CU(cuStreamCreate(&rig->stream, CU_STREAM_NON_BLOCKING));
	FT_CHECK(ft_ep_open(&rig->ep, &opts));
	ft_ranks_connect(&rig->ranks, &rig->ep, addrs);
	rig->self = addrs[rig->rank];
	rig->peer = addrs[!rig->rank];
	FT_CHECK(fi_open_ops(&rig->ep.ep->fid, FI_GPUPIPE_STREAM_OPS, 0,
			     (void **) &rig->ops, NULL));
}

void rig_attach(struct rig *rig)
{
	FT_CHECK(rig->ops->attach(rig->ep.ep, rig->stream, 0, &rig->attached));
}

int rig_close(struct rig *rig)
{
	rig_finish(rig);
	if (*rig->wrong_seed)
		FT_DIE("rank %d got wrong data for seed %u", rig->rank,
		       *rig->wrong_seed);
	ft_ranks_barrier(&rig->ranks);
	rig->ranks.progress = NULL;
	FT_CHECK(ft_ep_close(&rig->ep));
	return ft_ranks_join(&rig->ranks, 0);
}

void rig_finish(const struct rig *rig)
{
	double deadline = ft_deadline();

	while (ft_cu.cuStreamQuery(rig->stream) == CUDA_ERROR_NOT_READY) {
		if (ft_now() > deadline)
			FT_DIE("rank %d: the stream is left waiting",
			       rig->rank);
		usleep(100);
	}
	FT_CU(cuStreamSynchronize(rig->stream));
}

void rig_close_gate(const struct rig *rig)
{
	*rig->gate = 0;
	FT_CU(cuStreamWaitValue32(rig->stream, (CUdeviceptr) rig->gate, 1,
				  CU_STREAM_WAIT_VALUE_EQ));
}

void rig_open_gate(const struct rig *rig)
{
	__atomic_store_n(rig->gate, 1, __ATOMIC_RELEASE);
}

void rig_delay(const struct rig *rig, unsigned int microseconds)
{
	void *params[] = {&microseconds};

	FT_CU(cuLaunchKernel(rig->delay, 1, 1, 1, 1, 1, 1, 0, rig->stream,
			     params, NULL));
}

static void launch_pattern(const struct rig *rig, const void *buf, size_t len,
			   uint32_t seed, volatile uint32_t *wrong)
{
	void *params[] = {(void *) &buf, &len, &seed, (void *) &wrong};
	size_t blocks = len / BYTES_PER_BLOCK + 1;

	FT_CU(cuLaunchKernel(rig->pattern,
			     blocks < MAX_BLOCKS ? blocks : MAX_BLOCKS, 1, 1,
			     THREADS, 1, 1, 0, rig->stream, params, NULL));
}

void rig_fill(const struct rig *rig, void *buf, size_t len, uint32_t seed)
{
	launch_pattern(rig, buf, len, seed, NULL);
}

void rig_check(const struct rig *rig, const void *buf, size_t len,
	       uint32_t seed)
{
	launch_pattern(rig, buf, len, seed, rig->wrong_seed);
}

void rig_send(const struct rig *rig, const void *buf, size_t len, uint64_t tag)
{
	FT_POST(rig->ep.cq, rig->ops->tsend(rig->attached, buf, len, rig->peer,
					    tag, (void *) buf));
}

void rig_receive(const struct rig *rig, void *buf, size_t len, uint64_t tag)
{
	FT_POST(rig->ep.cq, rig->ops->trecv(rig->attached, buf, len, rig->peer,
					    tag, 0, buf));
}
