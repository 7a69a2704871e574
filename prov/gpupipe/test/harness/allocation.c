/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Rewrites the plug-in's table of imports. Unlike a malloc() of our own, that
 * spares libfabric and the core, and leaves a sanitizer its allocator.
 */

#include <errno.h>
#include <link.h>
#include <sys/mman.h>

#include "harness.h"

static uint64_t countdown;
static bool failed;

static bool fails_now(void)
{
	if (!countdown || --countdown)
		return false;
	failed = true;
	errno = ENOMEM;
	return true;
}

static void *fallible_malloc(size_t size)
{
	return fails_now() ? NULL : malloc(size);
}

static void *fallible_calloc(size_t count, size_t size)
{
	return fails_now() ? NULL : calloc(count, size);
}

static void *fallible_realloc(void *old, size_t size)
{
	return fails_now() ? NULL : realloc(old, size);
}

static void *fallible_reallocarray(void *old, size_t count, size_t size)
{
	return fails_now() ? NULL : reallocarray(old, count, size);
}

static void *fallible_aligned_alloc(size_t alignment, size_t size)
{
	return fails_now() ? NULL : aligned_alloc(alignment, size);
}

static int fallible_posix_memalign(void **ptr, size_t alignment, size_t size)
{
	return fails_now() ? ENOMEM : posix_memalign(ptr, alignment, size);
}

static char *fallible_strdup(const char *text)
{
	return fails_now() ? NULL : strdup(text);
}

static void *fallible_mmap(void *at, size_t len, int protection, int flags,
			   int fd, off_t offset)
{
	return fails_now() ? MAP_FAILED
			   : mmap(at, len, protection, flags, fd, offset);
}

#define FALLIBLE(name)                                                         \
	{                                                                      \
#name, fallible_##name                                         \
	}
static const struct {
	const char *name;
	void *function;
} replacements[] = {
	FALLIBLE(malloc),	 FALLIBLE(calloc),
	FALLIBLE(realloc),	 FALLIBLE(reallocarray),
	FALLIBLE(aligned_alloc), FALLIBLE(posix_memalign),
	FALLIBLE(strdup),	 FALLIBLE(mmap),
};

static uintptr_t dynamic(const struct link_map *library, long tag)
{
	for (const Elf64_Dyn *entry = library->l_ld; entry->d_tag; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_ptr;
	return 0;
}

static void overwrite(uintptr_t slot, void *function)
{
	size_t page = getpagesize();

	CHECK_OK(mprotect((void *) (slot - slot % page), page,
			  PROT_READ | PROT_WRITE));
	*(void **) slot = function;
}

static void redirect(const struct link_map *library, long table, long size)
{
	const Elf64_Rela *imports = (void *) dynamic(library, table);
	const Elf64_Sym *symbols = (void *) dynamic(library, DT_SYMTAB);
	const char *names = (void *) dynamic(library, DT_STRTAB);

	CHECK(symbols && names);
	for (size_t i = 0;
	     imports && i < dynamic(library, size) / sizeof(*imports); i++) {
		const char *name =
			names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name;

		EACH(replacement, replacements)
			if (!strcmp(name, replacement->name))
				overwrite(library->l_addr + imports[i].r_offset,
					  replacement->function);
	}
}

void fail_allocation(uint64_t nth)
{
	void *plugin = dlopen("libgpupipe-fi.so", RTLD_NOW | RTLD_NOLOAD);
	struct link_map *library;

	CHECK(plugin);
	CHECK_OK(dlinfo(plugin, RTLD_DI_LINKMAP, &library));
	redirect(library, DT_JMPREL, DT_PLTRELSZ);
	redirect(library, DT_RELA, DT_RELASZ);
	dlclose(plugin);
	countdown = nth;
	failed = false;
}

bool stop_failing_allocations(void)
{
	countdown = 0;
	return failed;
}
