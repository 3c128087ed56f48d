#include "wire/arrival.h"

#include "base/lock.h"
#include "base/sys.h"
#include "device/request.h"
#include "fabric/gids.h"

enum { PATIENCE_NS = 50 * NS_PER_MS };

bool arrival_begin(const struct arrival *arrival, enum side side, const struct packet *packet)
{
	const struct qp_context *qp = arrival->qp;
	const struct envelope *envelope = arrival->envelope;

	agent_begin(arrival->agent, side, arrival->home, arrival->qpn);
	fence_publish();
	return load_acquire(&qp->slot.live) && qp->qpn == arrival->qpn &&
	       accepts_requests(load_acquire(&qp->state)) && load_acquire(&qp->resets) == arrival->resets &&
	       service_of(qp->type) == packet->service &&
	       gid_equal(&envelope->path.source, &qp->attr.ah_attr.grh.dgid) &&
	       gid_equal(&envelope->path.destination, &qp->sgid) &&
	       (envelope->outlet != OUTLET_NETWORK || qp->networked) && function_is_alive(arrival->home);
}

bool patience_wait(struct patience *patience, uint32_t holder)
{
	patience->rounds = MAX(patience->rounds, BACKOFF_YIELDS_FROM);
	if (!patience->until_ns)
		patience->until_ns = now_ns() + PATIENCE_NS;
	if (patience->rounds >= BACKOFF_SLEEPS_FROM && holder &&
	    agent_stopped(&directory->agents[holder % MAX_AGENTS]))
		return false;
	backoff(&patience->rounds);
	return now_ns() < patience->until_ns;
}

bool arrival_lock(const struct arrival *arrival, shared_lock *lock)
{
	struct patience patience = {0};

	while (!shared_trylock(lock, arrival->agent))
		if (!patience_wait(&patience, load_relaxed(lock)))
			return false;
	return true;
}
