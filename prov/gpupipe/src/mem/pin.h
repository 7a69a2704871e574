/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Host memory that we pin for the GPU. Unpinned, it works more slowly. */

#ifndef GPUPIPE_MEM_PIN_H
#define GPUPIPE_MEM_PIN_H

#include "gpu/context.h"
#include "mem/budget.h"
#include "util/base.h"

/* With the default staging, this makes 64 MiB. */
#define GPUPIPE_BUFFER_PIN_MAX (32 * GPUPIPE_MIB)

/* Starts zeroed. */
struct gpupipe_pin {
	/* Each range gets one attempt, so pins cannot grow with traffic. */
	bool tried;
	void *base;
	size_t size;
	struct gpupipe_context context;
	struct gpupipe_budget *budget;
};

/* The context of a pin that we hold, or NULL. */
static inline const struct gpupipe_context *
gpupipe_pin_context(const struct gpupipe_pin *pin)
{
	return pin->base ? &pin->context : NULL;
}

/*
 * Gives -FI_EALREADY if it was tried before or someone else has pinned it. A
 * NULL budget is for pages that another process has paid for.
 */
int gpupipe_pin_take(struct gpupipe_pin *pin,
		     const struct gpupipe_context *context, void *base,
		     size_t size, struct gpupipe_budget *budget, size_t cap);

/* Waits for running kernels. Returns false if the memory is still pinned. */
bool gpupipe_pin_release(struct gpupipe_pin *pin);

#endif
