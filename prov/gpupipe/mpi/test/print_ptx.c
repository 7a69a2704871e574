/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* usage: print_ptx FOLDER. Writes each kernel to a file, for ptxas to check. */

#include <stdio.h>

#include "mpi/gpu/ptx.h"

static int save(const char *folder, const char *text)
{
	static int count;
	char path[4096];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%d.ptx", folder, count++);
	file = fopen(path, "w");
	return !file || (fputs(text, file) < 0) | fclose(file);
}

int main(int argc, char **argv)
{
	char text[GPUPIPE_PTX_MAX];

	if (argc != 2)
		return 2;

	for (int i = 0; i < GPUPIPE_OPERATIONS * 6; i++) {
		struct gpupipe_reducer reducer = {i / 6, "fsu"[i % 3],
						  i % 2 ? 8 : 4};

		if (reducer.number == 'f' && reducer.operation >= GPUPIPE_AND)
			continue;
		gpupipe_ptx_reducer(&reducer, text);
		if (save(argv[1], text))
			return 1;
	}
	return save(argv[1], gpupipe_ptx_segments);
}
