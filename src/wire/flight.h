/* A reliable QP's window and timers. All of it needs the requester's lock.
 *
 * The window doubles each round trip until the first loss. From then on a loss halves it, and a round trip
 * adds a few packets.
 *
 * Two timers run while packets are unacknowledged, and start again at any progress:
 *   the QP's time-out   sends again and spends a retry
 *   the probe           sends again sooner, and spends none; only towards a peer that has answered */
#pragma once

#include "device/agent.h"

static inline uint32_t unacknowledged(const struct wire_requester *wire)
{
	return wire->unsent - wire->acknowledged;
}

/* In packets. */
uint32_t flight_window(struct qp_context *qp);

/* Notes that packets up to `end_psn` are going out. */
void flight_depart(struct wire_requester *wire, uint32_t end_psn, uint64_t now);

/* Notes that all packets before `psn`, which lies ahead, have arrived. */
void flight_advance(struct qp_context *qp, uint32_t psn);

/* The peer is still working through copies of packets that it had. There are only so many of those. */
void flight_note_backlog(struct wire_requester *wire);

/* The peer has shown that the oldest packet, or its answer, is lost. */
void flight_note_loss(struct qp_context *qp);

/* When flight_expire() has something to do. */
uint64_t flight_deadline(const struct qp_context *qp);

/* False if the QP has run out of retries. */
bool flight_expire(struct agent *agent, struct qp_context *qp, uint64_t now);
