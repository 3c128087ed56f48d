/* The producing end of a CQ. Publishing a CQE is the commit point of its request: what follows under the
 * lock can be done again from the CQE and the redo record. */
#pragma once

#include "device/mtr.h"
#include "device/shared_lock.h"

static inline uint32_t cq_index(const struct function *function, const struct cq_context *cq)
{
	return (uint32_t)(cq - function->tables->cq);
}

static inline struct cq_record *cq_record(const struct function *function, const struct cq_context *cq)
{
	return &function->tables->records.cq[cq_index(function, cq)];
}

static inline struct queue_record *qp_record(const struct function *function, const struct qp_context *qp)
{
	return &function->tables->records.qp[qp - function->tables->qp];
}

static inline bool receives_from_srq(const struct qp_context *qp)
{
	return qp->srq || qp->type == IBV_QPT_XRC_RECV;
}

/* CQE n and its head, if it has been published. */
static HOT_INLINE struct cqe *cq_peek(struct function *function, const struct ring *ring, mtr_cursor *cursor,
				      uint64_t n, uint32_t *head)
{
	struct cqe *cqe = mtr_entry(function, ring, cursor, n);

	/* Pairs with the release in cq_publish(). */
	*head = load_acquire(&cqe->head);
	return (*head & OWNER_BIT) == owner_bit(n, ring->depth_shift) ? cqe : NULL;
}

/* Finishes what a dead holder left. */
void cq_redo(struct function *function, struct cq_context *cq) COLD;

static HOT_INLINE bool cq_trylock(struct agent *agent, struct function *function, struct cq_context *cq)
{
	enum lock_result result = shared_trylock(&cq->lock, agent);

	if (unlikely(result == LOCK_TAKEN_FROM_DEAD))
		cq_redo(function, cq);
	return result != LOCK_BUSY;
}

/* For the driver: waits for as long as a live agent holds the lock. */
static inline void cq_lock(struct agent *agent, struct function *function, struct cq_context *cq)
{
	if (shared_lock_wait(&cq->lock, agent) == LOCK_TAKEN_FROM_DEAD)
		cq_redo(function, cq);
}

/* Needs the lock. */
static HOT_INLINE bool cq_has_room(struct function *function, struct cq_context *cq)
{
	if (unlikely(cq->produced - cq->known_consumed >= cq->capacity))
		cq->known_consumed = load_acquire(&cq_record(function, cq)->consumed);
	return cq->produced - cq->known_consumed < cq->capacity && !load_relaxed(&cq->overrun);
}

/* The slot of the next CQE, or NULL if the CQ is full or has overrun. Needs the lock. */
static HOT_INLINE struct cqe *cq_reserve(struct function *function, struct cq_context *cq)
{
	return likely(cq_has_room(function, cq)) ? mtr_entry(function, &cq->ring, &cq->cursor, cq->produced)
						 : NULL;
}

/* A reset does not wait for a stopped agent, so the QP may serve another peer by now. `resets` is the QP's
 * count from before the agent last found its turn current. */
static HOT_INLINE void expect_psn(struct qp_context *qp, uint32_t resets, uint32_t psn)
{
	if (likely(load_relaxed(&qp->resets) == resets))
		store_relaxed(&qp->responder.psn, psn);
}

/* The same, and safe against a stop between the check and the store, at the price of an exchange. */
static HOT_INLINE void exchange_psn(struct qp_context *qp, uint32_t resets, uint32_t psn)
{
	uint32_t old = load_acquire(&qp->responder.psn);

	if (likely(load_relaxed(&qp->resets) == resets))
		atomic_compare_exchange_strong(&qp->responder.psn, &old, psn);
}

static HOT_INLINE void retire_wqe(struct qp_context *qp, bool receive, uint32_t wqe, uint32_t psn)
{
	struct responder *responder = &qp->responder;

	if (!receive) {
		qp->requester.done = wqe + 1;
		return;
	}
	if (receives_from_srq(qp))
		store_relaxed(&responder->held,
			      ((struct held_wqe){0, load_relaxed(&responder->held).taken_until}));
	else
		responder->receive.consumed = wqe + 1;
	expect_psn(qp, responder->resets_seen, psn);
}

void cq_stamp(struct cqe *cqe);

/* Publishes a reserved CQE, filled in but for its head and WQE, and retires that WQE. A receive's QP then
 * expects `psn`. */
static HOT_INLINE void cq_publish(struct cq_context *cq, struct cqe *cqe, uint32_t head,
				  struct qp_context *qp, uint32_t wqe, uint32_t psn)
{
	uint64_t n = cq->produced;

	cq->redo_qpn = qp->qpn;
	cq->redo_psn = psn;
	cqe->wqe = wqe;
	if (unlikely(cq->flags & CQ_TIMESTAMPS))
		cq_stamp(cqe);
	store_release(&cqe->head, head | owner_bit(n, cq->ring.depth_shift));
	fence_stores();
	retire_wqe(qp, head & IBV_WC_RECV, wqe, psn);
	if (head & CQE_DATA_IN_RING)
		cq->data_produced = cq->redo_data_produced;
	fence_stores();
	__atomic_store_n(&cq->produced, n + 1, __ATOMIC_RELAXED); /* polls peek at it with no lock */
}

void cq_fire(struct function *function, struct cq_context *cq, bool solicited);

/* Unlocks after cq_publish(), and raises the completion event if the CQ is armed for it. */
static HOT_INLINE void cq_unlock_and_notify(struct function *function, struct cq_context *cq, bool solicited)
{
	shared_unlock(&cq->lock);
	if (cq->flags & CQ_HAS_CHANNEL)
		cq_fire(function, cq, solicited);
}

/* After cq_reserve() has failed, with no lock held. True if the program chose to lose such CQEs; otherwise
 * it raises the CQ's error, once, and blames. */
bool cq_tolerates_overrun(struct agent *agent, struct function *function, struct cq_context *cq) COLD;

/* Takes the lock from a holder that has died, if that has it, and lets go. */
void cq_finish_dead_commit(struct agent *agent, struct function *function, struct cq_context *cq);

/* After an agent's death: completes its commit, and raises the event that it may not have begun to. */
void cq_recover(struct agent *agent, struct function *function, struct cq_context *cq);

/* The same for the event that it had begun to raise, if its slot's `owed_event` names one. */
void cq_raise_owed_event(uint64_t owed);

static inline uint32_t data_ring_end(uint32_t position, uint32_t length)
{
	return position + (uint32_t)align_up(length, CACHE_LINE);
}

static inline void *data_ring_at(struct function *function, const struct cq_context *cq, uint32_t position,
				 uint32_t length)
{
	return function_at(function, cq->data + low_bits(position, cq->data_shift), length);
}

/* Finds `length` adjacent free bytes in the data ring. Needs the lock. */
static HOT_INLINE bool data_ring_reserve(struct function *function, struct cq_context *cq, uint32_t length,
					 uint32_t *position)
{
	uint64_t size = bit(cq->data_shift);

	*position = cq->data_produced;
	if (low_bits(*position, cq->data_shift) + length > size)
		*position = (uint32_t)align_up(*position, size);

	uint32_t end = data_ring_end(*position, length);

	if (unlikely(end - cq->known_data_consumed > size))
		cq->known_data_consumed = load_acquire(&cq_record(function, cq)->data_consumed);
	return end - cq->known_data_consumed <= size;
}
