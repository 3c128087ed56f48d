#include "cm/address.h"

#include "base/explain.h"
#include "fabric/gids.h"

#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>

static const struct {
	uint16_t space;
	const char *name;
} port_spaces[CM_PORT_SPACES] = {
	{RDMA_PS_IB, "RDMA_PS_IB"},
	{RDMA_PS_TCP, "RDMA_PS_TCP"},
	{RDMA_PS_UDP, "RDMA_PS_UDP"},
	{RDMA_PS_IPOIB, "RDMA_PS_IPOIB"},
};

/* An IPv4 address takes the last 4 bytes of its field. */
struct ip_header {
	uint8_t version;
	uint8_t ip_version; /* in the high half */
	uint16_t source_port;
	uint8_t source[16], destination[16];
};
_Static_assert(sizeof(struct ip_header) == IP_HEADER_BYTES, "the layout of annex A11");

enum { IPV4_AT = 12, SPACE_SHIFT = 16 };

int port_space_index(uint16_t space)
{
	for (int i = 0; i < CM_PORT_SPACES; i++)
		if (port_spaces[i].space == space)
			return i;
	return -1;
}

const char *port_space_name(uint16_t space)
{
	int index = port_space_index(space);

	return index < 0 ? "an unknown port space" : port_spaces[index].name;
}

uint64_t address_service_id(const struct cm_address *address)
{
	return (uint64_t)address->space << SPACE_SHIFT | address->port;
}

/* An id of RDMA_PS_IB may use whichever space its service id agrees with, as far as the mask goes. */
static int from_ib_socket(const struct sockaddr_ib *ib, struct cm_address *address)
{
	uint64_t mask = be64toh(ib->sib_sid_mask);
	uint64_t service_id = be64toh(ib->sib_sid) & mask;

	memcpy(&address->host, &ib->sib_addr, sizeof(address->host));
	address->port = service_id & RDMA_IB_IP_PORT_MASK;
	for (int i = 0; i < CM_PORT_SPACES; i++) {
		uint64_t space = port_spaces[i].space;

		if ((space == address->space || address->space == RDMA_PS_IB) &&
		    (space << SPACE_SHIFT & mask) == (service_id & RDMA_IB_IP_PS_MASK)) {
			address->space = space;
			return 0;
		}
	}
	return refuse(EPROTONOSUPPORT, "the service id %#llx is not in the id's port space, %s",
		      (unsigned long long)service_id, port_space_name(address->space));
}

int address_from_socket(const void *socket_address, size_t length, uint16_t space, struct cm_address *address)
{
	union {
		sa_family_t family;
		struct sockaddr_in ip4;
		struct sockaddr_in6 ip6;
		struct sockaddr_ib ib;
	} given = {.ib = {0}};

	memcpy(&given, socket_address, MIN(length, sizeof(given)));
	*address = (struct cm_address){.family = given.family, .space = space};
	if (given.family == AF_INET && length >= sizeof(given.ip4)) {
		address->host = gid_from_ipv4(&given.ip4.sin_addr);
		address->port = ntohs(given.ip4.sin_port);
	} else if (given.family == AF_INET6 && length >= sizeof(given.ip6)) {
		memcpy(&address->host, &given.ip6.sin6_addr, sizeof(address->host));
		address->port = ntohs(given.ip6.sin6_port);
		address->scope = given.ip6.sin6_scope_id;
	} else if (given.family == AF_IB && length >= sizeof(given.ib)) {
		return from_ib_socket(&given.ib, address);
	} else {
		return refuse(EINVAL, "%zu bytes of family %u are no address of AF_INET, AF_INET6 or AF_IB",
			      length, given.family);
	}
	return 0;
}

size_t address_to_socket(const struct cm_address *address, void *socket_address)
{
	struct sockaddr_in ip4 = {.sin_family = AF_INET, .sin_port = htons(address->port)};
	struct sockaddr_in6 ip6 = {
		.sin6_family = AF_INET6, .sin6_port = htons(address->port), .sin6_scope_id = address->scope};
	struct sockaddr_ib ib = {.sib_family = AF_IB,
				 .sib_pkey = htons(DEFAULT_PKEY),
				 .sib_sid = htobe64(address_service_id(address)),
				 .sib_sid_mask = UINT64_MAX};

	switch (address->family) {
	case AF_INET:
		memcpy(&ip4.sin_addr, &address->host.raw[IPV4_AT], sizeof(ip4.sin_addr));
		memcpy(socket_address, &ip4, sizeof(ip4));
		return sizeof(ip4);
	case AF_INET6:
		memcpy(&ip6.sin6_addr, &address->host, sizeof(ip6.sin6_addr));
		memcpy(socket_address, &ip6, sizeof(ip6));
		return sizeof(ip6);
	case AF_IB:
		memcpy(&ib.sib_addr, &address->host, sizeof(ib.sib_addr));
		memcpy(socket_address, &ib, sizeof(ib));
		return sizeof(ib);
	default:
		return 0;
	}
}

struct cm_address address_wildcard(uint16_t family, uint16_t space)
{
	struct cm_address address = {.family = family, .space = space};

	if (family == AF_INET)
		address.host = gid_from_ipv4(&(in_addr_t){INADDR_ANY});
	return address;
}

bool address_is_wildcard(const struct cm_address *address)
{
	union ibv_gid any_ipv4 = gid_from_ipv4(&(in_addr_t){INADDR_ANY});

	return gid_is_empty(&address->host) || gid_equal(&address->host, &any_ipv4);
}

union ibv_gid address_gid(const struct cm_address *address)
{
	if (gid_is_ipv4(&address->host) && address->host.raw[IPV4_AT] == IN_LOOPBACKNET)
		return gid_from_ipv4(&(in_addr_t){htonl(INADDR_LOOPBACK)});
	return address->host;
}

uint32_t address_scope_at(const union ibv_gid *gid)
{
	int index = gid_is_link_local(gid) ? gid_index_of(gid) : -1;

	return index < 0 ? 0 : directory->gids[index].ifindex;
}

size_t request_header_bytes(uint16_t family)
{
	return family == AF_IB ? 0 : IP_HEADER_BYTES;
}

void request_set_addresses(struct cm_message *request, const struct cm_address *source,
			   const struct cm_address *destination)
{
	bool ipv4 = gid_is_ipv4(&destination->host);
	size_t from = ipv4 ? IPV4_AT : 0;
	struct ip_header header = {.ip_version = (ipv4 ? 4 : 6) << 4, .source_port = htons(source->port)};

	request->source = address_gid(source);
	request->destination = address_gid(destination);
	request->service_id = address_service_id(destination);
	memcpy(header.source + from, source->host.raw + from, sizeof(header.source) - from);
	memcpy(header.destination + from, destination->host.raw + from, sizeof(header.destination) - from);
	memcpy(request->private_data, &header, request_header_bytes(source->family));
}

/* The header is believed only as far as the packet bears it out, or it could reach loopback listeners. */
static void refine_host(struct cm_address *address, const uint8_t claimed[16])
{
	struct cm_address refined = {.host = gid_from_ipv4(claimed + IPV4_AT)};
	union ibv_gid gid = address_gid(&refined);

	address->family = gid_is_ipv4(&address->host) ? AF_INET : AF_INET6;
	if (gid_equal(&gid, &address->host))
		address->host = refined.host;
}

void request_get_addresses(const struct cm_message *request, uint16_t family, struct cm_address *source,
			   struct cm_address *destination)
{
	uint16_t space = request->service_id >> 2 * SPACE_SHIFT ? 0 : request->service_id >> SPACE_SHIFT;
	struct ip_header header;

	*source = (struct cm_address){.host = request->source, .family = AF_IB, .space = space};
	*destination = *source;
	destination->host = request->destination;
	destination->port = request->service_id & RDMA_IB_IP_PORT_MASK;
	memcpy(&header, request->private_data, sizeof(header));
	if (family == AF_IB || header.version || (header.ip_version >> 4 != 4 && header.ip_version >> 4 != 6))
		return;
	source->port = ntohs(header.source_port);
	refine_host(source, header.source);
	refine_host(destination, header.destination);
}

struct address_text host_text(const union ibv_gid *host)
{
	struct address_text out;
	bool ipv4 = gid_is_ipv4(host);

	inet_ntop(ipv4 ? AF_INET : AF_INET6, host->raw + (ipv4 ? IPV4_AT : 0), out.text, sizeof(out.text));
	return out;
}

struct address_text address_text(const struct cm_address *address)
{
	struct address_text out;

	snprintf(out.text, sizeof(out.text), gid_is_ipv4(&address->host) ? "%.*s:%u" : "[%.*s]:%u",
		 INET6_ADDRSTRLEN - 1, HOST(&address->host), address->port);
	return out;
}
