/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "proto/msg/express.h"

static void build(struct gpupipe_packet *packet, const struct gpupipe_op *op,
		  size_t size)
{
	struct gpupipe_wire_record *record = gpupipe_packet_next(packet);
	struct gpupipe_wire_envelope *envelope = (void *) (record + 1);
	bool has_data = op->flags & FI_REMOTE_CQ_DATA;

	*record = (struct gpupipe_wire_record){
		.type = GPUPIPE_RECORD_EAGER,
		.flags = has_data ? GPUPIPE_RECORD_CQ_DATA : 0,
		.verb = op->verb,
		.rx_index = (uint8_t) op->rx_index,
		.size = (uint32_t) size,
	};
	*envelope = (struct gpupipe_wire_envelope){
		.tag = op->verb == GPUPIPE_VERB_TAGGED ? op->tag : 0,
		.data = has_data ? op->data : 0,
	};
	if (op->local.iov->iov_len)
		memcpy(envelope + 1, op->local.iov->iov_base,
		       op->local.iov->iov_len);
	gpupipe_packet_commit(packet, size);
	packet->owed = true;
}

static void report(struct gpupipe_transport *transport,
		   const struct gpupipe_port *port, const struct gpupipe_op *op)
{
	struct gpupipe_traffic *sent =
		&transport->stats.sent[GPUPIPE_PATH_EAGER];
	struct gpupipe_result result = {
		.context = op->context,
		.flags = FI_SEND |
			 (op->verb == GPUPIPE_VERB_TAGGED ? FI_TAGGED : FI_MSG),
		.source = FI_ADDR_NOTAVAIL,
	};

	sent->messages++;
	sent->bytes += op->local.iov->iov_len;
	gpupipe_port_report(port, op->cntr, &result, op->flags);
}

int gpupipe_express_send(struct gpupipe_peer *peer,
			 const struct gpupipe_port *port,
			 const struct gpupipe_op *op)
{
	size_t size = sizeof(struct gpupipe_wire_record) +
		      sizeof(struct gpupipe_wire_envelope) +
		      op->local.iov->iov_len;
	struct gpupipe_packet *packet =
		gpupipe_packet_get(&peer->transport->packets, size);
	int ret;

	if (!packet)
		return -FI_ENOMEM;
	build(packet, op, size);
	ret = gpupipe_outbox_send_now(peer, packet);
	if (!ret)
		report(peer->transport, port, op);
	return ret;
}
