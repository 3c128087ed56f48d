/* The arguments of verbs that have a plain and an extended form, as BEGIN() takes them. */
#pragma once

#include "device/opcodes.h"

#define CQ_ARGUMENTS(context, entries, channel) \
	"%s, cqe %d, %s", NAME(CONTEXT, context), (int)(entries), NAME(CHANNEL, channel)

#define SRQ_ARGUMENTS(kind, owner, attr) \
	"%s, max_wr %u, max_sge %u", NAME(kind, owner), (attr).max_wr, (attr).max_sge

#define QP_ARGUMENTS(kind, owner, attr) \
	"%s, %s, send %s, recv %s, wr %u/%u, sge %u/%u, inline %u%s%s", NAME(kind, owner), \
		qp_type_name((attr)->qp_type), \
		NAME(CQ, (attr)->qp_type == IBV_QPT_XRC_RECV ? NULL : (attr)->send_cq), \
		NAME(CQ, (attr)->qp_type >= IBV_QPT_XRC_SEND ? NULL : (attr)->recv_cq), \
		(attr)->cap.max_send_wr, (attr)->cap.max_recv_wr, (attr)->cap.max_send_sge, \
		(attr)->cap.max_recv_sge, (attr)->cap.max_inline_data, (attr)->srq ? ", SRQ" : "", \
		(attr)->sq_sig_all ? ", sq_sig_all" : ""
