/* Whether an address space still exists. */
#pragma once

#include "fabric/link.h"

static inline struct space_slot *space_at(uint32_t id)
{
	return &directory->spaces[id % MAX_SPACES];
}

/* The thread id in the futex word of the space's robust mutex: 0 once its holder has gone. */
static inline uint32_t space_life_holder(const struct space_slot *slot)
{
	enum { TID_MASK = 0x3fffffff };

	return (uint32_t)__atomic_load_n(&slot->life.__data.__lock, __ATOMIC_ACQUIRE) & TID_MASK;
}

/* Makes this thread the holder of its own space's mutex, unless that has one. */
void space_arm(uint32_t id);

/* For a space whose mutex has no holder: that thread may have exited alone. */
bool space_probe(uint32_t id);

/* No system call while the answer is yes. */
static inline bool space_alive(uint32_t id)
{
	struct space_slot *slot = space_at(id);

	return id && atomic_load_explicit(&slot->id, memory_order_acquire) == id &&
	       (likely(space_life_holder(slot)) || space_probe(id));
}
