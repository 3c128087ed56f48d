/* Bursts as UDP datagrams. One socket serves IPv4 and IPv6.
 *
 * An unconnected socket that forbids fragments sends the IPv4 ID 0, and numbers the segments of one call
 * 0, 1, 2 ...; so a sender knows what its ICRC has to cover. */
#pragma once

#include "wire/port.h"

/* Opens the RoCEv2 port on one interface. */
int udp_open(const char *interface, int *fd, uint32_t *family);

/* Gives a socket whose existence keeps the interface in a multicast group; or -1. */
int udp_join(const union ibv_gid *group);

int udp_send(int fd, const struct burst *burst);
bool udp_receive(int fd, struct burst *burst);
