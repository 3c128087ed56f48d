/* What the two ends of a connected QP share when packets arrive. */
#pragma once

#include "device/shared_lock.h"
#include "wire/packet.h"
#include "wire/port.h"

/* The packets of one burst that are for one end of one QP. */
struct arrival {
	struct agent *agent;
	const struct envelope *envelope;
	struct function *home;
	struct qp_context *qp;
	uint32_t qpn;
	uint32_t resets; /* a packet that was in sequence before a reset is not so after it */
};

/* Begins a turn. False unless the QP is there, and connected to where the packet came from. */
bool arrival_begin(const struct arrival *arrival, enum side side, const struct packet *packet);

/* Other packets queue up behind a wait, so it is short. Zero starts one. */
struct patience {
	unsigned rounds;
	uint64_t until_ns;
};

/* Waits a little. False when that has gone on for too long, or the holder (or 0) is stopped. */
bool patience_wait(struct patience *patience, uint32_t holder);

/* False if the packets must be dropped for want of the lock. */
bool arrival_lock(const struct arrival *arrival, shared_lock *lock);

/* Whether a packet beyond a gap shows that its sender has gone back since the last such packet. */
static inline bool starts_new_pass(uint32_t *stray_psn, const struct packet *packet)
{
	bool went_back = psn_distance(packet->psn, *stray_psn) < 0;

	*stray_psn = packet->psn + packet->count;
	return went_back;
}
