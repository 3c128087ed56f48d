/* The 40 bytes ahead of a received datagram: its IPv6 header, or 20 zeros and its IPv4 header. */
#pragma once

#include "abi/entries.h"

enum { MULTICAST_QPN = 0xffffff };

/* The header of an IPv4 or IPv6 packet, as the source GID says. Gives its length. */
size_t ip_header_build(uint8_t *bytes, const union ibv_gid *sgid, const union ibv_gid *dgid,
		       const struct route *route, uint16_t udp_bytes, uint16_t ipv4_id);

/* `payload_bytes` counts the immediate too. */
void grh_build(uint8_t grh[GRH_BYTES], const union ibv_gid *sgid, const union ibv_gid *dgid,
	       const struct route *route, uint32_t payload_bytes);

/* What a datagram's CQE has for a source. RoCE has no service level, and clients expect what mlx5 puts in
 * its place: 1 for IPv6, 2 for IPv4. */
static inline uint32_t datagram_source(const uint8_t grh[GRH_BYTES], uint32_t qpn)
{
	return qpn | (grh[0] ? 1U : 2U) << 24;
}

/* The reverse of grh_build(), but for the source GID's index. False if it is neither kind of header. */
bool grh_parse(const uint8_t grh[GRH_BYTES], union ibv_gid *sgid, union ibv_gid *dgid, struct route *route);
