/* The exported control verbs that the tools watch. The provider exports the others itself. */
#include "fabric/gids.h"
#include "provider/verbs.h"
#include "tools/call.h"
#include "tools/formats.h"
#include "tools/memlock.h"
#include "tools/start.h"
#include "tools/trace.h"
#include "tools/watched.h"

#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

struct ibv_device **ibv_get_device_list(int *count)
{
	if (count)
		*count = 0;
	return CREATE(DEVICE_LIST, get_device_list, provider_get_device_list(count), "%s", "");
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	return CREATE(CONTEXT, open_device, watch_context(provider_open_device(device)), "%s",
		      device ? device->name : "NULL");
}

struct ibv_context *ibv_import_device(int cmd_fd)
{
	return CREATE(CONTEXT, import_device, watch_context(provider_import_device(cmd_fd)), "fd %d", cmd_fd);
}

int ibv_close_device(struct ibv_context *context)
{
	return DESTROY(CONTEXT, close_device, watched_close_device(context), context);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	return CALL(query_device, provider_query_device(context, attr), "%s", NAME(CONTEXT, context));
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	return CALL(query_port, provider_query_port(context, port, attr), "%s, port %u",
		    NAME(CONTEXT, context), port);
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	return CALL(query_gid, provider_query_gid(context, port, index, gid), "%s, port %u, index %d",
		    NAME(CONTEXT, context), port, index);
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	return CALL(query_pkey, provider_query_pkey(context, port, index, pkey), "%s, port %u, index %d",
		    NAME(CONTEXT, context), port, index);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	int result =
		CALL(get_async_event, provider_get_async_event(context, event), "%s", NAME(CONTEXT, context));

	if (!result && tools()->trace)
		trace_event(event);
	return result;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	return CREATE(PD, alloc_pd, provider_alloc_pd(context), "%s", NAME(CONTEXT, context));
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return DESTROY(PD, dealloc_pd, provider_dealloc_pd(pd), pd);
}

#define REGISTER(pd, address, length, iova, access) \
	CREATE(MR, reg_mr, memlock_reg_mr(pd, address, length, iova, access), "%s, %p, %s, %s", \
	       NAME(PD, pd), address, SIZE(length), describe_access(access).text)

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
	return REGISTER(pd, address, length, (uintptr_t)address, access);
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t length, uint64_t iova, int access)
{
	return REGISTER(pd, address, length, iova, access);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
				unsigned access)
{
	return REGISTER(pd, address, length, iova, access);
}

int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address, size_t length, int access)
{
	return CALL(rereg_mr, memlock_rereg_mr(mr, flags, pd, address, length, access),
		    "%s, flags %#x, %p, %s, %s", NAME(MR, mr), flags, address, SIZE(length),
		    describe_access(access).text);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	return DESTROY(MR, dereg_mr, watched_dereg_mr(mr), mr);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	return CREATE(CHANNEL, create_comp_channel, provider_create_comp_channel(context), "%s",
		      NAME(CONTEXT, context));
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	return DESTROY(CHANNEL, destroy_comp_channel, provider_destroy_comp_channel(channel), channel);
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	return CALL(get_cq_event, provider_get_cq_event(channel, cq, cq_context), "%s",
		    NAME(CHANNEL, channel));
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *cq_context,
			     struct ibv_comp_channel *channel, int vector)
{
	return CREATE(CQ, create_cq,
		      watch_cq(provider_create_cq(context, entries, cq_context, channel, vector), entries),
		      CQ_ARGUMENTS(context, entries, channel));
}

int ibv_resize_cq(struct ibv_cq *cq, int entries)
{
	return CALL(resize_cq, watched_resize_cq(cq, entries), "%s, cqe %d", NAME(CQ, cq), entries);
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	return DESTROY(CQ, destroy_cq, watched_destroy_cq(cq), cq);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	uint32_t asked = attr->attr.max_wr;

	return CREATE(SRQ, create_srq, watch_srq(provider_create_srq(pd, attr), asked),
		      SRQ_ARGUMENTS(PD, pd, attr->attr));
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	return CALL(modify_srq, provider_modify_srq(srq, attr, mask), "%s, mask %#x, srq_limit %u",
		    NAME(SRQ, srq), mask, attr->srq_limit);
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	return CALL(query_srq, provider_query_srq(srq, attr), "%s", NAME(SRQ, srq));
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	return DESTROY(SRQ, destroy_srq, watched_destroy_srq(srq), srq);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_cap asked = attr->cap;

	return CREATE(QP, create_qp, watch_qp(provider_create_qp(pd, attr), asked),
		      QP_ARGUMENTS(PD, pd, attr));
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	return CALL(modify_qp, watched_modify_qp(qp, attr, mask), "%s%s", NAME(QP, qp),
		    describe_qp_attributes(attr, mask).text);
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init_attr)
{
	return CALL(query_qp, provider_query_qp(qp, attr, mask, init_attr), "%s, mask %#x", NAME(QP, qp),
		    mask);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	return DESTROY(QP, destroy_qp, watched_destroy_qp(qp), qp);
}

int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return CALL(attach_mcast, provider_attach_mcast(qp, gid, lid), "%s, %s", NAME(QP, qp), GID(gid));
}

int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return CALL(detach_mcast, provider_detach_mcast(qp, gid, lid), "%s, %s", NAME(QP, qp), GID(gid));
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	return CREATE(AH, create_ah, provider_create_ah(pd, attr), "%s, dgid %s, sgid_index %u", NAME(PD, pd),
		      GID(&attr->grh.dgid), attr->grh.sgid_index);
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t port)
{
	return CREATE(AH, create_ah_from_wc, provider_create_ah_from_wc(pd, wc, grh, port), "%s, from QP %#x",
		      NAME(PD, pd), wc->src_qp);
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	return DESTROY(AH, destroy_ah, provider_destroy_ah(ah), ah);
}
