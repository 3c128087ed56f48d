/* Locks in shared memory. A lock holds its agent's id, so it can be taken from the dead. */
#pragma once

#include "device/agent.h"

enum lock_result { LOCK_BUSY, LOCK_TAKEN, LOCK_TAKEN_FROM_DEAD };

enum lock_result shared_trylock_contended(shared_lock *lock, const struct agent *agent);

/* Waits for a few microseconds at most. A full fence where it succeeds. */
static inline enum lock_result shared_trylock(shared_lock *lock, const struct agent *agent)
{
	uint32_t unlocked = 0;

	if (unlikely(!atomic_compare_exchange_strong(lock, &unlocked, agent->id)))
		return shared_trylock_contended(lock, agent);
	fence_publish_after_lock();
	return LOCK_TAKEN;
}

/* Waits for as long as a live holder has it. */
enum lock_result shared_lock_wait(shared_lock *lock, const struct agent *agent);

static inline void shared_unlock(shared_lock *lock)
{
	store_release(lock, 0);
}

/* For a lock that guards nothing but transfers, which revoke_stopped_agent() can stop: it is taken from a
 * stopped holder too, so its holder may have lost it by the time it lets go. */
bool revocable_trylock(shared_lock *lock, const struct agent *agent);
void revocable_unlock(shared_lock *lock, const struct agent *agent);
