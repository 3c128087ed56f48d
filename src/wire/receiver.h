/* Taking packets in. The daemon does it, or a program whose poll came back empty; one agent at a time, so
 * that packets keep their order, and for every function of the fabric. Nothing in a packet is trusted. */
#pragma once

#include "device/agent.h"
#include "wire/port.h"

/* Zero is free. Its holder can lose it, as no more than order depends on it. */
static inline bool receiver_take(const struct agent *agent, uint32_t from)
{
	return atomic_compare_exchange_strong(&wire_port()->receiver, &from, agent->id);
}

void receiver_release(const struct agent *agent);

/* For the receiver: serves one burst from each socket that has any, and says whether one had. `own` is the
 * function that the caller's program polls, or NULL. */
bool receiver_step(struct agent *agent, const struct function *own, bool networked);
