/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Runs the target on each file named, for compilers without libFuzzer. */

#include <stdio.h>

#include "common.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv)
{
	static uint8_t script[FT_MIB];

	if (argc < 2)
		FT_DIE("usage: %s FILE...", argv[0]);
	LLVMFuzzerInitialize(&argc, &argv);
	for (int i = 1; i < argc; i++) {
		FILE *file = fopen(argv[i], "rb");
		size_t size;

		if (!file)
			FT_DIE("%s: %m", argv[i]);
		size = fread(script, 1, sizeof(script), file);
		fclose(file);
		fprintf(stderr, "%s\n", argv[i]);
		LLVMFuzzerTestOneInput(script, size);
	}
	printf("%d inputs replayed cleanly\n", argc - 1);
	return 0;
}
