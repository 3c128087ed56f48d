/* A request as a responder sees it, whichever link brought it, and the responder's answer. */
#pragma once

#include "device/opcodes.h"
#include "fabric/space.h"

enum { PSN_BITS = 24 };

static inline uint32_t packet_count(uint64_t length, unsigned mtu_shift)
{
	return length ? (uint32_t)shift_down(length - 1, mtu_shift) + 1 : 1;
}

/* The direct link brings a whole message at once; the wire brings it in pieces. */
struct request {
	uint8_t opcode;
	bool solicited;
	bool in_stream;    /* see CQE_IN_STREAM */
	bool is_last;      /* this piece ends the message */
	uint8_t rnr_timer; /* out: with VERDICT_RNR, the responder's min_rnr_timer */
	uint32_t length;   /* of the message; for a send, up to the end of this piece */
	uint32_t offset;   /* of this piece in the message */
	uint32_t moved; /* bytes of this piece that are in place. In and out, so a request can be resumed */
	uint32_t immediate;
	uint32_t source;   /* QP number in 23:0, service level in 27:24 */
	uint32_t next_psn; /* that the responder expects once this piece is done */
	uint32_t xrc_srqn;
	uint32_t rkey;
	bool is_duplicate; /* a read that may have been answered long ago: refusing it leaves the QP alone */
	uint64_t address;
	uint64_t swap_or_add, compare;
	uint64_t original;     /* out: what an atomic found */
	uint8_t *grh;          /* of a datagram: the first GRH_BYTES of the message, ahead of `payload` */
	struct buffer payload; /* this piece: its source, or where a read puts it */
};

/* From VERDICT_NO_RESPONSE on, agent->cause says why. */
enum verdict {
	VERDICT_DONE,
	VERDICT_STALE, /* an epoch has advanced: begin a new turn, and ask again */
	VERDICT_BUSY,  /* a lock is held: ask again soon. No retry is spent */
	VERDICT_RNR,
	VERDICT_NO_RESPONSE,
	VERDICT_INVALID_REQUEST,
	VERDICT_ACCESS_ERROR,
	VERDICT_OPERATION_ERROR,
	VERDICT_PAYLOAD_FAULT, /* the requester's own memory failed it */
};

/* Where a request lands. The agent is in `function`, on the remote side. */
struct target {
	struct function *home; /* of the QP */
	struct qp_context *qp;
	struct function *function; /* of the queues and the memory: for XRC, the SRQ's */
	struct srq_context *srq;
	struct cq_context *cq;
	uint32_t pd;
};

/* For every type of QP but XRC_RECV. */
static inline struct target target_of(struct function *function, struct qp_context *qp)
{
	uint32_t srq = qp->srq;

	return (struct target){
		function, qp, function, srq ? srq_at(function, srq - 1) : NULL, cq_at(function, qp->recv_cq),
		qp->pd};
}

/* False if the QP's domain has no such SRQ. */
bool target_of_xrc(struct function *domain, struct qp_context *qp, uint32_t srqn, struct target *target);

bool function_probe(struct function *function) COLD;

/* A function is alive for sure while its opener is; after that, the daemon knows. */
static inline bool function_is_alive(struct function *function)
{
	uint32_t opener = load_relaxed(&control_of(function)->opener);

	return likely(space_alive(opener)) || function_probe(function);
}

static inline bool accepts_requests(unsigned state)
{
	return state >= IBV_QPS_RTR && state <= IBV_QPS_SQE;
}

/* Makes agent->cause a sentence, whose subject is a request of this QP. */
void blame_request(struct agent *agent, uint32_t qpn, unsigned opcode, uint32_t length) COLD;
