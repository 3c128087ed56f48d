/* The data path while a tool is on: wrappers in the slots of the posting and polling verbs, and the
 * provider's observer. */
#pragma once

#include "provider/observer.h"

extern const struct observer tools_observer;

void data_path_wrap_context(struct ibv_context_ops *slots);
void data_path_wrap_cq(struct ibv_cq_ex *cq);
void data_path_wrap_qp(struct qp *qp);
