/* ibv_post_send() and ibv_bind_mw(). */
#include "provider/doorbell.h"
#include "provider/wqe_builder.h"

static HOT_INLINE int set_inline(struct qp *qp, struct send_wqe *wqe, const struct ibv_sge *list, int count)
{
	uint64_t length = 0;
	char *to = NULL;

	for (int i = 0; i < count; i++)
		length += list[i].length;

	int error = wqe_reserve_inline(qp, wqe, length, &to);

	for (int i = 0; !error && i < count; to += list[i++].length)
		copy_bytes(to, as_pointer(list[i].addr), list[i].length);
	return error;
}

static HOT_INLINE int set_operands(struct qp *qp, struct send_wqe *wqe, const struct ibv_send_wr *wr)
{
	const struct opcode_info *info = wqe_info(wqe);

	if (info->traits & HAS_IMMEDIATE || wr->opcode == IBV_WR_SEND_WITH_INV ||
	    wr->opcode == IBV_WR_LOCAL_INV)
		wqe->immediate = wr->invalidate_rkey;
	if (qp->verbs.qp_type == IBV_QPT_UD)
		return wqe_set_destination(qp, wqe, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
					   wr->wr.ud.remote_qkey);
	if (qp->verbs.qp_type == IBV_QPT_XRC_SEND)
		wqe->xrc_srqn = wr->qp_type.xrc.remote_srqn;
	if (info->traits & IS_ATOMIC) {
		bool adds = wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;

		wqe_set_remote(wqe, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr);
		wqe_set_atomic(wqe, adds ? wr->wr.atomic.compare_add : wr->wr.atomic.swap,
			       adds ? 0 : wr->wr.atomic.compare_add);
	} else if (info->remote_right) {
		wqe_set_remote(wqe, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	} else if (unlikely(wr->opcode == IBV_WR_BIND_MW)) {
		return wqe_set_bind(qp, wqe, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info,
				    IBV_MW_TYPE_2);
	} else if (unlikely((int)wr->opcode == OP_FLUSH)) {
		return refuse(EINVAL, "QP %#x: a flush is posted with ibv_wr_flush", qp->verbs.qp_num);
	}
	return 0;
}

static HOT_INLINE int build(struct qp *qp, struct send_wqe *wqe, const struct ibv_send_wr *wr)
{
	int error = wqe_begin(qp, wqe, wr->opcode, wr->send_flags);

	if (unlikely(error || (error = set_operands(qp, wqe, wr))) || wqe_info(wqe)->traits & IS_LOCAL)
		return error;
	if (wr->send_flags & IBV_SEND_INLINE && (uint32_t)wr->num_sge <= qp->sq.max_sge)
		return set_inline(qp, wqe, wr->sg_list, wr->num_sge);
	return wqe_set_segments(qp, wqe, wr->sg_list, (size_t)wr->num_sge);
}

int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct qp *qp = to_qp(verbs);
	struct agent *agent = agent_self();
	struct send_wqe wqe;
	int error = 0;

	if (unlikely(!agent)) {
		*bad_wr = wr;
		return verb_status(ENOMEM);
	}
	thread_lock(&qp->sq.lock);
	for (; wr && likely(!(error = build(qp, &wqe, wr))); wr = wr->next)
		wqe_post(agent, qp, &wqe, wr->wr_id);
	ring_doorbell(agent, qp);
	thread_unlock(&qp->sq.lock);
	if (unlikely(error))
		*bad_wr = wr;
	return verb_status(error);
}

int bind_type_1_window(struct ibv_qp *verbs, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct qp *qp = to_qp(verbs);
	struct agent *agent = agent_self();
	struct send_wqe wqe;
	uint32_t rkey = ibv_inc_rkey(mw->rkey);

	if (!agent)
		return verb_status(ENOMEM);
	thread_lock(&qp->sq.lock);

	int error = wqe_begin(qp, &wqe, OP_BIND, bind->send_flags);

	if (!error && !(error = wqe_set_bind(qp, &wqe, mw, rkey, &bind->bind_info, IBV_MW_TYPE_1))) {
		mw->rkey = rkey;
		wqe_enqueue(qp, &wqe, bind->wr_id);
		ring_doorbell(agent, qp);
	}
	thread_unlock(&qp->sq.lock);
	return verb_status(error);
}
