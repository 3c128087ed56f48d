#include "device/datagram.h"

#include "device/direct.h"
#include "device/grh.h"
#include "device/pacing.h"
#include "device/responder.h"
#include "fabric/gids.h"

#define CONTROLLED_QKEY UINT32_C(0x80000000)

uint32_t datagram_qkey(const struct qp_context *qp, const struct send_wqe *wqe)
{
	return wqe->datagram.qkey & CONTROLLED_QKEY ? qp->attr.qkey : wqe->datagram.qkey;
}

void datagram_header(const struct send_wqe *wqe, uint8_t grh[GRH_BYTES])
{
	uint32_t immediate_bytes = (uint8_t)wqe->head == OP_SEND_IMM ? sizeof(wqe->immediate) : 0;

	grh_build(grh, &directory->gids[wqe->datagram.route.sgid_index % MAX_GIDS].gid, &wqe->ud.dgid,
		  &wqe->datagram.route, wqe->length + immediate_bytes);
}

struct qp_context *datagram_taker(struct agent *agent, uint32_t qpn, uint32_t qkey)
{
	struct qp_context *peer = direct_enter(agent, qpn);

	return peer && !load_relaxed(&directory->port_down) && peer->type == IBV_QPT_UD &&
			       accepts_requests(load_acquire(&peer->state)) && peer->attr.qkey == qkey
		       ? peer
		       : NULL;
}

static enum verdict deliver_to(struct agent *agent, uint32_t qpn, const struct datagram *datagram,
			       struct request *request)
{
	struct qp_context *peer = datagram_taker(agent, qpn, datagram->qkey);
	struct function *function = agent->visits[SIDE_REMOTE].function;

	request->moved = 0;

	bool reachable = peer && (!datagram->from_network || peer->networked);
	enum verdict verdict = reachable ? respond(agent, function, peer, request) : VERDICT_NO_RESPONSE;

	if (likely(verdict <= VERDICT_BUSY) || verdict == VERDICT_PAYLOAD_FAULT)
		return verdict;
	if (verdict == VERDICT_RNR && datagram->sender && await_receiver(agent, function, peer))
		return VERDICT_STALE;
	agent_count(agent, COUNT_DROPS, 1);
	return VERDICT_DONE;
}

static enum verdict deliver_to_group(struct agent *agent, const struct datagram *datagram,
				     struct request *request)
{
	uint32_t limit = MIN(load_acquire(&directory->multicast_limit), MAX_MULTICAST_ATTACHMENTS);

	for (uint32_t *next = datagram->next_member; *next < limit; ++*next) {
		const struct multicast_attachment *member = &directory->multicast[*next];
		uint32_t qpn = load_acquire(&member->qpn);

		if (!qpn || !gid_equal(&member->group, datagram->dgid) ||
		    (qpn == datagram->sender && datagram->skips_sender))
			continue;

		enum verdict verdict = deliver_to(agent, qpn, datagram, request);

		if (verdict)
			return verdict;
	}
	return VERDICT_DONE;
}

enum verdict datagram_deliver(struct agent *agent, const struct datagram *datagram, struct request *request)
{
	bool multicast = datagram->qpn == MULTICAST_QPN;

	if (likely(!multicast && gid_index_of(datagram->dgid) >= 0))
		return deliver_to(agent, datagram->qpn, datagram, request);
	if (multicast && gid_is_multicast(datagram->dgid))
		return deliver_to_group(agent, datagram, request);
	if (datagram->sender && !multicast && !gid_is_multicast(datagram->dgid))
		explain("QP %#x dropped a datagram: GID %s is not one of this host's, and reaching other "
			"hosts "
			"needs --netdev",
			datagram->sender, GID(datagram->dgid));
	agent_count(agent, COUNT_DROPS, 1);
	return VERDICT_DONE;
}

enum verdict direct_deliver_datagram(struct agent *agent, struct qp_context *qp, struct send_work *work)
{
	const struct send_wqe *wqe = &work->wqe;
	struct request *request = &work->request;
	uint8_t grh[GRH_BYTES];
	struct datagram datagram = {
		.dgid = &wqe->ud.dgid,
		.qpn = wqe->datagram.qpn,
		.qkey = datagram_qkey(qp, wqe),
		.sender = qp->qpn,
		.skips_sender = qp->blocks_own_multicast,
		.next_member = &qp->requester.bytes_moved,
	};

	datagram_header(wqe, grh);
	request->grh = grh;
	request->length += GRH_BYTES;
	request->source = datagram_source(grh, qp->qpn);
	request->next_psn = 0;

	enum verdict verdict = datagram_deliver(agent, &datagram, request);

	request->grh = NULL;
	if (verdict == VERDICT_DONE)
		qp->requester.psn = (uint32_t)low_bits(qp->requester.psn + 1, PSN_BITS);
	return verdict;
}
