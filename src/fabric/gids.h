/* The port's GID table, and GIDs as addresses and as text. */
#pragma once

#include "fabric/link.h"

#include <netinet/in.h>
#include <string.h>

static inline bool gid_equal(const union ibv_gid *a, const union ibv_gid *b)
{
	return !memcmp(a, b, sizeof(*a));
}

static inline bool gid_is_empty(const union ibv_gid *gid)
{
	return !gid->global.subnet_prefix && !gid->global.interface_id;
}

static inline bool gid_is_ipv4(const union ibv_gid *gid)
{
	static const uint8_t prefix[12] = {[10] = 0xff, [11] = 0xff};

	return !memcmp(gid->raw, prefix, sizeof(prefix));
}

static inline bool gid_is_multicast(const union ibv_gid *gid)
{
	return gid->raw[0] == 0xff || (gid_is_ipv4(gid) && gid->raw[12] >> 4 == 0xe);
}

static inline bool gid_is_link_local(const union ibv_gid *gid)
{
	return gid->raw[0] == 0xfe && (gid->raw[1] & 0xc0) == 0x80;
}

static inline union ibv_gid gid_from_ipv4(const void *address)
{
	union ibv_gid gid = {.raw = {[10] = 0xff, [11] = 0xff}};

	memcpy(&gid.raw[12], address, 4);
	return gid;
}

/* The index of a GID in the port's table, or -1. */
static inline int gid_index_of(const union ibv_gid *gid)
{
	for (int i = 0; i < MAX_GIDS && !gid_is_empty(gid); i++)
		if (gid_equal(&directory->gids[i].gid, gid))
			return i;
	return -1;
}

struct gid_text {
	char text[INET6_ADDRSTRLEN];
};

struct gid_text gid_text(const union ibv_gid *gid);

/* For a "%s" argument; lives until the end of the statement. */
#define GID(gid) (gid_text(gid).text)
