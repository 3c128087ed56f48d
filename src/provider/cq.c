/* The control verbs of CQs. */
#include "driver/cq.h"

#include "provider/events.h"
#include "provider/verbs.h"
#include "wire/wire.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
	TIMESTAMP_FIELDS =
		IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
	KNOWN_FIELDS = IBV_WC_STANDARD_FLAGS | TIMESTAMP_FIELDS,
	KNOWN_MASK = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD,
	KNOWN_FLAGS = IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN,
};

static int check_request(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr, uint32_t flags)
{
	int error = 0;

	if (attr->comp_mask & ~KNOWN_MASK)
		return refuse(EINVAL, "a CQ's comp_mask has unknown bits %#x", attr->comp_mask & ~KNOWN_MASK);
	if (flags & ~KNOWN_FLAGS || attr->wc_flags & ~(uint64_t)KNOWN_FIELDS)
		return refuse(EOPNOTSUPP, "the device has no CQs with flags %#x and wc_flags %#" PRIx64,
			      flags, attr->wc_flags);
	if (attr->comp_vector >= (uint32_t)context->num_comp_vectors)
		return refuse(EINVAL, "a CQ's comp_vector must be 0 to %d, not %d",
			      context->num_comp_vectors - 1, (int)attr->comp_vector);
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) {
		if (!attr->parent_domain ||
		    !container_of(attr->parent_domain, struct pd, verbs)->is_parent_domain)
			return refuse(EINVAL, "a CQ's parent_domain is not a parent domain");
		error = check_context(context, attr->parent_domain->context, "parent domain");
	}
	return error || !attr->channel ? error
				       : check_context(context, attr->channel->context, "completion channel");
}

static void adopt(struct context *context, struct cq *cq, const struct ibv_cq_init_attr_ex *attr,
		  uint32_t flags)
{
	cq->function = context->function;
	cq->objects = context->objects;
	cq->record = &context->records->cq[cq_index(cq->function, cq->shared)];
	cq->verbs = (struct ibv_cq){.context = &context->verbs.context,
				    .channel = attr->channel,
				    .cq_context = attr->cq_context,
				    .handle = cq_index(cq->function, cq->shared),
				    .cqe = (int)cq->shared->capacity,
				    .mutex = PTHREAD_MUTEX_INITIALIZER,
				    .cond = PTHREAD_COND_INITIALIZER};
	cq->lock.needless = flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) {
		cq->parent_domain = attr->parent_domain;
		cq->lock.needless |= pd_is_single_threaded(cq->parent_domain);
		pd_hold(cq->parent_domain);
	}
	if (attr->channel)
		__atomic_fetch_add(&attr->channel->refcnt, 1, __ATOMIC_RELAXED);
	install_poll_verbs(&cq->extended);
	context->objects->cq[cq->verbs.handle] = cq;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *verbs, struct ibv_cq_init_attr_ex *attr)
{
	struct context *context = to_context(verbs);
	uint32_t flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
	struct cq_plan plan = {
		.entries = (int32_t)attr->cqe,
		.flags = (attr->channel ? CQ_HAS_CHANNEL : 0) |
			 (attr->wc_flags & TIMESTAMP_FIELDS ? CQ_TIMESTAMPS : 0) |
			 (flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN ? CQ_IGNORES_OVERRUN : 0),
		.channel = attr->channel ? to_channel(attr->channel)->eq : 0,
		.async_eq = context->async_eq,
	};
	int error = check_request(verbs, attr, flags);

	if (error)
		return verb_failed(error);

	struct cq *cq = object_alloc(sizeof(*cq));

	error = cq ? cq_create(context->function, &plan, &cq->shared) : ENOMEM;
	if (error) {
		free(cq);
		return verb_failed(error);
	}
	adopt(context, cq, attr, flags);
	return &cq->extended;
}

struct ibv_cq *provider_create_cq(struct ibv_context *context, int cqe, void *cq_context,
				  struct ibv_comp_channel *channel, int comp_vector)
{
	struct ibv_cq_init_attr_ex attr = {.cqe = (uint32_t)cqe,
					   .cq_context = cq_context,
					   .channel = channel,
					   .comp_vector = (uint32_t)comp_vector};

	return ibv_cq_ex_to_cq(create_cq_ex(context, &attr));
}

int provider_resize_cq(struct ibv_cq *verbs, int cqe)
{
	struct cq *cq = to_cq(verbs);

	thread_lock(&cq->lock);

	int error = cq_resize(cq->function, cq->shared, cqe);

	cq->consumed = load_relaxed(&cq->record->consumed);
	cq->known_produced = 0;
	cq->window = cq->window_ahead = (struct ring_window){0};
	verbs->cqe = (int)cq->shared->capacity;
	thread_unlock(&cq->lock);
	return verb_status(error);
}

int provider_destroy_cq(struct ibv_cq *verbs)
{
	struct cq *cq = to_cq(verbs);
	struct context *context = to_context(verbs->context);
	uint32_t users = load_relaxed(&cq->shared->users);

	if (users)
		return verb_status(
			refuse(EBUSY, "CQ %u is still used by %u work queues", verbs->handle, users));
	pthread_mutex_lock(&verbs->context->mutex);
	context->objects->cq[verbs->handle] = NULL;
	async_events_withdraw(context, ABOUT_CQ, verbs->handle);
	pthread_mutex_unlock(&verbs->context->mutex);
	if (verbs->channel) {
		pthread_mutex_lock(&to_channel(verbs->channel)->lock);
		completion_events_withdraw(cq);
		pthread_mutex_unlock(&to_channel(verbs->channel)->lock);
	}
	await_acknowledgements(&verbs->mutex, &verbs->cond, &verbs->comp_events_completed,
			       cq->completion_events, "ibv_ack_cq_events");
	await_acknowledgements(&verbs->mutex, &verbs->cond, &verbs->async_events_completed, cq->async_events,
			       "ibv_ack_async_event");
	cq_destroy(cq->function, cq->shared);
	if (verbs->channel)
		__atomic_fetch_sub(&verbs->channel->refcnt, 1, __ATOMIC_RELAXED);
	if (cq->parent_domain)
		pd_release(cq->parent_domain);
	free(cq);
	return 0;
}

/* A request for any completion outranks one for solicited ones. */
static int req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
	_Atomic uint32_t *arm = &to_cq(verbs)->shared->arm;

	raise_limit(arm, solicited_only ? CQ_ARMED_SOLICITED : CQ_ARMED);
	/* Pairs with the fence in cq_fire(). */
	fence_publish();
	if (wire_is_used_by(control_of(to_cq(verbs)->function)))
		wire_hand_back();
	return 0;
}

void install_cq_verbs(struct verbs_context *verbs)
{
	verbs->create_cq_ex = create_cq_ex;
	verbs->context.ops.poll_cq = poll_cq;
	verbs->context.ops.req_notify_cq = req_notify_cq;
}
