#include "tools/slots.h"

#include "tools/call.h"
#include "tools/formats.h"
#include "tools/trace.h"
#include "tools/watched.h"

#include <inttypes.h>

/* The provider's own slots, which are the same in every context. */
static struct verbs_context provider;

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	return CALL(query_device_ex, provider.query_device_ex(context, input, attr, size), "%s",
		    NAME(CONTEXT, context));
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size)
{
	return CALL(query_port, provider.query_port(context, port, attr, size), "%s, port %u",
		    NAME(CONTEXT, context), port);
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	return CREATE(PD, alloc_parent_domain, provider.alloc_parent_domain(context, attr), "%s, %s",
		      NAME(PD, attr->pd), NAME(TD, attr->td));
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	return CREATE(TD, alloc_td, provider.alloc_td(context, attr), "%s", NAME(CONTEXT, context));
}

static int dealloc_td(struct ibv_td *td)
{
	return DESTROY(TD, dealloc_td, provider.dealloc_td(td), td);
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	return CREATE(XRCD, open_xrcd, provider.open_xrcd(context, attr), "%s, fd %d, oflags %#o",
		      NAME(CONTEXT, context), attr->fd, attr->oflags);
}

static int close_xrcd(struct ibv_xrcd *xrcd)
{
	return DESTROY(XRCD, close_xrcd, provider.close_xrcd(xrcd), xrcd);
}

static struct ibv_mr *alloc_null_mr(struct ibv_pd *pd)
{
	return CREATE(MR, alloc_null_mr, provider.alloc_null_mr(pd), "%s", NAME(PD, pd));
}

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		     struct ibv_sge *list, uint32_t count)
{
	return CALL(advise_mr, provider.advise_mr(pd, advice, flags, list, count), "%s, advice %u, %u ranges",
		    NAME(PD, pd), advice, count);
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	return CREATE(MW, alloc_mw, provider.context.ops.alloc_mw(pd, type), "%s, type %u", NAME(PD, pd),
		      type);
}

static int dealloc_mw(struct ibv_mw *mw)
{
	return DESTROY(MW, dealloc_mw, provider.context.ops.dealloc_mw(mw), mw);
}

static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	return CREATE(DM, alloc_dm, provider.alloc_dm(context, attr), "%s, %s", NAME(CONTEXT, context),
		      SIZE(attr->length));
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset, size_t length,
				unsigned access)
{
	return CREATE(MR, reg_dm_mr, provider.reg_dm_mr(pd, dm, offset, length, access),
		      "%s, %s, offset %" PRIu64 ", %s, %s", NAME(PD, pd), NAME(DM, dm), offset, SIZE(length),
		      describe_access(access).text);
}

static int free_dm(struct ibv_dm *dm)
{
	return DESTROY(DM, free_dm, provider.free_dm(dm), dm);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	return CREATE(CQ, create_cq,
		      watch_cq(ibv_cq_ex_to_cq(provider.create_cq_ex(context, attr)), attr->cqe),
		      CQ_ARGUMENTS(context, attr->cqe, attr->channel));
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	return CALL(req_notify_cq, provider.context.ops.req_notify_cq(cq, solicited_only), "%s%s",
		    NAME(CQ, cq), solicited_only ? ", solicited only" : "");
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	uint32_t asked = attr->attr.max_wr;

	return CREATE(SRQ, create_srq, watch_srq(provider.create_srq_ex(context, attr), asked),
		      SRQ_ARGUMENTS(CONTEXT, context, attr->attr));
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp_cap asked = attr->cap;

	return CREATE(QP, create_qp, watch_qp(provider.create_qp_ex(context, attr), asked),
		      QP_ARGUMENTS(CONTEXT, context, attr));
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	return CREATE(QP, open_qp, provider.open_qp(context, attr), "%s, QP %#x", NAME(CONTEXT, context),
		      attr->qp_num);
}

void slots_wrap(struct verbs_context *slots)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&lock);
	if (!provider.sz)
		provider = *slots;
	pthread_mutex_unlock(&lock);
	slots->query_device_ex = query_device_ex;
	slots->query_port = query_port;
	slots->alloc_parent_domain = alloc_parent_domain;
	slots->alloc_td = alloc_td;
	slots->dealloc_td = dealloc_td;
	slots->open_xrcd = open_xrcd;
	slots->close_xrcd = close_xrcd;
	slots->alloc_null_mr = alloc_null_mr;
	slots->advise_mr = advise_mr;
	slots->alloc_dm = alloc_dm;
	slots->reg_dm_mr = reg_dm_mr;
	slots->free_dm = free_dm;
	slots->create_cq_ex = create_cq_ex;
	slots->create_srq_ex = create_srq_ex;
	slots->create_qp_ex = create_qp_ex;
	slots->open_qp = open_qp;
	slots->context.ops.alloc_mw = alloc_mw;
	slots->context.ops.dealloc_mw = dealloc_mw;
	slots->context.ops.req_notify_cq = req_notify_cq;
}
