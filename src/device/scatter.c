#include "device/scatter.h"

#include "base/lock.h"
#include "base/sys.h"
#include "device/qp_error.h"
#include "device/reason.h"

/* Longer than a poller takes over the largest message. */
enum { POLLER_PATIENCE_NS = 50 * NS_PER_US };

static void raise_to(_Atomic uint64_t *word, uint64_t value)
{
	for (uint64_t old = load_relaxed(word);
	     old < value && !atomic_compare_exchange_weak(word, &old, value);)
		continue;
}

void scatter_hull_grow(struct function *function, struct cq_context *cq, uint64_t start, uint64_t end)
{
	struct hull *hulls[] = {&control_of(function)->scatter_hull, &cq->scatter_hull};

	for (size_t i = 0; i < ARRAY_SIZE(hulls); i++) {
		raise_to(&hulls[i]->not_start, ~start);
		raise_to(&hulls[i]->end, end);
	}
}

/* The first CQE from `*n` on whose message waits. Polls may be consuming the others meanwhile. */
static bool find_waiting(struct function *function, struct cq_context *cq, uint64_t *n, uint64_t end,
			 struct waiting_message *message)
{
	const _Atomic uint64_t *consumed = &cq_record(function, cq)->consumed;
	mtr_cursor cursor = 0;

	*n = MAX(*n, load_acquire(consumed));
	for (uint32_t budget = 2 * MAX_CQES; *n < end && budget; budget--) {
		message->cqe = cq_peek(function, &cq->ring, &cursor, *n, &message->head);
		/* Once a CQE has been consumed, its slot may hold that of a later lap. */
		if ((!message->cqe || message->head & CQE_DATA) && load_acquire(consumed) <= *n)
			return message->cqe;
		++*n;
	}
	return false;
}

/* False if the queue has been destroyed. */
static bool find_queue(struct function *function, struct waiting_message *message, uint32_t *qpn)
{
	uint32_t queue = message->cqe->queue;
	const struct qp_context *qp = qp_at(function, queue);
	bool xrc = message->head & CQE_XRC, shared = xrc || qp->srq;
	const struct srq_context *srq = srq_at(function, xrc ? queue : qp->srq - 1);

	*qpn = xrc ? (uint32_t)low_bits(message->cqe->source, NUMBER_BITS) : qp->qpn;
	message->pd = shared ? srq->pd : qp->pd;
	message->wqes = shared ? &srq->wqes : &qp->rq;
	return load_acquire(xrc ? &srq->slot.live : &qp->slot.live);
}

static enum transfer_result place(struct agent *agent, struct function *function, struct cq_context *cq,
				  const struct waiting_message *message, uint32_t byte_count, bool polling)
{
	static char gap[GRH_IPV4_GAP];
	uint32_t length = stored_length(message->head, byte_count);
	struct receive_segments segments;
	struct buffer to;
	uint32_t moved = 0;

	receive_wqe_read(function, message->wqes, &(mtr_cursor){0}, message->cqe->wqe, byte_count, &segments);
	if (segments.length < byte_count ||
	    length > (message->head & CQE_DATA_IN_RING ? DEFERRED_MAX_BYTES : sizeof(message->cqe->payload)))
		return because(agent, TRANSFER_SOURCE_FAULT, "had its WQE or CQE overwritten");
	if (!buffer_check(agent, &to, receive_key_use(message->pd), segments.list, segments.count))
		return agent_is_current(agent) ? TRANSFER_TARGET_FAULT : TRANSFER_STALE;
	/* A program that will not poll a message may have unmapped its buffer, as a card lets it. */
	if (!polling)
		buffer_doubt(&to);

	struct buffer zeros = plain_buffer(gap, sizeof(gap));
	struct buffer from = plain_buffer(waiting_bytes(function, cq, message, length), length);
	enum transfer_result result = transfer_all(agent, &to, &zeros, byte_count - length);

	if (result != TRANSFER_DONE)
		return result;
	return transfer_run(agent, &(struct transfer){&to, &from, byte_count - length, 0, length}, &moved);
}

static void fail_qp(struct function *function, uint32_t qpn)
{
	uint32_t index;
	struct function *home = function_by_number(NUMBER_QP, qpn, &index);

	if (home && (home == function || control_of(home)->is_xrc_domain) &&
	    qp_set_error(home, qp_at(home, index)))
		qp_flush_later(home, qp_at(home, index));
}

/* The agent may lose the lock at any point, so it changes nothing except from the value that it read. */
static enum drain_result drain_one(struct agent *agent, struct function *function, struct cq_context *cq,
				   struct waiting_message *message, uint64_t n, bool polling)
{
	_Atomic uint32_t *data_consumed = &cq_record(function, cq)->data_consumed;
	uint32_t released = load_relaxed(data_consumed);
	uint32_t byte_count = message->cqe->byte_count;
	uint32_t data_end =
		data_ring_end(message->cqe->data_position, stored_length(message->head, byte_count));
	bool in_ring = message->head & CQE_DATA_IN_RING;
	uint32_t qpn;
	enum transfer_result result = TRANSFER_DONE;

	if (find_queue(function, message, &qpn))
		result = place(agent, function, cq, message, byte_count, polling);
	if (result == TRANSFER_STALE || load_relaxed(&cq->scatter_lock) != agent->id)
		return DRAIN_STALE;
	if (result != TRANSFER_DONE) {
		if (result != TRANSFER_SOURCE_FAULT) /* which a CQE from before a reset gives */
			fail_qp(function, qpn);
		agent_blame(agent, "QP %#x receive %s", qpn, agent->cause.text);
		message->cqe->reason = reason_store(function, agent);
		atomic_compare_exchange_strong(&message->cqe->head, &message->head,
					       (message->head & ~(uint32_t)CQE_DATA) |
						       IBV_WC_LOC_PROT_ERR << CQE_STATUS_SHIFT);
	}
	raise_to(&cq->scattered, n + 1);
	if (in_ring)
		atomic_compare_exchange_strong(data_consumed, &released, data_end);
	return DRAINED;
}

/* Scatters the messages of the CQEs before `end`. The agent is in the function, on the remote side. A message
 * that cannot be placed turns its CQE into an error. */
static enum drain_result drain(struct agent *agent, struct function *function, struct cq_context *cq,
			       uint64_t end, bool polling)
{
	struct waiting_message message;
	enum drain_result result = DRAINED;

	agent_set_mode(agent, AGENT_BUSY);
	if (!revocable_trylock(&cq->scatter_lock, agent))
		return DRAIN_BUSY;

	uint64_t n = load_acquire(&cq->scattered);

	/* Not for ever: senders may keep adding. */
	end = MIN(end, MAX(n, load_acquire(&cq_record(function, cq)->consumed)) +
			       MIN(cq->capacity, 2U * MAX_CQES));
	for (; result == DRAINED && find_waiting(function, cq, &n, end, &message); n++)
		result = drain_one(agent, function, cq, &message, n, polling);
	if (result == DRAINED && load_relaxed(&cq->scatter_lock) == agent->id)
		raise_to(&cq->scattered, n);
	revocable_unlock(&cq->scatter_lock, agent);
	return result;
}

/* The next live CQ from `*index` on that may have messages for the range. */
static struct cq_context *next_overlapping(struct function *function, uint32_t *index, uint64_t start,
					   uint64_t end)
{
	uint32_t limit = MIN(load_acquire(&control_of(function)->pools[TABLE_CQ].fresh), MAX_CQS);

	while (*index < limit) {
		struct cq_context *cq = cq_at(function, (*index)++);

		if (load_acquire(&cq->slot.live) && hull_overlaps(&cq->scatter_hull, start, end))
			return cq;
	}
	return NULL;
}

enum drain_result scatter_drain_overlapping(struct agent *agent, struct function *function, uint64_t start,
					    uint64_t end)
{
	enum drain_result result = DRAINED;
	struct waiting_message message;
	struct cq_context *cq;

	for (uint32_t index = 0;
	     result == DRAINED && (cq = next_overlapping(function, &index, start, end));) {
		uint64_t from = load_acquire(&cq->scattered);
		uint64_t n = from;

		/* Draining also moves `scattered` past a long run of other CQEs, so that no one walks it
		 * again. */
		if (find_waiting(function, cq, &n, UINT64_MAX, &message) ||
		    n - MAX(from, MIN(n, load_relaxed(&cq_record(function, cq)->consumed))) > 64)
			result = drain(agent, function, cq, UINT64_MAX, false);
	}
	return result;
}

enum drain_result scatter_make_room(struct agent *agent, struct function *function, struct cq_context *cq)
{
	const struct cq_record *record = cq_record(function, cq);
	uint32_t before = cq->known_data_consumed;

	if (load_relaxed(&record->consumed) + 1 != load_relaxed(&cq->abandoned_at)) {
		for (uint64_t until = now_ns() + POLLER_PATIENCE_NS; now_ns() < until; cpu_relax())
			if (load_relaxed(&record->data_consumed) != before)
				return DRAINED;
	}
	store_relaxed(&cq->abandoned_at, load_relaxed(&record->consumed) + 1);
	return drain(agent, function, cq, UINT64_MAX, false);
}

static void settle(struct function *function, struct cq_context *cq, uint64_t end, bool polling)
{
	struct agent *agent = agent_self();
	enum drain_result result = DRAIN_STALE;

	for (unsigned rounds = 0; agent && result != DRAINED; backoff(&rounds)) {
		agent_begin(agent, SIDE_REMOTE, function, 0);
		result = load_acquire(&cq->slot.live) ? drain(agent, function, cq, end, polling) : DRAINED;
		agent_leave(agent);
	}
}

void scatter_for_poll(struct function *function, struct cq_context *cq, uint64_t n)
{
	settle(function, cq, n + 1, true);
}

void scatter_settle(struct function *function, struct cq_context *cq, uint64_t end)
{
	settle(function, cq, end, false);
}

void scatter_settle_range(struct function *function, uint64_t start, uint64_t length)
{
	struct cq_context *cq;

	if (!hull_overlaps(&control_of(function)->scatter_hull, start, start + length))
		return;
	for (uint32_t index = 0; (cq = next_overlapping(function, &index, start, start + length));)
		scatter_settle(function, cq, UINT64_MAX);
}
