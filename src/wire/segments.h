/* Cutting a WQE's message into packets, for every type of QP. */
#pragma once

#include "device/send_wqe.h"
#include "wire/sender.h"

/* Reads, atomics, flushes and atomic writes are not done until a response of their own comes. */
static inline bool awaits_response(unsigned opcode)
{
	return opcode == OP_FLUSH || opcode == OP_ATOMIC_WRITE ||
	       opcode_table[opcode % OPCODES].traits & FETCHES_DATA;
}

/* How many PSNs a WQE takes. */
static inline uint32_t psn_count(const struct send_wqe *wqe, unsigned mtu_shift)
{
	uint8_t opcode = (uint8_t)wqe->head;

	return opcode == OP_FLUSH ? 1 : packet_count(wqe->length, mtu_shift);
}

/* A fetched WQE on its way out. Lasts for one turn. */
struct outgoing_message {
	struct agent *agent;
	const struct qp_context *qp;
	const struct send_work *work;
	uint32_t staged_from, staged_until; /* the part of its bytes that agent->stage holds */
};

/* The packet that starts `index` path MTUs into the message, but for its PSN. A read asks for all the rest.
 */
struct packet message_packet(const struct outgoing_message *message, uint32_t index);

/* Adds that packet, which must fit, with its share of the WQE's bytes. */
enum verdict message_add(struct outgoing_message *message, struct sender *sender, const struct packet *packet,
			 uint32_t index);
