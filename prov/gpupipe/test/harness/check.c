/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "harness.h"

static _Thread_local char case_name[256];
static pid_t test_thread;
static int real_stderr = STDERR_FILENO;
static int log_file = -1;

void check_begin(void)
{
	test_thread = gettid();
}

void describe(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(case_name, sizeof(case_name), fmt, args);
	va_end(args);
}

/* The caller frees the text. */
static char *read_log(void)
{
	struct stat file;
	char *text;

	if (fstat(log_file, &file))
		FT_DIE("no log is being captured");
	text = calloc(1, file.st_size + 1);
	if (!text || pread(log_file, text, file.st_size, 0) < 0)
		FT_DIE("cannot read the log");
	return text;
}

void check_fail(const char *file, int line, const char *fmt, ...)
{
	char why[1024];
	va_list args;

	va_start(args, fmt);
	vsnprintf(why, sizeof(why), fmt, args);
	va_end(args);
	if (log_file >= 0) {
		char *log = read_log();

		dprintf(real_stderr, "%s", log);
		free(log);
	}

	/* Criterion hears only the thread that it started. */
	if (gettid() == test_thread)
		cr_assert_fail("%s:%d: [%s] %s", file, line, case_name, why);
	dprintf(real_stderr, "rank %d: %s:%d: [%s] %s\n", ranks.rank, file,
		line, case_name, why);
	_exit(EXIT_FAILURE);
}

void capture_log(const char *level)
{
	if (level) {
		setenv("FI_LOG_LEVEL", level, 1);
		setenv("FI_LOG_PROV", "ofi_gpupipe", 1);
	} else {
		unsetenv("FI_LOG_LEVEL");
	}
	log_file = memfd_create("log", MFD_CLOEXEC);
	real_stderr = dup(STDERR_FILENO);
	CHECK(log_file >= 0 && real_stderr >= 0);
	CHECK_EQ(dup2(log_file, STDERR_FILENO), STDERR_FILENO);
}

size_t log_lines(const char *text)
{
	char *log = read_log(), *rest = log, *line;
	size_t count = 0;

	while ((line = strsep(&rest, "\n")))
		count += *line && strstr(line, text);
	free(log);
	return count;
}
