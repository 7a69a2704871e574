/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The ipc protocol for a sender whose buffer has a layout. The RTS describes
 * it, and one kernel of the receiver's copies from that layout into its own.
 */

#ifndef GPUPIPE_RNDV_LAYOUT_H
#define GPUPIPE_RNDV_LAYOUT_H

#include "rndv/rndv.h"

/* Describes a view, apart from its table. Gives the address to offer. */
const char *gpupipe_layout_describe(const struct gpupipe_segment *segment,
				    struct gpupipe_wire_layout *layout);

/* The reverse. The shape has yet to get its base and any table. */
void gpupipe_layout_read(const struct gpupipe_wire_layout *layout,
			 struct gpupipe_side *side);

/* Offers the buffer, and leaves its layout in rndv->layout. */
int gpupipe_layout_offer(struct gpupipe_rndv *rndv,
			 struct gpupipe_wire_offer *offer);

/* False if either end has a layout and the receiver's kernel is not loaded. */
bool gpupipe_layout_can_copy(const struct gpupipe_rndv *rndv,
			     const struct gpupipe_wire_offer *offer);

/* Maps the offer until rndv closes, and completes a span that refers to side.
 */
int gpupipe_layout_map_offer(struct gpupipe_rndv *rndv,
			     struct gpupipe_span *span,
			     struct gpupipe_side *side);

#endif
