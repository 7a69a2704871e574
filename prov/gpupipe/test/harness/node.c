/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "harness.h"

#define SETTLE_SECONDS 0.03
#define SETTLE_ROUNDS 200

struct node *alice, *bob;
struct ft_ranks ranks;

static struct node nodes[MAX_NODES];
static struct node *rank_nodes[MAX_NODES];
static int node_count;
static int open_error;

static struct node *new_node(void)
{
	struct node *node = &nodes[node_count];

	CHECK(node_count < MAX_NODES);
	node->index = node_count++;
	EACH(addr, node->addrs)
		*addr = FI_ADDR_NOTAVAIL;
	return node;
}

/*
 * The provider sets these when FI_PROVIDER names it. Tests choose by hints, and
 * would spend half of their time on clearing rxm's pools.
 */
static void shrink_rxm_pools(const struct ft_opts *opts)
{
	if (fi_version() >= FI_VERSION(1, 18) || (opts && opts->provider) ||
	    getenv("FT_PROVIDER") || getenv("FI_PROVIDER"))
		return;
	setenv("FI_OFI_RXM_BUFFER_SIZE", "1024", 0);
	setenv("FI_OFI_RXM_MSG_RX_SIZE", "1024", 0);
}

struct node *try_open_node(const struct ft_opts *opts)
{
	struct ft_opts full = opts ? *opts : (struct ft_opts){0};
	struct node *node = new_node();

	shrink_rxm_pools(opts);
	if (!full.caps)
		full.caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV;
	open_error = ft_ep_open(&node->ft, &full);
	if (open_error)
		return NULL;
	node->ep = node->ft.ep;
	node->unasked = new_repeating_op();
	if (!full.disabled)
		node->name = ft_ep_name(&node->ft);
	return node;
}

struct node *open_node(const struct ft_opts *opts)
{
	struct node *node = try_open_node(opts);

	if (!node)
		FAIL("cannot open an endpoint: %s", fi_strerror(-open_error));
	return node;
}

void open_pair(const struct ft_opts *opts)
{
	alice = open_node(opts);
	bob = open_node(opts);
}

fi_addr_t addr_of(struct node *node, const struct node *peer)
{
	fi_addr_t *addr = &node->addrs[peer->index];

	if (*addr == FI_ADDR_NOTAVAIL) {
		struct ft_name name =
			peer->ep ? ft_ep_name(&peer->ft) : peer->name;

		*addr = ft_ep_insert(&node->ft, &name);
	}
	return *addr;
}

void own(struct node *node, struct fid *fid)
{
	CHECK(node->owned_count < MAX_OWNED);
	node->owned[node->owned_count++] = fid;
}

struct fid_mr *expose(struct node *node, const struct ft_buf *buf,
		      uint64_t access)
{
	struct fid_mr *mr = ft_mr_reg(&node->ft, buf, access);

	own(node, &mr->fid);
	return mr;
}

void close_node(struct node *node)
{
	if (!node->ep)
		return;
	if (ranks.progress == node->ft.cq)
		ranks.progress = NULL;
	CHECK_OK(fi_close(&node->ep->fid));
	node->ep = node->ft.ep = NULL;
	while (node->owned_count)
		CHECK_OK(fi_close(node->owned[--node->owned_count]));
	CHECK_OK(ft_ep_close(&node->ft));
}

struct node *enable_node_at(struct node *node, const struct ft_name *name)
{
	CHECK_OK(fi_setname(&node->ep->fid, (void *) name,
			    node->ft.info->src_addrlen));
	CHECK_OK(fi_enable(node->ep));
	node->name = ft_ep_name(&node->ft);
	CHECK(!memcmp(&node->name, name, sizeof(*name)));
	return node;
}

struct node *open_node_at(const struct ft_name *name)
{
	return enable_node_at(open_node(&(struct ft_opts){.disabled = true}),
			      name);
}

struct node *reopen_node(struct node *old)
{
	close_node(old);
	return open_node_at(&old->name);
}

void close_nodes(void)
{
	/* A completion that comes twice shows up here at the latest. */
	for (int i = 0; i < 10; i++)
		progress();
	while (node_count)
		close_node(&nodes[--node_count]);
	memset(nodes, 0, sizeof(nodes));
}

void progress(void)
{
	for (int i = 0; i < node_count; i++) {
		if (nodes[i].paused &&
		    !getenv("FI_OFI_GPUPIPE_PROGRESS_THREAD"))
			FAIL("to pause a node, call no_progress_thread()");
		if (nodes[i].ep && !nodes[i].paused)
			collect(nodes[i].ft.cq, nodes[i].unasked);
	}
}

void settle(void)
{
	double end = ft_now() + SETTLE_SECONDS;

	for (int i = 0; i < SETTLE_ROUNDS || ft_now() < end; i++) {
		progress();
		if (i % 16 == 0)
			usleep(500);
	}
}

static void print_stats(void)
{
	for (int i = 0; i < node_count; i++)
		if (nodes[i].ep && ft_has_stats(nodes[i].ep))
			fprintf(stderr, "node %d: %s\n", i,
				ft_stats_json(nodes[i].ep));
}

void keep_waiting(double *deadline, const char *what, const char *file,
		  int line)
{
	/* Yielding to a busy machine costs a time slice, so poll a while. */
	static _Thread_local unsigned polls;

	if (*deadline == 0) {
		*deadline = ft_deadline();
		polls = 0;
	}
	progress();
	if (++polls % 32)
		return;
	if (ft_now() > *deadline) {
		print_stats();
		check_fail(file, line, "timed out waiting for %s", what);
	}
	/* A wait of seconds is mostly one for a timeout. */
	usleep(polls < 4096 ? 1 : polls < 65536 ? 500 : 3000);
}

int fork_ranks(int count)
{
	ft_ranks_fork(&ranks, count);
	return ranks.rank;
}

struct node *open_ranks(const struct ft_opts *opts)
{
	struct node *mine = open_node(opts);
	struct ft_name names[MAX_NODES];

	ft_ranks_allgather(&ranks, &mine->name, names, sizeof(names[0]));
	for (int i = 0; i < ranks.size; i++) {
		rank_nodes[i] = i == ranks.rank ? mine : new_node();
		rank_nodes[i]->name = names[i];
	}
	alice = rank_nodes[0];
	bob = rank_nodes[1];
	ranks.progress = mine->ft.cq;
	return mine;
}

struct node *node_of_rank(int rank)
{
	return rank_nodes[rank];
}

void barrier(void)
{
	ft_ranks_barrier(&ranks);
}

void join_ranks(void)
{
	if (ranks.size)
		CHECK_OK(ft_ranks_join(&ranks, EXIT_SUCCESS));
	ranks.size = 0;
}

void progress_for(double seconds)
{
	for (double end = ft_now() + seconds; ft_now() < end; usleep(2000))
		progress();
}
