#include "wire/management.h"

#include "fabric/gids.h"
#include "wire/capture.h"
#include "wire/owed_ack.h"

#define MANAGEMENT_QKEY UINT32_C(0x80010000)

static void add_and_record(struct sender *sender, const uint8_t *mad, uint32_t length)
{
	static uint32_t psn;
	struct packet packet = {.service = SERVICE_UD,
				.kind = OP_SEND,
				.is_first = true,
				.is_last = true,
				.qpn = MANAGEMENT_QPN,
				.psn = psn++,
				.payload = (uint8_t *)mad,
				.payload_bytes = length,
				.qkey = MANAGEMENT_QKEY,
				.source_qpn = MANAGEMENT_QPN};
	const struct burst *burst = &sender->burst;

	sender_add(sender, &packet);
	if (burst->length)
		capture_everywhere(0, &(struct frame){&burst->envelope.path, ROCE_PORT, 0}, burst->bytes,
				   burst->length);
}

static struct wire_profile profile_with_faults(void)
{
	for (uint32_t slot = 0; slot < profile_slots(); slot++)
		if (live_profile(slot)->networked && has_packet_faults(&live_profile(slot)->faults))
			return (struct wire_profile){.faults = live_profile(slot)->faults};
	return (struct wire_profile){0};
}

void management_send(const struct wire_path *path, const uint8_t *mad, uint32_t length)
{
	static uint32_t packets_sent;
	struct wire_profile profile = profile_with_faults();
	struct agent *agent = agent_self();
	struct sender sender;

	if (!agent)
		return;
	owed_ack_settle(agent); /* a disconnection must not overtake the last ACK */
	sender_open(&sender, agent, &profile, path, OUTLET_NETWORK);
	sender.packets_sent = &packets_sent;
	sender.stream = UINT64_MAX;
	add_and_record(&sender, mad, length);
	sender_flush(&sender);
}

void management_record(const struct wire_path *path, const uint8_t *mad, uint32_t length)
{
	struct agent *agent = agent_self();
	struct sender sender;

	if (!agent)
		return;
	owed_ack_settle(agent);
	if (!load_relaxed(&wire_port()->has_captures))
		return;
	sender_open(&sender, agent, profile_of(0), path, OUTLET_DAEMON);
	add_and_record(&sender, mad, length);
}

void management_forward(const struct envelope *envelope, const struct packet *packet)
{
	struct burst mad = {
		{.path = envelope->path, .outlet = OUTLET_DAEMON}, packet->payload, packet->payload_bytes};

	if (envelope->outlet == OUTLET_NETWORK && packet->qkey == MANAGEMENT_QKEY &&
	    gid_index_of(&envelope->path.destination) >= 0 && gid_index_of(&envelope->path.source) < 0)
		port_send(&mad);
}
