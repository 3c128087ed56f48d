/* What --trace says of requests, completions and attributes. */
#pragma once

#include "tools/posted.h"

void trace_send(const struct ibv_qp *qp, const struct posted *request, const struct send_wqe *wqe);
void trace_receive(const char *queue, const struct posted *request);
void trace_completion(const char *verb, const struct ibv_cq *cq, const struct ibv_wc *wc);
void trace_event(const struct ibv_async_event *event);

/* Text that is cut off where it would overflow. */
struct line {
	char text[512];
};

/* "LOCAL_WRITE|REMOTE_READ". */
struct line describe_access(unsigned access);

/* The attributes in the mask, each after a comma. */
struct line describe_qp_attributes(const struct ibv_qp_attr *attr, int mask);
