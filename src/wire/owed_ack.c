#include "wire/owed_ack.h"

static uint32_t debtor(uint64_t ticket)
{
	return (uint32_t)ticket;
}

bool owed_ack_defer(const struct sender *sender, const struct qp_context *qp, const struct packet *ack)
{
	struct wire_port *port = wire_port();
	uint64_t last = load_relaxed(&port->ack_ticket);

	if (debtor(last) || qp->type != IBV_QPT_RC || sender->packets_sent || sender->profile->capture ||
	    !load_relaxed(&port->left_to_pollers))
		return false;
	fence_stores();
	port->ack = (struct owed_ack){sender->burst.envelope.path, ack->qpn, ack->psn, ack->msn,
				      sender->burst.envelope.outlet};
	/* The daemon clears its flag and then looks at the ticket: one of us sees the other's store. */
	atomic_store(&port->ack_ticket, last + bit(32) + qp->qpn);
	return atomic_load(&port->left_to_pollers);
}

/* False if the ACK was replaced meanwhile. */
static bool copy_ack(uint64_t ticket, struct owed_ack *owed, struct packet *ack)
{
	*owed = wire_port()->ack;
	*ack = (struct packet){.service = SERVICE_RC,
			       .kind = KIND_ACK,
			       .is_first = true,
			       .is_last = true,
			       .qpn = owed->peer_qpn,
			       .psn = owed->psn,
			       .syndrome = ACK_WITHOUT_CREDITS,
			       .msn = owed->msn};
	atomic_thread_fence(memory_order_acquire);
	return load_relaxed(&wire_port()->ack_ticket) == ticket;
}

uint64_t owed_ack_join(struct sender *sender, const struct qp_context *qp)
{
	uint64_t ticket = load_acquire(&wire_port()->ack_ticket);
	struct owed_ack owed;
	struct packet ack;

	if (debtor(ticket) != qp->qpn || !copy_ack(ticket, &owed, &ack) || owed.peer_qpn != qp->dest_qpn ||
	    !sender_fits(sender, &ack))
		return 0;
	sender_add(sender, &ack);
	return ticket;
}

void owed_ack_forget(uint64_t ticket)
{
	if (debtor(ticket))
		atomic_compare_exchange_strong(&wire_port()->ack_ticket, &ticket, ticket - debtor(ticket));
}

void owed_ack_settle(struct agent *agent)
{
	uint64_t ticket = load_acquire(&wire_port()->ack_ticket);
	struct sender sender;
	struct owed_ack owed;
	struct packet ack;

	if (likely(!debtor(ticket)) || !copy_ack(ticket, &owed, &ack))
		return;
	sender_open(&sender, agent, profile_of(0), &owed.path, owed.outlet);
	sender_add(&sender, &ack);
	sender_flush(&sender);
	owed_ack_forget(ticket);
}
