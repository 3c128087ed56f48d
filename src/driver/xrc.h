/* XRC receive QPs. They lie in their domain's function, and live for as long as someone has them open. */
#pragma once

#include "fabric/view.h"

/* These two open the QP for `opener`, which gets its events. They explain. */
int xrc_create_qp(struct function *domain, struct xrc_opener opener, struct qp_context **qp);
int xrc_open_qp(struct function *domain, uint32_t qpn, struct xrc_opener opener, struct qp_context **qp);

void xrc_close_qp(struct function *domain, struct qp_context *qp, struct xrc_opener opener);

/* For the daemon, after a function has gone: closes all that it had open in the domain. */
void xrc_forget_function(struct function *domain, uint32_t function_id);
