/* Delivering a datagram to the QPs of this fabric that it is for. Both links end here. */
#pragma once

#include "device/request.h"

struct datagram {
	const union ibv_gid *dgid;
	uint32_t qpn;
	uint32_t qkey;
	uint32_t sender;   /* its QP number, if that is in this fabric; or 0 */
	bool skips_sender; /* should that be in the group */
	bool from_network;
	uint32_t *next_member; /* of a multicast group. Starts at 0, and lets a delivery be resumed */
};

/* A datagram that finds no taker is counted, and is VERDICT_DONE too. */
enum verdict datagram_deliver(struct agent *agent, const struct datagram *datagram, struct request *request);

/* Enters the function of a QP on the remote side. NULL unless the QP takes datagrams with this Q_Key. */
struct qp_context *datagram_taker(struct agent *agent, uint32_t qpn, uint32_t qkey);

/* What a WQE's datagram carries, and what its receiver finds ahead of it. */
uint32_t datagram_qkey(const struct qp_context *qp, const struct send_wqe *wqe);
void datagram_header(const struct send_wqe *wqe, uint8_t grh[GRH_BYTES]);
