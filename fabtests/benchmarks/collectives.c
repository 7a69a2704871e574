/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * usage: gpupipe_collectives [--memory KIND] [--sizes SIZE,...] [--calls
 * NAME,...]
 *                            [--variants NAME,...] [--seconds EACH] [--nccl
 * LIBRARY]
 *
 * Times collectives, and checks their results. It runs on any MPI that takes
 * the memory. A size is that of a rank's largest buffer. Each line has the
 * call, the variant, the bytes, and the median in microseconds of the slowest
 * rank's time after a barrier.
 *
 * The variants are plain, which is blocking and on floats; nonblocking,
 * persistent and in-place; int8, int16, int64, double, logical and minloc for
 * reductions; by-hand, which copies to the host and calls the MPI there; and
 * nccl.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "bench.h"
#include "collectives.h"
#include "nccl_collectives.h"

/* The variants take turns, so that a slow spell of the machine meets all. */
#define TURNS 5
#define TURN_SAMPLES_MAX 21
#define SIZES_MAX 32
/* Values repeat after so many elements. */
#define PERIOD 1021

enum way {
	BY_MPI,
	BY_HAND,
	BY_NCCL,
};

struct variant {
	const char *name;
	enum coll_form form;
	bool in_place;
	enum way way;
	/* Only for reductions, if it is set. */
	MPI_Datatype type;
	MPI_Op op;
};

struct trial {
	const struct variant *variant;
	struct coll_call call;
	int peers, count;
	size_t width;
	/* Of the send and the receive buffer. */
	size_t len[2];
};

struct samples {
	double times[TURNS * TURN_SAMPLES_MAX];
	size_t count;
};

static int rank, ranks;
static double seconds_each = 0.02;
static MPI_Comm ring;
static struct ft_buf bufs[2], pinned[2];

/* What fits in a byte, so that one check serves every type. */
static long value_of(const struct trial *t, int owner, size_t index)
{
	if (t->variant->type)
		return (long) (index % PERIOD + owner) % 3;
	return (long) (index % PERIOD) + 1024L * owner;
}

static void put(const struct trial *t, char *to, long value)
{
	MPI_Datatype type = t->call.recv.type;

	if (type == MPI_FLOAT)
		*(float *) to = (float) value;
	else if (type == MPI_DOUBLE)
		*(double *) to = (double) value;
	else
		memcpy(to, &value, t->width);
}

/* Fills or checks a run of elements, from one period's worth. */
static bool repeat(char *data, size_t len, const char *period, size_t size,
		   bool checks)
{
	for (size_t at = 0; at < len; at += size) {
		if (!checks)
			memcpy(data + at, period, MIN(size, len - at));
		else if (memcmp(data + at, period, MIN(size, len - at)) != 0)
			return false;
	}
	return true;
}

static void fill(const struct trial *t)
{
	enum coll_kind kind = t->call.kind;
	int side = t->call.send.addr == MPI_IN_PLACE ||
		   (kind == COLL_Bcast && !rank);
	bool own_block = side &&
			 coll_blocks(kind, true, true, 2) <
				 coll_blocks(kind, false, true, 2) &&
			 kind != COLL_Bcast;
	size_t block = t->count * t->width,
	       len = own_block ? block : t->len[side];
	char period[PERIOD * sizeof(long)];

	for (size_t i = 0; i < PERIOD; i++)
		put(t, period + i * t->width, value_of(t, rank, i));
	memset(pinned[1].ptr, 0xff, t->len[1]);
	repeat(pinned[side].ptr + (own_block ? rank * block : 0), len, period,
	       PERIOD * t->width, false);
	for (int i = 0; i < 2; i++)
		ft_buf_write(&bufs[i], 0, pinned[i].ptr, t->len[i]);
}

static long reduced(const struct trial *t, size_t index)
{
	enum coll_kind kind = t->call.kind;
	int end = kind == COLL_Scan || kind == COLL_Exscan
			  ? rank + (kind == COLL_Scan)
			  : ranks;
	long result = value_of(t, 0, index);

	for (int owner = 1; owner < end; owner++) {
		long value = value_of(t, owner, index);

		if (t->call.op == MPI_SUM)
			result += value;
		else
			result = t->call.op == MPI_LOR ? result || value
						       : MIN(result, value);
	}
	return result;
}

/* The element that belongs at an index of one of the output's blocks. */
static long expected(const struct trial *t, int block, size_t index)
{
	enum coll_kind kind = t->call.kind;
	bool sliced = coll_blocks(kind, true, true, 2) > 1;
	int from = coll_blocks(kind, false, true, 2) > 1 ? block : 0,
	    slice = rank;

	if (coll_has_neighbors(kind)) {
		from = (rank + ranks + 2 * block - 1) % ranks;
		slice = !block;
	}
	index += sliced ? (size_t) slice * t->count : 0;
	return coll_reduces(kind) ? reduced(t, index)
				  : value_of(t, from, index);
}

static bool is_right(const struct trial *t)
{
	int blocks = coll_blocks(t->call.kind, false, !rank, t->peers);
	size_t len = t->count * t->width;
	char period[PERIOD * sizeof(long)];

	if (t->call.recv.addr == MPI_IN_PLACE ||
	    (t->call.kind == COLL_Exscan && !rank))
		return true;
	ft_buf_read(&bufs[1], 0, pinned[1].ptr, blocks * len);
	for (int block = 0; block < blocks; block++) {
		for (size_t i = 0; i < PERIOD; i++)
			put(t, period + i * t->width, expected(t, block, i));
		if (!repeat(pinned[1].ptr + block * len, len, period,
			    PERIOD * t->width, true))
			return false;
	}
	return true;
}

static void run_by_hand(struct trial *t)
{
	int from = t->call.kind == COLL_Bcast;

	if (t->len[from] && (!from || !rank))
		FT_CU(cuMemcpyDtoH(pinned[from].ptr,
				   (CUdeviceptr) bufs[from].ptr, t->len[from]));
	coll_run(&t->call);
	if (t->len[1] && (!from || rank))
		FT_CU(cuMemcpyHtoD((CUdeviceptr) bufs[1].ptr, pinned[1].ptr,
				   t->len[1]));
}

static double time_once(struct trial *t)
{
	double time;

	MPI_Barrier(MPI_COMM_WORLD);
	time = ft_now();
	if (t->variant->way == BY_NCCL)
		nccl_run(&t->call);
	else if (t->variant->way == BY_HAND)
		run_by_hand(t);
	else
		coll_run(&t->call);
	time = ft_now() - time;
	MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX,
		      MPI_COMM_WORLD);
	return time;
}

static void describe_buffer(struct trial *t, int side,
			    struct coll_buffer *buffer)
{
	buffer->addr = (t->variant->way == BY_HAND ? pinned : bufs)[side].ptr;
	buffer->count = t->count;
	for (int i = 0; i < t->peers; i++) {
		buffer->counts[i] = t->count;
		buffer->displs[i] = i * t->count;
	}
	t->len[side] = coll_blocks(t->call.kind, !side, !rank, t->peers) *
		       t->width * t->count;
}

static void make_in_place(struct trial *t)
{
	struct coll_call *call = &t->call;

	if (call->kind == COLL_Scatter || call->kind == COLL_Scatterv) {
		call->recv.addr = rank ? call->recv.addr : MPI_IN_PLACE;
	} else if (t->len[1]) {
		call->send.addr = MPI_IN_PLACE;
		t->len[1] = MAX(t->len[0], t->len[1]);
	}
}

static void describe(struct trial *t, size_t bytes)
{
	const struct variant *variant = t->variant;
	struct coll_call *call = &t->call;
	int width, blocks;

	call->form = variant->form;
	call->comm = coll_has_neighbors(call->kind) ? ring : MPI_COMM_WORLD;
	call->send.type = call->recv.type =
		variant->type ? variant->type : MPI_FLOAT;
	call->op = variant->op ? variant->op : MPI_SUM;
	MPI_Type_size(call->recv.type, &width);
	t->width = width;
	t->peers = coll_has_neighbors(call->kind) ? 2 : ranks;
	blocks = MAX(coll_blocks(call->kind, true, true, t->peers),
		     coll_blocks(call->kind, false, true, t->peers));
	t->count = (int) MAX(bytes / width / blocks, 1);
	describe_buffer(t, 0, &call->send);
	describe_buffer(t, 1, &call->recv);
	if (variant->in_place)
		make_in_place(t);
	coll_prepare(call);
}

static void report(enum coll_kind kind, const struct variant *variant,
		   size_t bytes, double seconds, const char *remark)
{
	if (!rank)
		printf("%s %s %zu %.1f%s\n", coll_name(kind), variant->name,
		       bytes, 1e6 * seconds, remark);
}

/* Another variant's data could make for slow arithmetic, so it starts anew. */
static void take_turn(enum coll_kind kind, const struct variant *variant,
		      size_t bytes, struct samples *samples)
{
	struct trial t = {.variant = variant, .call.kind = kind};
	size_t end = samples->count + TURN_SAMPLES_MAX;
	double total = 0;
	int right;

	describe(&t, bytes);
	fill(&t);
	time_once(&t);
	right = samples->count || is_right(&t);
	MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_LAND,
		      MPI_COMM_WORLD);
	if (!right) {
		report(kind, variant, bytes, 0, " WRONG");
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
	do
		total += samples->times[samples->count++] = time_once(&t);
	while (samples->count < end && total < seconds_each / TURNS);
	coll_release(&t.call);
}

static bool applies(const struct variant *variant, enum coll_kind kind)
{
	if (variant->way == BY_NCCL)
		return nccl_has(kind);
	if (variant->in_place)
		return kind != COLL_Bcast && !coll_has_neighbors(kind);
	return !variant->type || coll_reduces(kind);
}

/* A NULL list has every name. */
static bool lists(const char *list, const char *name)
{
	size_t len = strlen(name);

	for (const char *at = list; at; at = strchr(at, ',')) {
		at += *at == ',';
		if (!strncmp(at, name, len) && (at[len] == ',' || !at[len]))
			return true;
	}
	return !list;
}

static void sweep(enum coll_kind kind, const char *wanted, size_t bytes)
{
	const struct variant variants[] = {
		{.name = "plain"},
		{"nonblocking", .form = COLL_NONBLOCKING},
		{"persistent", .form = COLL_PERSISTENT},
		{"in-place", .in_place = true},
		{"int8", .type = MPI_INT8_T},
		{"int16", .type = MPI_INT16_T},
		{"int64", .type = MPI_INT64_T},
		{"double", .type = MPI_DOUBLE},
		{"logical", .type = MPI_INT, .op = MPI_LOR},
		{"minloc", .type = MPI_2INT, .op = MPI_MINLOC},
		{"by-hand", .way = BY_HAND},
		{"nccl", .way = BY_NCCL},
	};
	struct samples samples[FT_COUNT(variants)] = {0};

	for (size_t i = 0; i < TURNS * FT_COUNT(variants); i++) {
		const struct variant *v = &variants[i % FT_COUNT(variants)];

		if (applies(v, kind) &&
		    (wanted ? lists(wanted, v->name) : v->way == BY_MPI))
			take_turn(kind, v, bytes, &samples[v - variants]);
	}
	for (size_t i = 0; i < FT_COUNT(variants); i++) {
		if (samples[i].count)
			report(kind, &variants[i], bytes,
			       bench_summarise(samples[i].times,
					       samples[i].count)
				       .median,
			       "");
	}
}

static void allocate(enum ft_mem kind, const size_t *sizes, size_t count)
{
	size_t most = ranks * sizeof(long) * 2;

	for (size_t i = 0; i < count; i++)
		most = MAX(most, sizes[i]);
	for (int i = 0; i < 2; i++) {
		ft_buf_alloc(&bufs[i], kind, most);
		ft_buf_alloc(&pinned[i], kind == FT_HOST ? FT_HOST : FT_PINNED,
			     most);
	}
}

struct options {
	char *memory, *sizes, *calls, *variants, *seconds, *nccl;
};

static void parse_options(int argc, char **argv, struct options *options)
{
	const struct {
		const char *name;
		char **value;
	} names[] = {{"--memory", &options->memory},
		     {"--sizes", &options->sizes},
		     {"--calls", &options->calls},
		     {"--variants", &options->variants},
		     {"--seconds", &options->seconds},
		     {"--nccl", &options->nccl}};

	for (int i = 1; i < argc; i += 2) {
		size_t n = 0;

		while (n < FT_COUNT(names) &&
		       strcmp(names[n].name, argv[i]) != 0)
			n++;
		if (n == FT_COUNT(names) || i + 1 == argc)
			FT_DIE("takes --memory, --sizes, --calls, --variants, "
			       "--seconds and --nccl, each with a value");
		*names[n].value = argv[i + 1];
	}
	if (options->seconds)
		seconds_each =
			bench_parse_real("--seconds", options->seconds, 0, 60);
}

int main(int argc, char **argv)
{
	struct options options = {.memory = "device",
				  .sizes = (char[]){"32,16K,1M,32M"}};
	size_t sizes[SIZES_MAX], count;
	enum ft_mem kind;

	parse_options(argc, argv, &options);
	count = bench_parse_sizes(options.sizes, sizes, SIZES_MAX);
	if (!ft_mem_parse(options.memory, &kind))
		FT_DIE("there is no memory called %s", options.memory);
	if (kind != FT_HOST)
		ft_cuda_context();
	setvbuf(stdout, NULL, _IOLBF, 0);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks > COLL_PEERS_MAX)
		FT_DIE("it runs on up to %d ranks", COLL_PEERS_MAX);
	MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, (int[]){1}, 0, &ring);
	allocate(kind, sizes, count);
	if (options.variants && lists(options.variants, "nccl"))
		nccl_open(options.nccl ? options.nccl : "libnccl.so.2");
	for (int call = 0; call < COLL_KIND_COUNT; call++) {
		for (size_t i = 0;
		     i < count && lists(options.calls, coll_name(call)); i++)
			sweep(call, options.variants, sizes[i]);
	}
	nccl_close();
	return MPI_Finalize();
}
