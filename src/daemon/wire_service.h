/* The daemon's share of the wire's traffic: packets that no program polls for, packets that a fault setting
 * holds back, and the connection manager's datagrams. */
#pragma once

#include "abi/wire.h"

/* Gives the socket to read for an outlet, or -1 once it is about to close. */
void wire_service_watch(enum outlet outlet, int fd);

/* Before each of the engine's turns. Gives the time by which to call again. */
uint64_t wire_service_turn(void);
