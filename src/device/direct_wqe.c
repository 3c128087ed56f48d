#include "device/direct_wqe.h"

#include "device/datagram.h"
#include "device/direct.h"
#include "device/responder.h"
#include "fabric/gids.h"

/* The peer that the requester last reached, if nothing has changed there since. */
static struct qp_context *connected_peer(struct agent *agent, const struct qp_context *qp,
					 uint32_t *max_bytes)
{
	struct qp_context *peer = direct_known_peer(agent, qp);

	if (peer && peer->mtu_shift != qp->mtu_shift)
		*max_bytes = (uint32_t)bit(MIN(peer->mtu_shift, qp->mtu_shift));
	return peer;
}

static struct qp_context *datagram_peer(struct agent *agent, const struct qp_context *qp,
					const struct send_wqe *wqe, struct send_path *path,
					uint32_t *max_bytes)
{
	if (wqe->datagram.qpn == MULTICAST_QPN || gid_index_of(&wqe->ud.dgid) < 0)
		return NULL;
	*max_bytes = (uint32_t)bit(qp->mtu_shift);
	path->datagram = *wqe;
	datagram_header(wqe, path->grh);
	return datagram_taker(agent, wqe->datagram.qpn, datagram_qkey(qp, wqe));
}

static bool find(struct agent *agent, struct qp_context *qp, const struct send_wqe *wqe,
		 struct send_path *path)
{
	const struct visit *visit = &agent->visits[SIDE_REMOTE];
	uint32_t max_bytes = UINT32_MAX;
	struct qp_context *peer = qp->type == IBV_QPT_UD ? datagram_peer(agent, qp, wqe, path, &max_bytes)
							 : connected_peer(agent, qp, &max_bytes);

	if (!peer)
		return false;

	struct target target = target_of(visit->function, peer);
	bool xrc = qp->type == IBV_QPT_XRC_SEND;

	path->home_epoch = visit->epoch;
	if (xrc && !responder_enter_xrc_srq(agent, visit->function, peer, wqe->xrc_srqn, &target))
		return false;
	if (visit->epoch != path->epoch || target.qp != path->target.qp || target.srq != path->target.srq)
		path->wqes = path->wqes_ahead = path->indices_ahead = (struct ring_window){0};
	path->claimed = xrc ? wqe->xrc_srqn : peer->qpn;
	path->max_bytes = MIN(max_bytes, deferred_max_bytes(agent, target.cq));
	path->epoch = visit->epoch;
	path->target = target;
	return true;
}

bool send_path_find(struct agent *agent, struct function *function, struct qp_context *qp,
		    const struct send_wqe *wqe, struct send_path *path)
{
	if (qp->on_wire)
		return false;
	agent_begin(agent, SIDE_LOCAL, function, qp->qpn);
	path->space = find(agent, qp, wqe, path) ? agent->space : 0;
	agent_leave(agent);
	return path->space;
}
