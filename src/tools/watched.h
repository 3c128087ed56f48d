/* What the tools keep beside a CQ, an SRQ and a QP. The fields of --check are under checks_lock(). */
#pragma once

#include "provider/queues.h"
#include "tools/objects.h"

#include <sys/queue.h>

struct watched_cq {
	uint32_t handle;
	uint32_t asked;  /* entries; another card may give no more */
	uint64_t demand; /* the sum of its queues' shares */
	const void *site;
};

/* An SQ, an RQ or an SRQ. */
struct watched_queue {
	struct object_name name;
	struct ibv_context *context;
	const struct qp_context *qp; /* NULL for an SRQ */
	bool is_send_queue;
	uint32_t asked; /* its depth, likewise */

	TAILQ_HEAD(flight_list, flight) flights; /* oldest first */
	uint32_t fetches;                        /* of them, reads and atomics */
	uint32_t signalled;                      /* of them, those that make a CQE when they succeed */
	uint32_t unsignalled_run;                /* posted since the last of those */
	bool is_selective;                       /* it has had an unsignalled request */

	uint64_t requests; /* since the last reset */
	const void *last_site;
	struct watched_cq *cq; /* NULL for an SRQ */
	uint32_t share;
	struct watched_queue *srq; /* that takes the place of this RQ */
	LIST_ENTRY(watched_queue) link;
};

struct watched_qp {
	struct watched_queue sq, rq;

	/* Of --chaos. */
	struct qp *qp;
	uint64_t dice; /* under the SQ's lock */
	size_t place;  /* 1 + its index among the QPs that may be held; or 0 */
};

/* Each of these is given an object that the provider has just made, and passes it on; so does NULL. If it
 * cannot be watched, the object is destroyed and the result is NULL. */
struct ibv_cq *watch_cq(struct ibv_cq *cq, int asked);
struct ibv_srq *watch_srq(struct ibv_srq *srq, uint32_t asked);
struct ibv_qp *watch_qp(struct ibv_qp *qp, struct ibv_qp_cap asked);

/* The provider's verbs, with what the tools do before and after. */
int watched_resize_cq(struct ibv_cq *cq, int entries);
int watched_destroy_cq(struct ibv_cq *cq);
int watched_destroy_srq(struct ibv_srq *srq);
int watched_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
int watched_destroy_qp(struct ibv_qp *qp);
int watched_dereg_mr(struct ibv_mr *mr);
int watched_close_device(struct ibv_context *context);
