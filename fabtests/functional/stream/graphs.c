/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Stream-ordered operations in CUDA graphs. */

#include "cases.h"

static void begin_capture(const struct rig *rig)
{
	FT_CU(cuStreamBeginCapture(rig->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static CUgraphExec end_capture(const struct rig *rig)
{
	CUgraphExec exec;
	CUgraph graph;

	FT_CU(cuStreamEndCapture(rig->stream, &graph));
	FT_CU(cuGraphInstantiate(&exec, graph, 0));
	FT_CU(cuGraphDestroy(graph));
	return exec;
}

static CUgraphExec capture_exchange(const struct rig *rig,
				    const struct ft_buf *buf)
{
	begin_capture(rig);
	rig_send(rig, buf->ptr, buf->len, 1);
	rig_receive(rig, buf->ptr, buf->len, 1);
	return end_capture(rig);
}

/* Exchanges fresh contents: by the graph if there is one, else directly. */
static void exchange(const struct rig *rig, CUgraphExec graph,
		     const struct ft_buf *buf, uint32_t round)
{
	rig_fill(rig, buf->ptr, buf->len, 2 * round + 1 + rig->rank);
	if (graph) {
		FT_CU(cuGraphLaunch(graph, rig->stream));
	} else {
		rig_send(rig, buf->ptr, buf->len, 1);
		rig_receive(rig, buf->ptr, buf->len, 1);
	}
	rig_check(rig, buf->ptr, buf->len, 2 * round + 1 + !rig->rank);
}

static void replays_move_current_contents(struct rig *rig)
{
	struct fi_cq_err_entry done;
	CUgraphExec graphs[2];
	struct ft_buf bufs[2];
	uint32_t round = 0;

	for (int i = 0; i < 2; i++) {
		ft_buf_alloc(&bufs[i], FT_DEVICE, i ? 5 * FT_MIB : 24);
		graphs[i] = capture_exchange(rig, &bufs[i]);
	}
	ft_ranks_barrier(&rig->ranks);
	REQUIRE(!ft_cq_poll(rig->ep.cq, &done));
	ft_ranks_barrier(&rig->ranks);

	for (; round < 20; round++) {
		bool large = round % 8 == 3,
		     direct = round % (3 + rig->rank) == 1;

		exchange(rig, direct ? NULL : graphs[large], &bufs[large],
			 round);
	}
	/* Neither a detach nor destroying the graph stops what is launched. */
	FT_CHECK(rig->ops->detach(rig->attached));
	exchange(rig, graphs[0], &bufs[0], round++);
	FT_CU(cuGraphExecDestroy(graphs[0]));
	FT_CU(cuGraphExecDestroy(graphs[1]));
	ft_cq_wait(rig->ep.cq, 2UL * round);
}

static void graph_outlives_endpoint(struct rig *rig)
{
	struct ft_buf buf;
	CUgraphExec graph;

	ft_buf_alloc(&buf, FT_DEVICE, FT_KIB);
	graph = capture_exchange(rig, &buf);
	rig->ranks.progress = NULL;
	FT_CHECK(ft_ep_close(&rig->ep));
	FT_CU(cuGraphLaunch(graph, rig->stream));
	rig_finish(rig);
	REQUIRE(ft_buf_check(&buf, 0, 0));
	FT_CU(cuGraphExecDestroy(graph));
}

static void attach_in_capture_is_refused(struct rig *rig)
{
	begin_capture(rig);
	REQUIRE(rig->ops->attach(rig->ep.ep, rig->stream, 0, &rig->attached) ==
		-FI_EBUSY);
	rig_delay(rig, 1);
	FT_CU(cuGraphExecDestroy(end_capture(rig)));
}

static void old_driver_refuses_capture(struct rig *rig)
{
	begin_capture(rig);
	REQUIRE(rig->ops->tsend(rig->attached, NULL, 0, rig->peer, 1, NULL) ==
		-FI_EOPNOTSUPP);
	FT_CU(cuGraphExecDestroy(end_capture(rig)));
}

const struct stream_case graph_cases[] = {
	{.name = "graph-replay", .run = replays_move_current_contents},
	{.name = "graph-after-close", .run = graph_outlives_endpoint},
	{.name = "attach-in-capture",
	 .run = attach_in_capture_is_refused,
	 .starts_unattached = true},
	{.name = "capture-unsupported",
	 .run = old_driver_refuses_capture,
	 .needs_simulation = true,
	 .environment = "SIMGPU_MISSING=cuUserObjectCreate"},
	{0},
};
