/* Building the WQE for the head of an SQ, for ibv_post_send() and ibv_wr_*() alike. The caller holds the
 * SQ's lock, and afterwards posts the WQE (doorbell.h). All of these explain. */
#pragma once

#include "device/send_wqe.h"
#include "device/transfer.h"
#include "provider/queues.h"

enum { WQE_SEND_FLAGS = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED };

int refuse_send(const struct qp *qp, unsigned opcode) COLD;

static HOT_INLINE int wqe_begin(struct qp *qp, struct send_wqe *wqe, unsigned opcode, unsigned flags)
{
	if (unlikely(load_relaxed(&qp->shared->state) < IBV_QPS_RTS ||
		     !opcode_for(qp->verbs.qp_type, opcode) || work_queue_is_full(&qp->sq)))
		return refused(refuse_send(qp, opcode));
	*wqe = (struct send_wqe){.head = opcode | (flags & WQE_SEND_FLAGS) << WQE_FLAGS_SHIFT};
	return 0;
}

static inline const struct opcode_info *wqe_info(const struct send_wqe *wqe)
{
	return &opcode_table[(uint8_t)wqe->head];
}

static inline void *wqe_slice(struct qp *qp)
{
	return mtr_entry(qp->function, &qp->shared->sges, &qp->sge_cursor, qp->sq.head);
}

static inline void wqe_set_remote(struct send_wqe *wqe, uint32_t rkey, uint64_t address)
{
	wqe->remote.address = address;
	wqe->remote.rkey = rkey;
}

/* `operand` is what to add, or what to swap in. */
static inline void wqe_set_atomic(struct send_wqe *wqe, uint64_t operand, uint64_t compare)
{
	wqe->atomic.swap_or_add = operand;
	wqe->atomic.compare = compare;
}

int wqe_set_many_segments(struct qp *qp, struct send_wqe *wqe, const struct ibv_sge *list, size_t count);

static HOT_INLINE int wqe_set_segments(struct qp *qp, struct send_wqe *wqe, const struct ibv_sge *list,
				       size_t count)
{
	if (count != 1 || wqe_info(wqe)->traits & IS_ATOMIC)
		return wqe_set_many_segments(qp, wqe, list, count);
	wqe->segments[0] = (struct data_segment){list->length, list->lkey, list->addr};
	wqe->segment_count = list->length != 0;
	wqe->length = list->length;
	return 0;
}

int refuse_inline(const struct qp *qp, const struct send_wqe *wqe, uint64_t length) COLD;

/* Makes room for `length` bytes of inline data, for the caller to fill. */
static HOT_INLINE int wqe_reserve_inline(struct qp *qp, struct send_wqe *wqe, uint64_t length, char **bytes)
{
	if (unlikely(length > qp->max_inline || !(wqe_info(wqe)->traits & SENDS_DATA)))
		return refused(refuse_inline(qp, wqe, length));
	wqe->head |= WQE_INLINE;
	wqe->length = (uint32_t)length;
	*bytes = length <= inline_bytes_in_wqe(qp->verbs.qp_type) ? (char *)wqe->inline_data : wqe_slice(qp);
	return 0;
}

static HOT_INLINE int wqe_set_destination(const struct qp *qp, struct send_wqe *wqe, struct ibv_ah *verbs,
					  uint32_t qpn, uint32_t qkey)
{
	if (unlikely(!verbs))
		return refuse(EINVAL, "a send on UD QP %#x needs an address handle", qp->verbs.qp_num);

	const struct ah *ah = container_of(verbs, struct ah, verbs);

	wqe->datagram.qpn = (uint32_t)low_bits(qpn, NUMBER_BITS);
	wqe->datagram.qkey = qkey;
	wqe->datagram.route = ah->route;
	wqe->ud.dgid = ah->dgid;
	return 0;
}

int wqe_set_bind(const struct qp *qp, struct send_wqe *wqe, const struct ibv_mw *mw, uint32_t rkey,
		 const struct ibv_mw_bind_info *bind, enum ibv_mw_type type);
