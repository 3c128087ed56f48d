/* Fetching a send WQE, and the checks that its own end makes. */
#pragma once

#include "base/units.h"
#include "device/mtr.h"
#include "device/request.h"

/* A private copy of a send WQE, and the request that it makes. */
struct send_work {
	struct send_wqe wqe;
	const struct opcode_info *info;
	struct request request;
	struct data_segment segments[MAX_SGES];
};

static inline uint32_t inline_bytes_in_wqe(enum ibv_qp_type type)
{
	return segments_in_wqe(type) * (uint32_t)sizeof(struct data_segment);
}

static inline uint32_t slice_bytes(const struct qp_context *qp)
{
	return qp->sges.map.pages ? (uint32_t)MIN(bit(qp->sges.stride_shift), RING_ENTRY_MAX_BYTES) : 0;
}

#define corrupt_wqe(agent) because(agent, IBV_WC_LOC_QP_OP_ERR, "has a WQE that was overwritten")

static HOT_INLINE enum ibv_wc_status fetch_inline(struct agent *agent, struct function *function,
						  struct qp_context *qp, uint32_t n, struct send_work *work)
{
	uint32_t length = work->wqe.length;
	void *bytes = work->wqe.inline_data;

	if (length > inline_bytes_in_wqe(qp->type)) {
		if (unlikely(length > slice_bytes(qp)))
			return corrupt_wqe(agent);
		bytes = mtr_entry(function, &qp->sges, &qp->requester.sge_cursor, n);
	}
	work->request.payload = plain_buffer(bytes, length);
	return IBV_WC_SUCCESS;
}

static HOT_INLINE enum ibv_wc_status fetch_segments(struct agent *agent, struct function *function,
						    struct qp_context *qp, uint32_t n, struct send_work *work)
{
	const struct data_segment *segments = work->wqe.segments;
	unsigned count = work->wqe.segment_count, first = segments_in_wqe(qp->type);
	struct key_use use = {.side = SIDE_LOCAL, .pd = qp->pd, .rights = AS_LKEY};

	if (unlikely(count > first)) {
		size_t rest = (count - first) * sizeof(*segments);

		if (count > MAX_SGES || rest > slice_bytes(qp))
			return corrupt_wqe(agent);
		memcpy(work->segments, segments, first * sizeof(*segments));
		memcpy(work->segments + first, mtr_entry(function, &qp->sges, &qp->requester.sge_cursor, n),
		       rest);
		segments = work->segments;
	}
	if (work->info->traits & FETCHES_DATA)
		use.rights |= IBV_ACCESS_LOCAL_WRITE;
	if (unlikely(!buffer_check(agent, &work->request.payload, use, segments, count)))
		return IBV_WC_LOC_PROT_ERR;
	return IBV_WC_SUCCESS;
}

static HOT_INLINE enum ibv_wc_status check_length(struct agent *agent, const struct qp_context *qp,
						  const struct send_work *work)
{
	uint64_t length = work->request.payload.length;
	uint64_t limit = qp->type == IBV_QPT_UD ? bit(qp->mtu_shift) : MAX_MESSAGE_BYTES;
	bool one_word = work->info->traits & IS_ATOMIC || work->request.opcode == OP_ATOMIC_WRITE;

	if (unlikely(length > limit))
		return because(agent, IBV_WC_LOC_LEN_ERR, "is longer than %s, %s",
			       qp->type == IBV_QPT_UD ? "the MTU" : "the largest message", SIZE(limit));
	if (unlikely(one_word && length != sizeof(uint64_t)))
		return because(agent, IBV_WC_LOC_LEN_ERR, "needs an SGE of 8 bytes");
	if (unlikely(length != work->wqe.length && work->request.opcode != OP_FLUSH))
		return corrupt_wqe(agent);
	if (unlikely(work->info->traits & FETCHES_DATA && !qp->attr.max_rd_atomic))
		return because(agent, IBV_WC_LOC_QP_OP_ERR, "needs a max_rd_atomic above 0 on its QP");
	return IBV_WC_SUCCESS;
}

static HOT_INLINE void send_wqe_copy(struct function *function, struct qp_context *qp, uint32_t n,
				     struct send_wqe *wqe)
{
	*wqe = *(struct send_wqe *)mtr_entry(function, &qp->sq, &qp->requester.wqe_cursor, n);
	atomic_signal_fence(memory_order_seq_cst); /* read once */
}

/* Makes the request of WQE n, as one piece. The agent is in the function, on the local side. Blames. */
static HOT_INLINE enum ibv_wc_status send_wqe_fetch(struct agent *agent, struct function *function,
						    struct qp_context *qp, uint32_t n, struct send_work *work)
{
	const struct send_wqe *wqe = &work->wqe;
	struct request *request = &work->request;

	send_wqe_copy(function, qp, n, &work->wqe);
	request->opcode = (uint8_t)wqe->head;
	work->info = opcode_for(qp->type, request->opcode);
	if (unlikely(!work->info ||
		     (wqe->head & (OWNER_BIT | WQE_MARKS)) != owner_bit(n, qp->sq.depth_shift)))
		return corrupt_wqe(agent);
	request->solicited = wqe->head & WQE_SOLICITED;
	request->in_stream = false;
	request->is_last = true;
	request->length = wqe->length;
	request->offset = 0;
	request->moved = 0;
	request->immediate = wqe->immediate;
	request->source = qp->qpn;
	request->xrc_srqn = wqe->xrc_srqn;
	request->rkey = wqe->remote.rkey;
	request->address = wqe->remote.address;
	request->swap_or_add = wqe->atomic.swap_or_add;
	request->compare = wqe->atomic.compare;
	request->is_duplicate = false;
	request->grh = NULL;
	if (unlikely(work->info->traits & IS_LOCAL))
		return IBV_WC_SUCCESS;

	enum ibv_wc_status status = wqe->head & WQE_INLINE && work->info->traits & SENDS_DATA
					    ? fetch_inline(agent, function, qp, n, work)
					    : fetch_segments(agent, function, qp, n, work);

	return status ? status : check_length(agent, qp, work);
}
