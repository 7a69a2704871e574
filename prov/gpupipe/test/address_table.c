/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The address vector as a table: no traffic goes to these addresses. */

#include <arpa/inet.h>

#include "harness.h"

#define PORTS 600
#define STEPS 20000

static struct fid_av *open_table(uint64_t flags)
{
	struct fi_av_attr attr = {.type = FI_AV_TABLE, .flags = flags};
	struct fid_av *av;

	alice = open_node(NULL);
	if (alice->ft.info->addr_format != FI_SOCKADDR_IN)
		cr_skip_test("this needs a core with IPv4 addresses");
	CHECK_OK(fi_av_open(alice->ft.domain, &attr, &av, NULL));
	own(alice, &av->fid);
	return av;
}

static struct sockaddr_in loopback(uint32_t host, uint16_t port)
{
	return (struct sockaddr_in){
		AF_INET, htons(port), {htonl(INADDR_LOOPBACK + host)}};
}

static void expect_entry(struct fid_av *av, fi_addr_t index,
			 struct sockaddr_in expected)
{
	struct sockaddr_in found;
	size_t len = sizeof(found);

	CHECK_OK(fi_av_lookup(av, index, &found, &len));
	CHECK_EQ(len, sizeof(found));
	CHECK(!memcmp(&found, &expected, len));
}

TEST(address_table, random_changes_agree_with_a_model)
{
	static fi_addr_t index_of[PORTS];
	static int uses[PORTS];
	static bool taken[PORTS];
	struct fid_av *av = open_table(0);
	unsigned int seed = (unsigned int) test_seed();

	for (int step = 0; step < STEPS; step++) {
		uint16_t port = rand_r(&seed) % PORTS;
		struct sockaddr_in addr = loopback(0, port);
		fi_addr_t index;

		if (uses[port] && rand_r(&seed) % 3) {
			expect_entry(av, index_of[port], addr);
			CHECK_OK(fi_av_remove(av, &index_of[port], 1, 0));
			taken[index_of[port]] = --uses[port];
			continue;
		}
		if (!uses[port]++) {
			for (index_of[port] = 0; taken[index_of[port]];)
				index_of[port]++;
			taken[index_of[port]] = true;
		}
		/* Padding is no part of an address. */
		memset(addr.sin_zero, step, sizeof(addr.sin_zero));
		CHECK_EQ(fi_av_insert(av, &addr, 1, &index, 0, NULL), 1);
		CHECK_EQ(index, index_of[port]);
	}
}

TEST(address_table, a_bad_address_fails_alone)
{
	struct sockaddr_in addrs[] = {
		loopback(0, 1), {AF_UNIX}, {AF_INET, 1}, loopback(0, 2)};
	struct fid_av *av = open_table(0);
	fi_addr_t indexes[4];
	int errors[4];

	CHECK_EQ(fi_av_insert(av, addrs, 4, indexes, FI_SYNC_ERR, errors), 2);
	CHECK(!errors[0] && errors[1] && errors[2] && !errors[3]);
	CHECK(indexes[1] == FI_ADDR_NOTAVAIL && indexes[2] == FI_ADDR_NOTAVAIL);
	expect_entry(av, indexes[3], addrs[3]);
	CHECK_EQ(fi_av_remove(av, &indexes[1], 1, 0), -FI_EINVAL);
}

TEST(address_table, events_report_each_failure_and_then_the_count)
{
	struct sockaddr_in addrs[] = {loopback(0, 1), {AF_UNIX}};
	struct fid_av *av = open_table(FI_EVENT);
	struct fi_eq_err_entry error = {0};
	struct fi_eq_attr attr = {0};
	struct fi_eq_entry entry;
	struct fid_eq *eq;
	uint32_t event;

	CHECK_EQ(fi_av_insert(av, addrs, 2, NULL, 0, addrs), -FI_ENOEQ);
	CHECK_OK(fi_eq_open(alice->ft.fabric, &attr, &eq, NULL));
	alice->owned[0] = &eq->fid; /* it must outlive the AV */
	own(alice, &av->fid);
	CHECK_OK(av->fid.ops->bind(&av->fid, &eq->fid, 0));
	CHECK_OK(fi_av_insert(av, addrs, 2, NULL, 0, addrs));

	CHECK_EQ(fi_eq_read(eq, &event, &entry, sizeof(entry), 0), -FI_EAVAIL);
	CHECK_EQ(fi_eq_readerr(eq, &error, 0), sizeof(error));
	CHECK(error.context == addrs && error.data == 1 && error.err > 0);
	CHECK_EQ(fi_eq_read(eq, &event, &entry, sizeof(entry), 0),
		 sizeof(entry));
	CHECK(event == FI_AV_COMPLETE && entry.data == 1);
}

TEST(address_table, names_count_through_nodes_and_services)
{
	struct sockaddr_in last = loopback(1, 7002);
	struct fid_av *av = open_table(0);
	fi_addr_t indexes[6], again;
	char text[64];
	size_t len = sizeof(text);

	CHECK_EQ(fi_av_insertsym(av, "127.0.0.1", 2, "7000", 3, indexes, 0,
				 NULL),
		 6);
	for (int i = 0; i < 6; i++)
		expect_entry(av, indexes[i], loopback(i / 3, 7000 + i % 3));
	CHECK_EQ(fi_av_insertsvc(av, "127.0.0.2", "7002", &again, 0, NULL), 1);
	CHECK_EQ(again, indexes[5]);
	CHECK(!strcmp(fi_av_straddr(av, &last, text, &len),
		      "fi_sockaddr_in://127.0.0.2:7002"));
	CHECK_EQ(len, strlen(text) + 1);
}
