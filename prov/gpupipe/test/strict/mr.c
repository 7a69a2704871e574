/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "mr.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#include "simgpu/simgpu.h"

/* libfabric 1.20's FI_MR_DMABUF and struct fi_mr_dmabuf. */
#define MR_DMABUF (1ULL << 40)
struct dmabuf {
	int fd;
	uint64_t offset;
	size_t len;
	char *base_addr;
};

/* Descriptors fault if dereferenced, and are never reused. */
#define DESC_BASE 0xdead000000000000ULL
#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

struct strict_mr {
	struct fid_mr fid;
	struct strict_mr *prev, *next;
	struct strict_domain *domain;
	struct strict_ep *ep;
	char *base;
	size_t len;
	uint64_t access;
	uint64_t key;
	uint64_t buffer_id;
	bool on_device;
	bool enabled;
};

static _Atomic size_t locked_bytes, device_bytes;
static _Atomic uint64_t last_serial;

static const struct simgpu_control *_Atomic gpu;

/* Never loads the driver: a process without it has no device memory. */
static void look_for_gpu(void)
{
	void *driver =
		gpu ? NULL : dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);

	if (driver)
		gpu = dlsym(driver, "simgpu_control");
}

static bool is_device(const void *base, size_t len, uint64_t *buffer_id)
{
	return gpu && !gpu->nic_probe((uintptr_t) base, len, buffer_id);
}

static struct strict_mr *by_desc(const struct strict_domain *domain,
				 const void *desc)
{
	struct strict_mr *mr = NULL;

	if (desc)
		DL_SEARCH_SCALAR(domain->regions, mr, fid.mem_desc, desc);
	return mr;
}

static struct strict_mr *by_key(const struct strict_domain *domain,
				uint64_t key)
{
	struct strict_mr *mr;

	DL_FOREACH(domain->regions, mr) {
		if (mr->key == key && (mr->access & REMOTE_ACCESS))
			break;
	}
	return mr;
}

static bool covers(const struct strict_mr *mr, uintptr_t address, size_t len)
{
	size_t offset = address - (uintptr_t) mr->base;

	return offset <= mr->len && len <= mr->len - offset;
}

/* What the kernel counts against the limit: whole pages. */
static size_t pinned_size(const struct strict_mr *mr)
{
	size_t page = getpagesize();

	return ((uintptr_t) mr->base % page + mr->len + page - 1) / page * page;
}

static _Atomic size_t *account_of(const struct strict_mr *mr)
{
	return mr->on_device ? &device_bytes : &locked_bytes;
}

static int mr_close(struct fid *fid)
{
	struct strict_mr *mr = (struct strict_mr *) fid;
	STRICT_LOCK(mr->domain);

	if (mr->ep)
		mr->ep->bound_regions--;
	*account_of(mr) -= pinned_size(mr);
	strict_count(mr->on_device ? STRICT_DEREGISTER_DEVICE
				   : STRICT_DEREGISTER_HOST,
		     1);
	DL_DELETE(mr->domain->regions, mr);
	mr->domain->children--;
	free(mr);
	return 0;
}

static int mr_bind(struct fid *fid, struct fid *to, uint64_t flags)
{
	struct strict_mr *mr = (struct strict_mr *) fid;
	struct strict_ep *ep = (struct strict_ep *) to;
	STRICT_LOCK(mr->domain);

	if (!(mr->domain->terms.mr_mode & FI_MR_ENDPOINT))
		return strict_violation("fi_mr_bind without FI_MR_ENDPOINT");
	if (to->fclass != FI_CLASS_EP || ep->domain != mr->domain ||
	    !ep->enabled || mr->ep)
		return strict_violation("a region binds once, to an enabled "
					"endpoint of its own domain");
	mr->ep = ep;
	ep->bound_regions++;
	return 0;
}

static int mr_control(struct fid *fid, int command, void *arg)
{
	struct strict_mr *mr = (struct strict_mr *) fid;
	STRICT_LOCK(mr->domain);

	if (command != FI_ENABLE ||
	    !(mr->domain->terms.mr_mode & FI_MR_ENDPOINT))
		return -FI_ENOSYS;
	if (!mr->ep)
		return strict_violation("fi_mr_enable before fi_mr_bind");
	mr->enabled = true;
	if (mr->access & REMOTE_ACCESS)
		mr->fid.key = mr->key;
	return 0;
}

static struct fi_ops mr_fid_ops = {
	STRICT_FID_OPS(mr_close),
	.bind = mr_bind,
	.control = mr_control,
};

static int locate_dmabuf(struct strict_mr *mr, const struct dmabuf *dmabuf)
{
	uint64_t start = 0;
	size_t len = 0;

	if (!(mr->domain->terms.hmem & STRICT_HMEM_DMABUF) || !gpu)
		return -FI_ENOSYS;
	if (gpu->nic_dmabuf(dmabuf->fd, &start, &len) ||
	    start != (uintptr_t) dmabuf->base_addr || dmabuf->offset > len ||
	    dmabuf->len > len - dmabuf->offset)
		return strict_violation("the dma-buf does not hold that range");

	mr->base = dmabuf->base_addr + dmabuf->offset;
	mr->len = dmabuf->len;
	return 0;
}

static int locate(struct strict_mr *mr, const struct fi_mr_attr *attr,
		  uint64_t flags)
{
	const struct strict_domain *domain = mr->domain;
	int ret = 0;

	mr->on_device = attr->iface == FI_HMEM_CUDA || (flags & MR_DMABUF);
	if (mr->on_device && !domain->hmem)
		return strict_violation("device memory registered on a domain "
					"that was opened without FI_HMEM");
	if (flags & MR_DMABUF) {
		ret = locate_dmabuf(mr, (const struct dmabuf *) attr->mr_iov);
	} else {
		mr->base = attr->mr_iov->iov_base;
		mr->len = attr->mr_iov->iov_len;
		if (mr->on_device && !(domain->terms.hmem & STRICT_HMEM_PEER))
			ret = -FI_EFAULT;
	}
	if (ret)
		return ret;

	if (!mr->len)
		return strict_violation("verbs gives an empty region no "
					"descriptor and no key");
	/* A dma-buf is whole pages, so its first use tells the allocation. */
	if (!(flags & MR_DMABUF) &&
	    is_device(mr->base, mr->len, &mr->buffer_id) != mr->on_device)
		return -FI_EFAULT;
	return 0;
}

static int choose_key(struct strict_mr *mr, uint64_t requested)
{
	const struct strict_terms *terms = &mr->domain->terms;
	uint64_t serial = ++last_serial;

	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	mr->fid.mem_desc = (void *) (DESC_BASE + serial);
	if (terms->mr_mode & FI_MR_PROV_KEY) {
		mr->key = (uint32_t) (serial * 2654435761U);
		mr->key |= terms->wide_keys ? 0xc1ULL << 56 : 0;
		return 0;
	}

	mr->key = requested;
	if (!(mr->access & REMOTE_ACCESS))
		return 0;
	if (requested > UINT32_MAX)
		return strict_violation("a key wider than mr_key_size");
	return by_key(mr->domain, requested) ? -FI_ENOKEY : 0;
}

static int pin(const struct strict_mr *mr)
{
	const struct strict_terms *terms = &mr->domain->terms;
	size_t limit = mr->on_device ? terms->device_limit : terms->memlock;
	size_t size = pinned_size(mr);

	if (strict_call_fails(mr->on_device ? STRICT_REGISTER_DEVICE
					    : STRICT_REGISTER_HOST))
		return -FI_ENOMEM;
	if (atomic_fetch_add(account_of(mr), size) + size <= limit)
		return 0;
	*account_of(mr) -= size;
	return -FI_ENOMEM;
}

static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr,
		      uint64_t flags, struct fid_mr **result)
{
	struct strict_domain *domain = (struct strict_domain *) fid;
	struct strict_mr *mr;
	int ret;
	STRICT_LOCK(domain);

	if (attr->iov_count != 1 || attr->offset)
		return strict_violation("a region is one iov at offset 0");

	look_for_gpu();
	mr = strict_alloc(sizeof(*mr));
	mr->domain = domain;
	mr->access = attr->access;
	ret = locate(mr, attr, flags)
	      ?: choose_key(mr, attr->requested_key) ?: pin(mr);
	if (ret) {
		strict_count(STRICT_REGISTER_REFUSED, 1);
		free(mr);
		return ret;
	}

	mr->fid.fid = (struct fid){FI_CLASS_MR, attr->context, &mr_fid_ops};
	mr->enabled = !(domain->terms.mr_mode & FI_MR_ENDPOINT);
	mr->fid.key = mr->enabled ? mr->key : FI_KEY_NOTAVAIL;
	strict_count(mr->on_device ? STRICT_REGISTER_DEVICE
				   : STRICT_REGISTER_HOST,
		     1);
	strict_count(STRICT_REGISTER_DMABUF, !!(flags & MR_DMABUF));
	DL_PREPEND(domain->regions, mr);
	domain->children++;
	*result = &mr->fid;
	return 0;
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count,
		   uint64_t access, uint64_t offset, uint64_t requested_key,
		   uint64_t flags, struct fid_mr **mr, void *context)
{
	const struct fi_mr_attr attr = {
		.mr_iov = iov,
		.iov_count = count,
		.access = access,
		.offset = offset,
		.requested_key = requested_key,
		.context = context,
	};

	return mr_regattr(fid, &attr, flags, mr);
}

static int mr_reg(struct fid *fid, const void *buf, size_t len, uint64_t access,
		  uint64_t offset, uint64_t requested_key, uint64_t flags,
		  struct fid_mr **mr, void *context)
{
	const struct iovec iov = {(void *) buf, len};

	if (flags & MR_DMABUF)
		return strict_violation("fi_mr_reg() takes no dma-buf");
	return mr_regv(fid, &iov, 1, access, offset, requested_key, flags, mr,
		       context);
}

struct fi_ops_mr strict_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};

int strict_mr_check(const struct strict_ep *ep,
		    const struct strict_buffer *buffer, uint64_t access,
		    bool inject)
{
	const struct strict_mr *mr = by_desc(ep->domain, buffer->desc);
	uint64_t id;

	if (buffer->desc && !mr)
		return strict_violation("descriptor %p is closed, or is not of "
					"this domain",
					buffer->desc);
	if (!buffer->len)
		return 0;
	if ((!mr || inject) && is_device(buffer->base, 1, &id))
		return strict_violation("device memory that is injected or has "
					"no descriptor");
	if (!mr && !inject && (ep->domain->terms.mr_mode & FI_MR_LOCAL))
		return strict_violation("no descriptor under FI_MR_LOCAL");
	if (!mr)
		return 0;

	if (!covers(mr, (uintptr_t) buffer->base, buffer->len))
		return strict_violation("the buffer lies outside its region");
	if (!(mr->access & access))
		return strict_violation("the region lacks %s",
					fi_tostr(&access, FI_TYPE_CAPS));
	if (!mr->enabled || (mr->ep && mr->ep != ep))
		return strict_violation("the region is not enabled on this "
					"endpoint");
	return 0;
}

int strict_mr_target(const struct strict_ep *ep,
		     const struct strict_header *header, uint64_t access,
		     struct strict_buffer *buffer)
{
	const struct strict_mr *mr = by_key(ep->domain, header->key);
	size_t len = header->len + header->read_len;
	uintptr_t address = header->addr;

	if (mr && !(ep->domain->terms.mr_mode & FI_MR_VIRT_ADDR))
		address += (uintptr_t) mr->base;
	if (!mr || !mr->enabled || (mr->ep && mr->ep != ep) ||
	    !(mr->access & ep->caps & access) || !covers(mr, address, len)) {
		strict_count(STRICT_KEY_REJECTED, 1);
		return FI_EACCES;
	}

	buffer->base = mr->base + (address - (uintptr_t) mr->base);
	buffer->len = len;
	buffer->desc = mr->fid.mem_desc;
	return 0;
}

bool strict_mr_on_device(const struct strict_domain *domain,
			 const struct strict_buffer *buffer)
{
	const struct strict_mr *mr = by_desc(domain, buffer->desc);

	return mr && mr->on_device;
}

/* A real NIC would reach pages that are no longer the buffer's. */
static int check_still_there(const struct strict_domain *domain,
			     const struct strict_buffer *buffer, size_t len)
{
	struct strict_mr *mr = by_desc(domain, buffer->desc);
	uint64_t id;

	if (buffer->desc && !mr && (domain->terms.mr_mode & FI_MR_LOCAL))
		return -strict_violation("a region was closed under an "
					 "operation");
	if (mr && mr->on_device && !mr->buffer_id)
		is_device(buffer->base, len, &mr->buffer_id);
	if (mr && mr->on_device &&
	    (!is_device(buffer->base, len, &id) || id != mr->buffer_id))
		return -strict_violation("a registration was used after its "
					 "device memory was freed");
	return 0;
}

int strict_dma_read(const struct strict_domain *domain,
		    const struct strict_buffer *from, void *to, size_t len)
{
	int error = len ? check_still_there(domain, from, len) : 0;

	if (error || !len)
		return error;
	if (!strict_mr_on_device(domain, from)) {
		memcpy(to, from->base, len);
		return 0;
	}
	strict_count(STRICT_DEVICE_BYTES_READ, len);
	return -gpu->nic_read((uintptr_t) from->base, to, len);
}

int strict_dma_write(const struct strict_domain *domain,
		     const struct strict_buffer *to, const void *from,
		     size_t len)
{
	int error = len ? check_still_there(domain, to, len) : 0;

	if (error || !len)
		return error;
	if (!strict_mr_on_device(domain, to)) {
		memcpy(to->base, from, len);
		return 0;
	}
	strict_count(STRICT_DEVICE_BYTES_WRITTEN, len);
	return -gpu->nic_write((uintptr_t) to->base, from, len);
}
