#include "wire/blame.h"

#include "device/direct.h"
#include "device/reason.h"
#include "fabric/gids.h"
#include "wire/packet.h"
#include "wire/wire.h"

#include <inttypes.h>

void blame_refusal(struct agent *agent, struct function *function, const struct qp_context *qp,
		   const struct send_wqe *wqe, enum verdict verdict)
{
	const struct opcode_info *info = &opcode_table[(uint8_t)wqe->head % OPCODES];
	const char *right = info->remote_right ? access_right_name(info->remote_right) : "*";

	if (reason_recall(function, qp->wire.requester.reason, agent))
		return;
	if (verdict == VERDICT_ACCESS_ERROR)
		agent_blame(agent,
			    "rkey %#x is not valid there, lacks IBV_ACCESS_%s, or does not cover %#" PRIx64,
			    wqe->remote.rkey, right, wqe->remote.address);
	else if (verdict == VERDICT_OPERATION_ERROR)
		agent_blame(agent, "its receive has a bad SGE, or its CQ is full");
	else if (info->remote_right)
		agent_blame(agent, "its qp_access_flags lack IBV_ACCESS_%s, %s", right,
			    info->traits & IS_ATOMIC
				    ? "its max_dest_rd_atomic is 0, or the address is not aligned"
			    : info->traits & FETCHES_DATA ? "or its max_dest_rd_atomic is 0"
							  : "or its path MTU differs");
	else
		agent_blame(agent, "its receive is too short, or its path MTU differs");
	agent_blame(agent, "was refused by peer QP %#x at %s, whose own program is told why; most likely %s",
		    qp->dest_qpn, GID(&qp->attr.ah_attr.grh.dgid), agent->cause.text);
}

static void find_cause_of_silence(struct agent *agent, struct qp_context *qp)
{
	const struct wire_requester *wire = &qp->wire.requester;
	const union ibv_gid *dgid = &qp->attr.ah_attr.grh.dgid;
	bool local = request_outlet(qp) != OUTLET_NETWORK;
	const struct qp_context *peer = local ? direct_find_peer(agent, qp) : NULL;
	uint32_t expects = peer ? load_relaxed(&peer->responder.psn) : wire->peer_expects - 1;

	if (local && !peer)
		return;
	if (load_relaxed(&directory->port_down))
		agent_blame(agent, "the port is down");
	else if ((peer || wire->peer_expects) &&
		 (uint32_t)psn_distance(expects, wire->acknowledged) > wire->unsent - wire->acknowledged)
		agent_blame(agent, "peer QP %#x expects PSN %u, got %u", qp->dest_qpn, expects,
			    psn_wrap(wire->acknowledged));
	else if (wire->send_error)
		agent_blame(agent, "its packets cannot go from %s to %s: %s", GID(&qp->sgid), GID(dgid),
			    port_strerror(wire->send_error));
	else if (local)
		agent_blame(agent, "peer QP %#x is ready, but %s", qp->dest_qpn,
			    has_packet_faults(&profile_of(qp->wire.profile)->faults) ||
					    has_packet_faults(&profile_of(peer->wire.profile)->faults)
				    ? "the fault settings lose or delay too many packets"
				    : "a process that holds it is stopped or gets no core");
	else if (wire->has_answered)
		agent_blame(
			agent,
			"peer QP %#x at %s has answered before; it is gone or in ERR, or the path is down",
			qp->dest_qpn, GID(dgid));
	else
		agent_blame(agent,
			    "peer QP %#x at %s has never answered; it must be in RTR and connected to QP %#x "
			    "at %s, "
			    "with --netdev and UDP port %d open",
			    qp->dest_qpn, GID(dgid), qp->qpn, GID(&qp->sgid), ROCE_PORT);
}

void blame_silence(struct agent *agent, struct qp_context *qp)
{
	find_cause_of_silence(agent, qp);
	agent_blame(agent, "got no answer, with retry_cnt %u: %s", qp->attr.retry_cnt, agent->cause.text);
}

void blame_for_peer(struct agent *agent, const struct qp_context *qp)
{
	uint32_t index;
	struct function *function = function_by_number(NUMBER_QP, qp->dest_qpn, &index);

	if (function)
		qp_at(function, index)->wire.requester.reason = reason_store(function, agent);
}
