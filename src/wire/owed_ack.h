/* A system call is most of a hop's time, so the ACK of a message waits to share one with the program's reply.
 * It waits only while the daemon looks in by the clock, and until the next poll at the latest. The fabric has
 * one such ACK. Sending it twice does no harm, so that takes no lock. */
#pragma once

#include "wire/sender.h"

/* For the receiver, which has settled the last one. False if the ACK must go now. */
bool owed_ack_defer(const struct sender *sender, const struct qp_context *qp, const struct packet *ack);

/* Adds the ACK to a burst of its QP, if it fits. Gives what to forget once that has gone out. */
uint64_t owed_ack_join(struct sender *sender, const struct qp_context *qp);
void owed_ack_forget(uint64_t ticket);

/* Sends it by itself, if there is one. */
void owed_ack_settle(struct agent *agent);
