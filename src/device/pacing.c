#include "device/pacing.h"

#include "base/lock.h"
#include "base/sys.h"
#include "device/cq.h"
#include "device/receive.h"

enum {
	/* About as long as handing a QP over takes. Each look takes a line from the receiver. */
	LOOKS = 16,
	PAUSES_PER_LOOK = 8,
	/* A receiver with this many completions to poll is serving a stream, and has lost its core. */
	BACKLOG_CQES = 256,
	BACKLOG_PATIENCE_NS = 30 * NS_PER_MS,
};

/* Where a miss is a loss, and not a retry. A receiver that does not come back is waited for only once. */
static bool await_backlog(struct agent *agent, const struct target *target)
{
	struct cq_context *cq = target->cq;
	uint64_t consumed = load_relaxed(&cq_record(target->function, cq)->consumed);
	uint64_t until_ns = now_ns() + BACKLOG_PATIENCE_NS;

	if (cq->produced - consumed < BACKLOG_CQES || load_relaxed(&cq->dropping_at) == consumed + 1)
		return false;
	agent_set_mode(agent, AGENT_BUSY);
	for (unsigned rounds = 0; now_ns() < until_ns; backoff(&rounds))
		if (receive_is_posted(target) || !agent_is_current(agent))
			return true;
	store_relaxed(&cq->dropping_at, load_relaxed(&cq_record(target->function, cq)->consumed) + 1);
	return false;
}

bool await_receiver(struct agent *agent, struct function *function, struct qp_context *peer)
{
	struct target target = target_of(function, peer);

	if (peer->type == IBV_QPT_XRC_RECV)
		return false;
	for (unsigned look = 0; look < LOOKS; look++) {
		for (int i = 0; i < PAUSES_PER_LOOK; i++)
			cpu_relax();
		if (receive_is_posted(&target))
			return true;
	}
	return !is_reliable(peer->type) && await_backlog(agent, &target);
}
