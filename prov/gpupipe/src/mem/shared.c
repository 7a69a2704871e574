/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mem/shared.h"

static void *map_file(int fd, size_t size)
{
	void *base =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return base == MAP_FAILED ? NULL : base;
}

/*
 * A memfd has no name that a killed process could leave behind, and takes no
 * room in /dev/shm. Sealed, it cannot shrink under a peer's mapping.
 */
void *gpupipe_shared_create(size_t size, int *fd, uint64_t *inode)
{
	int file = memfd_create("ofi_gpupipe", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	struct stat status;
	void *base = NULL;

	if (file < 0)
		return NULL;
	if (!ftruncate(file, (off_t) size) &&
	    !fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) &&
	    !fstat(file, &status))
		base = map_file(file, size);
	if (!base) {
		close(file);
		return NULL;
	}
	*fd = file;
	*inode = status.st_ino;
	return base;
}

/* Only a memfd has seals, so a peer cannot make us map any other file. */
void *gpupipe_shared_map(uint32_t pid, int peer_fd, uint64_t inode,
			 size_t *size)
{
	struct stat status;
	void *base = NULL;
	char path[48];
	int fd, seals;

	snprintf(path, sizeof(path), "/proc/%u/fd/%d", pid, peer_fd);
	if (stat(path, &status) || !S_ISREG(status.st_mode) ||
	    status.st_ino != inode)
		return NULL;
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	seals = fcntl(fd, F_GET_SEALS);
	if (seals > 0 && (seals & F_SEAL_SHRINK) && !fstat(fd, &status) &&
	    status.st_ino == inode)
		base = map_file(fd, (size_t) status.st_size);
	close(fd);
	if (base)
		*size = (size_t) status.st_size;
	return base;
}
