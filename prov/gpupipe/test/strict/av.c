/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "objects.h"

int strict_av_resolve(const struct strict_av *av, fi_addr_t index,
		      struct sockaddr_in *address)
{
	if (index >= av->count || !av->addresses[index].sin_port)
		return strict_violation("address %zu is not in the vector",
					(size_t) index);
	*address = av->addresses[index];
	return 0;
}

static fi_addr_t insert_one(struct strict_av *av, const void *address)
{
	struct sockaddr_in copy;

	memcpy(&copy, address, sizeof(copy));
	if (copy.sin_family != AF_INET || !copy.sin_port)
		return FI_ADDR_NOTAVAIL;

	av->addresses =
		reallocarray(av->addresses, av->count + 1, sizeof(copy));
	if (!av->addresses)
		abort();
	av->addresses[av->count] = copy;
	return av->count++;
}

static int av_insert(struct fid_av *fid, const void *addresses, size_t count,
		     fi_addr_t *indices, uint64_t flags, void *context)
{
	struct strict_av *av = (struct strict_av *) fid;
	int inserted = 0;
	STRICT_LOCK(av->domain);

	for (size_t i = 0; i < count; i++) {
		fi_addr_t index =
			insert_one(av, (const char *) addresses +
					       i * sizeof(struct sockaddr_in));

		inserted += index != FI_ADDR_NOTAVAIL;
		if (indices)
			indices[i] = index;
	}
	return inserted;
}

static int av_remove(struct fid_av *fid, fi_addr_t *indices, size_t count,
		     uint64_t flags)
{
	struct strict_av *av = (struct strict_av *) fid;
	struct sockaddr_in address;
	STRICT_LOCK(av->domain);

	for (size_t i = 0; i < count; i++) {
		int ret = strict_av_resolve(av, indices[i], &address);

		if (ret)
			return ret;
		av->addresses[indices[i]].sin_port = 0;
	}
	return 0;
}

static const char *av_straddr(struct fid_av *fid, const void *address,
			      char *buf, size_t *len)
{
	struct sockaddr_in copy;

	memcpy(&copy, address, sizeof(copy));
	*len = 1 + snprintf(buf, *len, "fi_sockaddr_in://%s:%u",
			    inet_ntoa(copy.sin_addr), ntohs(copy.sin_port));
	return buf;
}

static int av_close(struct fid *fid)
{
	struct strict_av *av = (struct strict_av *) fid;
	struct strict_ep *ep;
	STRICT_LOCK(av->domain);

	LL_SEARCH_SCALAR(av->domain->endpoints, ep, av, av);
	if (ep)
		return strict_violation("a vector closed before its endpoint");
	av->domain->children--;
	free(av->addresses);
	free(av);
	return 0;
}

static struct fi_ops av_fid_ops = {
	STRICT_FID_OPS(av_close),
	STRICT_NO(av_fid_ops, bind),
	STRICT_NO(av_fid_ops, control),
};

static struct fi_ops_av av_ops = {
	.size = sizeof(struct fi_ops_av),
	.insert = av_insert,
	.remove = av_remove,
	.straddr = av_straddr,
	STRICT_NO(av_ops, lookup),
	STRICT_NO(av_ops, insertsvc),
	STRICT_NO(av_ops, insertsym),
};

int strict_av_open(struct fid_domain *fid, struct fi_av_attr *attr,
		   struct fid_av **result, void *context)
{
	struct strict_domain *domain = (struct strict_domain *) fid;
	struct strict_av *av;
	STRICT_LOCK(domain);

	if (attr->name || attr->rx_ctx_bits || (attr->flags & ~FI_SYMMETRIC))
		return -FI_ENOSYS;

	av = strict_alloc(sizeof(*av));
	av->fid.fid = (struct fid){FI_CLASS_AV, context, &av_fid_ops};
	av->fid.ops = &av_ops;
	av->domain = domain;
	domain->children++;
	*result = &av->fid;
	return 0;
}
