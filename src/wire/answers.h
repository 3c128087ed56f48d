/* A requester's side of arriving packets: ACKs, NAKs, and the responses to reads and atomics. */
#pragma once

#include "wire/arrival.h"

/* Needs the requester's lock. Releasing that completes the WQEs that are done, and sends more. */
void answer_take(const struct arrival *arrival, struct packet *packet);
