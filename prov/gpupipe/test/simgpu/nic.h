/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* GPUDirect RDMA. These back struct simgpu_control, and take the lock. */

#ifndef SIMGPU_NIC_H
#define SIMGPU_NIC_H

#include "call.h"

int sim_nic_probe(uint64_t addr, size_t len, uint64_t *buffer_id);
int sim_nic_read(uint64_t addr, void *to, size_t len);
int sim_nic_write(uint64_t addr, const void *from, size_t len);
void sim_nic_flush(void);
int sim_nic_dmabuf(int fd, uint64_t *addr, size_t *len);

#endif
