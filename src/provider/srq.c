/* The control verbs of SRQs. */
#include "driver/srq.h"

#include "device/srq.h"
#include "provider/events.h"
#include "provider/verbs.h"
#include "provider/xrc.h"

#include <stdlib.h>

enum { XRC_MASK = IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ };

static int check_request(struct ibv_context *context, const struct ibv_srq_init_attr_ex *attr,
			 enum ibv_srq_type type)
{
	if (attr->comp_mask >= IBV_SRQ_INIT_ATTR_TM || type > IBV_SRQT_XRC)
		return EOPNOTSUPP; /* as probes for tag matching expect */
	if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !attr->pd)
		return refuse(EINVAL, "an SRQ needs a PD");
	if (type == IBV_SRQT_BASIC)
		return check_context(context, attr->pd->context, "PD");
	if ((attr->comp_mask & XRC_MASK) != XRC_MASK || !attr->xrcd || !attr->cq)
		return refuse(EINVAL, "an XRC SRQ needs an XRC domain and a CQ");
	if (check_context(context, attr->pd->context, "PD") ||
	    check_context(context, attr->cq->context, "CQ"))
		return EINVAL;
	return check_context(context, attr->xrcd->context, "XRC domain");
}

static int create_bookkeeping(struct srq *srq, uint32_t depth)
{
	srq->wr_ids = object_alloc((depth + align_up(depth, 64) / 64) * sizeof(uint64_t));
	if (!srq->wr_ids)
		return ENOMEM;
	srq->free_wqes = srq->wr_ids + depth;
	for (uint32_t wqe = 0; wqe < depth; wqe++)
		srq_release(srq, wqe);
	return 0;
}

static void adopt(struct context *context, struct srq *srq, const struct ibv_srq_init_attr_ex *attr)
{
	srq->function = context->function;
	srq->verbs = (struct ibv_srq){.context = &context->verbs.context,
				      .srq_context = attr->srq_context,
				      .pd = attr->pd,
				      .handle = srq_index(srq->function, srq->shared),
				      .mutex = PTHREAD_MUTEX_INITIALIZER,
				      .cond = PTHREAD_COND_INITIALIZER};
	srq->record = &context->records->srq[srq->verbs.handle];
	srq->max_sge = attr->attr.max_sge;
	srq->lock.needless = pd_is_single_threaded(attr->pd);
	pd_hold(attr->pd);
	if (srq->shared->xrc_domain) {
		srq->xrc_domain = attr->xrcd;
		srq->xrc_cq = to_cq(attr->cq);
		atomic_fetch_add(&to_xrc_domain(attr->xrcd)->users, 1);
		atomic_fetch_add(&srq->xrc_cq->shared->users, 1);
	}
	context->objects->srq[srq->verbs.handle] = srq;
}

static struct ibv_srq *create_srq_ex(struct ibv_context *verbs, struct ibv_srq_init_attr_ex *attr)
{
	struct context *context = to_context(verbs);
	enum ibv_srq_type type = attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE ? attr->srq_type : IBV_SRQT_BASIC;
	int error = check_request(verbs, attr, type);

	if (error)
		return verb_failed(error);

	struct srq_plan plan = {.attr = attr->attr, .pd = attr->pd->handle, .async_eq = context->async_eq};
	struct srq *srq = object_alloc(sizeof(*srq));

	if (type == IBV_SRQT_XRC) {
		plan.xrc_domain = load_relaxed(&to_xrc_domain(attr->xrcd)->function->id);
		plan.cq = attr->cq->handle;
	}
	error = srq ? srq_create(context->function, &plan, &srq->shared) : ENOMEM;
	if (!error && (error = create_bookkeeping(srq, plan.attr.max_wr)))
		srq_destroy(context->function, srq->shared);
	if (error) {
		free(srq);
		return verb_failed(error);
	}
	attr->attr = plan.attr;
	adopt(context, srq, attr);
	return &srq->verbs;
}

struct ibv_srq *provider_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct ibv_srq_init_attr_ex extended = {.srq_context = attr->srq_context,
						.attr = attr->attr,
						.comp_mask = IBV_SRQ_INIT_ATTR_PD,
						.pd = pd};
	struct ibv_srq *srq = create_srq_ex(pd->context, &extended);

	attr->attr = extended.attr;
	return srq;
}

int provider_query_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attr)
{
	const struct srq *srq = to_srq(verbs);

	*attr = (struct ibv_srq_attr){bit(srq->shared->wqes.depth_shift), srq->max_sge,
				      load_relaxed(&srq->shared->limit)};
	return 0;
}

int provider_modify_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attr, int mask)
{
	struct srq_context *shared = to_srq(verbs)->shared;
	uint32_t depth = bit(shared->wqes.depth_shift);

	if (mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT))
		return verb_status(refuse(EINVAL, "ibv_modify_srq's mask has unknown bits: %#x", mask));
	if (mask & IBV_SRQ_MAX_WR)
		return verb_status(refuse(EOPNOTSUPP, "SRQ %u cannot be resized", verbs->handle));
	if (mask && attr->srq_limit > depth)
		return verb_status(refuse(EINVAL, "a limit of %u is more than SRQ %u's depth of %u",
					  attr->srq_limit, verbs->handle, depth));
	if (mask)
		store_relaxed(&shared->limit, attr->srq_limit);
	return 0;
}

static int get_srq_num(struct ibv_srq *verbs, uint32_t *number)
{
	if (!to_srq(verbs)->xrc_domain)
		return verb_status(
			refuse(EINVAL, "SRQ %u is not an XRC SRQ, and so has no number", verbs->handle));
	*number = to_srq(verbs)->shared->number;
	return 0;
}

static void leave_xrc_domain(struct srq *srq)
{
	struct cq *cq = srq->xrc_cq;

	thread_lock(&cq->lock);
	cq_purge(cq, srq->verbs.handle, true, NULL);
	thread_unlock(&cq->lock);
	atomic_fetch_sub(&cq->shared->users, 1);
	atomic_fetch_sub(&to_xrc_domain(srq->xrc_domain)->users, 1);
}

int provider_destroy_srq(struct ibv_srq *verbs)
{
	struct srq *srq = to_srq(verbs);
	struct context *context = to_context(verbs->context);
	uint32_t users = load_relaxed(&srq->shared->users);

	if (users)
		return verb_status(refuse(EBUSY, "SRQ %u is still used by %u QPs", verbs->handle, users));
	srq_stop(srq->function, srq->shared);
	pthread_mutex_lock(&verbs->context->mutex);
	context->objects->srq[verbs->handle] = NULL;
	async_events_withdraw(context, ABOUT_SRQ, verbs->handle);
	pthread_mutex_unlock(&verbs->context->mutex);
	if (srq->xrc_domain)
		leave_xrc_domain(srq);
	await_acknowledgements(&verbs->mutex, &verbs->cond, &verbs->events_completed, srq->async_events,
			       "ibv_ack_async_event");
	srq_destroy(srq->function, srq->shared);
	pd_release(verbs->pd);
	free(srq->wr_ids);
	free(srq);
	return 0;
}

void install_srq_verbs(struct verbs_context *verbs)
{
	verbs->create_srq_ex = create_srq_ex;
	verbs->get_srq_num = get_srq_num;
	verbs->context.ops.post_srq_recv = post_srq_recv;
}
