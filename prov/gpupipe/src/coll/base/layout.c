/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "coll/base/layout.h"
#include "request/devices.h"

static int prepare(struct gpupipe_colls *colls, struct gpupipe_buffer *buffer,
		   char *at, size_t len)
{
	struct gpupipe_domain *domain = colls->endpoint->domain;
	struct gpupipe_gpu *gpu = NULL;
	int ret = gpupipe_buffer_set(buffer, at, len);

	if (!ret)
		ret = gpupipe_devices_sync(domain, buffer);
	if (!ret)
		ret = gpupipe_buffer_prepare(buffer, domain->copier,
					     domain->settings.sync_memops,
					     &gpu);
	if (!ret && gpu)
		gpupipe_devices_use(colls->endpoint, gpu);
	return ret;
}

/* The copier takes the end that it must know most about, and a span. */
static int rank_of(const struct gpupipe_segment *segment)
{
	return 2 * !!segment->view + !!segment->gpu;
}

/* The copier heeds the fences of only one end. */
static int share_fence(struct gpupipe_copier *copier,
		       const struct gpupipe_buffer *fenced,
		       const struct gpupipe_buffer *other)
{
	if (!gpupipe_buffer_fenced(fenced, copier) ||
	    gpupipe_buffer_fenced(other, copier))
		return 0;
	return gpupipe_fences_add(&copier->fences, fenced->segments->gpu,
				  other->segments->base, other->len);
}

int gpupipe_coll_copy_layout(struct gpupipe_colls *colls,
			     struct gpupipe_copy *copy,
			     struct gpupipe_coll_end to,
			     struct gpupipe_coll_end from, size_t len)
{
	struct gpupipe_copier *copier = colls->endpoint->domain->copier;
	struct gpupipe_buffer input, output, *own = &input, *other = &output;
	const struct gpupipe_segment *far;
	struct gpupipe_span span = {.len = len, .mapped_in = to.pinned_in};
	int ret;

	if (!len)
		return 0;
	if ((ret = prepare(colls, &input, from.at, len)) ||
	    (ret = prepare(colls, &output, to.at, len)) ||
	    (ret = share_fence(copier, &input, &output)) ||
	    (ret = share_fence(copier, &output, &input)))
		return ret;
	if (rank_of(output.segments) > rank_of(input.segments)) {
		own = &output;
		other = &input;
		span.mapped_in = from.pinned_in;
	}
	far = other->segments;
	if (far->view) {
		gpupipe_view_copy_view(output.segments->view, to.at,
				       input.segments->view, from.at, len,
				       copier, copy);
		return 0;
	}
	span.base = far->base;
	span.on_device = far->gpu;
	if (far->gpu)
		span.mapped_in = &far->gpu->context;
	gpupipe_buffer_copy(own, 0, &span, own == &input, copier, copy);
	return 0;
}
