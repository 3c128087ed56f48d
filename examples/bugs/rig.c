#include "rig.h"

#include <sys/mman.h>

enum { PORT = 1 };

struct end open_end_with(int cq_entries)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct end end = {.buffer = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};

	if (!devices || !devices[0])
		errx(EXIT_FAILURE, "no RDMA device: try `verbena run`");
	MUST(end.buffer != MAP_FAILED);
	MUST(end.context = ibv_open_device(devices[0]));
	ibv_free_device_list(devices);
	MUST(end.pd = ibv_alloc_pd(end.context));
	MUST(end.mr = ibv_reg_mr(end.pd, end.buffer, BUFFER_BYTES, IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS));
	MUST(end.cq = ibv_create_cq(end.context, cq_entries, NULL, NULL, 0));

	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC,
		.send_cq = end.cq,
		.recv_cq = end.cq,
		.cap = {.max_send_wr = DEPTH, .max_recv_wr = DEPTH, .max_send_sge = 1, .max_recv_sge = 1},
	};
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = PORT, .qp_access_flags = REMOTE_ACCESS};

	MUST(end.qp = ibv_create_qp(end.pd, &init));
	MUST(!ibv_modify_qp(end.qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	return end;
}

struct end open_end(void)
{
	return open_end_with(2 * DEPTH);
}

void close_end(struct end *end)
{
	MUST(!ibv_destroy_qp(end->qp));
	MUST(!ibv_destroy_cq(end->cq));
	MUST(!end->mr || !ibv_dereg_mr(end->mr));
	MUST(!ibv_dealloc_pd(end->pd));
	MUST(!ibv_close_device(end->context));
}

void connect_end(struct end *end, uint32_t peer_qpn, uint32_t own_psn, uint32_t peer_psn)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = IBV_MTU_1024,
		.ah_attr = {.is_global = 1, .port_num = PORT, .grh.hop_limit = 64},
		.dest_qp_num = peer_qpn,
		.rq_psn = peer_psn,
		.sq_psn = own_psn,
		.max_rd_atomic = DEPTH,
		.max_dest_rd_atomic = DEPTH,
		.min_rnr_timer = 12,
		.timeout = 12,
		.retry_cnt = 3,
		.rnr_retry = 3,
	};

	MUST(!ibv_query_gid(end->context, PORT, 0, &attr.ah_attr.grh.dgid));
	MUST(!ibv_modify_qp(end->qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(end->qp, &attr,
			    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

void open_pair(struct end *a, struct end *b)
{
	*a = open_end();
	*b = open_end();
	connect_end(a, b->qp->qp_num, 0, 0);
	connect_end(b, a->qp->qp_num, 0, 0);
}

void close_pair(struct end *a, struct end *b)
{
	close_end(a);
	close_end(b);
}

struct ibv_wc await_completion(struct end *end)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(end->cq, 1, &wc)))
		continue;
	MUST(count > 0);
	if (wc.status != IBV_WC_SUCCESS)
		errx(EXIT_FAILURE, "completion with status %d", wc.status);
	return wc;
}
