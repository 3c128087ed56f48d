/* CQs, SRQs and QPs as the provider has them: the state that only their own process needs. */
#pragma once

#include "device/direct_wqe.h"
#include "provider/context.h"

struct channel {
	struct ibv_comp_channel verbs;
	uint32_t eq;
	uint64_t signal;
	pthread_mutex_t lock; /* between taking an event and destroying its CQ */
};

struct cq {
	union {
		struct ibv_cq verbs;
		struct ibv_cq_ex extended;
	};
	struct thread_lock lock;
	bool caught_up; /* the last poll reached the end of a stream */
	uint32_t last_head;
	uint32_t blind_polls;
	uint64_t consumed, known_produced;
	struct ring_window window, window_ahead;
	struct function *function;
	struct object_maps *objects;
	struct cq_context *shared;
	struct cq_record *record;
	struct agent *scatterer; /* this poll's agent, while it holds the scatter lock */

	struct ibv_wc current; /* of ibv_start_poll() */
	uint64_t current_timestamp_ns;

	struct ibv_pd *parent_domain;
	uint32_t completion_events; /* these two count the events that the program has been given */
	uint32_t async_events;
	struct watched_cq *watched; /* belongs to the debugging tools, here and below */
};

struct srq {
	struct ibv_srq verbs;
	struct thread_lock lock;
	uint32_t head;
	uint32_t max_sge;
	struct ring_window wqes, indices;
	struct ring_window scatter_window; /* for XRC; otherwise each QP has its own */
	struct function *function;
	struct srq_context *shared;
	struct queue_record *record;
	uint64_t *wr_ids;
	/* 1 means free. A bit of the summary says that its word has one. */
	uint64_t *free_wqes;
	uint64_t free_summary[MAX_WQES / 64 / 64];

	struct ibv_xrcd *xrc_domain;
	struct cq *xrc_cq;
	struct watched_queue *watched;
	uint32_t async_events;
};

/* An SQ or an RQ. Posting advances `head` under the lock; polling advances `tail` under the CQ's. */
struct work_queue {
	struct thread_lock lock;
	uint32_t head;
	_Atomic uint32_t tail;
	uint32_t depth;
	uint32_t max_sge;
	uint64_t *wr_ids;
	struct ring_window window;
};

/* The requests between ibv_wr_start() and ibv_wr_complete(). */
struct batch {
	int error;
	bool building; /* the rest describes a request */
	bool lacks_address;
	uint64_t wr_id;
	struct send_wqe wqe;
};

struct qp {
	union {
		struct ibv_qp verbs;
		struct ibv_qp_ex extended;
		/* Programs call these unchecked, and the installed header may be older than theirs. */
		struct {
			char older_slots[offsetof(struct ibv_qp_ex, wr_abort) + sizeof(void *)];
			void (*wr_atomic_write)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address,
						const void *value);
			void (*wr_flush)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, size_t length,
					 uint8_t type, uint8_t level);
		};
	};
	struct function *function; /* of an XRC receive QP, its domain's */
	struct qp_context *shared;
	struct queue_record *record;
	struct work_queue sq;
	struct work_queue rq;
	uint32_t rung;       /* the SQ's head at the last doorbell */
	bool direct_refused; /* the WQE there has been tried as a direct WQE, which must not happen twice */
	uint32_t max_inline;
	mtr_cursor sge_cursor;
	struct ring_window scatter_window;
	struct ring_window rq_ahead;
	struct send_path path;
	struct batch batch;

	bool is_extended;
	bool was_modified;
	bool disturbed; /* an agent has been stopped among its queues */
	uint32_t async_events;
	struct ibv_xrcd *xrc_domain;
	struct qp *next_xrc;
	struct watched_qp *watched;
};

struct ah {
	struct ibv_ah verbs;
	struct route route;
	union ibv_gid dgid;
};

static inline struct channel *to_channel(struct ibv_comp_channel *verbs)
{
	return container_of(verbs, struct channel, verbs);
}

static inline struct cq *to_cq(struct ibv_cq *cq)
{
	return container_of(cq, struct cq, verbs);
}

static inline struct srq *to_srq(struct ibv_srq *srq)
{
	return container_of(srq, struct srq, verbs);
}

static inline struct qp *to_qp(struct ibv_qp *qp)
{
	return container_of(qp, struct qp, verbs);
}

static inline uint64_t *wr_id_slot(const struct work_queue *queue, uint32_t n)
{
	return &queue->wr_ids[n & (queue->depth - 1)];
}

static inline bool work_queue_is_full(const struct work_queue *queue)
{
	/* Pairs with the release in a poll: it is done with the slot. */
	return queue->head - load_acquire(&queue->tail) >= queue->depth;
}

/* Frees a WQE of an SRQ, and gives its wr_id. */
static HOT_INLINE uint64_t srq_release(struct srq *srq, uint32_t wqe)
{
	wqe = (uint32_t)low_bits(wqe, srq->shared->wqes.depth_shift);
	thread_lock(&srq->lock);

	uint64_t wr_id = srq->wr_ids[wqe];

	srq->free_wqes[wqe / 64] |= bit(wqe);
	srq->free_summary[wqe / 64 / 64] |= bit(wqe / 64);
	thread_unlock(&srq->lock);
	return wr_id;
}

/* Removes the CQEs of a QP, or of an XRC SRQ, once their messages are in place. Needs the CQ's lock. */
void cq_purge(struct cq *cq, uint32_t queue, bool xrc, struct srq *srq);

/* Fills in a new QP from its `shared` context. */
void qp_adopt(struct qp *qp, struct ibv_context *context, struct function *function, void *qp_context);

/* Adds to the user counts of its CQs and SRQ. */
void qp_count_as_user(struct qp *qp, int change);

/* The data path. */
int poll_cq(struct ibv_cq *verbs, int count, struct ibv_wc *wc);
void install_poll_verbs(struct ibv_cq_ex *cq);
int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int bind_type_1_window(struct ibv_qp *verbs, struct ibv_mw *mw, struct ibv_mw_bind *bind);
int post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
int post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
void install_work_request_verbs(struct qp *qp);
