#include "device/shared_lock.h"

#include "base/lock.h"
#include "device/revoke.h"

static bool take_from(shared_lock *lock, uint32_t holder, const struct agent *agent)
{
	bool taken = atomic_compare_exchange_strong(lock, &holder, agent->id);

	fence_publish_after_lock();
	return taken;
}

enum lock_result shared_trylock_contended(shared_lock *lock, const struct agent *agent)
{
	for (unsigned rounds = 0; rounds < BACKOFF_YIELDS_FROM; backoff(&rounds))
		if (!load_relaxed(lock) && take_from(lock, 0, agent))
			return LOCK_TAKEN;

	uint32_t holder = load_relaxed(lock);

	/* No agent takes a lock twice, so its own id there was scribbled. */
	if ((holder != agent->id && agent_alive(holder)) || !take_from(lock, holder, agent))
		return LOCK_BUSY;
	return holder ? LOCK_TAKEN_FROM_DEAD : LOCK_TAKEN;
}

enum lock_result shared_lock_wait(shared_lock *lock, const struct agent *agent)
{
	unsigned rounds = BACKOFF_YIELDS_FROM;
	enum lock_result result;

	while ((result = shared_trylock(lock, agent)) == LOCK_BUSY)
		backoff(&rounds);
	return result;
}

bool revocable_trylock(shared_lock *lock, const struct agent *agent)
{
	if (shared_trylock(lock, agent))
		return true;

	uint32_t holder = load_relaxed(lock);

	return (!holder || revoke_stopped_agent(holder)) && take_from(lock, holder, agent);
}

void revocable_unlock(shared_lock *lock, const struct agent *agent)
{
	uint32_t holder = agent->id;

	atomic_compare_exchange_strong(lock, &holder, 0);
}
