/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * usage: scenarios [--only NAME] [--memory KIND] [--provider] [--single]
 *                  [--after-session]
 */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scenario.h"

#define BUFFERS_MAX 1024
#define FNV_PRIME 0x100000001b3

enum placement {
	HOST,
	DEVICE,
	ODD_RANKS,
	ODD_BUFFERS,
	PLACEMENTS,
};

static const char *const placement_names[] = {"host", "device", "odd ranks",
					      "odd buffers"};
static const char *const counter_names[] = {"staged_calls",
					    "staged_bytes",
					    "device_collectives",
					    "votes",
					    "kernels",
					    "windows",
					    "mapped_accesses",
					    "routed_accesses",
					    "held_bytes",
					    "errors",
					    "freed_request_tests",
					    "mapped_calls",
					    "translated_types",
					    "deferred_sends",
					    "enqueued",
					    "counted_puts"};

struct run {
	enum placement placement;
	struct ft_buf buffers[BUFFERS_MAX];
	size_t count;
	uint64_t notes;
	int64_t counters[FT_COUNT(counter_names)];
};

struct world world;
static struct run reference, trial, *current;
static enum ft_mem device_kind = FT_DEVICE;
static int thread_level = MPI_THREAD_MULTIPLE;
static bool after_session, cuda_started;
static int64_t (*counter)(const char *name);

static void *add_buffer(enum ft_mem kind, size_t len)
{
	struct ft_buf *buf = &current->buffers[current->count++];

	EXPECT(current->count < BUFFERS_MAX);
	ft_buf_alloc(buf, kind, len);
	ft_buf_fill(buf, current->count * 64 + world.rank);
	return buf->ptr;
}

void *buffer(size_t len)
{
	bool device = current->placement == DEVICE ||
		      (current->placement == ODD_RANKS && world.rank % 2) ||
		      (current->placement == ODD_BUFFERS && current->count % 2);

	return add_buffer(device ? device_kind : FT_HOST, len);
}

void *host_buffer(size_t len)
{
	return add_buffer(FT_HOST, len);
}

static const struct ft_buf *owner(const char *addr)
{
	for (size_t i = 0; i < current->count; i++) {
		const struct ft_buf *buf = &current->buffers[i];

		if (addr >= buf->ptr && addr <= buf->ptr + buf->len)
			return buf;
	}
	FT_DIE("%p is in no buffer", addr);
}

void store(void *to, const void *from, size_t len)
{
	ft_buf_write(owner(to), (char *) to - owner(to)->ptr, from, len);
}

void load(void *to, const void *from, size_t len)
{
	ft_buf_read(owner(from), (const char *) from - owner(from)->ptr, to,
		    len);
}

void note(long value)
{
	current->notes = (current->notes ^ (uint64_t) value) * FNV_PRIME + 1;
}

void note_bytes(const void *addr, size_t len)
{
	unsigned char *bytes = malloc(len + 1);

	load(bytes, addr, len);
	for (size_t i = 0; i < len; i++)
		note(bytes[i]);
	free(bytes);
}

long counted(const char *name)
{
	for (size_t i = 0; i < FT_COUNT(counter_names); i++) {
		if (!strcmp(counter_names[i], name))
			return counter(name) - current->counters[i];
	}
	FT_DIE("there is no counter %s", name);
}

bool has_cuda(void)
{
	CUcontext context;

	EXPECT(ft_cuda_load());
	return ft_cu.cuCtxGetCurrent(&context) != CUDA_ERROR_NOT_INITIALIZED;
}

void start_cuda(void)
{
	int64_t votes = counter("votes");

	ft_cuda_context();
	while (!cuda_started && votes && counter("votes") == votes)
		MUST(MPI_Barrier(world.comm));
	cuda_started = true;
}

void expect_device_collectives(long count)
{
	if (world.all_on_device && world.staged_collectives)
		EXPECT(!counted("device_collectives"));
	else if (world.all_on_device)
		EXPECT(counted("device_collectives") == count &&
		       !counted("staged_calls"));
}

int error_class(int error)
{
	int class;

	MPI_Error_class(error, &class);
	return class;
}

static void play(const struct scenario *scenario, struct run *run,
		 enum placement placement)
{
	current = run;
	run->placement = placement;
	run->count = run->notes = 0;
	for (size_t i = 0; i < FT_COUNT(counter_names); i++)
		run->counters[i] = counter(counter_names[i]);
	world.all_on_device = placement == DEVICE;

	scenario->run();
	MUST(MPI_Barrier(world.comm));
	EXPECT(counted("held_bytes") == 0);
	if (placement == HOST)
		EXPECT(!counted("staged_calls") && !counted("errors"));
}

static void compare(const struct scenario *scenario)
{
	const char *placement = placement_names[trial.placement];

	for (size_t i = 0; i < trial.count; i++) {
		const struct ft_buf *buf = &trial.buffers[i];
		const char *expected = reference.buffers[i].ptr;
		char *got = malloc(buf->len + 1);
		size_t at = 0;

		ft_buf_read(buf, 0, got, buf->len);
		while (at < buf->len && got[at] == expected[at])
			at++;
		if (at < buf->len || !ft_buf_check_guards(buf))
			FT_DIE("%s, %s: rank %d, buffer %zu differs at %zu",
			       scenario->name, placement, world.rank, i, at);
		free(got);
	}
	if (trial.notes != reference.notes)
		FT_DIE("%s, %s: rank %d noted other values", scenario->name,
		       placement, world.rank);
}

static void discard(struct run *run)
{
	while (run->count)
		ft_buf_free(&run->buffers[--run->count]);
}

static void check(const struct scenario *scenario)
{
	double start = ft_now();

	if (!scenario->before_cuda)
		start_cuda();
	play(scenario, &reference, scenario->device_only ? DEVICE : HOST);
	for (int p = DEVICE; p < PLACEMENTS && !scenario->device_only; p++) {
		play(scenario, &trial, p);
		compare(scenario);
		discard(&trial);
	}
	discard(&reference);
	if (!world.rank)
		printf("ok %s (%.1f s)\n", scenario->name, ft_now() - start);
}

static const char *parse_options(int argc, char **argv)
{
	const char *only = NULL;

	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "--provider"))
			world.passthrough = true;
		else if (!strcmp(argv[i], "--single"))
			thread_level = MPI_THREAD_SINGLE;
		else if (!strcmp(argv[i], "--after-session"))
			after_session = true;
		else if (!strcmp(argv[i], "--only") && i + 1 < argc)
			only = argv[++i];
		else if (strcmp(argv[i], "--memory") != 0 || i + 1 == argc ||
			 !ft_mem_parse(argv[++i], &device_kind))
			FT_DIE("takes --only NAME, --memory KIND, --provider, "
			       "--single, --after-session");
	}
	return only;
}

static void join_world(void)
{
	int level;

	if (after_session) {
		run_session();
		cuda_started = true;
	}
	MPI_Init_thread(NULL, NULL, thread_level, &level);
	EXPECT(level == thread_level);
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
	MUST(MPI_Comm_dup(MPI_COMM_WORLD, &world.comm));
	MPI_Comm_rank(world.comm, &world.rank);
	MPI_Comm_size(world.comm, &world.size);
	world.staged_collectives =
		!strcmp(ft_env("FI_OFI_GPUPIPE_MPI_COLLECTIVES", ""), "off");
	world.left = (world.rank + world.size - 1) % world.size;
	world.right = (world.rank + 1) % world.size;
}

int main(int argc, char **argv)
{
	const struct scenario *const lists[] = {
		error_scenarios,     datatype_scenarios,   layout_scenarios,
		request_scenarios,   collective_scenarios, window_scenarios,
		one_sided_scenarios, stream_scenarios};
	const char *only = parse_options(argc, argv);
	int ran = 0;

	counter = dlsym(RTLD_DEFAULT, "gpupipe_mpi_counter");
	if (!counter)
		FT_DIE("the companion is not preloaded");
	setvbuf(stdout, NULL, _IOLBF, 0);
	join_world();

	for (size_t i = 0; i < FT_COUNT(lists); i++) {
		for (const struct scenario *s = lists[i]; s->name; s++) {
			if (s->fatal && (!only || strcmp(s->name, only) != 0))
				continue;
			if ((!only || strstr(s->name, only)) &&
			    !(s->own_endpoint && world.staged_collectives)) {
				check(s);
				ran++;
			}
		}
	}
	EXPECT(ran);
	MUST(MPI_Comm_free(&world.comm));
	return MPI_Finalize();
}
