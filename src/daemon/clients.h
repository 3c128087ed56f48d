/* The connections of the fabric's processes. */
#pragma once

#include "daemon/handles.h"
#include "daemon/loop.h"
#include "fabric/link.h"

struct client {
	struct watch link;
	uint32_t space; /* 0 until its CALL_HELLO */
	struct handle_list handles;
};

int clients_listen(int listener);

/* For a daemon that cannot start: tells those who are waiting why. */
void clients_turn_away(int listener, int error);

/* The daemon is a client too, as it runs the engine. Its calls come from deep inside that. */
call_server serve_own_call;
bool client_is_daemon(const struct client *client);
