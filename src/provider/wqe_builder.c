#include "provider/wqe_builder.h"

#include <inttypes.h>

int refuse_send(const struct qp *qp, unsigned opcode)
{
	uint32_t qpn = qp->verbs.qp_num;
	unsigned state = load_relaxed(&qp->shared->state);

	if (!qp->sq.depth)
		return refuse(EINVAL, "QP %#x has no send queue", qpn);
	if (state < IBV_QPS_RTS)
		return refuse(EINVAL, "QP %#x is in %s, and takes sends only from RTS on", qpn,
			      qp_state_name(state));
	if (opcode >= OPCODES || !opcode_table[opcode].name)
		return refuse(EINVAL, "QP %#x was given opcode %u, which the device does not have", qpn,
			      opcode);
	if (!opcode_for(qp->verbs.qp_type, opcode))
		return refuse(EINVAL, "QP %#x is of type %s, which has no %s", qpn,
			      qp_type_name(qp->verbs.qp_type), opcode_table[opcode].name);
	return refuse(
		ENOMEM,
		"the send queue of QP %#x is full: %u requests wait for a completion of theirs, or of a "
		"later signalled one, to be polled",
		qpn, qp->sq.depth);
}

int refuse_inline(const struct qp *qp, const struct send_wqe *wqe, uint64_t length)
{
	if (!(wqe_info(wqe)->traits & SENDS_DATA))
		return refuse(EINVAL, "QP %#x: a %s cannot be inline", qp->verbs.qp_num, wqe_info(wqe)->name);
	return refuse(EINVAL, "%s of inline data are more than QP %#x's max_inline_data of %u", SIZE(length),
		      qp->verbs.qp_num, qp->max_inline);
}

int wqe_set_many_segments(struct qp *qp, struct send_wqe *wqe, const struct ibv_sge *list, size_t count)
{
	bool atomic = wqe_info(wqe)->traits & IS_ATOMIC;
	unsigned first = segments_in_wqe(qp->verbs.qp_type), kept = 0;
	uint64_t length = 0;

	if (count > qp->sq.max_sge)
		return refuse(EINVAL, "a %s has %d SGEs, but QP %#x has max_send_sge %u", wqe_info(wqe)->name,
			      (int)count, qp->verbs.qp_num, qp->sq.max_sge);
	for (const struct ibv_sge *sge = list; sge < list + count; sge++) {
		if (!sge->length)
			continue;
		if (atomic && kept)
			return refuse(EINVAL, "QP %#x: a %s takes one SGE, of 8 bytes", qp->verbs.qp_num,
				      wqe_info(wqe)->name);

		struct data_segment *segment = kept < first
						       ? &wqe->segments[kept]
						       : (struct data_segment *)wqe_slice(qp) + kept - first;

		*segment = (struct data_segment){atomic ? MIN(sge->length, sizeof(uint64_t)) : sge->length,
						 sge->lkey, sge->addr};
		length += segment->length;
		kept++;
	}
	wqe->segment_count = kept;
	wqe->length = (uint32_t)MIN(length, UINT32_MAX);
	return 0;
}

int wqe_set_bind(const struct qp *qp, struct send_wqe *wqe, const struct ibv_mw *mw, uint32_t rkey,
		 const struct ibv_mw_bind_info *bind, enum ibv_mw_type type)
{
	if (!mw)
		return refuse(EINVAL, "QP %#x: a bind needs a window", qp->verbs.qp_num);
	if (mw->type != type)
		return refuse(EINVAL, "QP %#x: a window of type %d is bound with %s", qp->verbs.qp_num,
			      mw->type, mw->type == IBV_MW_TYPE_1 ? "ibv_bind_mw" : "a work request");
	if (bind->length && !bind->mr)
		return refuse(EINVAL, "QP %#x: a bind of %s needs an MR", qp->verbs.qp_num,
			      SIZE(bind->length));
	wqe_set_remote(wqe, mw->rkey, bind->addr);
	wqe->immediate = rkey;
	wqe->bind.length = bind->length;
	wqe->bind.mr_lkey = bind->mr ? bind->mr->lkey : 0;
	wqe->bind.access = bind->mw_access_flags;
	wqe->bind.type = type;
	return 0;
}
