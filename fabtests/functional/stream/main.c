/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* usage: fi_gpupipe_stream_test [CASE...]; with none, it runs them all. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

#define CASE_LIMIT_S 240

void plain_send(const struct rig *rig, const void *buf, size_t len,
		uint64_t tag)
{
	FT_POST(rig->ep.cq, fi_tsend(rig->ep.ep, buf, len, NULL, rig->peer, tag,
				     (void *) buf));
}

void plain_receive(const struct rig *rig, void *buf, size_t len, uint64_t tag)
{
	FT_POST(rig->ep.cq,
		fi_trecv(rig->ep.ep, buf, len, NULL, rig->peer, tag, 0, buf));
}

struct fi_cq_err_entry expect_completion(const struct rig *rig, int err,
					 const void *context)
{
	struct fi_cq_err_entry done = {0};
	int ret = ft_cq_next(rig->ep.cq, &done);

	if (ret != -err || done.op_context != context)
		FT_DIE("rank %d: %p ended with %d, not %p with %d", rig->rank,
		       done.op_context, -ret, context, err);
	return done;
}

static int run_here(const struct stream_case *test)
{
	struct rig rig;

	alarm(CASE_LIMIT_S);
	if (test->environment)
		putenv((char *) test->environment);
	if (test->needs_simulation && !ft_cuda_simulated())
		return FT_EXIT_SKIP;
	rig_open(&rig, false);
	if (!test->starts_unattached)
		rig_attach(&rig);
	test->run(&rig);
	return rig_close(&rig);
}

static bool passes(const struct stream_case *test)
{
	double start = ft_now();
	int status = 1;
	bool skipped;
	pid_t child;

	fflush(stdout);
	child = fork();
	if (!child)
		exit(run_here(test));
	REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
	skipped = WIFEXITED(status) && WEXITSTATUS(status) == FT_EXIT_SKIP;
	printf("%-4s %s (%.1f s)\n",
	       skipped	? "skip"
	       : status ? "FAIL"
			: "ok",
	       test->name, ft_now() - start);
	return skipped || !status;
}

static bool chosen(const struct stream_case *test, int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (!strcmp(argv[i], test->name))
			return true;
	return argc == 1;
}

int main(int argc, char **argv)
{
	const struct stream_case *lists[] = {traffic_cases, graph_cases,
					     failure_cases, deadlock_cases};
	int ran = 0, failed = 0;

	for (size_t i = 0; i < FT_COUNT(lists); i++) {
		for (const struct stream_case *test = lists[i]; test->name;
		     test++) {
			if (!chosen(test, argc, argv))
				continue;
			failed += !passes(test);
			ran++;
		}
	}
	if (ran < argc - 1)
		FT_DIE("there is no case of one of these names");
	return failed != 0;
}
