#include "device/window.h"

#include "base/units.h"
#include "device/revoke.h"

#include <inttypes.h>

enum {
	WINDOW_RIGHTS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	CHANGING_RIGHTS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
};

#define invalid(agent, ...) because(agent, VERDICT_INVALID_REQUEST, __VA_ARGS__)

/* No MR has index 0. */
static void release_mr(struct function *function, struct key_context *window)
{
	uint32_t mr = __atomic_exchange_n(&window->mr, 0, __ATOMIC_ACQ_REL);

	if (mr)
		atomic_fetch_sub(&key_at(function, mr)->bound_windows, 1);
}

/* A window keeps its MR until its last user has left, so `mr` also says whether there is anyone to wait for.
 */
static enum verdict try_unbind(struct function *function, uint32_t index)
{
	struct key_context *window = key_at(function, index);

	if (window->mr && !revoke_key_try(function, index))
		return VERDICT_BUSY;
	release_mr(function, window);
	return VERDICT_DONE;
}

void window_unbind(struct function *function, uint32_t index)
{
	revoke_key(function, index);
	release_mr(function, key_at(function, index));
}

static enum verdict check_window(struct agent *agent, const struct qp_context *qp, const struct send_wqe *wqe,
				 const struct key_context *window)
{
	bool type_2 = window->kind == KEY_MW_TYPE_2;
	uint32_t rkey = wqe->immediate;

	if (!load_acquire(&window->slot.live) || (!type_2 && window->kind != KEY_MW_TYPE_1) ||
	    (window->rkey ^ wqe->remote.rkey) > KEY_TAG_MASK)
		return invalid(agent, "names rkey %#x, which no window has", wqe->remote.rkey);
	if (type_2 != (wqe->bind.type == IBV_MW_TYPE_2))
		return invalid(agent, "uses the wrong verb: %s",
			       type_2 ? "a type 2 window needs IBV_WR_BIND_MW"
				      : "a type 1 window needs ibv_bind_mw");
	if (window->pd != qp->pd)
		return invalid(agent, "names a window of another PD (%u; the QP is in PD %u)", window->pd,
			       qp->pd);
	if ((window->rkey ^ rkey) > KEY_TAG_MASK)
		return invalid(agent,
			       "asks for rkey %#x, which differs from the window's %#x above its low 8 bits",
			       rkey, window->rkey);
	if (type_2 && load_relaxed(&window->valid))
		return invalid(agent, "names a type 2 window that is still bound, as rkey %#x", window->rkey);
	if (type_2 && !wqe->bind.length)
		return invalid(agent, "of a type 2 window has length 0");
	if (!type_2 && wqe->bind.access & IBV_ACCESS_ZERO_BASED)
		return invalid(agent, "asks for IBV_ACCESS_ZERO_BASED, which only type 2 windows have");
	return VERDICT_DONE;
}

static enum verdict check_mr(struct agent *agent, const struct qp_context *qp, const struct send_wqe *wqe)
{
	uint32_t needs =
		IBV_ACCESS_MW_BIND | (wqe->bind.access & CHANGING_RIGHTS ? IBV_ACCESS_LOCAL_WRITE : 0);
	struct key_use use = {SIDE_LOCAL, qp->pd, qp->qpn, AS_LKEY | needs};
	const struct region *mr = region_find(agent, SIDE_LOCAL, wqe->bind.mr_lkey);

	if (mr && mr->pd == qp->pd && !(use.rights & ~mr->rights) &&
	    range_within(wqe->remote.address, wqe->bind.length, mr->iova, mr->length))
		return VERDICT_DONE;
	blame_range_of_key(agent, &use, wqe->bind.mr_lkey, wqe->remote.address, wqe->bind.length);
	return invalid(agent, "of %s %s", SIZE(wqe->bind.length), agent->cause.text);
}

enum verdict window_bind(struct agent *agent, const struct qp_context *qp, const struct send_wqe *wqe)
{
	struct function *function = agent->visits[SIDE_LOCAL].function;
	uint32_t index = key_index(control_of(function), wqe->remote.rkey);
	uint32_t mr_index = key_index(control_of(function), wqe->bind.mr_lkey);
	struct key_context *window = key_at(function, index);
	struct key_context *mr = key_at(function, mr_index);
	enum verdict verdict = check_window(agent, qp, wqe, window);

	if (!verdict && wqe->bind.length)
		verdict = check_mr(agent, qp, wqe);
	if (!verdict)
		verdict = try_unbind(function, index);
	if (verdict)
		return verdict;
	window->rkey = wqe->immediate;
	if (!wqe->bind.length)
		return VERDICT_DONE;
	atomic_fetch_add(&mr->bound_windows, 1);
	window->mr = mr_index;
	window->lkey = wqe->bind.mr_lkey; /* so that the window dies with the MR, should the two race */
	window->mr_offset = wqe->remote.address - mr->iova;
	window->iova = wqe->bind.access & IBV_ACCESS_ZERO_BASED ? 0 : wqe->remote.address;
	window->length = wqe->bind.length;
	window->access = wqe->bind.access & WINDOW_RIGHTS;
	window->qpn = qp->qpn;
	store_release(&window->valid, true);
	return VERDICT_DONE;
}

enum verdict window_invalidate(struct agent *agent, enum side side, uint32_t pd, uint32_t qpn, uint32_t rkey)
{
	struct function *function = agent->visits[side].function;
	uint32_t index = key_index(control_of(function), rkey);
	const struct key_context *window = key_at(function, index);

	if (!load_acquire(&window->slot.live) || (window->rkey != rkey && window->lkey != rkey))
		return invalid(agent, "names key %#x, which no window has", rkey);
	if (window->kind != KEY_MW_TYPE_2)
		return invalid(agent, "names key %#x of %s; only a type 2 window can be invalidated", rkey,
			       window->kind == KEY_MW_TYPE_1 ? "a type 1 window" : "an MR");
	if (window->pd != pd)
		return invalid(agent, "names rkey %#x of another PD (%u; the QP is in PD %u)", rkey,
			       window->pd, pd);
	if (side == SIDE_REMOTE && load_relaxed(&window->valid) && window->qpn != qpn)
		return invalid(agent, "names rkey %#x, whose window is bound to QP %#x, not to QP %#x", rkey,
			       window->qpn, qpn);
	return try_unbind(function, index);
}
