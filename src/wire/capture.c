#include "wire/capture.h"

#include "base/explain.h"
#include "base/order.h"
#include "base/sys.h"
#include "fabric/descriptors.h"
#include "fabric/gids.h"

#include <errno.h>
#include <net/ethernet.h>

/* See pcap-savefile(5). */
struct record_header {
	uint32_t seconds, nanoseconds;
	uint32_t captured_bytes, bytes;
};

static uint64_t sum_words(const uint8_t *bytes, size_t length)
{
	uint64_t sum = 0;

	for (size_t at = 0; at < length; at += sizeof(uint32_t)) {
		uint32_t word;

		memcpy(&word, bytes + at, sizeof(word));
		sum += word;
	}
	return sum;
}

/* As the kernel does on the network. Both IP headers end with their addresses. */
static void add_udp_checksum(uint8_t *headers, size_t header_bytes, const uint8_t *packet, size_t length)
{
	size_t address_bytes =
		header_bytes == MAX_FRAME_HEADER_BYTES ? sizeof(struct in6_addr) : sizeof(in_addr_t);
	size_t covered_bytes = 2 * address_bytes + UDP_BYTES;
	uint64_t sum = htons(IPPROTO_UDP) + htons((uint16_t)(UDP_BYTES + length)) +
		       sum_words(headers + header_bytes - covered_bytes, covered_bytes) +
		       sum_words(packet, length);
	uint16_t checksum = 0xffff - sum % 0xffff;

	memcpy(headers + header_bytes - sizeof(checksum), &checksum, sizeof(checksum));
}

/* Link addresses are unknown, and left zero as on a loopback interface. */
static void append(uint64_t file, const struct frame *frame, const uint8_t *packet, size_t length)
{
	struct ether_header ethernet = {
		.ether_type = htons(gid_is_ipv4(&frame->path->source) ? ETHERTYPE_IP : ETHERTYPE_IPV6)};
	uint8_t headers[MAX_FRAME_HEADER_BYTES];
	size_t header_bytes = frame_write(frame, length, headers);
	uint32_t bytes = (uint32_t)(sizeof(ethernet) + header_bytes + length);
	uint64_t time_ns = clock_ns(CLOCK_REALTIME);
	struct record_header record = {time_ns / NS_PER_S, time_ns % NS_PER_S, bytes, bytes};
	struct iovec parts[] = {{&record, sizeof(record)},
				{&ethernet, sizeof(ethernet)},
				{headers, header_bytes},
				{(void *)packet, length}};
	struct borrowed_descriptor borrowed = descriptor_borrow(file);

	add_udp_checksum(headers, header_bytes, packet, length);
	if (borrowed.fd >= 0 && syscall(SYS_writev, borrowed.fd, parts, ARRAY_SIZE(parts)) < 0)
		explain("cannot add a packet to the --pcap file: %s", strerror(errno));
	descriptor_return(borrowed);
}

void capture_packet(const struct wire_profile *profile, uint64_t recorded_in, const struct frame *frame,
		    const uint8_t *packet, size_t length)
{
	if (unlikely(profile->capture) && recorded_in != profile->capture_id)
		append(profile->capture, frame, packet, length);
}

void capture_everywhere(uint64_t recorded_in, const struct frame *frame, const uint8_t *packet, size_t length)
{
	for (uint32_t slot = 0; slot < profile_slots(); slot++) {
		const struct wire_profile *profile = live_profile(slot);
		uint32_t first = 0;

		while (profile->capture && first < slot &&
		       live_profile(first)->capture_id != profile->capture_id)
			first++;
		if (first == slot)
			capture_packet(profile, recorded_in, frame, packet, length);
	}
}
