/* What making and unmaking every kind of queue have in common: a slot, and rings behind one MTR. */
#pragma once

#include "base/settings.h"
#include "fabric/view.h"

/* A slot whose context is zeroed. Needs the driver lock. Explains. */
int queue_slot_alloc(struct function *function, enum table table, size_t context_bytes, uint32_t *index);

/* Takes a CQ, SRQ or EQ out of every agent's reach. True, with the driver lock held, if its memory and slot
 * may now be freed. Otherwise a stopped agent could still write there, and they are never used again. */
bool queue_retire(struct function *function, struct slot *slot);

/* The depth of the ring behind a receive queue that a program asked `requests` of, and will keep that full.
 * If that leaves too few slots free, the one being posted shares a cache line with the one to be taken next,
 * and every message moves that line twice; such a ring is doubled. */
static inline unsigned receive_ring_shift(uint32_t requests, uint32_t capacity)
{
	enum { FREE_SLOTS = 20 };

	return log2_up(capacity) + (requests + FREE_SLOTS > capacity && capacity < MAX_WQES);
}
