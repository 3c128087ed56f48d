/* A responder's side of arriving packets: puts them in sequence, has the engine carry them out, and answers.
 * The caller holds the QP's wire.responder_lock from requests_open() to requests_close(). */
#pragma once

#include "wire/arrival.h"
#include "wire/sender.h"

struct responding {
	const struct arrival *arrival;
	struct sender sender;
	bool owes_ack; /* one covers all that a burst asks for */
};

void requests_open(struct responding *responding, const struct arrival *arrival);

/* After arrival_begin(). */
void request_take(struct responding *responding, struct packet *packet);

/* `may_defer` says that the QP's own program is here, so that the ACK can wait for its reply. */
void requests_close(struct responding *responding, bool may_defer);

/* For the QP's requester, with an empty burst and no lock. A program that is woken by a message can reply
 * before the message's ACK has gone. On a card the ACK comes first, and programs count on it; so this adds
 * one. */
void requests_ack_ahead(struct sender *sender, const struct qp_context *qp);
