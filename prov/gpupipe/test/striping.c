/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Large messages over several sockets, and what happens when one is cut. */

#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "group.h"
#include "harness.h"

#define LEN (6 * FT_MIB + 5)
#define TAG 1
#define RUN 6
#define FD_LIMIT 256

static const enum ft_mem kinds[] = {FT_HOST, FT_DEVICE};

static bool inherited[FD_LIMIT];

static void use_threads(const char *count)
{
	for (int fd = 0; fd < FD_LIMIT; fd++)
		inherited[fd] = fcntl(fd, F_GETFD) >= 0;
	if (!strstr(ft_provider(), "tcp"))
		cr_skip_test("this needs tcp");
	allow_same_node();
	ft_setting("SAME_NODE", "off");
	ft_setting("IO_THREADS", count);
}

static uint64_t striped(struct node *node)
{
	return ft_stat(node->ep, "striped_bytes");
}

/* Until the receiver has connected, chunks take the core. */
static void connect_sockets(struct node *from, struct node *to)
{
	for (double deadline = 0;;) {
		uint64_t before = striped(to);

		TRANSFER(from, to, FT_HOST, FT_HOST, LEN, PATH_DIRECT);
		if (striped(to) - before == LEN)
			return;
		keep_waiting(&deadline, "the sockets", __FILE__, __LINE__);
	}
}

static void open_striped_pair(void)
{
	use_threads("3");
	open_pair(NULL);
	connect_sockets(alice, bob);
}

TEST(striping, every_kind_of_buffer_takes_the_sockets)
{
	static const size_t lens[] = {256 * FT_KIB, FT_MIB + 1, LEN};

	open_striped_pair();
	EACH(from, kinds)
		EACH(to, kinds)
			EACH(len, lens) {
				uint64_t before = striped(bob);

				TRANSFER(alice, bob, *from, *to, *len,
					 network_path(*from, *to));
				CHECK_EQ(striped(bob) - before, *len);
			}
	CHECK_EQ(ft_stat(bob->ep, "io_threads"), 3);
	CHECK_EQ(ft_stat(bob->ep, "rail_failovers"), 0);
	CHECK_EQ(fallbacks(alice) + fallbacks(bob), 0);
}

TEST(striping, shorter_host_messages_take_the_sockets_behind_another)
{
	const size_t len = 128 * FT_KIB;
	struct ft_buf *in[RUN];
	struct op *ops[2 * RUN];
	uint64_t before;

	no_progress_thread();
	open_striped_pair();
	before = striped(bob);
	TRANSFER(alice, bob, FT_HOST, FT_HOST, len, PATH_DIRECT);
	CHECK_EQ(striped(bob), before);

	bob->paused = true;
	for (int i = 0; i < RUN; i++) {
		in[i] = blank(FT_HOST, len);
		ops[i] = post_trecv(bob, alice, in[i], TAG);
		ops[RUN + i] =
			post_tsend(alice, bob, filled(FT_HOST, len, i), TAG);
	}
	bob->paused = false;
	EACH(op, ops)
		EXPECT_DONE(*op);
	for (int i = 0; i < RUN; i++)
		CHECK(ft_buf_check(in[i], len, i));
	CHECK_EQ(striped(bob) - before, (RUN - 1) * len);
}

TEST(striping, stripes_share_a_copy_and_its_failure)
{
	const struct simgpu_control *sim = need_simulator();
	struct ft_buf *in = blank(FT_HOST, FT_MIB),
		      *out = filled(FT_DEVICE, FT_MIB, 2);
	struct op *send, *recv;
	uint64_t before;

	use_threads("7");
	open_pair(NULL);
	connect_sockets(alice, bob);
	before = sim->calls("cuMemcpyDtoHAsync");
	recv = post_trecv(bob, alice, in, TAG);
	send = post_tsend(alice, bob, out, TAG);
	EXPECT_DONE(send);
	EXPECT_DONE(recv);
	CHECK_EQ(sim->calls("cuMemcpyDtoHAsync") - before, 1);
	CHECK(ft_buf_check(in, FT_MIB, 2));

	/* Each stripe is copied again, or staging's old bytes would arrive. */
	out = filled(FT_DEVICE, FT_MIB, 3);
	sim->fail("cuMemcpyDtoHAsync", 1, CUDA_ERROR_UNKNOWN, 1);
	send = post_tsend(alice, bob, out, TAG);
	AWAIT(!ft_stat(alice->ep, "staging_bytes"));
	recv = post_trecv(bob, alice, in, TAG);
	EXPECT_DONE(send);
	EXPECT_DONE(recv);
	CHECK(ft_buf_check(in, FT_MIB, 3));
	CHECK_EQ(sim->stop_failing(), 1);
}

TEST(striping, a_short_buffer_gets_the_start_of_the_message)
{
	static const size_t lens[] = {1, 300 * FT_KIB + 3, FT_MIB - 1};
	struct ft_buf *out;

	open_striped_pair();
	out = filled(FT_DEVICE, LEN, 1);
	EACH(len, lens) {
		struct ft_buf *in = blank(FT_DEVICE, *len);
		struct op *recv = post_trecv(bob, alice, in, TAG);

		EXPECT_DONE(post_tsend(alice, bob, out, TAG));
		CHECK_EQ(EXPECT_END(recv, FI_ETRUNC)->done.olen, LEN - *len);
		CHECK(ft_buf_check(in, *len, 1));
	}
}

TEST(striping, peers_use_the_threads_that_both_have)
{
	struct node *single;

	use_threads("0");
	single = open_node(NULL);
	use_threads("8");
	alice = open_node(NULL);
	use_threads("3");
	bob = open_node(NULL);
	connect_sockets(alice, bob);
	connect_sockets(bob, alice);
	TRANSFER(alice, single, FT_DEVICE, FT_DEVICE, LEN, PATH_PIPELINE);
	TRANSFER(single, alice, FT_DEVICE, FT_DEVICE, LEN, PATH_PIPELINE);
	CHECK_EQ(striped(single), 0);
}

/* Returns how many of the bytes that the first member moves take no socket. */
static uint64_t unstriped_in_allgather(const struct member *members, size_t len)
{
	uint64_t before = striped(members->node);
	struct ft_buf *in[GROUP_MAX];
	struct op *ops[GROUP_MAX];

	for (int r = 0; r < GROUP_MAX; r++) {
		in[r] = blank(FT_HOST, GROUP_MAX * len);
		ops[r] = post_collective(
			&members[r],
			&(struct fi_gpupipe_coll_args){
				FI_GPUPIPE_ALLGATHER,
				{filled(FT_HOST, len, r)->ptr, len},
				{in[r]->ptr, len}},
			0);
	}
	EACH(op, ops)
		EXPECT_DONE(*op);
	EACH(buf, in)
		for (int r = 0; r < GROUP_MAX; r++)
			CHECK(ft_buf_check_at(*buf, r * len, len, r, 0));
	free_buffers();
	return 2 * len * (GROUP_MAX - 1) - (striped(members->node) - before);
}

TEST(striping, the_caller_helps_when_all_lanes_are_behind)
{
	struct member members[GROUP_MAX];
	double deadline = 0;

	no_progress_thread();
	use_threads("3");
	ft_setting("IPC", "off");
	open_group(members, GROUP_MAX, NULL);
	while (unstriped_in_allgather(members, 256 * FT_KIB))
		keep_waiting(&deadline, "the sockets", __FILE__, __LINE__);
	while (!unstriped_in_allgather(members, 6 * FT_MIB))
		keep_waiting(&deadline, "a backlog", __FILE__, __LINE__);
	EACH(member, members)
		leave_group(member);
}

TEST(striping, a_rank_with_one_core_gets_no_threads)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK_OK(sched_setaffinity(0, sizeof(one), &one));
	use_threads("auto");
	open_pair(NULL);
	TRANSFER(alice, bob, FT_DEVICE, FT_DEVICE, LEN, PATH_PIPELINE);
	CHECK_EQ(ft_stat(alice->ep, "io_threads"), 0);
	CHECK_EQ(ft_stat(bob->ep, "io_threads"), 0);
}

static bool is_node(const struct sockaddr_in *name)
{
	size_t len = offsetof(struct sockaddr_in, sin_zero);

	return !memcmp(name, &alice->name, len) ||
	       !memcmp(name, &bob->name, len);
}

/* Gives the local end of an IPv4 socket that is ours, but not the core's. */
static bool is_rail_socket(int fd, bool listening, struct sockaddr_in *near)
{
	struct sockaddr_in far = {0};
	socklen_t len = sizeof(far), int_len = sizeof(int);
	int listens;

	if (inherited[fd] || getsockname(fd, (struct sockaddr *) near, &len) ||
	    near->sin_family != AF_INET || is_node(near) ||
	    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &int_len))
		return false;
	if (listening)
		return listens;
	return !getpeername(fd, (struct sockaddr *) &far, &len) &&
	       !is_node(&far);
}

/* Cuts the sockets whose number, among those of the rails, is in the mask. */
static void cut(uint64_t mask)
{
	struct sockaddr_in near = {0};

	for (int fd = 0; fd < FD_LIMIT; fd++) {
		if (!is_rail_socket(fd, false, &near))
			continue;
		if (mask & 1)
			shutdown(fd, SHUT_RDWR);
		mask >>= 1;
	}
}

struct in_flight {
	struct ft_buf *in;
	struct op *send, *recv;
};

/* Returns once the first so many bytes have been reported. */
static struct in_flight start_message(enum ft_mem from, enum ft_mem to,
				      size_t len, size_t part)
{
	struct in_flight message = {blank(to, len)};
	uint64_t before = striped(bob);

	message.recv = post_trecv(bob, alice, message.in, TAG);
	message.send = post_tsend(alice, bob, filled(from, len, 2), TAG);
	AWAIT(striped(bob) - before >= part || message.recv->count);
	return message;
}

static void expect_arrival(struct in_flight message)
{
	EXPECT_DONE(message.recv);
	EXPECT_DONE(message.send);
	CHECK(ft_buf_check(message.in, message.in->len, 2));
	CHECK_EQ(ft_stat(alice->ep, "peer_failures"), 0);
	CHECK_EQ(ft_stat(bob->ep, "peer_failures"), 0);
}

TEST(striping, sockets_that_are_cut_in_mid_transfer_lose_nothing)
{
	unsigned int seed = (unsigned int) test_seed();
	size_t len = 16 * FT_MIB + 1;

	use_threads("3");
	EACH(from, kinds)
		EACH(to, kinds) {
			struct in_flight message;

			no_progress_thread();
			open_pair(NULL);
			connect_sockets(alice, bob);
			message = start_message(*from, *to, len,
						1 + (size_t) rand_r(&seed) %
								(len / 4));
			cut(1 + (uint64_t) rand_r(&seed) % 63);
			expect_arrival(message);
			cut(UINT64_MAX);
			expect_arrival(start_message(*from, *to, len, 0));
			connect_sockets(alice, bob);
			close_nodes();
			free_buffers();
		}
}

TEST(striping, chunks_that_were_granted_on_a_cut_socket_are_granted_again)
{
	struct in_flight message;

	no_progress_thread();
	open_striped_pair();
	message.in = blank(FT_DEVICE, LEN);
	message.send = post_tsend(alice, bob, filled(FT_DEVICE, LEN, 2), TAG);
	await_unexpected(bob, TAG);
	alice->paused = true;
	message.recv = post_trecv(bob, alice, message.in, TAG);
	settle();
	cut(UINT64_MAX);
	alice->paused = false;
	expect_arrival(message);
	CHECK_GE(ft_stat(bob->ep, "rail_failovers"), 1);
}

TEST(striping, a_sender_that_closes_fails_the_receive)
{
	struct in_flight message;

	no_progress_thread();
	open_striped_pair();
	message = start_message(FT_DEVICE, FT_HOST, 64 * FT_MIB, 1);
	close_node(alice);
	EXPECT_END(message.recv, FI_ECONNRESET);
}

TEST(striping, a_connection_without_the_secret_is_closed)
{
	static const uint64_t hello[4] = {1, 1, 1, 1};
	struct sockaddr_in near = {0};
	int tried = 0;
	char byte;

	open_striped_pair();
	for (int fd = 0; fd < FD_LIMIT; fd++) {
		int stranger;

		if (!is_rail_socket(fd, true, &near))
			continue;
		stranger = socket(AF_INET, SOCK_STREAM, 0);
		CHECK_OK(connect(stranger, (struct sockaddr *) &near,
				 sizeof(near)));
		CHECK_EQ(write(stranger, hello, sizeof(hello)), sizeof(hello));
		CHECK(read(stranger, &byte, 1) <= 0);
		close(stranger);
		tried++;
	}
	CHECK_EQ(tried, 6);
	connect_sockets(alice, bob);
	CHECK_EQ(ft_stat(bob->ep, "rail_failovers"), 0);
}

static void shell(const char *command)
{
	/* NOLINTNEXTLINE(cert-env33-c): the commands are fixed. */
	CHECK_OK(system(command));
}

static void open_over_two_nics(void)
{
	use_threads("0");
	if (unshare(CLONE_NEWNET))
		cr_skip_test("this needs a network namespace");
	shell("ip link add one type veth peer name two && "
	      "ip link set lo up && "
	      "ip link set one addrgenmode none up && "
	      "ip link set two addrgenmode none up && "
	      "ip address add 10.0.1.1/24 dev one && "
	      "ip address add 10.0.2.1/24 dev two && "
	      "until ip link show one | grep -q 'state UP' && "
	      "ip link show two | grep -q 'state UP'; do sleep 0.05; done");
	unsetenv("FI_TCP_IFACE");
	setenv("FT_DOMAIN", "one", 1);
	ft_setting("RAILS", "one,two");
	no_progress_thread();
	open_pair(NULL);
	connect_sockets(alice, bob);
	AWAIT((TRANSFER(alice, bob, FT_HOST, FT_HOST, LEN),
	       ft_stat(bob->ep, "rails.1.bytes")));
}

TEST(striping, two_nics_share_a_message)
{
	uint64_t one, two;

	open_over_two_nics();
	one = ft_stat(bob->ep, "rails.0.bytes");
	two = ft_stat(bob->ep, "rails.1.bytes");
	TRANSFER(alice, bob, FT_DEVICE, FT_DEVICE, LEN, PATH_PIPELINE);
	CHECK_GE(ft_stat(bob->ep, "rails.0.bytes") - one, LEN / 16);
	CHECK_GE(ft_stat(bob->ep, "rails.1.bytes") - two, LEN / 16);
}

/* As with a pulled cable, no reset tells of it. */
TEST(striping, a_nic_that_falls_silent_in_mid_transfer_loses_nothing)
{
	struct in_flight message;

	need_slow();
	open_over_two_nics();
	message = start_message(FT_DEVICE, FT_DEVICE, 64 * FT_MIB, FT_MIB);
	shell("ip address delete 10.0.2.1/24 dev two");
	expect_arrival(message);
	CHECK_GE(ft_stat(bob->ep, "rail_failovers"), 1);
}
