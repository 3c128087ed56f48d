/* The host's IP addresses, as GIDs. */
#pragma once

#include "abi/directory.h"

/* Lists the addresses of the interfaces that are up, and counts them; 0 if the kernel would not say.
 * Those of the interface `served` (or NULL) come first; then the main IPv4 address, the other IPv4
 * addresses, and those of IPv6. */
unsigned addresses_list(struct gid_entry list[MAX_GIDS], const char *served);

/* 127.0.0.1, which stands in for the main address on a host that has none. */
struct gid_entry addresses_loopback(void);
