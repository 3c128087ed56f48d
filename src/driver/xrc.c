#include "driver/xrc.h"

#include "base/lock.h"
#include "device/qp_error.h"
#include "device/shared_lock.h"
#include "driver/driver.h"
#include "driver/heap.h"
#include "driver/qp.h"

#include <errno.h>

#define OPENERS_BYTES (MAX_XRC_OPENERS * sizeof(struct xrc_opener))

/* The list is the driver lock's. */
static struct xrc_opener *openers_of(struct function *domain, const struct qp_context *qp)
{
	return function_at(domain, align_down(qp->openers, 8), OPENERS_BYTES);
}

static int add_opener(struct function *domain, struct qp_context *qp, struct xrc_opener opener)
{
	if (qp->opener_count >= MAX_XRC_OPENERS)
		return refuse(ENOMEM, "XRC QP %#x is open %d times, which is the limit", qp->qpn,
			      MAX_XRC_OPENERS);
	openers_of(domain, qp)[qp->opener_count] = opener;
	fence_stores();
	qp->opener_count++;
	return 0;
}

int xrc_create_qp(struct function *domain, struct xrc_opener opener, struct qp_context **qp)
{
	int error = qp_create(domain, &(struct qp_plan){.type = IBV_QPT_XRC_RECV}, qp);

	if (error || (error = driver_lock(domain)))
		return error;
	error = heap_alloc(domain, OPENERS_BYTES, &(*qp)->openers);
	if (!error)
		error = add_opener(domain, *qp, opener);
	driver_unlock(domain);
	if (error)
		qp_destroy(domain, *qp, true);
	return error;
}

int xrc_open_qp(struct function *domain, uint32_t qpn, struct xrc_opener opener, struct qp_context **qp)
{
	uint32_t index;
	bool in_domain = function_by_number(NUMBER_QP, qpn, &index) == domain;
	int error = driver_lock(domain);

	if (error)
		return error;
	*qp = qp_at(domain, index);
	if (in_domain && load_acquire(&(*qp)->slot.live) && (*qp)->qpn == qpn && (*qp)->opener_count)
		error = add_opener(domain, *qp, opener);
	else
		error = refuse(EINVAL, "the XRC domain has no receive QP %#x", qpn);
	driver_unlock(domain);
	return error;
}

/* The QP has no queues, and so nothing to take back from agents: none is waited for. */
static void destroy(struct agent *agent, struct function *domain, struct qp_context *qp)
{
	qp_set_error(domain, qp);
	agent_begin(agent, SIDE_LOCAL, domain, qp->qpn);
	qp_flush_receives(agent, domain, qp);
	agent_leave(agent);
	heap_free(domain, qp->openers, OPENERS_BYTES);
	if (qp->wire.atomic_results)
		heap_free(domain, qp->wire.atomic_results, ATOMIC_RESULTS_BYTES);
	slot_free(domain, TABLE_QP, (uint32_t)(qp - domain->tables->qp));
}

static void remove_opener(struct agent *agent, struct function *domain, struct qp_context *qp, uint32_t place)
{
	struct xrc_opener *openers = openers_of(domain, qp);

	openers[place] = openers[(qp->opener_count - 1) % MAX_XRC_OPENERS];
	fence_stores();
	if (!--qp->opener_count)
		destroy(agent, domain, qp);
}

void xrc_close_qp(struct function *domain, struct qp_context *qp, struct xrc_opener opener)
{
	if (driver_lock(domain))
		return;
	for (uint32_t i = 0; i < MIN(qp->opener_count, MAX_XRC_OPENERS); i++) {
		const struct xrc_opener *listed = &openers_of(domain, qp)[i];

		if (listed->function == opener.function && listed->async_eq == opener.async_eq) {
			remove_opener(agent_self(), domain, qp, i);
			break;
		}
	}
	driver_unlock(domain);
}

/* The daemon must not wait for a stopped holder of the lock. The QPs then stay until the domain goes. */
static bool lock_briefly(struct agent *agent, struct function *domain)
{
	for (unsigned rounds = BACKOFF_YIELDS_FROM; rounds < BACKOFF_SLEEPS_FROM + 64; backoff(&rounds))
		if (shared_trylock(&control_of(domain)->driver_lock, agent))
			return true;
	return false;
}

void xrc_forget_function(struct function *domain, uint32_t function_id)
{
	struct agent *agent = agent_self();

	if (!agent || !lock_briefly(agent, domain))
		return;
	for (uint32_t index = 0; index < slot_limit(domain, TABLE_QP); index++) {
		struct qp_context *qp = qp_at(domain, index);

		for (uint32_t i = MIN(qp->opener_count, MAX_XRC_OPENERS);
		     i-- && load_relaxed(&qp->slot.live);)
			if (openers_of(domain, qp)[i].function == function_id)
				remove_opener(agent, domain, qp, i);
	}
	driver_unlock(domain);
}
