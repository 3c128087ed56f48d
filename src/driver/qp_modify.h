/* Changing and reading a QP's state and attributes. The caller keeps the QP's posters out. */
#pragma once

#include "fabric/view.h"

/* A refused change changes nothing, and explains. After a change to RESET, `*quiet` says that no agent can
 * touch the QP's queues any more; otherwise one is stopped among them. */
int qp_modify(struct function *function, struct qp_context *qp, const struct ibv_qp_attr *attr, int mask,
	      bool *quiet);

void qp_query(const struct qp_context *qp, struct ibv_qp_attr *attr);
