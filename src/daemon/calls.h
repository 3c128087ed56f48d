/* Serving the calls of abi/protocol.h. A new call is a handler, and a row in the table in calls.c. */
#pragma once

#include "abi/protocol.h"

struct request {
	struct client *client;
	struct message *message; /* becomes the answer */
	int fd_in;               /* or -1. The caller closes both descriptors */
	int fd_out;              /* starts as -1 */
};

typedef int call_handler(struct request *request);

/* Runs the handler, and gives its error. */
int call_serve(struct request *request);
bool call_has_answer(uint32_t call);
