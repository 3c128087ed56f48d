#include "driver/srq.h"

#include "device/cq.h"
#include "device/revoke.h"
#include "device/srq.h"
#include "driver/driver.h"
#include "driver/mtr.h"
#include "driver/queue.h"

#include <errno.h>
#include <string.h>

static int create_rings(struct function *function, struct srq_context *srq, struct ibv_srq_attr *attr)
{
	unsigned depth_shift = log2_up(attr->max_wr);
	/* As in hip08, a slot is kept for the end of the list; the longest list needs none. */
	unsigned slots_shift = log2_up(MIN(attr->max_sge + 1, MAX_SGES));

	/* WQEs are posted and taken in any order, so each has a cache line of its own. */
	srq->wqes = (struct ring){.depth_shift = depth_shift,
				  .stride_shift = MAX(slots_shift + SEGMENT_SHIFT, log2_up(CACHE_LINE))};
	srq->indices = (struct ring){.depth_shift = receive_ring_shift(attr->max_wr, bit(depth_shift)),
				     .stride_shift = SRQ_INDEX_SHIFT};

	int error = mtr_create_rings(function, BUF_SRQ, (struct ring *[]){&srq->wqes}, 1);

	if (error)
		return error;
	error = mtr_create_rings(function, BUF_IDX, (struct ring *[]){&srq->indices}, 1);
	if (error)
		mtr_destroy_rings(function, (struct ring *[]){&srq->wqes}, 1);
	else
		*attr = (struct ibv_srq_attr){bit(depth_shift), MAX(bit(slots_shift) - 1, attr->max_sge), 0};
	return error;
}

static int build(struct function *function, struct srq_plan *plan, struct srq_context **made)
{
	uint32_t index;
	int error = queue_slot_alloc(function, TABLE_SRQ, sizeof(**made), &index);

	if (error)
		return error;

	struct srq_context *srq = srq_at(function, index);

	error = slot_number(function, NUMBER_SRQ, index, &srq->number);
	if (error || (error = create_rings(function, srq, &plan->attr))) {
		slot_free(function, TABLE_SRQ, index);
		return error;
	}
	srq->pd = plan->pd;
	srq->async_eq = plan->async_eq;
	srq->xrc_domain = plan->xrc_domain;
	srq->cq = plan->cq;
	store_relaxed(&srq_record(function, srq)->receives_posted, 0);
	store_release(&srq->slot.live, true);
	*made = srq;
	return 0;
}

int srq_create(struct function *function, struct srq_plan *plan, struct srq_context **srq)
{
	if (plan->attr.max_wr > MAX_WQES)
		return refuse(EINVAL, "an SRQ holds at most %d requests, not %u", MAX_WQES,
			      plan->attr.max_wr);
	if (plan->attr.max_sge < 1 || plan->attr.max_sge > MAX_SGES)
		return refuse(EINVAL, "an SRQ's max_sge is 1 to %d, not %u", MAX_SGES, plan->attr.max_sge);

	int error = driver_lock(function);

	if (error)
		return error;
	error = build(function, plan, srq);
	driver_unlock(function);
	return error;
}

void srq_add_cq(struct function *function, struct srq_context *srq, uint32_t cq)
{
	struct agent *agent = agent_self();
	uint32_t only = 0;

	if (atomic_compare_exchange_strong(&srq->only_cq, &only, cq + 1) || only == cq + 1 ||
	    only == SRQ_MANY_CQS)
		return;

	/* Whoever relies on the first CQ's lock alone is holding it. */
	struct cq_context *first = cq_at(function, only - 1);

	cq_lock(agent, function, first);
	store_relaxed(&srq->only_cq, SRQ_MANY_CQS);
	shared_unlock(&first->lock);
}

/* A basic SRQ is stopped once its QPs are. For XRC, agents claim the SRQ by its number. */
void srq_stop(struct function *function, struct srq_context *srq)
{
	if (!srq->xrc_domain)
		return;
	srq->xrc_domain = 0;
	revoke_qp(function, srq->number);
}

void srq_destroy(struct function *function, struct srq_context *srq)
{
	if (!queue_retire(function, &srq->slot))
		return;
	mtr_destroy_rings(function, (struct ring *[]){&srq->indices}, 1);
	mtr_destroy_rings(function, (struct ring *[]){&srq->wqes}, 1);
	slot_free(function, TABLE_SRQ, srq_index(function, srq));
	driver_unlock(function);
}
