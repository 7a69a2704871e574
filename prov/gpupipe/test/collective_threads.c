/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Collectives that the progress thread, a stream or several threads drive. */

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "group.h"
#include "harness.h"

#define MEDIUM (160 * FT_KIB)
#define THREADS 2
#define ROUNDS 20

static const struct ft_opts thread_safe = {.caps = GROUP_CAPS,
					   .threading = FI_THREAD_SAFE};
static struct member members[2];

static void leave(void)
{
	leave_group(&members[0]);
	leave_group(&members[1]);
}

static void CUDA_CB await_release(void *release)
{
	while (sem_wait(release))
		;
}

/* Nobody polls the first member, which leads, and whose start is put off. */
static void advance_unpolled(const struct ft_opts *opts, const char *thread)
{
	struct sum sums[2];
	struct op *ops[2];
	sem_t released;

	ft_setting("PROGRESS_THREAD", thread);
	open_group(members, 2, opts);
	run_sums(members, 2, FT_DEVICE, MEDIUM);
	for (int r = 0; r < 2; r++)
		sums[r] = new_sum(&members[r], FT_DEVICE, MEDIUM);
	sem_init(&released, 0, 0);
	FT_CU(cuLaunchHostFunc(CU_STREAM_LEGACY, await_release, &released));
	for (int r = 0; r < 2; r++)
		ops[r] = post_collective(&members[r], &sums[r].args,
					 FI_GPUPIPE_AFTER_DEFAULT_STREAM);
	members[0].node->paused = true;
	EXPECT_PENDING(ops[1]);
	sem_post(&released);
	EXPECT_DONE(ops[1]);
	members[0].node->paused = false;
	EXPECT_DONE(ops[0]);
	check_sum(&sums[0]);
	check_sum(&sums[1]);
	leave();
}

TEST(collective_threads, schedules_advance_without_polling)
{
	advance_unpolled(&thread_safe, "on");
}

TEST(collective_threads, automatic_progress_for_collectives_alone)
{
	static const struct ft_opts alone = {.caps = FI_COLLECTIVE,
					     .threading = FI_THREAD_SAFE,
					     .progress = FI_PROGRESS_AUTO};

	advance_unpolled(&alone, "off");
	CHECK(!(members[0].node->ft.info->caps & (FI_TAGGED | FI_RMA)));
}

TEST(collective_threads, a_fused_collective_advances_without_polling)
{
	allow_same_node();
	advance_unpolled(&thread_safe, "on");
	CHECK_EQ(ft_stat(members[0].node->ep, "fused_collectives"), 2);
}

static struct starter {
	struct member *member;
	struct fi_gpupipe_coll *coll;
	struct sum sum;
	atomic_int ended;
	pthread_t thread;
} starters[2 * THREADS];

/* Any thread may find another's completion. */
static void *start_often(void *arg)
{
	struct starter *starter = arg;
	struct fi_cq_err_entry done;

	for (int round = 1; round <= ROUNDS; round++) {
		CHECK_OK(
			starter->member->ops->start(starter->coll, 0, starter));
		while (starter->ended < round) {
			if (!ft_cq_poll(starter->member->node->ft.cq, &done))
				continue;
			CHECK_OK(done.err);
			((struct starter *) done.op_context)->ended++;
		}
	}
	return NULL;
}

TEST(collective_threads, threads_share_a_group)
{
	allow_same_node();
	open_group(members, 2, &thread_safe);
	EACH(starter, starters) {
		ptrdiff_t i = starter - starters;
		struct member *member = starter->member = &members[i % 2];

		starter->sum = new_sum(member, i / 2 ? FT_POOL : FT_HOST, 400);
		CHECK_OK(member->ops->init(member->group, &starter->sum.args,
					   &starter->coll));
	}
	EACH(starter, starters)
		CHECK_OK(pthread_create(&starter->thread, NULL, start_often,
					starter));
	EACH(starter, starters)
		CHECK_OK(pthread_join(starter->thread, NULL));
	EACH(starter, starters) {
		check_sum(&starter->sum);
		CHECK_OK(starter->member->ops->free(starter->coll));
	}
	leave();
}

static CUstream cuda_stream;

/* The stream brings the input, so the collective must not start before that. */
static struct op *enqueue(const struct sum *sum)
{
	const struct fi_gpupipe_ops_stream *streams;
	struct ft_buf *late = blank(FT_DEVICE, sum->in->len);
	struct fi_gpupipe_coll_args args = sum->args;
	struct member *member = &members[0];
	struct fi_gpupipe_stream *stream;
	struct fi_gpupipe_coll *coll;
	struct op *op = new_op();

	FT_CU(cuStreamCreate(&cuda_stream, CU_STREAM_NON_BLOCKING));
	CHECK_OK(fi_open_ops(&member->node->ep->fid, FI_GPUPIPE_STREAM_OPS, 0,
			     (void **) &streams, NULL));
	CHECK_OK(streams->attach(member->node->ep, cuda_stream, 0, &stream));
	args.send.buf = late->ptr;
	CHECK_OK(member->ops->init(member->group, &args, &coll));
	FT_CU(cuMemcpyDtoDAsync((CUdeviceptr) late->ptr,
				(CUdeviceptr) sum->in->ptr, late->len,
				cuda_stream));
	CHECK_OK(member->ops->enqueue(coll, stream, op));
	CHECK_OK(member->ops->free(coll));
	CHECK_OK(streams->detach(stream));
	return op;
}

TEST(collective_threads, a_stream_meets_an_ordinary_start)
{
	struct sum sums[2];
	struct op *op;

	allow_same_node();
	open_group(members, 2, &thread_safe);
	for (int r = 0; r < 2; r++)
		sums[r] = new_sum(&members[r], r ? FT_HOST : FT_DEVICE, MEDIUM);
	op = enqueue(&sums[0]);
	EXPECT_PENDING(op);
	CHECK_EQ(ft_cu.cuStreamQuery(cuda_stream), CUDA_ERROR_NOT_READY);
	EXPECT_DONE(post_collective(&members[1], &sums[1].args, 0));
	FT_CU(cuStreamSynchronize(cuda_stream));
	check_sum(&sums[0]);
	check_sum(&sums[1]);
	CHECK_EQ(EXPECT_DONE(op)->done.flags, FI_COLLECTIVE);
	FT_CU(cuStreamDestroy(cuda_stream));
	leave();
}

static void strand_a_stream(int closing)
{
	struct sum sum;
	struct op *op;

	open_group(members, 2, &thread_safe);
	run_sums(members, 2, FT_HOST, 400);
	sum = new_sum(&members[0], FT_DEVICE, 4000);
	op = enqueue(&sum);
	EXPECT_PENDING(op);
	leave();
	close_node(members[closing].node);
	if (closing)
		EXPECT_END(op, ANY_ERROR);
	FT_CU(cuStreamSynchronize(cuda_stream));
	CHECK(ft_buf_check_blank(sum.out, 0, sum.out->len));
	FT_CU(cuStreamDestroy(cuda_stream));
}

TEST(collective_threads, a_stream_goes_on_when_a_peer_has_gone)
{
	strand_a_stream(1);
}

TEST(collective_threads, closing_releases_a_stream)
{
	strand_a_stream(0);
}
