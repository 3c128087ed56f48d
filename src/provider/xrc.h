/* XRC domains, and the receive QPs that a context has open in them. */
#pragma once

#include "provider/queues.h"

struct xrc_domain {
	struct ibv_xrcd verbs;
	struct function *function;
	int holder; /* the socket that keeps the function alive */
	_Atomic uint32_t users;
};

static inline struct xrc_domain *to_xrc_domain(struct ibv_xrcd *verbs)
{
	return container_of(verbs, struct xrc_domain, verbs);
}

struct ibv_qp *xrc_qp_create(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
void xrc_qp_close(struct qp *qp);
