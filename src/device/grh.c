#include "device/grh.h"

#include "fabric/gids.h"

#include <netinet/ip.h>

/* UDP, BTH, DETH and ICRC. */
enum { DATAGRAM_OVERHEAD_BYTES = 8 + 12 + 8 + 4 };

static HOT_INLINE uint16_t ipv4_checksum(const struct iphdr *header)
{
	uint32_t words[sizeof(*header) / sizeof(uint32_t)];
	uint64_t sum = 0;

	memcpy(words, header, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	return (uint16_t) ~((sum - 1) % 0xffff + 1);
}

size_t ip_header_build(uint8_t *bytes, const union ibv_gid *sgid, const union ibv_gid *dgid,
		       const struct route *route, uint16_t udp_bytes, uint16_t ipv4_id)
{
	if (gid_is_ipv4(sgid)) {
		struct iphdr header = {.version = 4,
				       .ihl = sizeof(header) / 4,
				       .tos = route->traffic_class,
				       .tot_len = htons(sizeof(header) + udp_bytes),
				       .id = htons(ipv4_id),
				       .frag_off = htons(IP_DF),
				       .ttl = route->hop_limit,
				       .protocol = IPPROTO_UDP};

		memcpy(&header.saddr, &sgid->raw[12], sizeof(header.saddr));
		memcpy(&header.daddr, &dgid->raw[12], sizeof(header.daddr));
		header.check = ipv4_checksum(&header);
		memcpy(bytes, &header, sizeof(header));
		return sizeof(header);
	}

	struct ibv_grh header = {.version_tclass_flow = htonl(6U << 28 | route->traffic_class << 20 |
							      low_bits(route->flow_label, 20)),
				 .paylen = htons(udp_bytes),
				 .next_hdr = IPPROTO_UDP,
				 .hop_limit = route->hop_limit,
				 .sgid = *sgid,
				 .dgid = *dgid};

	memcpy(bytes, &header, sizeof(header));
	return sizeof(header);
}

void grh_build(uint8_t grh[GRH_BYTES], const union ibv_gid *sgid, const union ibv_gid *dgid,
	       const struct route *route, uint32_t payload_bytes)
{
	memset(grh, 0, GRH_IPV4_GAP);
	ip_header_build(grh + (gid_is_ipv4(sgid) ? GRH_IPV4_GAP : 0), sgid, dgid, route,
			(uint16_t)(DATAGRAM_OVERHEAD_BYTES + align_up(payload_bytes, 4)), 0);
}

bool grh_parse(const uint8_t grh[GRH_BYTES], union ibv_gid *sgid, union ibv_gid *dgid, struct route *route)
{
	struct iphdr v4;
	struct ibv_grh v6;

	memcpy(&v4, grh + GRH_IPV4_GAP, sizeof(v4));
	memcpy(&v6, grh, sizeof(v6));

	uint32_t first_word = ntohl(v6.version_tclass_flow);

	/* Cards leave the bytes ahead of an IPv4 header undefined, so they may look like IPv6. */
	if (v4.version == 4 && (first_word >> 28 != 6 || (v4.ihl == sizeof(v4) / 4 && !ipv4_checksum(&v4)))) {
		*sgid = gid_from_ipv4(&v4.saddr);
		*dgid = gid_from_ipv4(&v4.daddr);
		*route = (struct route){.traffic_class = v4.tos, .hop_limit = v4.ttl};
		return true;
	}
	*sgid = v6.sgid;
	*dgid = v6.dgid;
	*route = (struct route){.flow_label = (uint32_t)low_bits(first_word, 20),
				.traffic_class = (uint8_t)(first_word >> 20),
				.hop_limit = v6.hop_limit};
	return first_word >> 28 == 6;
}
