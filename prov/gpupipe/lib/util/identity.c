/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/base.h"
#include "util/identity.h"
#include "util/index.h"

uint64_t gpupipe_random(void)
{
	uint64_t value;

	if (getrandom(&value, sizeof(value), GRND_NONBLOCK) == sizeof(value))
		return value;
	return gpupipe_hash(gpupipe_now(), (uint64_t) getpid() << 32);
}

static bool read_text(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t len;

	if (fd < 0)
		return false;
	len = read(fd, text, size - 1);
	close(fd);
	if (len <= 0)
		return false;
	text[len] = '\0';
	return true;
}

/* What cannot be read is made random, so that it equals nobody else's. */
static uint64_t host_id(void)
{
	char boot_id[64];

	if (!read_text("/proc/sys/kernel/random/boot_id", boot_id,
		       sizeof(boot_id)))
		return gpupipe_random();
	return gpupipe_hash_bytes(0, boot_id, strlen(boot_id));
}

static uint64_t hash_file_id(uint64_t hash, const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return gpupipe_random();
	return gpupipe_hash(gpupipe_hash(hash, status.st_dev), status.st_ino);
}

/* /proc/self has no namespaces once the main thread has ended. */
static uint64_t hash_namespace(uint64_t hash, const char *name)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/thread-self/ns/%s", name);
	return hash_file_id(hash, path);
}

/* Time namespaces share a clock if their offsets are equal. */
static uint64_t hash_clock_offsets(uint64_t hash)
{
	char offsets[128];

	/* Offsets of 0 must hash as none do, since the file may be empty. */
	if (!read_text("/proc/self/timens_offsets", offsets, sizeof(offsets)) ||
	    !strpbrk(offsets, "123456789"))
		return hash;
	return gpupipe_hash_bytes(hash, offsets, strlen(offsets));
}

void gpupipe_identity_get(struct gpupipe_identity *identity)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct gpupipe_identity self;

	pthread_mutex_lock(&lock);
	if (self.pid != (uint32_t) getpid()) {
		self.pid = (uint32_t) getpid();
		self.process = gpupipe_random();
		self.host = host_id();
		self.space = gpupipe_hash(self.host, geteuid());
		self.space = hash_namespace(self.space, "pid");
		self.space = hash_namespace(self.space, "net");
		self.space = hash_file_id(self.space, "/dev/shm");
		self.space = hash_clock_offsets(self.space);
	}
	*identity = self;
	pthread_mutex_unlock(&lock);
}

/* A process whose main thread has ended shows as a zombie too. */
bool gpupipe_process_gone(uint32_t pid)
{
	char path[32], status[4096];

	if (!pid || pid > INT32_MAX)
		return false;
	if (kill((pid_t) pid, 0) && errno == ESRCH)
		return true;

	snprintf(path, sizeof(path), "/proc/%u/status", pid);
	return read_text(path, status, sizeof(status)) &&
	       strstr(status, "\nState:\tZ") &&
	       (strstr(status, "\nThreads:\t1\n") ||
		strstr(status, "\nThreads:\t0\n"));
}
