#include "device/direct.h"

#include "device/pacing.h"
#include "device/responder.h"
#include "fabric/gids.h"

#include <errno.h>

#define no_peer(agent, ...) because(agent, (struct qp_context *)NULL, __VA_ARGS__)

/* Said at once, as the request may yet succeed, slowly, when the daemon retries it. */
static COLD struct qp_context *out_of_reach(struct agent *agent, uint32_t qpn, int error)
{
	explain("cannot map peer QP %#x: %s", qpn, fabric_strerror(error));
	return no_peer(agent, "peer QP %#x cannot be mapped: %s", qpn, fabric_strerror(error));
}

/* Blocks of numbers are handed out in rising order. */
static COLD struct qp_context *no_function(struct agent *agent, uint32_t qpn)
{
	uint32_t block = qpn >> NUMBER_BLOCK_SHIFT;

	if (block && block < load_relaxed(&directory->next_block[NUMBER_QP]))
		return no_peer(agent, "peer QP %#x has gone: its process exited, or closed the device", qpn);
	return no_peer(agent, "peer QP %#x does not exist: the number is wrong, or belongs to another fabric",
		       qpn);
}

struct qp_context *direct_enter(struct agent *agent, uint32_t qpn)
{
	uint32_t index;
	struct function *function = function_by_number(NUMBER_QP, qpn, &index);

	if (function)
		agent_enter(agent, SIDE_REMOTE, function, qpn);
	else if (errno != ENOENT)
		return out_of_reach(agent, qpn, errno);
	if (!function || !function_is_alive(function))
		return no_function(agent, qpn);
	if (!function_map_heap(function))
		return out_of_reach(agent, qpn, errno);

	struct qp_context *peer = qp_at(function, index);

	if (!load_acquire(&peer->slot.live) || peer->qpn != qpn)
		return no_peer(agent, "peer QP %#x %s", qpn,
			       peer->qpn == qpn ? "was destroyed" : "does not exist");
	return peer;
}

static struct qp_context *check_peer(struct agent *agent, const struct qp_context *qp,
				     struct qp_context *peer)
{
	const union ibv_gid *dgid = &qp->attr.ah_attr.grh.dgid;
	const union ibv_gid *reply_to = &peer->attr.ah_attr.grh.dgid;
	unsigned state = load_acquire(&peer->state);

	if (peer->type != (qp->type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : qp->type))
		return no_peer(agent, "peer QP %#x is of type %s, which does not serve %s", peer->qpn,
			       qp_type_name(peer->type), qp_type_name(qp->type));
	if (!accepts_requests(state))
		return no_peer(agent, "peer QP %#x is %sin %s", peer->qpn,
			       state < IBV_QPS_RTR ? "still " : "", qp_state_name(state));
	if (peer->dest_qpn != qp->qpn)
		return no_peer(agent, "peer QP %#x is connected to QP %#x", peer->qpn, peer->dest_qpn);
	if (!gid_equal(dgid, &peer->sgid))
		return no_peer(agent, "peer QP %#x has GID %s, not %s", peer->qpn, GID(&peer->sgid),
			       GID(dgid));
	if (!gid_equal(reply_to, &qp->sgid))
		return no_peer(agent, "peer QP %#x is connected to GID %s, not to %s", peer->qpn,
			       GID(reply_to), GID(&qp->sgid));
	return peer;
}

struct qp_context *direct_find_peer(struct agent *agent, struct qp_context *qp)
{
	struct requester *requester = &qp->requester;
	const union ibv_gid *dgid = &qp->attr.ah_attr.grh.dgid;

	if (load_relaxed(&directory->port_down))
		return no_peer(agent, "the port is down");
	if (gid_index_of(dgid) < 0)
		return no_peer(agent,
			       "GID %s is not one of this host's, and reaching other hosts needs --netdev",
			       GID(dgid));

	struct qp_context *peer = direct_enter(agent, qp->dest_qpn);

	if (!peer || !check_peer(agent, qp, peer))
		return NULL;

	const struct visit *visit = &agent->visits[SIDE_REMOTE];

	requester->peer_function = load_relaxed(&visit->function->id);
	requester->peer_index = peer->index;
	requester->peer_epoch = visit->epoch;
	if (qp->type == IBV_QPT_UC || load_relaxed(&peer->responder.psn) == requester->psn)
		responder_note_traffic(visit->function, peer);
	return peer;
}

struct qp_context *direct_known_peer(struct agent *agent, const struct qp_context *qp)
{
	const struct requester *requester = &qp->requester;
	struct function *function = function_find(requester->peer_function);

	if (unlikely(!function))
		return NULL;
	agent_enter(agent, SIDE_REMOTE, function, qp->dest_qpn);
	if (unlikely(agent->visits[SIDE_REMOTE].epoch != requester->peer_epoch ||
		     !function_is_alive(function)))
		return NULL;
	return qp_at(function, requester->peer_index);
}

static COLD enum verdict not_ready(struct agent *agent, const struct qp_context *qp,
				   struct function *function, struct qp_context *peer,
				   struct request *request)
{
	request->rnr_timer = peer->attr.min_rnr_timer;
	if (qp->requester.stall == STALL_RNR || (qp->type != IBV_QPT_UC && !qp->attr.rnr_retry))
		return VERDICT_RNR;
	return await_receiver(agent, function, peer) ? VERDICT_STALE : VERDICT_RNR;
}

/* Packets of one MTU are malformed at the other. */
static COLD enum verdict refuse_mtu(struct agent *agent, const struct qp_context *qp,
				    struct function *function, struct qp_context *peer,
				    const struct request *request)
{
	agent_blame(agent, "is cut for a path MTU of %u bytes, but peer QP %#x has %u",
		    (unsigned)bit(qp->mtu_shift), peer->qpn, (unsigned)bit(peer->mtu_shift));
	return responder_refuse(agent, function, peer, request, VERDICT_INVALID_REQUEST);
}

enum verdict direct_deliver(struct agent *agent, struct qp_context *qp, struct send_work *work)
{
	struct requester *requester = &qp->requester;
	struct request *request = &work->request;
	struct qp_context *peer = direct_known_peer(agent, qp);

	if (unlikely(!peer) && !(peer = direct_find_peer(agent, qp)))
		return VERDICT_NO_RESPONSE;

	struct function *function = agent->visits[SIDE_REMOTE].function;
	uint64_t length = request->payload.length;
	uint32_t expected = load_relaxed(&peer->responder.psn);

	if (unlikely(expected != requester->psn) && qp->type != IBV_QPT_UC)
		return because(agent, VERDICT_NO_RESPONSE, "peer QP %#x expects PSN %u, got %u", peer->qpn,
			       expected, requester->psn);
	if (unlikely(peer->mtu_shift != qp->mtu_shift) && length > bit(MIN(peer->mtu_shift, qp->mtu_shift)))
		return refuse_mtu(agent, qp, function, peer, request);
	request->next_psn =
		(uint32_t)low_bits(requester->psn + packet_count(length, qp->mtu_shift), PSN_BITS);
	request->moved = requester->bytes_moved;

	enum verdict verdict = respond(agent, function, peer, request);

	if (likely(verdict == VERDICT_DONE)) {
		requester->psn = request->next_psn;
		return verdict;
	}
	requester->bytes_moved = request->moved;
	return verdict == VERDICT_RNR ? not_ready(agent, qp, function, peer, request) : verdict;
}
