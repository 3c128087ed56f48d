/* Creating QPs. */
#include "device/opcodes.h"
#include "device/srq.h"
#include "driver/qp.h"
#include "driver/srq.h"
#include "provider/verbs.h"
#include "provider/xrc.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
	KNOWN_MASK = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
		     IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
	/* Older headers lack these values of enum ibv_qp_create_send_ops_flags. */
	WITH_FLUSH = 1 << 11,
	WITH_ATOMIC_WRITE = 1 << 12,
};

/* The flags below IBV_QP_EX_WITH_TSO are in the order of their opcodes. */
static uint64_t send_ops_of(enum ibv_qp_type type)
{
	uint64_t ops = is_reliable(type) ? WITH_FLUSH | WITH_ATOMIC_WRITE : 0;

	for (unsigned opcode = 0; opcode <= OP_SEND_INV; opcode++)
		ops |= opcode_for(type, opcode) ? bit(opcode) : 0;
	return ops;
}

/* Clients ask for these to find out what there is, so a refusal is no mistake of theirs. */
static bool is_supported(const struct ibv_qp_init_attr_ex *attr)
{
	enum ibv_qp_type type = attr->qp_type;

	return (unsigned)type <= IBV_QPT_XRC_RECV && opcode_for(type, OP_SEND) &&
	       !(attr->comp_mask & ~KNOWN_MASK) &&
	       !(attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS &&
		 attr->create_flags & ~IBV_QP_CREATE_BLOCK_SELF_MCAST_LB) &&
	       !(attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS &&
		 attr->send_ops_flags & ~send_ops_of(type));
}

static int check_capacities(const struct context *context, const struct ibv_qp_init_attr_ex *attr)
{
	bool receives = !attr->srq && attr->qp_type != IBV_QPT_XRC_SEND;
	const struct {
		const char *field;
		uint32_t asked, limit;
	} capacities[] = {
		{"max_send_wr", attr->cap.max_send_wr, MAX_WQES},
		{"max_send_sge", attr->cap.max_send_sge, MAX_SGES},
		{"max_inline_data", attr->cap.max_inline_data, MAX_INLINE_BYTES},
		{"max_recv_wr", receives ? attr->cap.max_recv_wr : 0, MAX_WQES},
		{"max_recv_sge", receives ? attr->cap.max_recv_sge : 0, MAX_SGES},
	};

	for (size_t i = 0; i < ARRAY_SIZE(capacities); i++)
		if (capacities[i].asked > capacities[i].limit)
			return load_relaxed(&context->probing) && capacities[i].limit == MAX_INLINE_BYTES
				       ? EINVAL
				       : refuse(EINVAL, "a QP's %s is at most %u, not %u",
						capacities[i].field, capacities[i].limit,
						capacities[i].asked);
	return 0;
}

static int check_parts(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr)
{
	bool receives = attr->qp_type != IBV_QPT_XRC_SEND;

	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd)
		return refuse(EINVAL, "a QP of type %s needs a PD", qp_type_name(attr->qp_type));
	if (!attr->send_cq || (receives && !attr->recv_cq))
		return refuse(EINVAL, "a QP of type %s needs a %s", qp_type_name(attr->qp_type),
			      attr->send_cq ? "recv_cq" : "send_cq");
	if (receives && attr->srq && to_srq(attr->srq)->xrc_domain)
		return refuse(EINVAL, "an XRC SRQ serves only XRC receive QPs");
	if (check_context(context, attr->pd->context, "PD") ||
	    check_context(context, attr->send_cq->context, "send CQ") ||
	    (receives && check_context(context, attr->recv_cq->context, "receive CQ")) ||
	    (receives && attr->srq && check_context(context, attr->srq->context, "SRQ")))
		return EINVAL;
	return check_capacities(to_context(context), attr);
}

void qp_adopt(struct qp *qp, struct ibv_context *context, struct function *function, void *qp_context)
{
	qp->function = function;
	qp->record = qp_record(function, qp->shared);
	qp->verbs = (struct ibv_qp){.context = context,
				    .qp_context = qp_context,
				    .handle = qp->shared->index,
				    .qp_num = qp->shared->qpn,
				    .state = load_relaxed(&qp->shared->state),
				    .qp_type = qp->shared->type,
				    .mutex = PTHREAD_MUTEX_INITIALIZER,
				    .cond = PTHREAD_COND_INITIALIZER};
}

static int create_work_queues(struct qp *qp, bool single_threaded)
{
	const struct ibv_qp_cap *cap = &qp->shared->attr.cap;
	/* Not zeroed, so that an idle queue's pages stay untouched. */
	uint64_t *wr_ids = malloc(((size_t)cap->max_send_wr + cap->max_recv_wr) * sizeof(*wr_ids));

	if (!wr_ids)
		return refuse(ENOMEM, "no memory for the wr_ids of a QP");
	qp->sq = (struct work_queue){
		.depth = cap->max_send_wr, .max_sge = cap->max_send_sge, .wr_ids = wr_ids};
	qp->rq = (struct work_queue){
		.depth = cap->max_recv_wr, .max_sge = cap->max_recv_sge, .wr_ids = wr_ids + qp->sq.depth};
	qp->rq.tail = qp->rq.head = qp->shared->rq_start;
	qp->sq.lock.needless = qp->rq.lock.needless = single_threaded;
	qp->max_inline = cap->max_inline_data;
	return 0;
}

static struct qp_plan plan_of(const struct context *context, const struct ibv_qp_init_attr_ex *attr)
{
	bool receives = attr->qp_type != IBV_QPT_XRC_SEND;

	return (struct qp_plan){
		.type = attr->qp_type,
		.cap = attr->cap,
		.pd = attr->pd->handle,
		.send_cq = attr->send_cq->handle,
		.recv_cq = receives ? attr->recv_cq->handle : 0,
		.srq = receives && attr->srq ? attr->srq->handle + 1 : 0,
		.async_eq = context->async_eq,
		.signal_all = attr->sq_sig_all,
		.blocks_own_multicast = attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && attr->create_flags,
	};
}

static void hold_parts(struct qp *qp, const struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp *verbs = &qp->verbs;

	verbs->pd = attr->pd;
	verbs->send_cq = attr->send_cq;
	if (attr->qp_type != IBV_QPT_XRC_SEND) {
		verbs->recv_cq = attr->recv_cq;
		verbs->srq = attr->srq;
	}
	if (verbs->srq)
		srq_add_cq(qp->function, to_srq(verbs->srq)->shared, verbs->recv_cq->handle);
	pd_hold(verbs->pd);
	qp_count_as_user(qp, 1);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *attr)
{
	struct context *context = to_context(verbs);

	if (!is_supported(attr))
		return verb_failed(EOPNOTSUPP);
	if (attr->qp_type == IBV_QPT_XRC_RECV)
		return xrc_qp_create(verbs, attr);

	int error = check_parts(verbs, attr);

	if (error)
		return verb_failed(error);

	struct qp_plan plan = plan_of(context, attr);
	struct qp *qp = object_alloc(sizeof(*qp));

	error = qp ? qp_create(context->function, &plan, &qp->shared) : ENOMEM;
	if (!error && (error = create_work_queues(qp, pd_is_single_threaded(attr->pd))))
		qp_destroy(context->function, qp->shared, true);
	if (error) {
		free(qp);
		return verb_failed(error);
	}
	qp_adopt(qp, verbs, context->function, attr->qp_context);
	hold_parts(qp, attr);
	qp->is_extended = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	if (qp->is_extended)
		install_work_request_verbs(qp);
	attr->cap = qp->shared->attr.cap;
	context->objects->qp[qp->verbs.handle] = qp;
	return &qp->verbs;
}

struct ibv_qp *provider_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex extended = {.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};

	/* One structure starts with the other, whose padding comp_mask fills. */
	memcpy(&extended, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));

	struct ibv_qp *qp = create_qp_ex(pd->context, &extended);

	if (qp)
		attr->cap = extended.cap;
	return qp;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *verbs)
{
	return to_qp(verbs)->is_extended ? &to_qp(verbs)->extended : NULL;
}

void install_qp_verbs(struct verbs_context *verbs)
{
	verbs->create_qp_ex = create_qp_ex;
	verbs->context.ops.post_send = post_send;
	verbs->context.ops.post_recv = post_recv;
	verbs->context.ops.bind_mw = bind_type_1_window;
}
