/* Polling a CQ, through both interfaces. A poll takes no lock that a stopped peer could keep from it. */
#include "base/sys.h"
#include "device/reason.h"
#include "device/scatter.h"
#include "provider/idle.h"
#include "provider/observer.h"

static HOT_INLINE void stop_scattering(struct cq *cq)
{
	if (cq->scatterer) {
		shared_unlock(&cq->shared->scatter_lock);
		agent_leave(cq->scatterer);
		cq->scatterer = NULL;
	}
}

/* The scatter lock serves as the claim: a revoker takes it after killing a key. So the epoch is read under
 * it, and the mode keeps it from being taken away. */
static HOT_INLINE bool start_scattering(struct cq *cq)
{
	struct agent *agent = agent_self();
	uint32_t unlocked = 0;

	if (unlikely(!agent))
		return false;
	agent_set_mode(agent, AGENT_MEMCPY);
	if (unlikely(!atomic_compare_exchange_strong(&cq->shared->scatter_lock, &unlocked, agent->id))) {
		agent_leave(agent);
		return false;
	}
	agent_watch(agent, SIDE_REMOTE, cq->function);
	agent->streak = 0;
	cq->scatterer = agent;
	return true;
}

/* Puts the message of the current CQE in place. Gives the CQE's head, which a failure changes. */
static HOT_INLINE uint32_t scatter(struct cq *cq, struct waiting_message message, struct ring_window *wqes)
{
	if (likely((cq->scatterer || start_scattering(cq)) &&
		   load_relaxed(&cq->shared->scattered) <= cq->consumed &&
		   scatter_at_once(cq->scatterer, cq->function, cq->shared, &message, wqes, cq->consumed)))
		return message.head;
	if (load_acquire(&cq->shared->scattered) <= cq->consumed) {
		stop_scattering(cq);
		store_release(&cq->record->consumed, cq->consumed);
		scatter_for_poll(cq->function, cq->shared, cq->consumed);
	}
	return load_acquire(&message.cqe->head);
}

/* Whether the request is outstanding: a sender that was stopped may complete one from before a reset. */
static HOT_INLINE bool retire(struct work_queue *queue, uint32_t wqe, uint64_t *wr_id)
{
	if (unlikely(wqe - load_relaxed(&queue->tail) >= queue->depth))
		return false;
	*wr_id = *wr_id_slot(queue, wqe);
	store_release(&queue->tail, wqe + 1);
	return true;
}

static HOT_INLINE bool take_receive(struct cq *cq, struct cqe *cqe, uint32_t *head, struct qp *qp,
				    uint64_t *wr_id)
{
	if (likely(qp && !qp->verbs.srq)) {
		if (*head & CQE_DATA)
			*head = scatter(cq,
					(struct waiting_message){cqe, *head, qp->shared->pd, &qp->shared->rq},
					&qp->scatter_window);
		return retire(&qp->rq, cqe->wqe, wr_id);
	}

	struct srq *srq = qp                ? to_srq(qp->verbs.srq)
			  : *head & CQE_XRC ? cq->objects->srq[cqe->queue % MAX_SRQS]
					    : NULL;

	if (unlikely(!srq))
		return false;
	if (*head & CQE_DATA)
		*head = scatter(cq, (struct waiting_message){cqe, *head, srq->shared->pd, &srq->shared->wqes},
				qp ? &qp->scatter_window : &srq->scatter_window);
	*wr_id = srq_release(srq, cqe->wqe);
	return true;
}

static COLD void explain_completion(struct cq *cq, const struct cqe *cqe, enum ibv_wc_status status)
{
	stop_scattering(cq); /* stderr may block */
	reason_explain(cq->function, cqe->reason, ibv_wc_status_str(status));
}

/* False for a CQE whose request no longer exists. */
static HOT_INLINE bool parse(struct cq *cq, struct cqe *cqe, uint32_t head, struct ibv_wc *wc)
{
	struct qp *qp = head & CQE_XRC ? NULL : load_relaxed(&cq->objects->qp[cqe->queue % MAX_QPS]);
	uint64_t wr_id;

	if (unlikely(head & IBV_WC_RECV ? !take_receive(cq, cqe, &head, qp, &wr_id)
					: !qp || !retire(&qp->sq, cqe->wqe, &wr_id)))
		return false;

	uint32_t source = (uint32_t)low_bits(cqe->source, NUMBER_BITS);

	*wc = (struct ibv_wc){
		.wr_id = wr_id,
		.status = (uint8_t)(head >> CQE_STATUS_SHIFT),
		.opcode = (uint8_t)head,
		.byte_len = cqe->byte_count,
		.imm_data = cqe->immediate,
		.qp_num = qp ? qp->verbs.qp_num : source,
		.src_qp = qp ? source : 0,
		.wc_flags = (uint8_t)(head >> CQE_WC_FLAGS_SHIFT),
		.sl = (uint8_t)(cqe->source >> NUMBER_BITS),
	};
	if (unlikely(wc->status))
		explain_completion(cq, cqe, wc->status);
	return true;
}

/* The next CQE and its head, if it has been published. */
static HOT_INLINE struct cqe *peek(struct cq *cq, uint32_t *head)
{
	struct cqe *cqe = ring_entry(cq->function, &cq->shared->ring, &cq->window, (uint32_t)cq->consumed);

	/* Pairs with the release in cq_publish(). */
	*head = load_acquire(&cqe->head);
	return (*head & OWNER_BIT) == window_owner_bit(&cq->window) ? cqe : NULL;
}

/* A poll that has caught up with a stream would watch each line as its sender writes it, and the two would
 * move one message for each trip of a line between them. After a pause they overlap many. */
static COLD void let_stream_ahead(struct cq *cq)
{
	enum { PAUSES = 24 };

	cq->caught_up = false;
	for (int i = 0; i < PAUSES && !(this_agent && this_agent->streak); i++)
		cpu_relax();
}

/* A poll that is far behind fetches CQEs early, but only those known to be written: fetching one too soon, or
 * asking how many there are, takes a line from under the sender. */
static HOT_INLINE void look_ahead_of_poll(struct cq *cq)
{
	enum { CQES_AHEAD = 8, POLLS_PER_QUESTION = 32 };
	uint64_t n = cq->consumed + CQES_AHEAD;

	if (n < cq->known_produced)
		__builtin_prefetch(
			ring_entry(cq->function, &cq->shared->ring, &cq->window_ahead, (uint32_t)n));
	else if (++cq->blind_polls % POLLS_PER_QUESTION == 0)
		cq->known_produced = __atomic_load_n(&cq->shared->produced, __ATOMIC_RELAXED);
}

static HOT_INLINE void start_polling(struct cq *cq)
{
	thread_lock(&cq->lock);
	if (unlikely(cq->caught_up))
		let_stream_ahead(cq);
}

/* Gives the CQE behind `*wc`, good until finish_polling(); or NULL if the CQ is empty. */
static HOT_INLINE const struct cqe *poll_one(struct cq *cq, struct ibv_wc *wc)
{
	for (;;) {
		uint32_t head;
		struct cqe *cqe = peek(cq, &head);

		if (!cqe) {
			cq->caught_up = cq->last_head & CQE_IN_STREAM;
			cq->last_head = 0;
			cq->blind_polls = 0;
			return NULL;
		}
		cq->last_head = head;
		look_ahead_of_poll(cq);
		OBSERVE(completion_found, cq, cqe, head);

		bool wanted = parse(cq, cqe, head, wc);

		cq->consumed++;
		if (likely(wanted))
			return cqe;
	}
}

static HOT_INLINE void finish_polling(struct cq *cq)
{
	stop_scattering(cq);
	store_release(&cq->record->consumed, cq->consumed);
}

/* Apart from poll_cq(), so that an empty poll saves no registers. Unlocks. */
static __attribute__((noinline)) int poll_some(struct cq *cq, int count, struct ibv_wc *wc)
{
	int polled = 0;

	while (polled < count && poll_one(cq, &wc[polled]))
		polled++;
	finish_polling(cq);
	thread_unlock(&cq->lock);
	idle_end();
	return polled;
}

int poll_cq(struct ibv_cq *verbs, int count, struct ibv_wc *wc)
{
	struct cq *cq = to_cq(verbs);
	uint32_t head;

	start_polling(cq);
	if (peek(cq, &head))
		return poll_some(cq, count, wc);
	thread_unlock(&cq->lock);
	return idle_poll(cq->function) ? poll_cq(verbs, count, wc) : 0;
}

void cq_purge(struct cq *cq, uint32_t queue, bool xrc, struct srq *srq)
{
	const struct ring *ring = &cq->shared->ring;
	mtr_cursor from = 0, to = 0;
	uint64_t end = cq->consumed, dropped = 0;
	bool any = false;
	uint32_t head;
	struct agent *agent = agent_self();

	/* A redo reads the newest CQE, so it must come before that is overwritten. */
	if (agent)
		cq_finish_dead_commit(agent, cq->function, cq->shared);
	for (const struct cqe *cqe; (cqe = cq_peek(cq->function, ring, &from, end, &head)); end++)
		any |= cqe->queue == queue && !(head & CQE_XRC) == !xrc;
	if (!any)
		return;
	scatter_settle(cq->function, cq->shared, end);
	/* The entries that stay move towards the producer, and each slot keeps its owner bit. */
	for (uint64_t n = end; n-- > cq->consumed;) {
		struct cqe *cqe = mtr_entry(cq->function, ring, &from, n);

		head = load_relaxed(&cqe->head);
		if (cqe->queue == queue && !(head & CQE_XRC) == !xrc) {
			if (srq && head & IBV_WC_RECV)
				srq_release(srq, cqe->wqe);
			dropped++;
		} else if (dropped) {
			struct cqe *slot = mtr_entry(cq->function, ring, &to, n + dropped);

			memcpy(&slot->queue, &cqe->queue, sizeof(*cqe) - offsetof(struct cqe, queue));
			store_relaxed(&slot->head,
				      (head & ~OWNER_BIT) | owner_bit(n + dropped, ring->depth_shift));
		}
	}
	cq->consumed += dropped;
	store_release(&cq->record->consumed, cq->consumed);
}

static struct cq *from_extended(struct ibv_cq_ex *cq)
{
	return container_of(cq, struct cq, extended);
}

/* The program may post, and so run the engine, between these calls; so each ends its own scattering. */
static int next_poll(struct ibv_cq_ex *extended)
{
	struct cq *cq = from_extended(extended);
	uint64_t before = cq->consumed;
	const struct cqe *cqe = poll_one(cq, &cq->current);

	if (cqe) {
		extended->wr_id = cq->current.wr_id;
		extended->status = cq->current.status;
		cq->current_timestamp_ns = cqe->timestamp_ns;
	}
	if (cq->consumed != before)
		finish_polling(cq);
	return cqe ? 0 : ENOENT;
}

static int start_poll(struct ibv_cq_ex *extended, struct ibv_poll_cq_attr *attr)
{
	struct cq *cq = from_extended(extended);

	if (unlikely(attr && attr->comp_mask))
		return refuse(EINVAL, "ibv_start_poll's comp_mask must be 0, not %#x", attr->comp_mask);
	start_polling(cq);
	if (!next_poll(extended)) {
		idle_end();
		return 0;
	}
	thread_unlock(&cq->lock);
	return idle_poll(cq->function) ? start_poll(extended, attr) : ENOENT;
}

static void end_poll(struct ibv_cq_ex *extended)
{
	thread_unlock(&from_extended(extended)->lock);
}

#define READER(type, name, value) \
	static type read_##name(struct ibv_cq_ex *extended) \
	{ \
		const struct cq *cq = from_extended(extended); \
		return value; \
	}

READER(enum ibv_wc_opcode, opcode, cq->current.opcode)
READER(uint32_t, vendor_err, cq->current.vendor_err)
READER(uint32_t, byte_len, cq->current.byte_len)
READER(__be32, imm_data, cq->current.imm_data)
READER(uint32_t, qp_num, cq->current.qp_num)
READER(uint32_t, src_qp, cq->current.src_qp)
READER(unsigned, wc_flags, cq->current.wc_flags)
READER(uint32_t, slid, cq->current.slid)
READER(uint8_t, sl, cq->current.sl)
READER(uint8_t, dlid_path_bits, cq->current.dlid_path_bits)
READER(uint64_t, completion_ts, cq->current_timestamp_ns)
READER(uint64_t, completion_wallclock_ns, cq->current_timestamp_ns + clock_ns(CLOCK_REALTIME) - now_ns())

void install_poll_verbs(struct ibv_cq_ex *cq)
{
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
	cq->read_opcode = read_opcode;
	cq->read_vendor_err = read_vendor_err;
	cq->read_byte_len = read_byte_len;
	cq->read_imm_data = read_imm_data;
	cq->read_qp_num = read_qp_num;
	cq->read_src_qp = read_src_qp;
	cq->read_wc_flags = read_wc_flags;
	cq->read_slid = read_slid;
	cq->read_sl = read_sl;
	cq->read_dlid_path_bits = read_dlid_path_bits;
	cq->read_completion_ts = read_completion_ts;
	cq->read_completion_wallclock_ns = read_completion_wallclock_ns;
}
