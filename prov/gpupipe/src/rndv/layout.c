/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "rndv/layout.h"
#include "gpu/device_block.h"
#include "gpu/submitter.h"
#include "rndv/mapping.h"

_Static_assert(sizeof(((struct gpupipe_wire_layout *) NULL)->words) ==
		       sizeof(((struct gpupipe_shape *) NULL)->dims),
	       "the wire holds a shape's dimensions");

/* Describes an address by the allocation that the segment is in. */
static int offer_address(struct gpupipe_rndv *rndv,
			 struct gpupipe_segment *segment, const char *address,
			 struct gpupipe_wire_mapping *mapping)
{
	struct gpupipe_peer *peer = rndv->peer;
	const struct gpupipe_export *export;
	int ret;

	mapping->id = segment->memory.id;
	mapping->size = segment->memory.size;
	mapping->position = (uintptr_t) address;
	if (gpupipe_conn_same_process(&peer->conn))
		return 0;
	ret = gpupipe_exports_get(&peer->endpoint->rndv.exports, segment, peer,
				  &export);
	if (ret)
		return ret;
	mapping->position -= export->base;
	memcpy(mapping->handle, export->handle, sizeof(export->handle));
	return 0;
}

static int offer_table(struct gpupipe_rndv *rndv, struct gpupipe_table *table)
{
	const struct gpupipe_device_block *block = gpupipe_table_upload(
		table, &rndv->gpu->context, !gpupipe_streams_busy());
	struct gpupipe_segment segment = {.gpu = rndv->gpu};

	if (!block)
		return -FI_ENOMEM;
	segment.memory = block->memory;
	return offer_address(rndv, &segment, block->base, &rndv->layout.table);
}

const char *gpupipe_layout_describe(const struct gpupipe_segment *segment,
				    struct gpupipe_wire_layout *layout)
{
	const struct gpupipe_view *view = segment->view;
	struct gpupipe_shape shape = gpupipe_layout_shape(
		&view->layout, view->origin, segment->base - view->address);

	*layout = (struct gpupipe_wire_layout){.position = shape.position,
					       .alignment =
						       view->layout.alignment};
	memcpy(layout->words, shape.dims, sizeof(shape.dims));
	return shape.base;
}

int gpupipe_layout_offer(struct gpupipe_rndv *rndv,
			 struct gpupipe_wire_offer *offer)
{
	struct gpupipe_segment *segment = &rndv->request->buffer.segments[0];
	struct gpupipe_table *table = segment->view->layout.table;

	/* An OFFER record has no room for a layout. */
	if (rndv->running)
		return -FI_ENOSYS;
	offer->has_layout = true;
	return offer_address(rndv, segment,
			     gpupipe_layout_describe(segment, &rndv->layout),
			     &offer->mapping)
		       ?: (table ? offer_table(rndv, table) : 0);
}

bool gpupipe_layout_can_copy(const struct gpupipe_rndv *rndv,
			     const struct gpupipe_wire_offer *offer)
{
	if (rndv->gpu->kernel ||
	    (!offer->has_layout && !rndv->request->buffer.segments[0].view))
		return true;
	gpupipe_copier_need_kernel(rndv->request->domain->copier, rndv->gpu);
	return false;
}

static int map_table(struct gpupipe_rndv *rndv, struct gpupipe_shape *shape)
{
	struct gpupipe_span span = {.len = shape->list.words *
					   sizeof(*shape->table)};
	int ret = -FI_EACCES;

	if (shape->list.words <= GPUPIPE_LAYOUT_SIZE_MAX)
		ret = gpupipe_mapping_open(rndv, &rndv->layout.table, 0, &span,
					   &rndv->imports[1]);
	shape->table = span.base;
	return ret					       ? ret
	       : (uintptr_t) span.base % sizeof(*shape->table) ? -FI_EACCES
							       : 0;
}

void gpupipe_layout_read(const struct gpupipe_wire_layout *layout,
			 struct gpupipe_side *side)
{
	struct gpupipe_shape *shape = &side->shape;

	*side = (struct gpupipe_side){.shape.position = layout->position,
				      .alignment = layout->alignment};
	memcpy(shape->dims, layout->words, sizeof(shape->dims));
	/* With a false alignment, the kernel would fault or run past a row. */
	for (int i = 0; !layout->table.size && i < GPUPIPE_DIMS; i++)
		side->alignment |= shape->dims[i].size | shape->dims[i].stride;
}

int gpupipe_layout_map_offer(struct gpupipe_rndv *rndv,
			     struct gpupipe_span *span,
			     struct gpupipe_side *side)
{
	struct gpupipe_shape *shape = &side->shape;
	struct gpupipe_span all = {0};
	int64_t low, high;
	int ret;

	gpupipe_layout_read(&rndv->layout, side);
	if (rndv->layout.table.size && (ret = map_table(rndv, shape)))
		return ret;
	if (!gpupipe_shape_bounds(shape, span->len, &low, &high))
		return -FI_EACCES;
	all.len = high - low;
	ret = gpupipe_mapping_open(rndv, &rndv->offer.mapping, low, &all,
				   &rndv->imports[0]);
	if (ret)
		return ret;
	shape->base = (char *) ((uintptr_t) all.base - low);
	*span = (struct gpupipe_span){NULL, span->len, true, all.mapped_in,
				      side};
	return 0;
}
