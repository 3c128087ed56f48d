/* QP 1, which carries the connection manager's datagrams. Only the daemon sends and reads them. */
#pragma once

#include "wire/packet.h"
#include "wire/port.h"

/* Sends one to another host. It suffers the faults of the first program with --netdev that has any. */
void management_send(const struct wire_path *path, const uint8_t *mad, uint32_t length);

/* Only records one that stays in this host. */
void management_record(const struct wire_path *path, const uint8_t *mad, uint32_t length);

/* For the receiver: passes the payload of one to the daemon. */
void management_forward(const struct envelope *envelope, const struct packet *packet);
