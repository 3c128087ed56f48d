/* The direct link: a request goes to a QP of this fabric by a function call, under the rules that a wire
 * would enforce. The agent is in the requester's function, on the local side. */
#pragma once

#include "device/send_wqe.h"

enum verdict direct_deliver(struct agent *agent, struct qp_context *qp, struct send_work *work);
enum verdict direct_deliver_datagram(struct agent *agent, struct qp_context *qp, struct send_work *work);

/* The same as direct_enter() for a connected QP's peer, which must also be ready and connected to it. */
struct qp_context *direct_find_peer(struct agent *agent, struct qp_context *qp) COLD;

/* Enters the function of a QP on the remote side. NULL, with blame, unless the QP exists. */
struct qp_context *direct_enter(struct agent *agent, uint32_t qpn);

/* The same for a QP's peer. NULL if its function has changed since it was last seen to accept the QP. */
struct qp_context *direct_known_peer(struct agent *agent, const struct qp_context *qp);
