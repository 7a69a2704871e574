/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <sys/mman.h>
#include <unistd.h>
#include <rdma/fi_errno.h>

#include "mem/mailbox.h"
#include "mem/shared.h"

int gpupipe_mailbox_create(struct gpupipe_mailbox *box, uint64_t *inode)
{
	*box = (struct gpupipe_mailbox){0};
	box->memory =
		gpupipe_shared_create(sizeof(*box->memory), &box->fd, inode);
	return box->memory ? 0 : -FI_ENOMEM;
}

void gpupipe_mailbox_close_file(struct gpupipe_mailbox *box)
{
	if (box->fd >= 0)
		close(box->fd);
	box->fd = -1;
}

void gpupipe_mailbox_destroy(struct gpupipe_mailbox *box)
{
	atomic_store(&box->memory->closed, 1);
	gpupipe_mailbox_close_file(box);
	gpupipe_mailbox_detach(box);
}

int gpupipe_mailbox_attach(struct gpupipe_mailbox *box, uint32_t pid, int fd,
			   uint64_t inode)
{
	size_t size;
	void *base = gpupipe_shared_map(pid, fd, inode, &size);

	if (!base)
		return -FI_EACCES;
	if (size != sizeof(*box->memory)) {
		munmap(base, size);
		return -FI_EINVAL;
	}
	*box = (struct gpupipe_mailbox){.memory = base, .fd = -1};
	return 0;
}

void gpupipe_mailbox_detach(struct gpupipe_mailbox *box)
{
	if (box->memory)
		munmap(box->memory, sizeof(*box->memory));
	box->memory = NULL;
}
