/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * usage: random [--cases N] [--seed N] [--first N] [--most BYTES] [--gpus N]
 *
 * Runs random collectives on host memory before CUDA is initialised, so that
 * the MPI does them itself. Then runs each again on our endpoint, in a random
 * form and on random kinds of memory, several at a time, and compares every
 * byte. Each kind has its turn, and every third time on an intercommunicator.
 */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "collectives.h"
#include "common.h"
#include "options.h"

#define AT_ONCE 3
#define MUST(call) ((call) ? FT_DIE("%s failed", #call) : (void) 0)

/* What is in one element, for a predefined type. */
struct number {
	MPI_Datatype type;
	/* i, u, f, c (complex) or b (logical); upper case with a location. */
	char kind;
	int width;
};

struct trial {
	long index;
	/* The same at every rank. */
	uint64_t random;
	struct coll_call call;
	const struct number *number;
	int rank, size, peers;
	/* The root's rank in its own group. */
	int root;
	bool inter, at_root, in_place;
	/* Elements in a block, which the v forms vary by pairs of ranks. */
	int count;
	uint64_t salt;
	size_t skew[2], len[2], defined;
	struct ft_buf bufs[2];
	char *expected;
};

static long cases = 100, first, seed = 1, most = 600000, gpus = 1;
static int world_rank, world_size;
static MPI_Comm reversed, line, between = MPI_COMM_NULL;
static MPI_Datatype gapped;
static struct number numbers[32];
static size_t number_count;

static void list_numbers(void)
{
	const struct number all[] = {
		{MPI_INT, 'i', 4},
		{MPI_FLOAT, 'f', 4},
		{MPI_DOUBLE, 'f', 8},
		{MPI_INT8_T, 'i', 1},
		{MPI_SHORT, 'i', 2},
		{MPI_LONG_LONG, 'i', 8},
		{MPI_UNSIGNED_CHAR, 'u', 1},
		{MPI_UINT16_T, 'u', 2},
		{MPI_UNSIGNED, 'u', 4},
		{MPI_UINT64_T, 'u', 8},
		{MPI_C_BOOL, 'b', 1},
		{MPI_LONG_DOUBLE, 'f', sizeof(long double)},
		{MPI_C_FLOAT_COMPLEX, 'c', 4},
		{MPI_C_DOUBLE_COMPLEX, 'c', 8},
		{MPI_FLOAT_INT, 'F', 4},
		{MPI_DOUBLE_INT, 'F', 8},
		{MPI_LONG_DOUBLE_INT, 'F', sizeof(long double)},
		{MPI_2INT, 'I', 4},
		{MPI_SHORT_INT, 'I', 2},
		{MPI_LONG_INT, 'I', sizeof(long)},
	};

	number_count = FT_COUNT(all);
	memcpy(numbers, all, sizeof(all));
}

static uint64_t pick(uint64_t *random, uint64_t choices)
{
	return ft_random(random) % choices;
}

/* Zeros of either sign would make a complex product depend on its order. */
static MPI_Op pick_op(struct trial *t)
{
	const MPI_Op ops[] = {MPI_MINLOC, MPI_MAXLOC, MPI_SUM,	MPI_PROD,
			      MPI_MIN,	  MPI_MAX,    MPI_BAND, MPI_BOR,
			      MPI_BXOR,	  MPI_LAND,   MPI_LOR,	MPI_LXOR};

	switch (t->number->kind) {
	case 'F':
	case 'I':
		return ops[pick(&t->random, 2)];
	case 'c':
		return MPI_SUM;
	case 'f':
		return ops[2 + pick(&t->random, 4)];
	case 'b':
		return ops[9 + pick(&t->random, 3)];
	default:
		return ops[2 + pick(&t->random, 10)];
	}
}

static size_t extent_of(MPI_Datatype type)
{
	MPI_Aint low, extent;

	MPI_Type_get_extent(type, &low, &extent);
	return extent;
}

/* Ints with a gap after each have the signature of plain ones. */
static void pick_types(struct trial *t, uint64_t *own)
{
	struct coll_call *call = &t->call;

	t->number = &numbers[pick(&t->random, number_count)];
	if (coll_reduces(call->kind))
		call->op = pick_op(t);
	else
		t->number = &numbers[pick(&t->random, 2) * 3];
	call->send.type = call->recv.type = t->number->type;
	if (coll_reduces(call->kind) || t->number->type != MPI_INT ||
	    t->count > 3000)
		return;
	if (!pick(own, 4))
		call->send.type = gapped;
	if (!pick(own, 4))
		call->recv.type = gapped;
}

static bool varies(enum coll_kind kind)
{
	char last = coll_name(kind)[strlen(coll_name(kind)) - 1];

	return last == 'v' || last == 'w' || kind == COLL_Reduce_scatter;
}

/* Where a rank's block begins. Both groups' blocks must add up to the same. */
static int scattered_from(const struct trial *t, int rank)
{
	uint64_t random = t->salt + rank;
	int each = t->count * t->peers;

	if (!varies(t->call.kind) || !rank || rank == t->size)
		return rank * each;
	return rank * each + (int) pick(&random, 3) * each / 2;
}

/* The elements that one rank sends another. */
static int count_between(const struct trial *t, int from, int to)
{
	enum coll_kind kind = t->call.kind;
	bool by_sender = coll_blocks(kind, true, true, 2) == 1;
	uint64_t random = t->salt;

	if (t->inter && kind >= COLL_Reduce_scatter_block)
		return scattered_from(t, to + 1) - scattered_from(t, to);
	if (!varies(kind))
		return t->count;
	if (kind == COLL_Reduce_scatter)
		random += to;
	else if (by_sender || !t->in_place)
		random += 1000ULL * from + (by_sender ? 0 : to);
	else
		random += kind == COLL_Scatterv ? to : (from + 1) * (to + 1);
	return pick(&random, 5) ? (int) pick(&random, 2ULL * t->count + 1) : 0;
}

static int peer_of(const struct trial *t, int block)
{
	return coll_has_neighbors(t->call.kind) ? t->rank + 2 * block - 1
						: block;
}

/* The v forms have their blocks in reverse, with gaps. Returns the elements. */
static size_t lay_out(struct trial *t, bool sends)
{
	struct coll_call *call = &t->call;
	struct coll_buffer *buffer = sends ? &call->send : &call->recv;
	int peers = coll_reduces(call->kind) ? t->size : t->peers;
	int blocks = coll_blocks(call->kind, sends, t->at_root, peers);
	bool single = coll_blocks(call->kind, sends, true, 2) == 1;
	bool spaced = varies(call->kind) && !coll_reduces(call->kind);
	size_t total = 0;

	buffer->count = sends ? count_between(t, t->rank, t->root)
			      : count_between(t, t->root, t->rank);
	for (int i = peers - 1; i >= 0; i--) {
		int peer = peer_of(t, i);

		buffer->counts[i] = sends || coll_reduces(call->kind)
					    ? count_between(t, t->rank, peer)
					    : count_between(t, peer, t->rank);
		buffer->displs[i] = (int) total;
		total += buffer->counts[i] + (spaced ? 3 : 0);
	}
	if (!blocks)
		return 0;
	return single ? (size_t) buffer->count : total;
}

static bool may_be_in_place(const struct trial *t)
{
	enum coll_kind kind = t->call.kind;

	return !t->inter && kind != COLL_Bcast && !coll_has_neighbors(kind);
}

static bool in_first_group(void)
{
	return world_rank % 3 == 0;
}

static void pick_ranks(struct trial *t)
{
	struct coll_call *call = &t->call;
	bool has_root = true;

	call->comm = pick(&t->random, 3) ? MPI_COMM_WORLD : reversed;
	if (coll_has_neighbors(call->kind))
		call->comm = line;
	else if (world_size > 1 && call->kind < COLL_Scan &&
		 t->index / COLL_KIND_COUNT % 3 == 2)
		call->comm = between;
	t->inter = call->comm == between;
	MPI_Comm_rank(call->comm, &t->rank);
	MPI_Comm_size(call->comm, &t->size);
	t->peers = coll_has_neighbors(call->kind) ? 2 : t->size;
	if (t->inter) {
		t->peers = world_size - t->size;
		has_root = pick(&t->random, 2) == in_first_group();
	}
	call->root = t->root =
		(int) pick(&t->random, has_root ? t->size : t->peers);
	t->at_root = has_root && t->rank == t->root;
	if (t->inter && has_root)
		call->root = t->at_root ? MPI_ROOT : MPI_PROC_NULL;
}

static void describe(struct trial *t, long index)
{
	static const long sizes[] = {1, 64, 5000, 70000, 0, 0};
	struct coll_call *call = &t->call;
	uint64_t own;
	long bytes;

	t->index = index;
	t->random = (uint64_t) seed << 32 | index;
	call->kind = index % COLL_KIND_COUNT;
	pick_ranks(t);
	own = ft_random(&t->random) + world_rank;
	t->in_place = !pick(&t->random, 3) && may_be_in_place(t);
	t->salt = ft_random(&t->random);
	bytes = sizes[pick(&t->random, FT_COUNT(sizes))];
	bytes = (long) pick(&t->random, (bytes ? bytes : most) + 1);
	t->count = (int) (bytes / 4);
	pick_types(t, &own);
	t->count = (int) (bytes / extent_of(t->number->type));
	if (coll_blocks(call->kind, true, true, 2) +
		    coll_blocks(call->kind, false, true, 2) >
	    2)
		t->count = (t->count + world_size - 1) / world_size;
	t->len[0] = lay_out(t, true) * extent_of(call->send.type);
	t->len[1] = t->defined = lay_out(t, false) * extent_of(call->recv.type);
	if (t->in_place && coll_reduces(call->kind) && t->len[0] > t->len[1])
		t->len[1] = t->len[0];
	if (call->kind == COLL_Exscan && !t->rank)
		t->defined = 0;
	for (int i = 0; i < 2; i++)
		t->skew[i] =
			pick(&own, 3) ? 0 : t->number->width * pick(&own, 4);
}

static void put_value(char *to, char kind, int width, long value)
{
	float narrow = (float) value;
	double wide = (double) value;
	static long double widest;

	widest = (long double) value;
	if (!strchr("fFc", kind))
		memcpy(to, &value, width);
	else if (width <= 8)
		memcpy(to, width == 4 ? (void *) &narrow : &wide, width);
	else
		memcpy(to, &widest, width);
}

/* Results are exact in any order, and do not overflow, as some MPIs saturate.
 */
static void fill_numbers(const struct trial *t, char *data, size_t len,
			 uint64_t random)
{
	const struct number *number = t->number;
	size_t extent = extent_of(number->type);
	bool is_signed = !strchr("ub", number->kind);

	memset(data, 0, len);
	for (char *at = data; at < data + len; at += extent) {
		long value = (long) pick(&random, number->kind == 'b' ? 2 : 4);

		if (t->call.op == MPI_PROD)
			value = t->rank < 3 ? value + 1 : 1;
		if (is_signed && pick(&random, 2))
			value = -value;
		put_value(at, number->kind, number->width, value);
		if (number->kind == 'c')
			put_value(at + number->width, 'f', number->width,
				  1 - value);
		if (strchr("FI", number->kind))
			put_value(at + (number->width + 3) / 4 * 4, 'i', 4,
				  (long) pick(&random, 9));
	}
}

static void fill(const struct trial *t, int side)
{
	uint64_t random = t->salt + 2ULL * world_rank + side;
	char *data = malloc(t->len[side] + 1);

	if (coll_reduces(t->call.kind))
		fill_numbers(t, data, t->len[side], random);
	else
		ft_pattern_fill(data, t->len[side], random, 0);
	ft_buf_write(&t->bufs[side], t->skew[side], data, t->len[side]);
	free(data);
}

static void set_up(struct trial *t, enum coll_form form,
		   const enum ft_mem kinds[2])
{
	struct coll_call *call = &t->call;
	bool scatters =
		call->kind == COLL_Scatter || call->kind == COLL_Scatterv;

	for (int i = 0; i < 2; i++)
		ft_buf_alloc(&t->bufs[i], kinds[i], t->skew[i] + t->len[i] + 1);
	call->send.addr = t->bufs[0].ptr + t->skew[0];
	call->recv.addr = t->bufs[1].ptr + t->skew[1];
	if (t->in_place && scatters && t->at_root)
		call->recv.addr = MPI_IN_PLACE;
	else if (t->in_place && !scatters &&
		 coll_blocks(call->kind, false, t->at_root, 1))
		call->send.addr = MPI_IN_PLACE;
	call->form = form;
	coll_prepare(call);
}

static char *read_result(const struct trial *t)
{
	char *result = malloc(t->len[1] + 1);

	ft_buf_read(&t->bufs[1], t->skew[1], result, t->len[1]);
	return result;
}

static void tear_down(struct trial *t)
{
	coll_release(&t->call);
	for (int i = 0; i < 2; i++) {
		if (!ft_buf_check_guards(&t->bufs[i]) ||
		    !ft_buf_check_blank(&t->bufs[i], 0, t->skew[i]) ||
		    !ft_buf_check_blank(&t->bufs[i], t->skew[i] + t->len[i], 1))
			FT_DIE("case %ld wrote outside its buffer", t->index);
		ft_buf_free(&t->bufs[i]);
	}
}

static void check(const struct trial *t)
{
	char *result = read_result(t);

	for (size_t at = 0; at < t->defined; at++) {
		if (result[at] != t->expected[at])
			FT_DIE("seed %ld, case %ld, %s%s of %d, form %d, %s to "
			       "%s: rank %d differs at %zu",
			       seed, t->index, coll_name(t->call.kind),
			       t->in_place ? " in place" : "", t->count,
			       t->call.form, ft_mem_name(t->bufs[0].kind),
			       ft_mem_name(t->bufs[1].kind), t->rank, at);
	}
	free(result);
}

static void ask_the_mpi(struct trial *t)
{
	set_up(t, COLL_BLOCKING, (enum ft_mem[]){FT_HOST, FT_HOST});
	fill(t, 0);
	fill(t, 1);
	MUST(coll_run(&t->call));
	t->expected = read_result(t);
	tear_down(t);
}

static void set_up_at_random(struct trial *t)
{
	static const enum ft_mem on_gpu[] = {FT_DEVICE, FT_POOL, FT_VMM,
					     FT_MANAGED};
	uint64_t placement = pick(&t->random, 6), own = t->salt ^ world_rank;
	enum ft_mem kinds[2];

	for (int i = 0; i < 2; i++) {
		kinds[i] = FT_DEVICE;
		if (placement == 0)
			kinds[i] = pick(&own, FT_MEM_KINDS);
		else if (placement == 1)
			kinds[i] = FT_HOST;
		else if (placement == 2)
			kinds[i] = on_gpu[pick(&own, FT_COUNT(on_gpu))];
	}
	/* The other forms of this one are staged. */
	if (t->inter && t->call.kind == COLL_Reduce)
		set_up(t, COLL_BLOCKING, kinds);
	else
		set_up(t, pick(&t->random, COLL_FORMS), kinds);
}

/* Persistent calls run twice, and the second time in another order at each
 * rank. */
static void run_together(struct trial *trials, long count, int round)
{
	MPI_Request requests[AT_ONCE];

	for (long i = 0; i < count; i++) {
		struct trial *t = &trials[(i + round * world_rank) % count];

		if (!round || t->call.form == COLL_PERSISTENT) {
			fill(t, 0);
			fill(t, 1);
			MUST(coll_start(&t->call));
		}
		requests[t - trials] = t->call.request;
	}
	MUST(MPI_Waitall((int) count, requests, MPI_STATUSES_IGNORE));
	for (long i = 0; i < count; i++) {
		trials[i].call.request = requests[i];
		check(&trials[i]);
	}
}

static void ask_us(struct trial *trials, long count)
{
	for (long i = 0; i < count; i++)
		set_up_at_random(&trials[i]);
	run_together(trials, count, 0);
	run_together(trials, count, 1);
	for (long i = 0; i < count; i++) {
		tear_down(&trials[i]);
		free(trials[i].expected);
	}
}

static void parse_options(int argc, char **argv)
{
	const struct number_option options[] = {
		{"--cases", &cases}, {"--seed", &seed}, {"--first", &first},
		{"--most", &most},   {"--gpus", &gpus}, {0}};

	parse_numbers(argc, argv, options,
		      "takes --cases, --seed, --first, --most and --gpus");
}

static void make_objects(void)
{
	MPI_Comm group;
	int size;

	MUST(MPI_Comm_split(MPI_COMM_WORLD, in_first_group(), -world_rank,
			    &group));
	MPI_Comm_size(group, &size);
	if (world_size > 1)
		MUST(MPI_Intercomm_create(group, size - 1, MPI_COMM_WORLD,
					  in_first_group(), 0, &between));
	MUST(MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &reversed));
	MUST(MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){0}, 0,
			     &line));
	MUST(MPI_Type_create_resized(MPI_INT, 0, 8, &gapped));
	MUST(MPI_Type_commit(&gapped));
	list_numbers();
}

/* Each barrier brings the next vote nearer, and the last vote is the one won.
 */
static void await_vote(MPI_Comm comm, int64_t (*counter)(const char *))
{
	for (int64_t votes = counter("votes"); counter("votes") == votes;)
		MUST(MPI_Barrier(comm));
}

int main(int argc, char **argv)
{
	int64_t (*counter)(const char *) =
		dlsym(RTLD_DEFAULT, "gpupipe_mpi_counter");
	struct trial *trials;

	parse_options(argc, argv);
	trials = calloc(cases, sizeof(*trials));
	MUST(!counter || !trials || MPI_Init(NULL, NULL));
	MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
	MPI_Comm_size(MPI_COMM_WORLD, &world_size);
	make_objects();
	for (long i = 0; i < cases; i++) {
		describe(&trials[i], first + i);
		ask_the_mpi(&trials[i]);
	}

	ft_cuda_use((int) (world_rank % gpus));
	await_vote(MPI_COMM_WORLD, counter);
	await_vote(reversed, counter);
	await_vote(line, counter);
	if (world_size > 1)
		await_vote(between, counter);
	for (long i = 0; i < cases; i += AT_ONCE)
		ask_us(trials + i, cases - i < AT_ONCE ? cases - i : AT_ONCE);
	if (counter("staged_calls") || !counter("device_collectives"))
		FT_DIE("some calls did not run on our endpoint");
	free(trials);
	MPI_Type_free(&gapped);
	return MPI_Finalize();
}
