/* The ibv_wr_*() interface. Its calls cannot fail, so the first error waits for ibv_wr_complete(), which
 * then posts nothing. */
#include "provider/doorbell.h"
#include "provider/wqe_builder.h"

static struct qp *from_extended(struct ibv_qp_ex *qp)
{
	return container_of(qp, struct qp, extended);
}

/* Whether a request has been built, and is whole. */
static HOT_INLINE bool end_request(struct qp *qp)
{
	struct batch *batch = &qp->batch;

	if (unlikely(batch->building && batch->lacks_address && !batch->error))
		batch->error = refuse(EINVAL, "a request on QP %#x lacks %s", qp->verbs.qp_num,
				      qp->verbs.qp_type == IBV_QPT_UD ? "ibv_wr_set_ud_addr"
								      : "ibv_wr_set_xrc_srqn");
	return batch->building && likely(!batch->error);
}

static HOT_INLINE struct send_wqe *begin_request(struct ibv_qp_ex *extended, enum wqe_opcode opcode)
{
	struct qp *qp = from_extended(extended);
	struct batch *batch = &qp->batch;

	if (end_request(qp))
		wqe_enqueue(qp, &batch->wqe, batch->wr_id);
	if (likely(!batch->error))
		batch->error = wqe_begin(qp, &batch->wqe, opcode, extended->wr_flags);
	batch->building = true;
	batch->wr_id = extended->wr_id;
	batch->lacks_address = qp->verbs.qp_type == IBV_QPT_UD || (qp->verbs.qp_type == IBV_QPT_XRC_SEND &&
								   !(opcode_table[opcode].traits & IS_LOCAL));
	return &batch->wqe;
}

/* Whether a setter has a request to work on. */
static HOT_INLINE bool can_set(struct qp *qp)
{
	if (unlikely(!qp->batch.building && !qp->batch.error))
		qp->batch.error = refuse(EINVAL, "QP %#x: an ibv_wr_set_* call came before any request",
					 qp->verbs.qp_num);
	return likely(!qp->batch.error);
}

static void wr_start(struct ibv_qp_ex *extended)
{
	struct qp *qp = from_extended(extended);

	thread_lock(&qp->sq.lock);
	qp->batch.error = 0;
	qp->batch.building = false;
}

static void wr_abort(struct ibv_qp_ex *extended)
{
	struct qp *qp = from_extended(extended);

	qp->sq.head = qp->rung;
	thread_unlock(&qp->sq.lock);
}

static int wr_complete(struct ibv_qp_ex *extended)
{
	struct qp *qp = from_extended(extended);
	struct agent *agent = agent_self();
	bool has_last = end_request(qp);
	int error = agent ? qp->batch.error : ENOMEM;

	if (unlikely(error)) {
		wr_abort(extended);
		return verb_status(error);
	}
	if (has_last)
		wqe_post(agent, qp, &qp->batch.wqe, qp->batch.wr_id);
	ring_doorbell(agent, qp);
	thread_unlock(&qp->sq.lock);
	return 0;
}

static void wr_send(struct ibv_qp_ex *qp)
{
	begin_request(qp, OP_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *qp, __be32 immediate)
{
	begin_request(qp, OP_SEND_IMM)->immediate = immediate;
}

static void wr_send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	begin_request(qp, OP_SEND_INV)->immediate = rkey;
}

static void wr_local_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	begin_request(qp, OP_LOCAL_INV)->immediate = rkey;
}

static HOT_INLINE struct send_wqe *begin_one_sided(struct ibv_qp_ex *qp, enum wqe_opcode opcode,
						   uint32_t rkey, uint64_t address)
{
	struct send_wqe *wqe = begin_request(qp, opcode);

	wqe_set_remote(wqe, rkey, address);
	return wqe;
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
	begin_one_sided(qp, OP_WRITE, rkey, address);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, __be32 immediate)
{
	begin_one_sided(qp, OP_WRITE_IMM, rkey, address)->immediate = immediate;
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
	begin_one_sided(qp, OP_READ, rkey, address);
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t compare,
			      uint64_t swap)
{
	wqe_set_atomic(begin_one_sided(qp, OP_COMPARE_SWAP, rkey, address), swap, compare);
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t add)
{
	wqe_set_atomic(begin_one_sided(qp, OP_FETCH_ADD, rkey, address), add, 0);
}

/* `type` has enum ibv_placement_type; a `level` other than 0 means the whole MR. */
static void wr_flush(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, size_t length, uint8_t type,
		     uint8_t level)
{
	struct send_wqe *wqe = begin_one_sided(qp, OP_FLUSH, rkey, address);

	wqe->length = level ? 0 : (uint32_t)MIN(length, UINT32_MAX);
	wqe->immediate = type | (level ? FLUSH_WHOLE_MR : 0);
}

static void wr_bind_mw(struct ibv_qp_ex *extended, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *bind)
{
	struct qp *qp = from_extended(extended);
	struct send_wqe *wqe = begin_request(extended, OP_BIND);

	if (can_set(qp))
		qp->batch.error = wqe_set_bind(qp, wqe, mw, rkey, bind, IBV_MW_TYPE_2);
}

static void wr_set_ud_addr(struct ibv_qp_ex *extended, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct qp *qp = from_extended(extended);

	if (can_set(qp) && qp->verbs.qp_type == IBV_QPT_UD) {
		qp->batch.error = wqe_set_destination(qp, &qp->batch.wqe, ah, qpn, qkey);
		qp->batch.lacks_address = false;
	}
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *extended, uint32_t srqn)
{
	struct qp *qp = from_extended(extended);

	if (can_set(qp) && qp->verbs.qp_type == IBV_QPT_XRC_SEND) {
		qp->batch.wqe.xrc_srqn = srqn;
		qp->batch.lacks_address = false;
	}
}

/* Some programs give data to every request, also to those that have no use for it. */
static HOT_INLINE bool takes_data(struct qp *qp)
{
	return can_set(qp) && wqe_info(&qp->batch.wqe)->traits & (SENDS_DATA | FETCHES_DATA) &&
	       (uint8_t)qp->batch.wqe.head != OP_ATOMIC_WRITE;
}

static HOT_INLINE void wr_set_sge_list(struct ibv_qp_ex *extended, size_t count, const struct ibv_sge *list)
{
	struct qp *qp = from_extended(extended);

	if (takes_data(qp))
		qp->batch.error = wqe_set_segments(qp, &qp->batch.wqe, list, count);
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t length)
{
	wr_set_sge_list(qp, 1, &(struct ibv_sge){address, length, lkey});
}

static HOT_INLINE void set_inline(struct qp *qp, size_t count, const struct ibv_data_buf *list)
{
	uint64_t length = 0;
	char *to = NULL;

	for (size_t i = 0; i < count; i++)
		length += MIN(list[i].length, UINT32_MAX);
	qp->batch.error = wqe_reserve_inline(qp, &qp->batch.wqe, length, &to);
	for (size_t i = 0; !qp->batch.error && i < count; to += list[i++].length)
		copy_bytes(to, list[i].addr, list[i].length);
}

static HOT_INLINE void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t count,
					       const struct ibv_data_buf *list)
{
	if (takes_data(from_extended(qp)))
		set_inline(from_extended(qp), count, list);
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *address, size_t length)
{
	wr_set_inline_data_list(qp, 1, &(struct ibv_data_buf){address, length});
}

static void wr_atomic_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, const void *value)
{
	begin_one_sided(qp, OP_ATOMIC_WRITE, rkey, address);
	if (can_set(from_extended(qp)))
		set_inline(from_extended(qp), 1, &(struct ibv_data_buf){(void *)value, sizeof(uint64_t)});
}

static void wr_send_tso(struct ibv_qp_ex *qp, void *header, uint16_t header_bytes, uint16_t mss)
{
	(void)header, (void)header_bytes, (void)mss;
	from_extended(qp)->batch.error = refuse(EOPNOTSUPP, "the device has no TCP segmentation offload");
}

void install_work_request_verbs(struct qp *qp)
{
	struct ibv_qp_ex *verbs = &qp->extended;

	verbs->wr_start = wr_start;
	verbs->wr_complete = wr_complete;
	verbs->wr_abort = wr_abort;
	verbs->wr_send = wr_send;
	verbs->wr_send_imm = wr_send_imm;
	verbs->wr_send_inv = wr_send_inv;
	verbs->wr_send_tso = wr_send_tso;
	verbs->wr_local_inv = wr_local_inv;
	verbs->wr_bind_mw = wr_bind_mw;
	verbs->wr_rdma_write = wr_rdma_write;
	verbs->wr_rdma_write_imm = wr_rdma_write_imm;
	verbs->wr_rdma_read = wr_rdma_read;
	verbs->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
	verbs->wr_atomic_fetch_add = wr_atomic_fetch_add;
	verbs->wr_set_ud_addr = wr_set_ud_addr;
	verbs->wr_set_xrc_srqn = wr_set_xrc_srqn;
	verbs->wr_set_sge = wr_set_sge;
	verbs->wr_set_sge_list = wr_set_sge_list;
	verbs->wr_set_inline_data = wr_set_inline_data;
	verbs->wr_set_inline_data_list = wr_set_inline_data_list;
	qp->wr_atomic_write = wr_atomic_write;
	qp->wr_flush = wr_flush;
}
