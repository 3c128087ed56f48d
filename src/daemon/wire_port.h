/* Opening and closing the wire's sockets. The UDP port is open only while a program with --netdev runs. */
#pragma once

#include "daemon/calls.h"

call_handler serve_open_wire, serve_update_groups;

/* The interface that is served, or NULL. */
const char *wire_port_interface(void);

/* After a space or a function has gone. */
void wire_port_review(void);

/* After a change to the host's interfaces. */
void wire_port_follow_interface(void);
