/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* usage: gpupipe_plain_test [PATTERN]. Runs each test in a process of its own.
 */

#include <fnmatch.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "criterion/criterion.h"

#define TESTS_MAX 64

static struct test {
	const char *name;
	void (*run)(void);
} tests[TESTS_MAX];
static size_t test_count;

void plain_add_test(const char *name, void (*run)(void))
{
	if (test_count == TESTS_MAX)
		errx(EXIT_FAILURE, "too many tests");
	tests[test_count++] = (struct test){name, run};
}

static int status_of(const struct test *test)
{
	int status;
	pid_t pid;

	fflush(stdout);
	pid = fork();
	if (!pid) {
		test->run();
		exit(EXIT_SUCCESS);
	}
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		err(EXIT_FAILURE, "%s", test->name);
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	size_t passed = 0, failed = 0;

	for (const struct test *test = tests; test < tests + test_count;
	     test++) {
		int status;

		if (argc > 1 && fnmatch(argv[1], test->name, 0))
			continue;
		status = status_of(test);
		passed += !status;
		failed += status && status != PLAIN_SKIPPED;
		printf("%s  %s\n",
		       !status			 ? "pass"
		       : status == PLAIN_SKIPPED ? "skip"
						 : "FAIL",
		       test->name);
	}
	printf("%zu passed, %zu failed\n", passed, failed);
	return passed && !failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
