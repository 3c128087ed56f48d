/* Which changes of state and attributes a QP allows. */
#pragma once

#include "fabric/view.h"

/* Checks the attributes in `*mask` for the change from `from` to `to`, and drops from the mask those that
 * the QP's type ignores. Explains. */
int qp_check_modify(const struct qp_context *qp, unsigned from, unsigned to, const struct ibv_qp_attr *attr,
		    int *mask);

/* Checks a destination, for a QP or an address handle. Explains. */
int route_from_attr(const struct ibv_ah_attr *attr, struct route *route);
