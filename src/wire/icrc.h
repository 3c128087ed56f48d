/* The invariant CRC. It covers the IP and UDP headers too, which the kernel writes and a socket never shows,
 * so they are made again from what is known of them. */
#pragma once

#include "abi/wire.h"

enum { UDP_BYTES = 8, MAX_FRAME_HEADER_BYTES = GRH_BYTES + UDP_BYTES };

/* The IP and UDP headers of one packet. */
struct frame {
	const struct wire_path *path;
	uint16_t source_port;
	uint16_t id; /* for IPv4 */
};

/* Gives their length. */
size_t frame_write(const struct frame *frame, size_t packet_bytes, uint8_t headers[MAX_FRAME_HEADER_BYTES]);

/* Loads ISA-L, which programs that stay off the wire do without. Explains. */
int icrc_load(void);

/* Fills in the last bytes of a packet. */
void icrc_seal(const struct frame *frame, uint8_t *packet, size_t length);

/* `frame->id` is a guess. Where it is wrong, 16 bits of the ICRC correct it, and the other 16 check. */
bool icrc_check(struct frame *frame, const uint8_t *packet, size_t length);
