/* What making and unmaking every kind of queue have in common: a slot, and rings behind one MTR. */
#pragma once

#include "base/settings.h"
#include "fabric/view.h"

/* A slot whose context is zeroed. Needs the driver lock. Explains. */
int queue_slot_alloc(struct function *function, enum table table, size_t context_bytes, uint32_t *index);

/* Takes a CQ, SRQ or EQ out of every agent's reach. True, with the driver lock held, if its memory and slot
 * may now be freed. Otherwise a stopped agent could still write there, and they are never used again. */
bool queue_retire(struct function *function, struct slot *slot);
