/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "core.h"

#define PREFIX "FI_STRICT_"

void strict_setting(const char *name, const char *value)
{
	char variable[64];

	snprintf(variable, sizeof(variable), PREFIX "%s", name);
	CHECK_OK(value ? setenv(variable, value, 1) : unsetenv(variable));
}

static void forget_settings(void)
{
	for (char **entry = environ; *entry;) {
		char name[64];

		if (sscanf(*entry, PREFIX "%63[^=]", name) == 1) {
			strict_setting(name, NULL);
			entry = environ;
		} else {
			entry++;
		}
	}
}

void use_strict(const char *profile)
{
	if (!strstr(ft_env("FI_PROVIDER_PATH", ""), "strict"))
		cr_skip_test("the strict core is not in FI_PROVIDER_PATH");

	forget_settings();
	strict_setting("PROFILE", profile);
	strict_setting("SEED", ft_env("FT_SEED", NULL));
	setenv("FT_PROVIDER", "ofi_gpupipe;strict", 1);
	unsetenv("FT_DOMAIN");
	if (strcmp(profile, "gpudirect") == 0)
		setenv("FT_GPUDIRECT", "1", 1);
	else
		unsetenv("FT_GPUDIRECT");
}

void be_hostile(void)
{
	strict_setting("REORDER", "8");
	strict_setting("AGAIN", "20");
}

const struct strict_control *strict(void)
{
	const struct strict_control *control = strict_open();

	CHECK(control);
	return control;
}
