#include "provider/xrc.h"

#include "base/sys.h"
#include "driver/xrc.h"
#include "provider/events.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

static int check_domain_request(const struct ibv_xrcd_init_attr *attr)
{
	uint32_t needed = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS;

	if (attr->comp_mask != needed)
		return refuse(attr->comp_mask & ~needed ? EOPNOTSUPP : EINVAL,
			      "ibv_open_xrcd needs a comp_mask of IBV_XRCD_INIT_ATTR_FD and _OFLAGS, not %#x",
			      attr->comp_mask);
	if (attr->fd == -1 && !(attr->oflags & O_CREAT))
		return refuse(EINVAL, "an XRC domain with no file needs O_CREAT");
	if (attr->fd != -1 && fcntl(attr->fd, F_GETFD) < 0)
		return refuse(EBADF, "the descriptor of an XRC domain's file, %d, is not open", attr->fd);
	return 0;
}

static int open_domain(struct xrc_domain *domain, const struct ibv_xrcd_init_attr *attr)
{
	struct message call = {.call = CALL_OPEN_XRC_DOMAIN, .arguments = {(uint64_t)attr->oflags}};
	int error = fabric_join();

	if (error)
		return error;
	error = fabric_call(&call, attr->fd, &domain->holder);
	if (error == EINVAL)
		return refuse(error, "the file has an XRC domain already, and O_EXCL was given");
	if (error == EAGAIN)
		return refuse(error, "the file has no XRC domain, and O_CREAT was not given");
	if (error)
		return refuse_in_fabric(error, "cannot open an XRC domain");
	domain->function = function_find(call.function);
	if (domain->function)
		return 0;
	sys_close(domain->holder);
	return refuse_in_fabric(errno, "cannot map an XRC domain");
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	int error = check_domain_request(attr);

	if (error)
		return verb_failed(error);

	struct xrc_domain *domain = object_alloc(sizeof(*domain));

	error = domain ? open_domain(domain, attr) : ENOMEM;
	if (error) {
		free(domain);
		return verb_failed(error);
	}
	domain->verbs.context = context;
	return &domain->verbs;
}

static int close_xrcd(struct ibv_xrcd *verbs)
{
	struct xrc_domain *domain = to_xrc_domain(verbs);
	uint32_t users = load_relaxed(&domain->users);

	if (users)
		return verb_status(refuse(EBUSY, "the XRC domain is still used by %u SRQs and QPs", users));
	sys_close(domain->holder);
	free(domain);
	return 0;
}

static struct xrc_opener opener_of(const struct context *context)
{
	return (struct xrc_opener){load_relaxed(&context->function->id), context->async_eq};
}

/* Opens QP `*qpn`, or a new one if that is NULL. */
static struct ibv_qp *open_receive_qp(struct ibv_context *verbs, struct ibv_xrcd *xrcd, const uint32_t *qpn,
				      void *qp_context)
{
	struct context *context = to_context(verbs);

	if (!xrcd)
		return verb_failed(refuse(EINVAL, "an XRC receive QP needs an XRC domain"));

	struct function *domain = to_xrc_domain(xrcd)->function;
	struct qp *qp = object_alloc(sizeof(*qp));
	int error = qp ? check_context(verbs, xrcd->context, "XRC domain") : ENOMEM;

	if (!error)
		error = qpn ? xrc_open_qp(domain, *qpn, opener_of(context), &qp->shared)
			    : xrc_create_qp(domain, opener_of(context), &qp->shared);
	if (error) {
		free(qp);
		return verb_failed(error);
	}
	qp_adopt(qp, verbs, domain, qp_context);
	qp->xrc_domain = xrcd;
	atomic_fetch_add(&to_xrc_domain(xrcd)->users, 1);
	pthread_mutex_lock(&verbs->mutex);
	qp->next_xrc = context->xrc_qps;
	context->xrc_qps = qp;
	pthread_mutex_unlock(&verbs->mutex);
	return &qp->verbs;
}

struct ibv_qp *xrc_qp_create(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	attr->cap = (struct ibv_qp_cap){0};

	struct ibv_qp *qp = open_receive_qp(
		context, attr->comp_mask & IBV_QP_INIT_ATTR_XRCD ? attr->xrcd : NULL, NULL, attr->qp_context);

	/* It is in no PD, but librdmacm reads its id's PD back from here. */
	if (qp && attr->comp_mask & IBV_QP_INIT_ATTR_PD)
		qp->pd = attr->pd;
	return qp;
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	uint32_t needed = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;

	if ((attr->comp_mask & ~IBV_QP_OPEN_ATTR_CONTEXT) != needed || attr->qp_type != IBV_QPT_XRC_RECV)
		return verb_failed(
			refuse(EINVAL, "ibv_open_qp needs a QP number, an XRC domain and the type XRC_RECV"));
	return open_receive_qp(context, attr->xrcd, &attr->qp_num,
			       attr->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT ? attr->qp_context : NULL);
}

void xrc_qp_close(struct qp *qp)
{
	struct context *context = to_context(qp->verbs.context);
	bool has_twin = false;

	xrc_close_qp(qp->function, qp->shared, opener_of(context));
	atomic_fetch_sub(&to_xrc_domain(qp->xrc_domain)->users, 1);
	pthread_mutex_lock(&qp->verbs.context->mutex);
	for (struct qp **link = &context->xrc_qps; *link;) {
		has_twin |= *link != qp && (*link)->shared == qp->shared;
		if (*link == qp)
			*link = qp->next_xrc;
		else
			link = &(*link)->next_xrc;
	}
	if (!has_twin)
		async_events_withdraw(context, ABOUT_XRC_QP, qp->verbs.qp_num);
	pthread_mutex_unlock(&qp->verbs.context->mutex);
}

void install_xrc_verbs(struct verbs_context *verbs)
{
	verbs->open_xrcd = open_xrcd;
	verbs->close_xrcd = close_xrcd;
	verbs->open_qp = open_qp;
}
