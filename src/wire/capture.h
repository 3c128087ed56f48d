/* Recording packets for --pcap. The command line writes the file's header. Each record is then one append by
 * whichever process has the packet, so the file is whole after any crash. */
#pragma once

#include "wire/port.h"

/* Does nothing for a profile that has no file, or whose file has the packet already. */
void capture_packet(const struct wire_profile *profile, uint64_t recorded_in, const struct frame *frame,
		    const uint8_t *packet, size_t length);

/* For a packet that belongs to no one program: records it in the files of all that are running. */
void capture_everywhere(uint64_t recorded_in, const struct frame *frame, const uint8_t *packet,
			size_t length);
