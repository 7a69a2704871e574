/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Atomics on host and device targets, against a plain model. */

#include <complex.h>
#include <rdma/fi_atomic.h>

#include "harness.h"

#define COUNT 12
#define WIDEST sizeof(long double complex)

enum family {
	UNSIGNED,
	SIGNED,
	REAL,
	COMPLEX
};
enum form {
	PLAIN,
	FETCH,
	COMPARE
};

/* clang-format off */
#define TYPES(X) \
	X(FI_INT8, int8_t, SIGNED) X(FI_UINT8, uint8_t, UNSIGNED) \
	X(FI_INT16, int16_t, SIGNED) X(FI_UINT16, uint16_t, UNSIGNED) \
	X(FI_INT32, int32_t, SIGNED) X(FI_UINT32, uint32_t, UNSIGNED) \
	X(FI_INT64, int64_t, SIGNED) X(FI_UINT64, uint64_t, UNSIGNED) \
	X(FI_FLOAT, float, REAL) X(FI_DOUBLE, double, REAL) \
	X(FI_LONG_DOUBLE, long double, REAL) \
	X(FI_FLOAT_COMPLEX, float complex, COMPLEX) \
	X(FI_DOUBLE_COMPLEX, double complex, COMPLEX) \
	X(FI_LONG_DOUBLE_COMPLEX, long double complex, COMPLEX)
/* clang-format on */

#define DESCRIBE(id, ctype, family) {id, sizeof(ctype), family},
static const struct type {
	enum fi_datatype id;
	size_t size;
	enum family family;
} types[] = {TYPES(DESCRIBE)};

/* Values are small whole numbers, which every type holds exactly. */
static void store(const struct type *type, const struct ft_buf *buf,
		  const double complex *values)
{
	for (size_t i = 0; i < COUNT; i++) {
#define STORE(name, ctype, family)                                             \
	if (type->id == (name))                                                \
		ft_buf_write(buf, i * type->size, &(ctype){values[i]},         \
			     type->size);
		TYPES(STORE)
	}
}

static double complex load(const struct type *type, const void *array, size_t i)
{
#define LOAD(name, ctype, family)                                              \
	if (type->id == (name))                                                \
		return ((const ctype *) array)[i];
	TYPES(LOAD)
	return 0;
}

static void expect_values(const struct type *type, const struct ft_buf *buf,
			  const double complex *values)
{
	long double complex array[COUNT];

	ft_buf_read(buf, 0, array, COUNT * type->size);
	for (size_t i = 0; i < COUNT; i++)
		CHECK(load(type, array, i) == values[i]);
	CHECK(ft_buf_check_guards(buf));
}

static double complex model(enum fi_op op, double complex target,
			    double complex operand, double complex compare)
{
	long t = creal(target), o = creal(operand), c = creal(compare);
	const double complex results[] = {
		[FI_MIN] = MIN(t, o),
		[FI_MAX] = MAX(t, o),
		[FI_SUM] = target + operand,
		[FI_PROD] = target * operand,
		[FI_LOR] = target || operand,
		[FI_LAND] = target && operand,
		[FI_BOR] = t | o,
		[FI_BAND] = t & o,
		[FI_LXOR] = !target != !operand,
		[FI_BXOR] = t ^ o,
		[FI_ATOMIC_READ] = target,
		[FI_ATOMIC_WRITE] = operand,
		[FI_CSWAP] = compare == target ? operand : target,
		[FI_CSWAP_NE] = compare != target ? operand : target,
		[FI_CSWAP_LE] = c <= t ? o : t,
		[FI_CSWAP_LT] = c < t ? o : t,
		[FI_CSWAP_GE] = c >= t ? o : t,
		[FI_CSWAP_GT] = c > t ? o : t,
		[FI_MSWAP] = (o & c) | (t & ~c),
	};

	return results[op];
}

static bool has_meaning(const struct type *type, enum form form, enum fi_op op)
{
	bool bitwise = op == FI_BOR || op == FI_BAND || op == FI_BXOR ||
		       op == FI_MSWAP;
	bool ranks_values =
		op <= FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT);

	if ((form == COMPARE) != (op >= FI_CSWAP) ||
	    (form == PLAIN && op == FI_ATOMIC_READ))
		return false;
	return !(bitwise && type->family >= REAL) &&
	       !(ranks_values && type->family == COMPLEX);
}

static bool is_offered(const struct type *type, enum form form, enum fi_op op)
{
	size_t count = 0;

	if (form == PLAIN)
		fi_atomicvalid(alice->ep, type->id, op, &count);
	else if (form == FETCH)
		fi_fetch_atomicvalid(alice->ep, type->id, op, &count);
	else
		fi_compare_atomicvalid(alice->ep, type->id, op, &count);
	return count >= COUNT;
}

struct bench {
	struct window window;
	struct ft_buf *operand, *compare, *result;
	uint64_t random;
};

static ssize_t post_atomic(const struct bench *bench, enum fi_datatype type,
			   enum form form, enum fi_op op, struct op *context)
{
	const struct window *at = &bench->window;
	fi_addr_t to = addr_of(alice, bob);
	struct fi_ioc operand = {bench->operand->ptr, COUNT};
	struct fi_rma_ioc remote = {at->addr, COUNT, at->key};
	struct fi_msg_atomic msg = {&operand, NULL, 1,	to,	&remote,
				    1,	      type, op, context};

	if (form == PLAIN)
		return fi_atomicmsg(alice->ep, &msg, FI_DELIVERY_COMPLETE);
	if (form == FETCH)
		return fi_fetch_atomic(alice->ep, operand.addr, COUNT, NULL,
				       bench->result->ptr, NULL, to, at->addr,
				       at->key, type, op, context);
	return fi_compare_atomic(alice->ep, operand.addr, COUNT, NULL,
				 bench->compare->ptr, NULL, bench->result->ptr,
				 NULL, to, at->addr, at->key, type, op,
				 context);
}

static void randomise(struct bench *bench, const struct type *type,
		      const struct ft_buf *buf, double complex *values)
{
	struct ft_buf *image = blank(FT_HOST, COUNT * type->size);

	for (size_t i = 0; i < COUNT; i++) {
		uint64_t bits = ft_random(&bench->random);

		values[i] = (int) (bits % 4) - (type->family != UNSIGNED);
		if (type->family == COMPLEX)
			values[i] += (bits >> 8 & 1) * I;
	}
	store(type, image, values);
	ft_buf_write(buf, 0, image->ptr, image->len);
	release(image);
}

static void try_one(struct bench *bench, const struct type *type,
		    enum form form, enum fi_op op)
{
	double complex target[COUNT], operand[COUNT], compare[COUNT];
	struct op *context = new_op();

	describe("datatype %d, form %d, op %d", type->id, form, op);
	if (!has_meaning(type, form, op)) {
		CHECK(!is_offered(type, form, op));
		CHECK(post_atomic(bench, type->id, form, op, context) < 0);
		return;
	}
	CHECK(is_offered(type, form, op));
	randomise(bench, type, bench->window.buf, target);
	randomise(bench, type, bench->operand, operand);
	randomise(bench, type, bench->compare, compare);
	POST(post_atomic(bench, type->id, form, op, context));
	EXPECT_DONE(context);
	CHECK_EQ(context->done.flags, FI_ATOMIC | (form ? FI_READ : FI_WRITE));

	if (form != PLAIN)
		expect_values(type, bench->result, target);
	for (size_t i = 0; i < COUNT; i++)
		target[i] = model(op, target[i], operand[i], compare[i]);
	expect_values(type, bench->window.buf, target);
}

static void every_atomic(enum ft_mem local, enum ft_mem target)
{
	struct bench bench = {.random = test_seed()};

	open_rma_pair(0);
	bench.window =
		open_window(blank(target, COUNT * WIDEST), REMOTE_ACCESS);
	bench.operand = blank(local, COUNT * WIDEST);
	bench.compare = blank(local, COUNT * WIDEST);
	bench.result = blank(local, COUNT * WIDEST);
	EACH(type, types)
		for (int form = PLAIN; form <= COMPARE; form++)
			for (int op = FI_MIN; op <= FI_MSWAP; op++)
				try_one(&bench, type, form, op);
	CHECK_GE(total_messages(tally_received(bob)), 300);
}

TEST(atomic, every_operation_and_datatype_on_the_host)
{
	every_atomic(FT_HOST, FT_HOST);
}

TEST(atomic, every_operation_and_datatype_on_the_device)
{
	every_atomic(FT_DEVICE, FT_DEVICE);
}

/* Each initiator draws tickets from one counter, many at a time. */
static void draw_tickets(enum ft_mem kind)
{
	enum {
		NODES = 3,
		EACH_DRAWS = 100,
		DRAWS = NODES * EACH_DRAWS
	};
	static const uint64_t one = 1, zero;
	struct window window = open_window(blank(kind, 8), REMOTE_ACCESS);
	struct node *nodes[NODES] = {
		alice, bob, open_node(&(struct ft_opts){.caps = RMA_CAPS})};
	uint64_t tickets[DRAWS], total;
	bool drawn[DRAWS] = {0};
	struct op *ops[DRAWS];

	ft_buf_write(window.buf, 0, &zero, 8);
	for (int i = 0; i < DRAWS; i++) {
		struct node *node = nodes[i % NODES];

		ops[i] = new_op();
		POST(fi_fetch_atomic(node->ep, &one, 1, NULL, &tickets[i], NULL,
				     addr_of(node, bob), window.addr,
				     window.key, FI_UINT64, FI_SUM, ops[i]));
	}
	for (int i = 0; i < DRAWS; i++) {
		EXPECT_DONE(ops[i]);
		CHECK(tickets[i] < DRAWS && !drawn[tickets[i]]);
		CHECK(i < NODES || tickets[i] > tickets[i - NODES]);
		drawn[tickets[i]] = true;
	}
	ft_buf_read(window.buf, 0, &total, 8);
	CHECK_EQ(total, DRAWS);
}

TEST(atomic, no_update_is_lost_or_reordered)
{
	open_rma_pair(0);
	EACH(kind, host_and_device)
		draw_tickets(*kind);
}

/* Ranges that are equal, apart or partly overlapping must all keep their order.
 */
TEST(atomic, a_burst_on_the_device_shares_copies_and_keeps_its_order)
{
	enum {
		WORDS = 256,
		BURST = 120,
		LEN = 4
	};
	static uint32_t model[WORDS], values[BURST][LEN], old[BURST][LEN];
	uint64_t random = test_seed(), copies;
	struct op *ops[BURST];
	size_t starts[BURST];
	struct window window;

	/* A thread could serve each one before the next is posted. */
	no_progress_thread();
	open_rma_pair(0);
	introduce(alice, bob);
	window = open_window(blank(FT_DEVICE, sizeof(model)), REMOTE_ACCESS);
	ft_buf_write(window.buf, 0, model, sizeof(model));
	copies = simulator() ? simulator()->calls("cuMemcpyHtoDAsync") : 0;
	for (int i = 0; i < BURST; i++) {
		starts[i] = i % 4 ? 0 : ft_random(&random) % 16;
		ft_pattern_fill(values[i], sizeof(values[i]), i, 0);
		ops[i] = new_op();
		POST(fi_fetch_atomic(alice->ep, values[i], LEN, NULL, old[i],
				     NULL, addr_of(alice, bob),
				     window.addr + 4 * starts[i], window.key,
				     FI_UINT32,
				     i % 3 ? FI_SUM : FI_ATOMIC_WRITE, ops[i]));
	}
	for (int i = 0; i < BURST; i++) {
		EXPECT_DONE(ops[i]);
		for (uint32_t n = 0, *at = model + starts[i]; n < LEN; n++) {
			CHECK_EQ(old[i][n], at[n]);
			at[n] = values[i][n] + (i % 3 ? at[n] : 0);
		}
	}
	if (simulator())
		CHECK_LE(simulator()->calls("cuMemcpyHtoDAsync") - copies,
			 BURST * 3 / 4);
	ft_buf_read(window.buf, 0, old, sizeof(model));
	CHECK(!memcmp(old, model, sizeof(model)));
}

static struct op *add_to_each(const struct fi_rma_ioc *ranges, size_t count,
			      uint32_t *old)
{
	static uint32_t ones[] = {1, 1, 1, 1};
	struct fi_ioc operand = {ones, count}, result = {old, count};
	struct fi_msg_atomic msg = {.msg_iov = &operand,
				    .iov_count = 1,
				    .addr = addr_of(alice, bob),
				    .rma_iov = ranges,
				    .rma_iov_count = count,
				    .datatype = FI_UINT32,
				    .op = FI_SUM,
				    .context = new_op()};

	POST(fi_fetch_atomicmsg(alice->ep, &msg, &result, NULL, 1, 0));
	return msg.context;
}

/* The counters are in device and host memory, and some are named twice. */
TEST(atomic, each_range_of_an_operation_is_atomic_and_in_order)
{
	enum {
		BURST = 60,
		RANGES = 4
	};
	uint32_t model[2][2] = {0}, old[BURST][RANGES],
		 due[BURST][RANGES] = {0};
	uint64_t random = test_seed();
	struct window windows[2];
	struct op *ops[BURST];

	open_rma_pair(0);
	for (int i = 0; i < 2; i++) {
		windows[i] = open_window(blank(host_and_device[i], 8),
					 REMOTE_ACCESS);
		ft_buf_write(windows[i].buf, 0, model[i], 8);
	}
	memset(old, 0, sizeof(old));
	for (int i = 0; i < BURST; i++) {
		struct fi_rma_ioc ranges[RANGES];
		size_t count = 1 + i % RANGES;

		for (size_t n = 0; n < count; n++) {
			uint64_t bits = ft_random(&random);
			size_t side = bits % 2, word = bits / 2 % 2;

			ranges[n] = (struct fi_rma_ioc){windows[side].addr +
								4 * word,
							1, windows[side].key};
			due[i][n] = model[side][word]++;
		}
		ops[i] = add_to_each(ranges, count, old[i]);
	}
	EACH(op, ops)
		EXPECT_DONE(*op);
	CHECK(!memcmp(old, due, sizeof(old)));
	for (int i = 0; i < 2; i++) {
		ft_buf_read(windows[i].buf, 0, old, 8);
		CHECK(!memcmp(old, model[i], 8));
	}
}

TEST(atomic, evenly_spaced_ranges_of_an_allocation_share_a_copy)
{
	const struct simgpu_control *sim = need_simulator();
	uint32_t words[6] = {10, 11, 12, 13, 14, 15}, old[4];
	struct fi_rma_ioc ranges[4];
	struct window windows[2];

	open_rma_pair(0);
	for (int i = 0; i < 2; i++) {
		windows[i] = open_window(blank(FT_DEVICE, sizeof(words)),
					 REMOTE_ACCESS);
		ft_buf_write(windows[i].buf, 0, words, sizeof(words));
	}
	for (size_t n = 0; n < 4; n++)
		ranges[n] = (struct fi_rma_ioc){windows[n > 0].addr +
							(n ? 8 * (n - 1) : 0),
						1, windows[n > 0].key};
	EXPECT_DONE(add_to_each(ranges, 4, old));
	CHECK_EQ(sim->calls("cuMemcpy2DAsync"), 2);
	CHECK(!memcmp(old, (uint32_t[]){10, 10, 12, 14}, sizeof(old)));
	ft_buf_read(windows[0].buf, 0, words, sizeof(words));
	CHECK(!memcmp(words, (uint32_t[]){11, 11, 12, 13, 14, 15}, 24));
	ft_buf_read(windows[1].buf, 0, words, sizeof(words));
	CHECK(!memcmp(words, (uint32_t[]){11, 11, 13, 13, 15, 15}, 24));
}

TEST(atomic, injects_vectors_and_the_largest_count)
{
	open_rma_pair(0);
	EACH(pair, pairings) {
		size_t most, half;
		fi_addr_t to = addr_of(alice, bob);
		struct ft_buf *out, *old;
		struct op *op = new_op();
		struct fi_ioc pieces[2], result;
		struct window at;

		CHECK_OK(fi_fetch_atomicvalid(alice->ep, FI_UINT8,
					      FI_ATOMIC_WRITE, &most));
		half = most / 2;
		at = open_window(blank(pair->to, most), REMOTE_ACCESS);
		out = filled(pair->from, most + 1, 1);
		old = blank(pair->from, most);
		POST(fi_inject_atomic(alice->ep, out->ptr, SMALL, to, at.addr,
				      at.key, FI_UINT8, FI_ATOMIC_WRITE));
		ft_buf_fill(out, 2);

		pieces[0] = (struct fi_ioc){out->ptr, half};
		pieces[1] = (struct fi_ioc){out->ptr + half, most - half};
		result = (struct fi_ioc){old->ptr, most};
		POST(fi_fetch_atomicv(alice->ep, pieces, NULL, 2, &result, NULL,
				      1, to, at.addr, at.key, FI_UINT8,
				      FI_ATOMIC_WRITE, op));
		EXPECT_DONE(op);
		CHECK(ft_buf_check(old, SMALL, 1));
		CHECK(ft_buf_check(at.buf, most, 2));
		CHECK_EQ(fi_atomic(alice->ep, out->ptr, most + 1, NULL, to,
				   at.addr, at.key, FI_UINT8, FI_SUM, NULL),
			 -FI_EMSGSIZE);
	}
}
