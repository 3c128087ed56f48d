/* The fabric's sockets. The daemon owns them, and every agent uses its own copies. Nothing here blocks. */
#pragma once

#include "base/order.h"
#include "fabric/link.h"
#include "wire/icrc.h"

/* What one UDP_SEGMENT call takes, and the most that one receive gives. */
enum { BURST_MAX_BYTES = 65000, BURST_MAX_PACKETS = 64, BURST_BUFFER_BYTES = 1 << 16 };

/* All that is known of a burst but its packets. It travels ahead of them on the Unix sockets. */
struct envelope {
	struct wire_path path;
	uint32_t packet_bytes; /* of each but the last, which may be shorter */
	uint16_t source_port;
	uint8_t outlet;      /* OUTLET_DAEMON for a management datagram that has arrived */
	bool skips_sender;   /* of a multicast */
	uint64_t capture_id; /* of the file that has recorded it already */
	uint64_t due_ns;     /* if not 0, the daemon holds it until then */
};

/* Packets that have one path, and share a system call. */
struct burst {
	struct envelope envelope;
	uint8_t *bytes;
	uint32_t length;
};

static inline struct wire_port *wire_port(void)
{
	return &directory->wire;
}

/* EAGAIN if there is no room now. After any other error the packets are lost. */
int port_send(const struct burst *burst);

/* The cause of such an error. */
const char *port_strerror(int error);

/* Waits a moment for room on the network. */
bool port_await_room(void);

/* Takes a burst that came by way of this outlet, into BURST_BUFFER_BYTES at `burst->bytes`. */
bool port_receive(enum outlet outlet, struct burst *burst);

/* The same from a Unix socket. */
bool port_receive_from(int fd, struct burst *burst);

/* The settings that a space has joined with; none of them, if it has not. */
const struct wire_profile *profile_of(uint32_t space);

/* These two go through the profiles of the processes that are running. */
static inline uint32_t profile_slots(void)
{
	return MIN(load_acquire(&directory->space_limit), MAX_SPACES);
}

static inline const struct wire_profile *live_profile(uint32_t slot)
{
	return profile_of(load_acquire(&directory->spaces[slot].id));
}
