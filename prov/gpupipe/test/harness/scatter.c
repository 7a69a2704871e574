/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "harness.h"

struct scatter scatter_new(size_t len, size_t count, unsigned on_device,
			   uint64_t *random)
{
	struct scatter scatter = {.count = count, .len = len};

	CHECK(count && count <= SCATTER_MAX);
	for (size_t i = 0; i < count; i++) {
		uint64_t draw = ft_random(random);
		size_t piece = draw % 8 ? (draw >> 8) % (len + 1) : 0;

		if (i == count - 1)
			piece = len;
		scatter.bufs[i] =
			blank(host_and_device[on_device >> i & 1], piece);
		scatter.iov[i] = (struct iovec){scatter.bufs[i]->ptr, piece};
		len -= piece;
	}
	return scatter;
}

void scatter_release(struct scatter *scatter)
{
	while (scatter->count)
		release(scatter->bufs[--scatter->count]);
}

void scatter_fill(const struct scatter *scatter, uint64_t seed)
{
	size_t pos = 0;

	for (size_t i = 0; i < scatter->count; i++) {
		const struct ft_buf *buf = scatter->bufs[i];

		ft_buf_fill_at(buf, 0, buf->len, seed, pos);
		pos += buf->len;
	}
}

bool scatter_check(const struct scatter *scatter, size_t len, uint64_t seed)
{
	size_t pos = 0;

	for (size_t i = 0; i < scatter->count; i++) {
		const struct ft_buf *buf = scatter->bufs[i];
		size_t used = MIN(buf->len, len - pos);

		if (!ft_buf_check_at(buf, 0, used, seed, pos) ||
		    !ft_buf_check_blank(buf, used, buf->len - used) ||
		    !ft_buf_check_guards(buf))
			return false;
		pos += used;
	}
	return true;
}
