/* The input is a burst, as the receiver takes it apart. Its first two bytes are the size of its packets. */
#include "fuzz.h"
#include "wire/icrc.h"
#include "wire/packet.h"

#include <string.h>

static void check_rebuilding(const struct packet *packet, size_t length)
{
	uint8_t *bytes = malloc(length);
	struct packet again;

	insist(bytes && packet_bytes(packet) == length);
	memcpy(packet_write(packet, bytes), packet->payload, packet->payload_bytes);
	insist(packet_parse(bytes, length, &again));
	insist(again.kind == packet->kind && again.service == packet->service && again.qpn == packet->qpn &&
	       again.psn == packet->psn && again.payload_bytes == packet->payload_bytes &&
	       again.address == packet->address && again.immediate == packet->immediate);
	free(bytes);
}

static void check_icrc(uint8_t *bytes, size_t length, uint16_t id)
{
	static const struct wire_path path = {.source.raw = {[10] = 0xff, 0xff, 192, 0, 2, 1},
					      .destination.raw = {[10] = 0xff, 0xff, 192, 0, 2, 2}};
	struct frame guess = {&path, ROCE_PORT, 0};

	icrc_check(&guess, bytes, length);
	icrc_seal(&(struct frame){&path, ROCE_PORT, id}, bytes, length);
	insist(icrc_check(&guess, bytes, length) && guess.id == id);
}

static void check_run(struct packet run, const uint8_t *start, size_t size)
{
	if (run.count > 1)
		packet_skip(&run, run.count - 1);
	insist(run.payload_bytes <= run.step_bytes);
	insist(range_within((uintptr_t)run.payload, run.payload_bytes, (uintptr_t)start, size));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 3)
		return 0;

	size_t step = MAX(data[0] << 8 | data[1], 1), burst_bytes = size - 2;
	uint8_t *burst = malloc(burst_bytes);
	struct packet run = {0}, next;

	insist(burst);
	memcpy(burst, data + 2, burst_bytes);
	for (size_t at = 0; at < burst_bytes; at += step) {
		size_t length = MIN(step, burst_bytes - at);

		if (!packet_parse(burst + at, length, &next))
			continue;
		check_rebuilding(&next, length);
		check_icrc(burst + at, length, (uint16_t)next.psn);
		if (!run.count || !packet_merge(&run, &next))
			run = next;
		check_run(run, burst, burst_bytes);
	}
	free(burst);
	return 0;
}
