/* A responder's side of arriving packets: puts them in sequence, has the engine carry them out, and answers.
 * The caller holds the QP's wire.responder_lock from requests_open() to requests_close(). */
#pragma once

#include "wire/arrival.h"
#include "wire/sender.h"

struct responding {
	const struct arrival *arrival;
	struct sender sender;
	bool owes_ack;     /* one covers all that a burst asks for */
	bool has_received; /* a message, to which the program may be about to reply */
};

void requests_open(struct responding *responding, const struct arrival *arrival);

/* After arrival_begin(). */
void request_take(struct responding *responding, struct packet *packet);

/* `may_defer` says that the QP's own program is here, so that the ACK can wait for its reply. */
void requests_close(struct responding *responding, bool may_defer);
