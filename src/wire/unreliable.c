#include "wire/unreliable.h"

#include "device/datagram.h"
#include "device/direct.h"
#include "fabric/gids.h"
#include "wire/segments.h"
#include "wire/wire.h"

#include <errno.h>

/* Nothing will ever tell the program of this loss, so it is said at once. */
static enum verdict flush(struct sender *sender, const struct qp_context *qp)
{
	const struct wire_path *path = &sender->burst.envelope.path;
	int error = sender_flush(sender);

	if (error && error != EAGAIN)
		explain("QP %#x cannot send from %s to %s: %s", qp->qpn, GID(&path->source),
			GID(&path->destination), port_strerror(error));
	return error == EAGAIN ? VERDICT_BUSY : VERDICT_DONE;
}

/* `bytes_moved` counts the packets that are out. */
static enum verdict send_connected(struct agent *agent, struct qp_context *qp, const struct send_work *work)
{
	struct requester *requester = &qp->requester;
	struct outgoing_message message = {.agent = agent, .qp = qp, .work = work};
	struct wire_path path = path_of(qp);
	uint32_t count = psn_count(&work->wqe, qp->mtu_shift);
	enum verdict verdict = VERDICT_DONE;
	struct sender sender;

	sender_open_qp(&sender, agent, qp, &path, request_outlet(qp), false);
	for (uint32_t index = requester->bytes_moved; !verdict && index < count; index++) {
		struct packet packet = message_packet(&message, index);

		packet.psn = requester->psn + index;
		if (!sender_fits(&sender, &packet) && !(verdict = flush(&sender, qp))) {
			requester->bytes_moved = index;
			requester->stall = STALL_NONE;
		}
		if (!verdict)
			verdict = message_add(&message, &sender, &packet, index);
	}
	if (!verdict && !(verdict = flush(&sender, qp)))
		requester->psn = psn_wrap(requester->psn + count);
	return verdict;
}

static enum verdict send_datagram(struct agent *agent, struct qp_context *qp, const struct send_work *work,
				  enum outlet outlet)
{
	const struct send_wqe *wqe = &work->wqe;
	const struct route *route = &wqe->datagram.route;
	struct wire_path path = {directory->gids[route->sgid_index % MAX_GIDS].gid, wqe->ud.dgid, *route};
	struct outgoing_message message = {.agent = agent, .qp = qp, .work = work};
	struct packet packet = message_packet(&message, 0);
	struct sender sender;

	packet.qpn = wqe->datagram.qpn;
	packet.psn = qp->requester.psn;
	packet.qkey = datagram_qkey(qp, wqe);
	packet.source_qpn = qp->qpn;
	sender_open_qp(&sender, agent, qp, &path, outlet, false);
	sender.burst.envelope.skips_sender = qp->blocks_own_multicast;

	enum verdict verdict = message_add(&message, &sender, &packet, 0);

	return verdict ? verdict : flush(&sender, qp);
}

/* A group may have members on both sides, and `responded` says that the network has had its copy. */
static enum verdict route_datagram(struct agent *agent, struct qp_context *qp, struct send_work *work)
{
	struct requester *requester = &qp->requester;
	const struct wire_profile *profile = profile_of(qp->wire.profile);
	const union ibv_gid *dgid = &work->wqe.ud.dgid;
	bool multicast = gid_is_multicast(dgid), local = multicast || gid_index_of(dgid) >= 0;
	enum verdict verdict = VERDICT_DONE;

	if ((multicast || !local) && profile->networked && !requester->responded) {
		verdict = send_datagram(agent, qp, work, OUTLET_NETWORK);
		requester->responded = !verdict;
	}
	if (verdict)
		return verdict;
	if (local ? !profile->loops : !profile->networked)
		return direct_deliver_datagram(agent, qp, work);
	if (local)
		verdict = send_datagram(agent, qp, work, OUTLET_LOOP_REQUESTS);
	if (!verdict)
		requester->psn = psn_wrap(requester->psn + 1);
	return verdict;
}

enum step unreliable_attempt(struct agent *agent, struct function *function, struct qp_context *qp)
{
	struct send_work work;
	enum ibv_wc_status status = send_wqe_fetch(agent, function, qp, qp->requester.done, &work);

	if (status || work.info->traits & IS_LOCAL)
		return requester_keep_at_home(agent, function, qp, &work, status);
	return requester_conclude(agent, function, qp, &work,
				  qp->type == IBV_QPT_UD ? route_datagram(agent, qp, &work)
							 : send_connected(agent, qp, &work));
}
