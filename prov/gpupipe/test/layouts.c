/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Buffers with a layout, through fi_gpupipe_layout(3). */

#include <malloc.h>
#include <rdma/fi_ext_gpupipe.h>

#include "harness.h"
#include "spinner.h"

#define TAG 3
#define FACES 26

/* A mapped layout, with the offset of each of its bytes in its array. */
struct spread {
	struct ft_buf *array;
	struct ft_buf mapped;
	size_t *offsets;
};

static struct fi_gpupipe_ops_layout *ops;

static struct node *with_ops(struct node *node)
{
	CHECK_OK(fi_open_ops(&node->ep->fid, FI_GPUPIPE_LAYOUT_OPS, 0,
			     (void **) &ops, NULL));
	return node;
}

static void open_with_ops(const struct ft_opts *opts)
{
	open_pair(opts);
	with_ops(alice);
}

static uint64_t counter(struct node *node, const char *key)
{
	return ft_stat(node->ep, key);
}

/* Takes over the layout. */
static void map_onto(struct spread *spread, struct fi_gpupipe_layout *layout,
		     size_t origin, uint64_t flags)
{
	CHECK_OK(ops->map(layout, spread->array->ptr + origin, flags,
			  (void **) &spread->mapped.ptr, &spread->mapped.len));
	CHECK_OK(ops->free(layout));
}

static void unmap_and_keep_array(struct spread *spread)
{
	CHECK_OK(ops->unmap(spread->mapped.ptr));
	free(spread->offsets);
}

static void unmap(struct spread *spread)
{
	unmap_and_keep_array(spread);
	release(spread->array);
}

/* Rows of len bytes, each followed by a gap as long. */
static struct spread comb(enum ft_mem kind, size_t rows, size_t len,
			  uint64_t flags)
{
	struct spread spread = {blank(kind, 2 * rows * len),
				.offsets = calloc(rows * len, sizeof(size_t))};
	struct fi_gpupipe_layout *layout;

	for (size_t i = 0; i < rows * len; i++)
		spread.offsets[i] = i + i / len * len;
	CHECK_OK(ops->strided(
		len, &(struct fi_gpupipe_dim){rows, 2 * (ptrdiff_t) len}, 1,
		&layout));
	map_onto(&spread, layout, 0, flags);
	return spread;
}

/* Blocks that come in another order than they lie. Returns their span. */
static size_t random_list(uint64_t *seed, size_t unit, struct spread *spread,
			  struct fi_gpupipe_layout **layout)
{
	size_t count = 1 + ft_random(seed) % 7,
	       longest = 1 + ft_random(seed) % 3;
	struct fi_gpupipe_block blocks[7];

	for (size_t i = 0; i < count; i++) {
		blocks[i].offset = (ptrdiff_t) (((i * 11 + 2) % count * 4 +
						 ft_random(seed) % 2) *
						unit);
		blocks[i].len = (1 + ft_random(seed) % longest) * unit;
		for (size_t at = 0; at < blocks[i].len; at++)
			spread->offsets[spread->mapped.len++] =
				blocks[i].offset + at;
	}
	CHECK_OK(ops->list(blocks, count, layout));
	return count * 4 * unit;
}

/* A list, repeated in either direction until it holds at least len bytes. */
static struct spread random_spread(enum ft_mem kind, size_t len, uint64_t seed)
{
	struct spread spread = {.offsets =
					calloc(8 * len + 512, sizeof(size_t))};
	size_t unit = 1U << ft_random(&seed) % 5, origin = 0;
	struct fi_gpupipe_layout *layout, *outer;
	size_t span = random_list(&seed, unit, &spread, &layout);

	while (spread.mapped.len < len) {
		size_t count = 2 + ft_random(&seed) % 7,
		       part = spread.mapped.len;
		size_t step = span + ft_random(&seed) % 2 * unit;
		bool backwards = ft_random(&seed) % 3 == 0;

		for (size_t i = count; i--;) {
			for (size_t at = 0; at < part; at++)
				spread.offsets[i * part + at] =
					spread.offsets[at] +
					(backwards ? count - 1 - i : i) * step;
		}
		CHECK_OK(ops->repeat(layout, count,
				     (ptrdiff_t) (backwards ? -step : step),
				     &outer));
		CHECK_OK(ops->free(layout));
		layout = outer;
		origin += backwards ? (count - 1) * step : 0;
		span += (count - 1) * step;
		spread.mapped.len *= count;
	}
	spread.array = blank(kind, span);
	map_onto(&spread, layout, origin, 0);
	return spread;
}

static struct ft_buf part_of(const struct spread *spread, size_t from,
			     size_t len)
{
	return (struct ft_buf){spread->mapped.ptr + from, len,
			       spread->array->kind};
}

static char *image_of(const struct spread *spread, size_t from, size_t len,
		      uint64_t seed)
{
	char *image = memset(malloc(spread->array->len), FT_BLANK,
			     spread->array->len);

	for (size_t i = 0; i < len; i++)
		image[spread->offsets[from + i]] = (char) ((i + seed) % 163);
	return image;
}

static void fill(const struct spread *spread, size_t from, size_t len,
		 uint64_t seed)
{
	char *image = image_of(spread, from, len, seed);

	ft_buf_write(spread->array, 0, image, spread->array->len);
	free(image);
}

/* Those bytes have arrived, and no others have been touched. */
static void expect_filled(const struct spread *spread, size_t from, size_t len,
			  uint64_t seed)
{
	char *image = image_of(spread, from, len, seed),
	     *got = malloc(spread->array->len);

	ft_buf_read(spread->array, 0, got, spread->array->len);
	CHECK(!memcmp(got, image, spread->array->len));
	CHECK(ft_buf_check_guards(spread->array));
	free(got);
	free(image);
}

/* me is NULL if this process is both ends. */
static void send_parts(struct node *me, const struct spread *out,
		       const struct spread *in, size_t from, size_t len)
{
	struct ft_buf source = part_of(out, from, len),
		      sink = part_of(in, from, in->mapped.len - from);
	struct op *send = NULL;

	fill(out, from, len, len);
	if (me != bob)
		send = post_tsend(alice, bob, &source, TAG);
	if (me != alice) {
		CHECK_EQ(EXPECT_DONE(post_trecv(bob, alice, &sink, TAG))
				 ->done.len,
			 len);
		expect_filled(in, from, len, len);
	}
	if (send)
		EXPECT_DONE(send);
}

static void random_transfers(struct node *me, const struct pairing *pair,
			     int rounds)
{
	uint64_t seed = test_seed();

	for (int round = 0; round < rounds; round++) {
		size_t len =
			1 + ft_random(&seed) % (round % 4 == 3 ? 12000 : 1500);
		size_t from = ft_random(&seed) % 2 * (ft_random(&seed) % 64);
		struct spread out =
			random_spread(pair->from, from + len, ft_random(&seed));
		struct spread in =
			random_spread(pair->to, from + len, ft_random(&seed));

		describe("%s to %s, round %d", ft_mem_name(pair->from),
			 ft_mem_name(pair->to), round);
		send_parts(me, &out, &in, from, len);
		/* Freed, it could be in the way of the next one's mapping. */
		unmap_and_keep_array(&out);
		unmap(&in);
	}
}

static const struct pairing on_device = {FT_DEVICE, FT_DEVICE};

TEST(layouts, random_ones_cross_the_network_in_chunks)
{
	ft_setting("EAGER_SIZE", "1K");
	ft_setting("CHUNK_SIZE", "4K");
	open_with_ops(NULL);
	EACH(pair, pairings)
		random_transfers(NULL, pair, 8);
	CHECK(tally_received(bob).messages[PATH_EAGER] &&
	      tally_received(bob).messages[PATH_PIPELINE]);
	CHECK(counter(alice, "layout_kernels") &&
	      counter(bob, "layout_kernels"));
	/* Each way has four chunks, each in units of 64 KiB. */
	CHECK_LE(counter(bob, "staging_bytes_peak"), 4 * 64 * FT_KIB);
}

TEST(layouts, random_ones_take_one_kernel_on_a_node)
{
	struct node *me;

	ft_setting("EAGER_SIZE", "0");
	setenv("SIMGPU_STALE_IPC_OBSTRUCTS", "1", 1);
	me = with_ops(open_ipc_ranks());
	random_transfers(me, &on_device, 24);
	if (me == alice)
		return;
	CHECK_GE(tally_received(me).messages[PATH_IPC], 20);
	CHECK_EQ(counter(me, "layout_kernels"), 24);
	CHECK_EQ(fallbacks(me), 0);
}

/* The receiver cannot unmap the freed array while it has a receive posted. */
TEST(layouts, an_array_in_a_freed_ones_place_takes_the_ring_once)
{
	struct spread small, large, in;
	struct ft_buf *room;
	struct op *pending;
	struct node *me;

	need_simulator()->set(SIMGPU_STALE_IPC_OBSTRUCTS, 1);
	ft_setting("EAGER_SIZE", "0");
	me = with_ops(open_ipc_ranks());
	in = comb(FT_DEVICE, 100, 16, 0);
	small = comb(FT_DEVICE, 50, 8, 0);
	room = blank(FT_DEVICE, 4096);
	send_parts(me, &small, &in, 0, small.mapped.len);
	pending = post_trecv(me, NULL, blank(FT_DEVICE, 8), TAG + 1);
	barrier();

	unmap(&small);
	release(room);
	large = comb(FT_DEVICE, 200, 8, 0);
	send_parts(me, &large, &in, 0, large.mapped.len);
	CHECK_EQ(counter(me, "fallbacks.ipc_cache_full"), me == bob);
	CHECK_OK(fi_cancel(&me->ep->fid, pending));
	EXPECT_END(pending, FI_ECANCELED);
	AWAIT(counter(me, "ipc_closes") == (me == bob));
	barrier();

	ft_buf_blank(in.array);
	send_parts(me, &large, &in, 0, large.mapped.len);
	CHECK_EQ(fallbacks(me), me == bob);
	CHECK(me == alice ||
	      counter(me, "device_ring_bytes") == large.mapped.len);
	unmap(&large);
	unmap(&in);
}

/* Planes of a matrix of words, each of which goes column by column. */
static struct spread columns_of(size_t planes, size_t rows, size_t columns,
				size_t word)
{
	size_t plane = rows * columns * word, len = 0;
	struct spread spread = {blank(FT_DEVICE, planes * (plane + word)),
				.offsets =
					calloc(planes * plane, sizeof(size_t))};
	const struct fi_gpupipe_dim dims[] = {
		{planes, (ptrdiff_t) (plane + word)},
		{columns, (ptrdiff_t) word},
		{rows, (ptrdiff_t) (columns * word)}};
	struct fi_gpupipe_layout *layout;

	for (size_t i = 0; i < planes * columns * rows; i++) {
		size_t at = i / rows / columns * (plane + word) +
			    (i % rows * columns + i / rows % columns) * word;

		for (size_t byte = 0; byte < word; byte++)
			spread.offsets[len++] = at + byte;
	}
	CHECK_OK(ops->strided(word, dims, FT_COUNT(dims), &layout));
	map_onto(&spread, layout, 0, 0);
	return spread;
}

/* The kernel goes by tiles, of which the first and last may be partial. */
TEST(layouts, a_transpose_may_be_at_either_end)
{
	struct node *me;

	ft_setting("EAGER_SIZE", "0");
	me = with_ops(open_ipc_ranks());
	for (size_t i = 0; i < 8; i++) {
		size_t word = 2 << i % 4, from = i % 3 * word,
		       planes = 1 + i / 4;
		struct spread matrix = columns_of(planes, 7, 19, word);
		struct spread rows = comb(FT_DEVICE, planes * 7, 19 * word, 0);

		send_parts(me, i % 2 ? &matrix : &rows, i % 2 ? &rows : &matrix,
			   from, rows.mapped.len - from);
		unmap(&matrix);
		unmap(&rows);
	}
	CHECK(me == alice || counter(me, "layout_kernels") == 8);
}

TEST(layouts, memory_without_a_handle_goes_through_the_ring)
{
	struct node *me;

	ft_setting("EAGER_SIZE", "0");
	me = with_ops(open_ipc_ranks());
	random_transfers(me, &(struct pairing){FT_POOL, FT_VMM}, 4);
	random_transfers(me, &(struct pairing){FT_VMM, FT_DEVICE}, 4);
	CHECK(me == alice || counter(me, "device_ring_bytes"));
}

TEST(layouts, the_driver_copies_them_without_the_kernel)
{
	struct node *me;

	ft_setting("COPY_KERNEL", "off");
	ft_setting("EAGER_SIZE", "0");
	me = with_ops(open_ipc_ranks());
	random_transfers(me, &on_device, 3);
	CHECK_EQ(counter(me, "layout_kernels"), 0);
	CHECK(counter(me, "fallbacks.layout_kernel_unavailable") ||
	      me == alice);
}

/* A launch that fails leaves the driver with a table that only the peer has. */
TEST(layouts, a_peers_list_is_copied_if_the_launch_fails)
{
	struct node *me;

	need_simulator();
	ft_setting("EAGER_SIZE", "0");
	me = with_ops(open_ipc_ranks());
	need_simulator()->fail("cuLaunchKernel", 1, CUDA_ERROR_UNKNOWN,
			       SIMGPU_FOREVER);
	random_transfers(me, &on_device, 3);
	CHECK(me == alice || (simulator()->stop_failing() &&
			      tally_received(me).messages[PATH_IPC]));
}

/* These become plain ranges, which the fast paths take. */
TEST(layouts, one_without_gaps_takes_every_path)
{
	static const size_t lens[] = {8, 3000, 300000};

	open_with_ops(NULL);
	introduce(alice, bob);
	EACH(pair, pairings) {
		EACH(len, lens) {
			struct spread out = comb(pair->from, 1, *len, 0),
				      in = comb(pair->to, 1, *len, 0);

			send_parts(NULL, &out, &in, 1, *len - 1);
			unmap(&out);
			unmap(&in);
		}
	}
	CHECK_EQ(counter(bob, "layout_kernels"), 0);
}

TEST(layouts, the_faces_of_an_exchange_share_a_launch)
{
	struct spread faces[FACES];
	struct op *posted[FACES];
	struct node *me;

	no_progress_thread();
	me = with_ops(open_ipc_ranks());
	for (int i = 0; i < FACES; i++) {
		faces[i] = comb(FT_DEVICE, me == alice ? 256 : 128,
				me == alice ? 4 : 8, 0);
		if (me == alice)
			fill(&faces[i], 0, 1024, i);
		else
			posted[i] = post_trecv(me, alice, &faces[i].mapped, i);
	}
	barrier();
	for (int i = 0; me == alice && i < FACES; i++)
		posted[i] = SEND(me, bob, &faces[i].mapped, .tag = i,
				 .flags = i + 1 < FACES ? FI_MORE : 0);
	for (int i = 0; i < FACES; i++) {
		EXPECT_DONE(posted[i]);
		expect_filled(&faces[i], 0, 1024, i);
		unmap(&faces[i]);
	}
	CHECK_LE(counter(me, "layout_kernels"), 6);
	CHECK(me == alice || counter(me, "layout_kernels"));
}

TEST(layouts, a_short_receive_fills_only_its_own_bytes)
{
	struct spread out, in;
	struct op *recv;

	open_with_ops(NULL);
	out = comb(FT_DEVICE, 100, 16, 0);
	in = comb(FT_DEVICE, 99, 7, 0);
	fill(&out, 0, 1600, 1);
	recv = post_trecv(bob, alice, &in.mapped, TAG);
	EXPECT_DONE(post_tsend(alice, bob, &out.mapped, TAG));
	CHECK_EQ(EXPECT_END(recv, FI_ETRUNC)->done.olen, 1600 - 693);
	expect_filled(&in, 0, 693, 1);
	unmap(&out);
	unmap(&in);
}

TEST(layouts, rma_takes_them_at_both_ends)
{
	open_rma_pair(0);
	with_ops(alice);
	EACH(pair, pairings) {
		struct spread local = comb(pair->from, 5000, 32, 0),
			      remote = comb(pair->to, 2000, 80, 0);
		struct ft_buf part = part_of(&local, 0, 150000),
			      region = {remote.mapped.ptr, remote.mapped.len};
		struct window window = {
			.mr = ft_mr_reg(&bob->ft, &region, REMOTE_ACCESS)};

		window.addr = ft_mr_addr(&bob->ft, &region);
		window.key = fi_mr_key(window.mr);
		fill(&local, 0, part.len, 1);
		EXPECT_DONE(post_write(&window, 48, &part, 0));
		expect_filled(&remote, 48, part.len, 1);
		ft_buf_blank(local.array);
		EXPECT_DONE(post_read(&window, 48, &part, 0));
		expect_filled(&local, 0, part.len, 1);
		CHECK_OK(fi_close(&window.mr->fid));
		unmap(&local);
		unmap(&remote);
	}
}

/* Such a run would otherwise travel as one batch. */
TEST(layouts, a_run_of_writes_lands_in_one)
{
	struct ft_buf *out = blank(FT_DEVICE, 64000), region;
	char bytes[64000];
	struct op *ops[64];
	struct spread remote;
	struct fid_mr *mr;

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (char) ((i + 1) % 163);
	ft_buf_write(out, 0, bytes, sizeof(bytes));
	allow_same_node();
	open_rma_pair(0);
	with_ops(alice);
	introduce(alice, bob);
	remote = comb(FT_DEVICE, 2000, 80, 0);
	region = (struct ft_buf){remote.mapped.ptr, remote.mapped.len};
	mr = ft_mr_reg(&bob->ft, &region, REMOTE_ACCESS);
	for (size_t i = 0; i < FT_COUNT(ops); i++)
		POST(fi_write(alice->ep, out->ptr + 1000 * i, 1000, NULL,
			      addr_of(alice, bob),
			      ft_mr_addr(&bob->ft, &region) + 1000 * i,
			      fi_mr_key(mr), ops[i] = new_op()));
	EACH(op, ops)
		EXPECT_DONE(*op);
	expect_filled(&remote, 0, out->len, 1);
	CHECK_EQ(ft_stat(alice->ep, "batched_rma"), 0);
	CHECK_OK(fi_close(&mr->fid));
	unmap(&remote);
}

TEST(layouts, a_stream_sends_and_receives_them)
{
	struct fi_gpupipe_ops_stream *stream_ops;
	struct fi_gpupipe_stream *stream;
	struct op *sent = new_op(), *received = new_op();
	struct spread out, in;
	CUstream cuda_stream;

	open_with_ops(NULL);
	out = random_spread(FT_DEVICE, 3000, 5);
	in = comb(FT_DEVICE, 1000, 16, 0);
	fill(&out, 0, 2999, 1);
	FT_CU(cuStreamCreate(&cuda_stream, CU_STREAM_NON_BLOCKING));
	CHECK_OK(fi_open_ops(&alice->ep->fid, FI_GPUPIPE_STREAM_OPS, 0,
			     (void **) &stream_ops, NULL));
	CHECK_OK(stream_ops->attach(alice->ep, cuda_stream, 0, &stream));
	CHECK_OK(stream_ops->group(
		stream,
		(struct fi_gpupipe_stream_op[]){
			{FI_GPUPIPE_TSEND, out.mapped.ptr, 2999,
			 addr_of(alice, alice), .context = sent},
			{FI_GPUPIPE_TRECV, in.mapped.ptr, in.mapped.len,
			 FI_ADDR_UNSPEC, .context = received}},
		2));
	EXPECT_DONE(sent);
	CHECK_EQ(EXPECT_DONE(received)->done.len, 2999);
	FT_CU(cuStreamSynchronize(cuda_stream));
	expect_filled(&in, 0, 2999, 1);
	CHECK_OK(stream_ops->detach(stream));
	FT_CU(cuStreamDestroy(cuda_stream));
	unmap(&out);
	unmap(&in);
}

/* Runs one collective, in a group of alice and bob. */
static void run_collective(struct node *me,
			   const struct fi_gpupipe_coll_args *args)
{
	static uint64_t groups;
	struct fi_gpupipe_ops_coll *coll_ops;
	struct fi_gpupipe_member members[2];
	struct fi_gpupipe_coll *coll;
	struct op *op = new_op();
	struct fid_mc *group;

	CHECK_OK(fi_open_ops(&me->ep->fid, FI_GPUPIPE_COLL_OPS, 0,
			     (void **) &coll_ops, NULL));
	for (int i = 0; i < 2; i++)
		members[i] = (struct fi_gpupipe_member){
			addr_of(me, node_of_rank(i)), coll_ops->node(me->ep)};
	CHECK_OK(coll_ops->join(me->ep, members, 2, me == bob, ++groups,
				&group));
	CHECK_OK(coll_ops->init(group, args, &coll));
	CHECK_OK(coll_ops->start(coll, FI_GPUPIPE_AFTER_DEFAULT_STREAM, op));
	EXPECT_DONE(op);
	CHECK_OK(coll_ops->free(coll));
	CHECK_OK(fi_close(&group->fid));
}

static void zero(struct ft_buf *buf)
{
	void *zeros = calloc(1, buf->len);

	ft_buf_write(buf, 0, zeros, buf->len);
	free(zeros);
}

/* fill() repeats itself after 163 bytes, so such blocks can change places. */
TEST(layouts, collectives_take_them)
{
	static const size_t lens[] = {163 * 2UL, 163 * 900UL};
	struct node *me = with_ops(open_ipc_ranks());

	EACH(pair, pairings) {
		EACH(len, lens) {
			struct spread out = comb(pair->from, *len / 4, 16, 0);
			struct spread in = comb(pair->to, *len / 8 + 1, 32, 0);
			struct fi_gpupipe_coll_args args = {
				.kind = FI_GPUPIPE_ALLTOALL,
				.send = {out.mapped.ptr, *len},
				.recv = {in.mapped.ptr, *len},
				.datatype = FI_UINT8,
				.op = FI_MAX};

			describe("%s to %s, %zu bytes", ft_mem_name(pair->from),
				 ft_mem_name(pair->to), *len);
			fill(&out, 0, 2 * *len, 1);
			run_collective(me, &args);
			expect_filled(&in, 0, 2 * *len, 1);
			ft_buf_blank(in.array);
			/* Rank 0's zeros lose to rank 1's bytes. */
			if (me == alice)
				zero(out.array);
			args.kind = FI_GPUPIPE_ALLREDUCE;
			run_collective(me, &args);
			expect_filled(&in, 0, *len, 1);
			unmap(&out);
			unmap(&in);
		}
	}
	CHECK(counter(me, "layout_kernels"));
}

TEST(layouts, a_send_follows_the_default_stream_without_blocking)
{
	struct ft_buf *in = blank(FT_HOST, 800), *note = filled(FT_HOST, 8, 2),
		      *noted = blank(FT_HOST, 8);
	struct op *send, *recv, *second;
	struct spinner spinner;
	struct spread out;

	open_with_ops(NULL);
	introduce(alice, bob);
	out = comb(FT_DEVICE, 100, 8, FI_GPUPIPE_MAP_AFTER_DEFAULT_STREAM);
	recv = post_trecv(bob, alice, in, TAG);
	second = post_trecv(bob, alice, noted, TAG);
	spinner_open(&spinner);
	spinner_start(&spinner, NULL, false);
	FT_CU(cuMemsetD8Async((CUdeviceptr) out.array->ptr, 9, out.array->len,
			      NULL));
	CHECK_EQ(fi_tinject(alice->ep, out.mapped.ptr, 8, addr_of(alice, bob),
			    TAG),
		 -FI_EAGAIN);
	send = post_tsend(alice, bob, &out.mapped, TAG);
	CHECK_OK(fi_tinject(alice->ep, note->ptr, note->len,
			    addr_of(alice, bob), TAG));
	ft_buf_blank(note);
	EXPECT_PENDING(recv);
	spinner_release(&spinner);
	EXPECT_DONE(recv);
	EXPECT_DONE(second);
	EXPECT_DONE(send);
	for (size_t i = 0; i < in->len; i++)
		CHECK_EQ(in->ptr[i], 9);
	CHECK(ft_buf_check(noted, noted->len, 2));
	spinner_close(&spinner);
	unmap(&out);
}

static int map_list(const struct fi_gpupipe_block *blocks, size_t count,
		    uint64_t flags, struct ft_buf *mapped)
{
	struct fi_gpupipe_layout *layout;
	int ret;

	CHECK_OK(ops->list(blocks, count, &layout));
	ret = ops->map(layout, NULL, flags, (void **) &mapped->ptr,
		       &mapped->len);
	CHECK_OK(ops->free(layout));
	return ret;
}

TEST(layouts, separate_blocks_may_lie_anywhere)
{
	static const enum ft_mem kinds[] = {FT_DEVICE, FT_HOST, FT_DEVICE,
					    FT_POOL, FT_VMM};
	struct fi_gpupipe_block blocks[FT_COUNT(kinds)];
	struct ft_buf *parts[FT_COUNT(kinds)], mapped = {0};
	struct op *recv;

	open_with_ops(NULL);
	for (size_t i = 0; i < FT_COUNT(kinds); i++) {
		parts[i] = blank(kinds[i], 70000);
		blocks[i] = (struct fi_gpupipe_block){(ptrdiff_t) parts[i]->ptr,
						      70000};
	}
	CHECK_EQ(map_list(blocks, FT_COUNT(kinds), 0, &mapped), -FI_EFAULT);
	CHECK_OK(map_list(blocks, FT_COUNT(kinds), FI_GPUPIPE_MAP_SEPARATE,
			  &mapped));
	recv = post_trecv(bob, alice, &mapped, TAG);
	EXPECT_DONE(
		post_tsend(alice, bob, filled(FT_HOST, mapped.len, 1), TAG));
	EXPECT_DONE(recv);
	for (size_t i = 0; i < FT_COUNT(kinds); i++)
		CHECK(ft_buf_check_at(parts[i], 0, 70000, 1, i * 70000) &&
		      ft_buf_check_guards(parts[i]));
	CHECK_OK(ops->unmap(mapped.ptr));
}

/* Three allocations in the order of their addresses, the outer two VMM. */
static void between_vmm(struct ft_buf *parts[3],
			struct fi_gpupipe_block blocks[3], int device)
{
	need_simulator();
	open_with_ops(NULL);
	for (size_t i = 0; i < 3; i++) {
		ft_cuda_use(i == 1 ? device : 0);
		parts[i] = blank(i == 1 ? FT_DEVICE : FT_VMM, FT_MIB);
		blocks[i] = (struct fi_gpupipe_block){(ptrdiff_t) parts[i]->ptr,
						      1000 + i};
		CHECK(!i || blocks[i].offset > blocks[i - 1].offset);
	}
}

TEST(layouts, a_block_between_vmm_blocks_may_be_on_another_gpu)
{
	struct fi_gpupipe_block blocks[3];
	struct ft_buf *parts[3], mapped = {0};
	struct op *recv;

	between_vmm(parts, blocks, 1);
	CHECK_OK(map_list(blocks, 3, FI_GPUPIPE_MAP_SEPARATE, &mapped));
	recv = post_trecv(bob, alice, &mapped, TAG);
	EXPECT_DONE(
		post_tsend(alice, bob, filled(FT_HOST, mapped.len, 1), TAG));
	EXPECT_DONE(recv);
	for (size_t i = 0, at = 0; i < 3; at += blocks[i++].len)
		CHECK(ft_buf_check_at(parts[i], 0, blocks[i].len, 1, at) &&
		      ft_buf_check_blank(parts[i], blocks[i].len,
					 FT_MIB - blocks[i].len));
	CHECK_OK(ops->unmap(mapped.ptr));
}

TEST(layouts, a_freed_block_between_vmm_blocks_is_refused)
{
	struct fi_gpupipe_block blocks[3];
	struct ft_buf *parts[3], mapped;

	between_vmm(parts, blocks, 0);
	CHECK_EQ(map_list(blocks, 3, 0, &mapped), -FI_EFAULT);
	release(parts[1]);
	CHECK_EQ(map_list(blocks, 3, FI_GPUPIPE_MAP_SEPARATE, &mapped),
		 -FI_EFAULT);
}

TEST(layouts, vmm_memory_may_go_on_into_the_next_reservation)
{
	struct ft_buf *first = blank(FT_VMM, 8), *next = blank(FT_VMM, 8),
		      mapped;
	struct fi_gpupipe_block across = {(ptrdiff_t) next->ptr - FT_GUARD - 8,
					  16};

	need_simulator();
	open_with_ops(NULL);
	CHECK(next->ptr == first->ptr + first->allocated);
	CHECK_OK(map_list(&across, 1, 0, &mapped));
	CHECK_OK(ops->unmap(mapped.ptr));
	release(next);
	CHECK_EQ(map_list(&across, 1, 0, &mapped), -FI_EFAULT);
}

TEST(layouts, a_send_follows_the_default_stream_of_each_of_its_gpus)
{
	struct fi_gpupipe_block blocks[2];
	struct ft_buf *in = blank(FT_HOST, 1600), mapped = {0};

	need_simulator();
	open_with_ops(NULL);
	introduce(alice, bob);
	for (int i = 0; i < 2; i++) {
		ft_cuda_use(i);
		blocks[i] = (struct fi_gpupipe_block){
			(ptrdiff_t) blank(FT_DEVICE, 800)->ptr, 800};
	}
	CHECK_OK(map_list(blocks, 2,
			  FI_GPUPIPE_MAP_SEPARATE |
				  FI_GPUPIPE_MAP_AFTER_DEFAULT_STREAM,
			  &mapped));
	for (int i = 0; i < 2; i++) {
		struct op *recv = post_trecv(bob, alice, in, TAG), *send;
		struct spinner spinner;

		ft_cuda_use(i);
		spinner_open(&spinner);
		spinner_start(&spinner, NULL, false);
		FT_CU(cuMemsetD8Async(blocks[i].offset, 9, 800, NULL));
		send = post_tsend(alice, bob, &mapped, TAG);
		EXPECT_PENDING(recv);
		spinner_release(&spinner);
		EXPECT_DONE(recv);
		EXPECT_DONE(send);
		for (int at = 0; at < 800; at++)
			CHECK_EQ(in->ptr[800 * i + at], 9);
		spinner_close(&spinner);
	}
	CHECK_OK(ops->unmap(mapped.ptr));
}

TEST(layouts, bad_ones_are_refused)
{
	struct ft_buf *array = blank(FT_DEVICE, 4096), mapped;
	struct fi_gpupipe_block past[] = {
		{(ptrdiff_t) array->ptr, 8},
		{(ptrdiff_t) array->ptr + 4096, 8 * FT_MIB}};
	struct fi_gpupipe_layout *layout, *outer;
	int ret = 0;

	open_with_ops(NULL);
	CHECK_EQ(map_list(past, 2, 0, &mapped), -FI_EFAULT);
	CHECK_EQ(map_list(past, 2, FI_GPUPIPE_MAP_SEPARATE, &mapped),
		 -FI_EFAULT);
	CHECK_EQ(map_list(past, 1, 1 << 2, &mapped), -FI_EBADFLAGS);
	CHECK_EQ(ops->strided(8, &(struct fi_gpupipe_dim){SIZE_MAX, 16}, 1,
			      &layout),
		 -FI_EMSGSIZE);
	CHECK_EQ(ops->strided(8, &(struct fi_gpupipe_dim){3, PTRDIFF_MIN}, 1,
			      &layout),
		 -FI_EMSGSIZE);
	CHECK_EQ(ops->strided(8, NULL, 1, &layout), -FI_EINVAL);

	CHECK_OK(ops->strided(1, NULL, 0, &layout));
	for (int depth = 0; !ret; depth++, layout = outer) {
		ret = ops->repeat(layout, 2, depth % 2 ? 3 : 2, &outer);
		CHECK(ret == (ret ? -FI_E2BIG : 0) && (!ret || depth >= 32));
		CHECK_OK(ops->free(layout));
	}

	CHECK_OK(map_list(past, 1, 0, &mapped));
	CHECK_EQ(fi_tsend(alice->ep, mapped.ptr, 9, NULL, addr_of(alice, bob),
			  TAG, NULL),
		 -FI_EINVAL);
	CHECK_EQ(ops->unmap(mapped.ptr + 1), -FI_EINVAL);
	CHECK_OK(ops->unmap(mapped.ptr));
	CHECK_EQ(ops->unmap(mapped.ptr), -FI_EINVAL);
	CHECK_EQ(fi_trecv(bob->ep, mapped.ptr, 8, NULL, FI_ADDR_UNSPEC, TAG, 0,
			  NULL),
		 -FI_EINVAL);
	CHECK_EQ(total_messages(tally_sent(alice)), 0);
}

static size_t heap_in_use(void)
{
	struct mallinfo2 info = mallinfo2();

	return info.uordblks + info.hblkhd;
}

TEST(layouts, memory_follows_the_blocks_and_not_the_count)
{
	enum {
		COUNT = 10000000
	};
	struct fi_gpupipe_block *blocks = calloc(COUNT, sizeof(*blocks));
	struct fi_gpupipe_layout *regular, *list;
	size_t before;

	open_with_ops(NULL);
	for (size_t i = 0; i < COUNT; i++)
		blocks[i] = (struct fi_gpupipe_block){
			(ptrdiff_t) (16 * i + i % 3), 8};
	before = heap_in_use();
	CHECK_OK(ops->strided(8, &(struct fi_gpupipe_dim){COUNT, 16}, 1,
			      &regular));
	CHECK_LE(heap_in_use(), before + FT_KIB);
	CHECK_OK(ops->list(blocks, COUNT, &list));
	CHECK_LE(heap_in_use(), before + 8UL * COUNT + 8 * FT_KIB);
	CHECK_OK(ops->free(list));
	CHECK_OK(ops->free(regular));
	CHECK_LE(heap_in_use(), before + FT_KIB);
	free(blocks);
}
