/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* fi_gpupipe_layout(3). */

#include <stdlib.h>

#include "api/base/fid.h"
#include "api/resource/layout.h"
#include "gpu/view/map.h"

#define MAP_FLAGS                                                              \
	(FI_GPUPIPE_MAP_AFTER_DEFAULT_STREAM | FI_GPUPIPE_MAP_SEPARATE)

_Static_assert(FI_GPUPIPE_MAP_AFTER_DEFAULT_STREAM == GPUPIPE_VIEW_FOLLOWS &&
		       FI_GPUPIPE_MAP_SEPARATE == GPUPIPE_VIEW_SEPARATE,
	       "a view takes the flags as they are");

struct fi_gpupipe_layout {
	struct gpupipe_layout value;
};

__attribute__((visibility("default")))
const struct gpupipe_view_hooks gpupipe_view_hooks = {
	.version = GPUPIPE_VIEW_HOOKS_VERSION,
	.map = gpupipe_view_map,
	.map_in = gpupipe_view_map_in,
	.unmap = gpupipe_view_unmap,
	.find = gpupipe_view_find,
	.posts_begin = gpupipe_posts_begin,
	.posts_end = gpupipe_posts_end,
	.device_op_begin = gpupipe_device_op_begin,
	.device_op_end = gpupipe_device_op_end,
	.device_ops_idle = gpupipe_device_ops_idle,
	.counts = &gpupipe_view_counts,
};

static int explain(int ret)
{
	if (ret)
		GPUPIPE_WARN(FI_LOG_MR, "%s", gpupipe_layout_error(ret));
	return ret;
}

static int null_argument(void)
{
	return GPUPIPE_FAIL(FI_EINVAL, "an argument of a layout call is NULL");
}

/* Takes over a value that was made with this result. */
static int publish(struct gpupipe_layout *value, int ret,
		   struct fi_gpupipe_layout **out)
{
	struct fi_gpupipe_layout *layout = ret ? NULL : malloc(sizeof(*layout));

	if (!layout) {
		gpupipe_layout_put(value);
		return explain(ret ? ret : -FI_ENOMEM);
	}
	layout->value = *value;
	*out = layout;
	return 0;
}

static int make_strided(size_t len, const struct fi_gpupipe_dim *dims,
			size_t count, struct fi_gpupipe_layout **layout)
{
	struct gpupipe_layout value = gpupipe_layout_bytes(1);
	int ret;

	if (!layout || (count && !dims))
		return null_argument();
	ret = gpupipe_layout_repeat(&value, len, 1);
	while (!ret && count--)
		ret = gpupipe_layout_repeat(&value, dims[count].count,
					    dims[count].stride);
	return publish(&value, ret, layout);
}

static struct gpupipe_layout_block block_at(const void *list, size_t index)
{
	static const struct gpupipe_layout byte = {
		.size = 1, .high = 1, .alignment = 1};
	const struct fi_gpupipe_block *block =
		(const struct fi_gpupipe_block *) list + index;

	return (struct gpupipe_layout_block){&byte, block->offset, block->len,
					     1};
}

static int make_list(const struct fi_gpupipe_block *blocks, size_t count,
		     struct fi_gpupipe_layout **layout)
{
	struct gpupipe_layout value;

	if (!layout || (count && !blocks))
		return null_argument();
	return publish(&value,
		       gpupipe_layout_list(&value, count, block_at, blocks),
		       layout);
}

static int make_repeat(const struct fi_gpupipe_layout *part, size_t count,
		       ptrdiff_t stride, struct fi_gpupipe_layout **layout)
{
	struct gpupipe_layout value;

	if (!part || !layout)
		return null_argument();
	value = gpupipe_layout_get(&part->value);
	return publish(&value, gpupipe_layout_repeat(&value, count, stride),
		       layout);
}

static int free_layout(struct fi_gpupipe_layout *layout)
{
	if (!layout)
		return null_argument();
	gpupipe_layout_put(&layout->value);
	free(layout);
	return 0;
}

static int map(const struct fi_gpupipe_layout *layout, void *origin,
	       uint64_t flags, void **buf, size_t *len)
{
	int ret;

	if (!layout || !buf || !len)
		return null_argument();
	if (flags & ~MAP_FLAGS)
		return GPUPIPE_FAIL(FI_EBADFLAGS,
				    "map takes only FI_GPUPIPE_MAP_* flags");
	ret = explain(gpupipe_view_map(&layout->value, origin, flags, buf));
	if (!ret)
		*len = layout->value.size;
	return ret;
}

static int unmap(void *buf)
{
	return gpupipe_view_unmap(buf)
		       ? GPUPIPE_FAIL(FI_EINVAL,
				      "unmap takes what map has given")
		       : 0;
}

struct fi_gpupipe_ops_layout gpupipe_layout_ops = {
	.size = sizeof(gpupipe_layout_ops),
	.version = 1,
	.strided = make_strided,
	.list = make_list,
	.repeat = make_repeat,
	.free = free_layout,
	.map = map,
	.unmap = unmap,
};
