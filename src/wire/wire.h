/* The wire: RoCEv2 packets, to other hosts with --netdev and within this one with --wire. This is what the
 * layers above call. */
#pragma once

#include "device/agent.h"
#include "wire/port.h"

/* fabric_join(), and then has the daemon open what this process's settings ask for. Cheap once done.
 * Explains. */
int wire_join(void);

/* Lets this process run the QPs that others have put on the wire. wire_join() includes it. */
void wire_install(void);

/* The largest path MTU that this process's QPs can use. */
enum ibv_mtu wire_active_mtu(void);

/* Whether any QP of the fabric may send packets. */
static inline bool wire_is_open(void)
{
	return load_relaxed(&wire_port()->sockets[OUTLET_DAEMON]);
}

/* The next three are for the driver, which holds the requester's lock. */

/* Picks the link of a connected QP that has got its address, or of a UD QP. After wire_join(). */
void wire_choose_link(struct function *function, struct qp_context *qp);

/* Starts the QP's packets at requester.psn. */
void wire_start_sending(struct qp_context *qp);

void wire_reset(struct qp_context *qp);

static inline enum outlet request_outlet(const struct qp_context *qp)
{
	return qp->networked ? OUTLET_NETWORK : OUTLET_LOOP_REQUESTS;
}

/* After a QP has joined or left a multicast group. Explains. */
int wire_update_group(const union ibv_gid *group);

static inline bool wire_is_used_by(const struct control_page *control)
{
	return load_relaxed(&control->uses_wire);
}

/* For a program whose poll came back empty: takes packets in, as that is quicker than waking the daemon. True
 * if there were any. */
bool wire_poll(struct function *function);

/* For a program that may go to sleep: has the daemon watch for packets again. */
void wire_hand_back(void);
