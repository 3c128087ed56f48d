/* The CM's addresses: as socket addresses, as GIDs, inside requests, and as text. */
#pragma once

#include "abi/cm.h"

#include <netinet/in.h>
#include <sys/socket.h>

/* `space` is the id's. An address of AF_IB may choose another, in its service id. Explains. */
int address_from_socket(const void *socket_address, size_t length, uint16_t space,
			struct cm_address *address);

/* Gives the length, which is 0 for an address of all zeros. */
size_t address_to_socket(const struct cm_address *address, void *socket_address);

struct cm_address address_wildcard(uint16_t family, uint16_t space);
bool address_is_wildcard(const struct cm_address *address);

/* The GID that serves an address. That of 127.0.0.1 serves all of 127.0.0.0/8. */
union ibv_gid address_gid(const struct cm_address *address);

/* The scope id for an address that is, or is reached from, one of this host's GIDs. */
uint32_t address_scope_at(const union ibv_gid *gid);

uint64_t address_service_id(const struct cm_address *address);

/* The row of a port space in tables; -1 if there is no such space. */
int port_space_index(uint16_t space);
const char *port_space_name(uint16_t space);

/* Between IP addresses, a request's private data starts with this much about them (annex A11). */
enum { IP_HEADER_BYTES = 36 };

size_t request_header_bytes(uint16_t family);
void request_set_addresses(struct cm_message *request, const struct cm_address *source,
			   const struct cm_address *destination);

/* Any request is safe. One without an IP header gives addresses of AF_IB, as does `family` AF_IB. */
void request_get_addresses(const struct cm_message *request, uint16_t family, struct cm_address *source,
			   struct cm_address *destination);

struct address_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

struct address_text address_text(const struct cm_address *address);
struct address_text host_text(const union ibv_gid *host);

/* For a "%s" argument; each lives until the end of the statement. */
#define HOST(host) (host_text(host).text)
#define ADDRESS(address) (address_text(address).text)
