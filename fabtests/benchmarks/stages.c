/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A profiler for machines without Nsight Systems. With this library in
 * NVTX_INJECTION64_PATH, a process prints at exit how long the provider's
 * chunks spent in each stage. Chunks overlap, so the times do too.
 */

#define NVTX_NO_IMPL

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <nvtx3/nvToolsExt.h>

/* A range's id holds its start in nanoseconds, above its stage. */
#define STAGE_BITS 4
#define STAGES (1 << STAGE_BITS)

static struct stage {
	char *name;
	uint64_t begun;
	uint64_t ended;
	uint64_t nanoseconds;
} stages[STAGES];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t) time.tv_sec * 1000000000 + (uint64_t) time.tv_nsec;
}

static nvtxRangeId_t NVTX_API begin(const char *name)
{
	nvtxRangeId_t id = 0;

	pthread_mutex_lock(&lock);
	for (unsigned int i = 0; i < STAGES && !id; i++) {
		if (!stages[i].name)
			stages[i].name = strdup(name);
		if (stages[i].name && !strcmp(stages[i].name, name)) {
			stages[i].begun++;
			id = now() << STAGE_BITS | i;
		}
	}
	pthread_mutex_unlock(&lock);
	return id;
}

static void NVTX_API end(nvtxRangeId_t id)
{
	if (!id)
		return;
	pthread_mutex_lock(&lock);
	stages[id % STAGES].ended++;
	stages[id % STAGES].nanoseconds += now() - (id >> STAGE_BITS);
	pthread_mutex_unlock(&lock);
}

__attribute__((destructor)) static void report(void)
{
	for (const struct stage *stage = stages;
	     stage < stages + STAGES && stage->name; stage++)
		fprintf(stderr,
			"%d: %-28s %8lu begun %8lu ended %9.1f us each\n",
			getpid(), stage->name, stage->begun, stage->ended,
			(double) stage->nanoseconds / 1e3 /
				(double) (stage->ended ?: 1));
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
	const NvtxExportTableCallbacks *table = get_table(NVTX_ETID_CALLBACKS);
	NvtxFunctionTable calls;
	unsigned int count;

	if (!table ||
	    !table->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &calls, &count))
		return 0;
	*calls[NVTX_CBID_CORE_RangeStartA] = (NvtxFunctionPointer) begin;
	*calls[NVTX_CBID_CORE_RangeEnd] = (NvtxFunctionPointer) end;
	return 1;
}
