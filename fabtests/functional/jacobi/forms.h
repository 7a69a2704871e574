/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Three ways to run one iteration: a kernel, then an exchange of halos. */

#ifndef JACOBI_FORMS_H
#define JACOBI_FORMS_H

#include <rdma/fi_ext_gpupipe.h>

#include "solver.h"

#define HALO_OPS 4

struct job {
	struct solver solver;
	struct ft_ep ep;
	fi_addr_t above, below;
	struct fi_gpupipe_ops_stream *ops;
	struct fi_gpupipe_stream *attached;
	CUgraphExec graphs[2];
};

struct form {
	const char *name;
	/* Whether iterations only enqueue, and leave their completions. */
	bool enqueues;
	void (*prepare)(struct job *job);
	void (*iterate)(struct job *job, int from_grid);
	void (*finish)(struct job *job);
};

#define FORMS 3
extern const struct form forms[FORMS];

#endif
