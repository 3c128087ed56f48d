/* A function lives while any of its holder sockets is open, in any process. The client's end of one is a
 * context's cmd_fd, and carries the tokens of the context's asynchronous events. */
#pragma once

#include "daemon/calls.h"

/* After a space has gone: its functions end, or carry on with their other holders. */
void holders_forget_space(uint32_t space);

call_handler serve_open_function, serve_import_function, serve_open_xrc_domain, serve_probe_function,
	serve_announce_events;
