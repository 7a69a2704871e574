/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* See fi_gpupipe_check(1). */

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "config.h"
#include "findings.h"
#include "util/parse.h"

#define EXIT_USAGE 2

static const char usage[] =
	"usage: fi_gpupipe_check [OPTION...]\n"
	"Describes this machine, tries checked transfers, and says what to "
	"change.\n"
	"  --core NAME     the provider below (default: from FI_PROVIDER, or "
	"the best)\n"
	"  --domain NAME   its domain (default: lo if it has one, or the "
	"first)\n"
	"  --size SIZE     try this size, such as 256K; may be repeated\n"
	"  --require-gpu   fail if there is no GPU\n"
	"  --timeout TIME  for each stage (default: 120 s)\n"
	"  --json          print the report as JSON\n"
	"  --version\n";

static const size_t default_sizes[] = {8, 4 * FT_KIB, 64 * FT_KIB, FT_MIB,
				       16 * FT_MIB};

static void add_size(struct request *request, char *text)
{
	if (request->size_count == SIZES_MAX)
		errx(EXIT_USAGE, "--size can be given %d times at most",
		     SIZES_MAX);
	if (!gpupipe_parse_size(gpupipe_parse_trim(text),
				&request->sizes[request->size_count++]))
		errx(EXIT_USAGE, "--size takes a size such as 256K, not \"%s\"",
		     text);
}

/* Returns whether JSON is wanted. */
static bool parse_options(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{"core", required_argument, NULL, 'c'},
		{"domain", required_argument, NULL, 'd'},
		{"size", required_argument, NULL, 's'},
		{"require-gpu", no_argument, NULL, 'g'},
		{"timeout", required_argument, NULL, 't'},
		{"json", no_argument, NULL, 'j'},
		{"version", no_argument, NULL, 'v'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	bool json = false;
	int option;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		switch (option) {
		case 'c':
			request->core = optarg;
			break;
		case 'd':
			request->domain = optarg;
			break;
		case 's':
			add_size(request, optarg);
			break;
		case 'g':
			request->require_gpu = true;
			break;
		case 't':
			if (!gpupipe_parse_seconds(gpupipe_parse_trim(optarg),
						   &request->timeout) ||
			    request->timeout <= 0)
				errx(EXIT_USAGE,
				     "--timeout takes a time such as 30s, not "
				     "\"%s\"",
				     optarg);
			break;
		case 'j':
			json = true;
			break;
		case 'v':
			puts("fi_gpupipe_check " PACKAGE_VERSION);
			exit(0);
		case 'h':
			fputs(usage, stdout);
			exit(0);
		default:
			errx(EXIT_USAGE, "try --help");
		}
	}
	if (optind < argc)
		errx(EXIT_USAGE, "unexpected \"%s\"; try --help", argv[optind]);
	return json;
}

/* "ofi_gpupipe;verbs" gives "verbs". A list or an exclusion names no core. */
static const char *core_in(const char *provider)
{
	static char core[WORD_MAX];
	char copy[WORD_MAX], *rest = copy, *token;

	if (!provider || strchr(provider, ',') || *provider == '^')
		return NULL;
	SET_TEXT(copy, "%s", provider);
	while ((token = strsep(&rest, ";"))) {
		size_t used = strlen(core);

		if (!gpupipe_parse_is(token, "|" GPUPIPE_NAME))
			snprintf(core + used, sizeof(core) - used, "%s%s",
				 used ? ";" : "", token);
	}
	return *core ? core : NULL;
}

static void complete_request(struct request *request)
{
	char timeout[32];

	request->core = core_in(request->core ?: getenv("FI_PROVIDER"));
	if (!request->size_count) {
		memcpy(request->sizes, default_sizes, sizeof(default_sizes));
		request->size_count = FT_COUNT(default_sizes);
	}
	SET_TEXT(timeout, "%g", request->timeout);
	setenv("FT_TIMEOUT", timeout, 1);
}

/* Cores are listed best first. Loopback keeps the trial off the wire. */
static const struct nic *choose_nic(const struct findings *findings)
{
	const struct request *request = &findings->request;
	const struct nic *chosen = NULL;

	for (size_t i = 0; i < findings->survey.nic_count; i++) {
		const struct nic *nic = &findings->survey.nics[i];

		if ((request->core && strcmp(nic->core, request->core)) ||
		    (request->domain && strcmp(nic->domain, request->domain)))
			continue;
		if (!chosen || (!strcmp(nic->core, chosen->core) &&
				!strcmp(nic->domain, "lo")))
			chosen = nic;
	}
	return chosen;
}

static void note_setting_problem(void *findings, bool fatal,
				 const char *message)
{
	advise(findings, "%s%s", message, fatal ? "." : "");
	warnx("%s", message);
}

int main(int argc, char **argv)
{
	struct findings *findings =
		mmap(NULL, sizeof(*findings), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	bool json, settings_valid;

	if (findings == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	findings->request.timeout = 120;
	json = parse_options(argc, argv, &findings->request);
	if (findings->request.core && strpbrk(findings->request.core, ",^"))
		errx(EXIT_USAGE, "--core takes one provider's name");
	complete_request(&findings->request);

	settings_valid = !gpupipe_settings_parse(
		&findings->settings, note_setting_problem, findings);
	survey_machine(findings);
	findings->nic = choose_nic(findings);
	if (settings_valid && findings->nic && !*findings->survey.failure) {
		for (enum scope scope = 0; scope < SCOPES; scope++)
			try_transfers(findings, scope);
	}
	draw_conclusions(findings);

	if (json)
		print_json(findings);
	else
		print_text(findings);
	if (fflush(stdout))
		err(EXIT_FAILURE, "cannot write the report");
	return findings->passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
