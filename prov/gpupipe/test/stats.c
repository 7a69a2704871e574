/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The stats line and the live counters. */

#include <rdma/fi_ext_gpupipe.h>

#include "harness.h"

TEST(stats, each_endpoint_writes_one_line_as_it_closes)
{
	static const char *const keys[] = {
		"\"pid\"",
		"\"core\"",
		"\"sent\"",
		"\"received\"",
		"\"fallbacks\"",
		"\"flushes\"",
		"\"rails\"",
		"\"pinned_bytes_peak\"",
		"\"multi_recv_pins\"",
	};

	ft_setting("STATS", "stderr");
	capture_log(NULL);
	open_pair(NULL);
	TRANSFER(alice, bob, FT_HOST, FT_HOST, 1234567);
	CHECK_EQ(log_lines(""), 0);
	close_nodes();
	CHECK_EQ(log_lines(""), 2);
	CHECK_EQ(log_lines("1234567"), 2);
	EACH(key, keys)
		CHECK_EQ(log_lines(*key), 2);
}

TEST(stats, a_file_is_appended_to)
{
	char path[] = "/tmp/gpupipe-stats-XXXXXX", line[8192];
	FILE *file = fdopen(mkstemp(path), "r");
	int lines = 0;

	CHECK(file);
	ft_setting("STATS", path);
	open_pair(NULL);
	close_nodes();
	unlink(path);
	for (; fgets(line, sizeof(line), file); lines++)
		CHECK(line[0] == '{' && strstr(line, "}\n"));
	fclose(file);
	CHECK_EQ(lines, 2);
}

TEST(stats, unknown_keys_and_short_buffers)
{
	struct fi_gpupipe_ops_stats *ops;
	struct ft_buf *text = blank(FT_HOST, 10);
	uint64_t value;

	alice = open_node(NULL);
	CHECK_OK(fi_open_ops(&alice->ep->fid, FI_GPUPIPE_STATS_OPS, 0,
			     (void **) &ops, NULL));
	CHECK_OK(ops->get(alice->ep, "pid", &value));
	CHECK_EQ(value, getpid());
	CHECK_OK(ops->get(alice->ep, "pinned_bytes", &value));
	CHECK_OK(ops->get(alice->ep, "pinned_bytes_peak", &value));
	CHECK_OK(ops->get(alice->ep, "device_bytes_peak", &value));
	CHECK_EQ(ops->get(alice->ep, "sent.pigeon.bytes", &value), -FI_ENOENT);
	CHECK_EQ(ops->get(alice->ep, "sent", &value), -FI_ENOENT);

	CHECK_EQ(ops->json(alice->ep, text->ptr, text->len),
		 strlen(ft_stats_json(alice->ep)));
	CHECK_EQ(strlen(text->ptr), text->len - 1);
	CHECK(ft_buf_check_guards(text));
}
