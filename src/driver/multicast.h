/* The fabric's list of QPs attached to multicast groups. The caller keeps the QP's other users out. */
#pragma once

#include "fabric/view.h"

/* Attaching twice is attaching once. Both explain. */
int multicast_attach(struct function *function, struct qp_context *qp, const union ibv_gid *group);
int multicast_detach(struct qp_context *qp, const union ibv_gid *group);
