/* What the provider tells the debugging tools from under a queue's lock, where alone the order of requests
 * and completions is known. */
#pragma once

#include "provider/queues.h"

struct observer {
	/* The WQEs from `first` up to the SQ's head are built, and the engine has not seen them. */
	void (*sends_built)(struct qp *qp, uint32_t first);
	/* A receive is about to be posted to the QP, or else to the SRQ, as the WQE of this number. */
	void (*receive_built)(struct qp *qp, struct srq *srq, uint32_t wqe, const struct ibv_recv_wr *wr);
	/* A poll is about to take this CQE, and to scatter its message. */
	void (*completion_found)(struct cq *cq, const struct cqe *cqe, uint32_t head);
};

/* NULL unless a tool is on. Set before the first context is given to the program. */
extern const struct observer *observer;

#define OBSERVE(event, ...) (unlikely(observer) ? observer->event(__VA_ARGS__) : (void)0)
