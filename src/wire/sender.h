/* Packs packets into bursts, in the agent's buffer, and sends them. Faults and capture happen here. */
#pragma once

#include "device/agent.h"
#include "wire/packet.h"
#include "wire/port.h"

struct sender {
	struct agent *agent;
	const struct wire_profile *profile;
	uint32_t *packets_sent; /* numbers the packets for the faults; NULL where there are none */
	uint64_t stream;        /* tells this sequence of packets from others with the same seed */
	struct burst burst;
	uint32_t count;
	uint32_t added_bytes; /* of the packet that is being added */
};

void sender_open(struct sender *sender, struct agent *agent, const struct wire_profile *profile,
		 const struct wire_path *path, enum outlet outlet);

/* The same for one of a QP's two streams of packets. */
void sender_open_qp(struct sender *sender, struct agent *agent, struct qp_context *qp,
		    const struct wire_path *path, enum outlet outlet, bool responses);

static inline struct wire_path path_of(const struct qp_context *qp)
{
	return (struct wire_path){qp->sgid, qp->attr.ah_attr.grh.dgid, qp->route};
}

/* Whether the packet can join the burst. It always can after a flush. */
bool sender_fits(const struct sender *sender, const struct packet *packet);

/* Starts a packet that fits, and gives the place for its payload. It counts once it is committed. */
uint8_t *sender_begin(struct sender *sender, const struct packet *packet);
void sender_commit(struct sender *sender);

/* Both steps, for a packet whose payload is at hand. */
void sender_add(struct sender *sender, const struct packet *packet);

/* Sends the burst, and starts the next. Errors are those of port_send(). */
int sender_flush(struct sender *sender);
