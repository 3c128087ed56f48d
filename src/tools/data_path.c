#include "tools/data_path.h"

#include "device/marks.h"
#include "tools/call.h"
#include "tools/chaos.h"
#include "tools/flights.h"
#include "tools/trace.h"

/* The same for every CQ and QP. */
static int (*_Atomic provider_start_poll)(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
static int (*_Atomic provider_next_poll)(struct ibv_cq_ex *cq);
static int (*_Atomic provider_wr_complete)(struct ibv_qp_ex *qp);

static uint32_t choose_marks(struct qp *qp, unsigned opcode)
{
	static _Atomic uint64_t requests;
	const struct request_fault *fault = &tools()->request_fault;
	uint32_t marks = tools()->chaos_seed.given ? chaos_decide(qp->watched, opcode) : 0;

	if (fault->nth && atomic_fetch_add(&requests, 1) + 1 == fault->nth)
		marks = (marks & WQE_HOLD) | (uint32_t)fault->status << WQE_STATUS_SHIFT;
	return marks;
}

static void read_back(struct qp *qp, uint32_t n, const struct send_wqe *wqe, struct posted *request)
{
	unsigned first = segments_in_wqe(qp->verbs.qp_type);
	mtr_cursor cursor = 0;

	request->info = &opcode_table[(uint8_t)wqe->head];
	request->wr_id = *wr_id_slot(&qp->sq, n);
	request->wqe = n;
	request->signalled = wqe->head & WQE_SIGNALED || qp->shared->signal_all;
	request->fenced = wqe->head & WQE_FENCE;
	request->scratch_bytes = 0;
	request->count = wqe->head & WQE_INLINE ? 0 : wqe->segment_count;
	memcpy(request->segments, wqe->segments, first * sizeof(struct data_segment));
	if (request->count > first)
		memcpy(request->segments + first, mtr_entry(qp->function, &qp->shared->sges, &cursor, n),
		       (request->count - first) * sizeof(struct data_segment));
}

static void sends_built(struct qp *qp, uint32_t first)
{
	mtr_cursor cursor = 0;
	struct posted request;

	for (uint32_t n = first; n != qp->sq.head; n++) {
		struct send_wqe *wqe = mtr_entry(qp->function, &qp->shared->sq, &cursor, n);

		wqe->head |= choose_marks(qp, (uint8_t)wqe->head);
		read_back(qp, n, wqe, &request);
		if (tools()->trace)
			trace_send(&qp->verbs, &request, wqe);
		if (tools()->check)
			flights_add(&qp->watched->sq, qp->function, &request);
	}
}

/* Programs give all their datagrams one place for the GRH. An SRQ cannot tell what it will serve, so there
 * the sign is a first SGE of just that size. */
static uint32_t scratch_bytes(const struct qp *qp, const struct ibv_recv_wr *wr)
{
	bool takes_grh =
		qp ? qp->verbs.qp_type == IBV_QPT_UD : wr->num_sge > 1 && wr->sg_list->length == GRH_BYTES;

	return takes_grh ? GRH_BYTES : 0;
}

static void receive_built(struct qp *qp, struct srq *srq, uint32_t wqe, const struct ibv_recv_wr *wr)
{
	struct watched_queue *queue = qp ? &qp->watched->rq : srq->watched;
	struct posted request = {
		.wr_id = wr->wr_id, .wqe = wqe, .signalled = true, .scratch_bytes = scratch_bytes(qp, wr)};

	for (const struct ibv_sge *sge = wr->sg_list; request.count < (unsigned)wr->num_sge; sge++)
		request.segments[request.count++] = (struct data_segment){sge->length, sge->lkey, sge->addr};
	if (tools()->trace)
		trace_receive(queue->name.text, &request);
	if (tools()->check)
		flights_add(queue, qp ? qp->function : srq->function, &request);
}

static void completion_found(struct cq *cq, const struct cqe *cqe, uint32_t head)
{
	struct qp *qp = head & CQE_XRC ? NULL : load_relaxed(&cq->objects->qp[cqe->queue % MAX_QPS]);
	struct srq *srq = head & CQE_XRC ? load_relaxed(&cq->objects->srq[cqe->queue % MAX_SRQS]) : NULL;
	struct watched_qp *watched = qp ? qp->watched : NULL;
	struct watched_queue *queue = srq ? srq->watched : NULL;

	if (watched)
		queue = !(head & IBV_WC_RECV) ? &watched->sq
			: watched->rq.srq     ? watched->rq.srq
					      : &watched->rq;
	if (queue && tools()->check)
		flights_complete(queue, watched, cqe->wqe, !(uint8_t)(head >> CQE_STATUS_SHIFT));
}

const struct observer tools_observer = {sends_built, receive_built, completion_found};

/* The trace has a line for each request and each completion, so the call itself shows only if it fails. */
static int end_quietly(const struct verb_call *call, int error)
{
	return error ? call_returned(call, error) : 0;
}

#define POST(verb, kind, queue, wr, bad_wr) \
	({ \
		BEGIN(verb, "%s, ...", NAME(kind, queue)); \
		if (call.error) \
			*(bad_wr) = wr; \
		end_quietly(&call, call.error ? call_failure(&call) : verb(queue, wr, bad_wr)); \
	})

static int wrapped_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	return POST(post_send, QP, qp, wr, bad_wr);
}

static int wrapped_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	return POST(post_recv, QP, qp, wr, bad_wr);
}

static int wrapped_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	return POST(post_srq_recv, SRQ, srq, wr, bad_wr);
}

static int wrapped_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	BEGIN(bind_mw, "%s, %s", NAME(QP, qp), NAME(MW, mw));
	return end_quietly(&call, call.error ? call_failure(&call) : bind_type_1_window(qp, mw, bind));
}

static int wrapped_wr_complete(struct ibv_qp_ex *qp)
{
	BEGIN(wr_complete, "%s", NAME(QP, &qp->qp_base));
	if (call.error)
		ibv_wr_abort(qp);
	return end_quietly(&call, call.error ? call_failure(&call) : provider_wr_complete(qp));
}

static int wrapped_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	BEGIN(poll_cq, "%s", NAME(CQ, cq));
	if (call.error)
		return call_returned(&call, call_failure(&call));
	chaos_tick();

	int polled = poll_cq(cq, count, wc);

	for (int i = 0; call.traced && i < polled; i++)
		trace_completion(verb_name(VERB_poll_cq), cq, &wc[i]);
	return polled;
}

static int show_current(const char *verb, struct ibv_cq_ex *extended, int error)
{
	struct ibv_cq *cq = ibv_cq_ex_to_cq(extended);

	if (!error && tools()->trace)
		trace_completion(verb, cq, &to_cq(cq)->current);
	return error;
}

static int wrapped_start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	BEGIN(start_poll, "%s", NAME(CQ, cq));
	if (call.error)
		return call_returned(&call, call_failure(&call));
	chaos_tick();
	return show_current(verb_name(VERB_start_poll), cq, provider_start_poll(cq, attr));
}

static int wrapped_next_poll(struct ibv_cq_ex *cq)
{
	caller.site = __builtin_return_address(0);

	int error = show_current("ibv_next_poll", cq, provider_next_poll(cq));

	caller.site = NULL;
	return error;
}

void data_path_wrap_context(struct ibv_context_ops *slots)
{
	slots->post_send = wrapped_post_send;
	slots->post_recv = wrapped_post_recv;
	slots->post_srq_recv = wrapped_post_srq_recv;
	slots->bind_mw = wrapped_bind_mw;
	slots->poll_cq = wrapped_poll_cq;
}

void data_path_wrap_cq(struct ibv_cq_ex *cq)
{
	provider_start_poll = cq->start_poll;
	provider_next_poll = cq->next_poll;
	cq->start_poll = wrapped_start_poll;
	cq->next_poll = wrapped_next_poll;
}

void data_path_wrap_qp(struct qp *qp)
{
	if (!qp->is_extended)
		return;
	provider_wr_complete = qp->extended.wr_complete;
	qp->extended.wr_complete = wrapped_wr_complete;
}
