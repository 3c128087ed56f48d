/* Runs the CM's state machine: carries its datagrams, and keeps its time. */
#pragma once

#include "cm/connection.h"

/* Fills in the hooks that concern the way between ports, and starts the state machine. */
void cm_transport_start(struct connection_hooks hooks);

/* Call after any call into the state machine: delivers what that sent, and sets its timer. */
void cm_transport_settle(void);

/* For a datagram from another host. False if it is no CM message. */
bool cm_transport_receive(const union ibv_gid *source, const union ibv_gid *destination, const uint8_t *mad,
			  size_t length);

bool cm_gid_is_remote(const union ibv_gid *gid);
