/* Agents, the threads that run the engine, and the locks that they hold in shared memory. */
#pragma once

#include "fabric/view.h"

/* This thread's slot, taken on first use; NULL, with an explanation, if there is none. */
struct agent_slot *agent_self(void);

/* Takes the lock if it is free or its holder is dead. */
enum lock_result { LOCK_BUSY, LOCK_TAKEN, LOCK_TAKEN_FROM_DEAD };
enum lock_result shared_trylock(shared_lock *lock, const struct agent_slot *agent);

/* Waits for as long as a live holder has it. */
enum lock_result shared_lock_wait(shared_lock *lock, const struct agent_slot *agent);

static inline void shared_unlock(shared_lock *lock)
{
	store_release(lock, 0);
}
