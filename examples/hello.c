/*
 * A small, correct verbs program: two processes connect a pair of RC QPs, and one sends the other a message.
 * A socket carries their addresses, as TCP would between two hosts.
 *
 *	cc -g hello.c -o hello -libverbs && verbena run --check ./hello
 */
#include <err.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : err(EXIT_FAILURE, "%s", #condition))

enum { PORT = 1, GID_INDEX = 0 };

struct end {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	char buffer[64];
};

struct address {
	union ibv_gid gid;
	uint32_t qpn;
	uint32_t psn;
};

static void open_end(struct end *end)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (!devices || !devices[0])
		errx(EXIT_FAILURE, "no RDMA device: try `verbena run`");
	MUST(end->context = ibv_open_device(devices[0]));
	ibv_free_device_list(devices);
	MUST(end->pd = ibv_alloc_pd(end->context));
	MUST(end->mr = ibv_reg_mr(end->pd, end->buffer, sizeof(end->buffer), IBV_ACCESS_LOCAL_WRITE));
	MUST(end->cq = ibv_create_cq(end->context, 2, NULL, NULL, 0)); /* one send and one receive */

	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
	};

	MUST(end->qp = ibv_create_qp(end->pd, &attr));
}

static void close_end(struct end *end)
{
	MUST(!ibv_destroy_qp(end->qp));
	MUST(!ibv_destroy_cq(end->cq));
	MUST(!ibv_dereg_mr(end->mr));
	MUST(!ibv_dealloc_pd(end->pd));
	MUST(!ibv_close_device(end->context));
}

static void connect_end(struct end *end, int link)
{
	struct address self = {.qpn = end->qp->qp_num, .psn = getpid() & 0xffffff}, peer;

	MUST(!ibv_query_gid(end->context, PORT, GID_INDEX, &self.gid));
	MUST(write(link, &self, sizeof(self)) == sizeof(self));
	MUST(read(link, &peer, sizeof(peer)) == sizeof(peer));

	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.path_mtu = IBV_MTU_1024,
		.ah_attr = {.is_global = 1,
			    .port_num = PORT,
			    .grh = {.dgid = peer.gid, .sgid_index = GID_INDEX, .hop_limit = 64}},
		.dest_qp_num = peer.qpn,
		.rq_psn = peer.psn,
		.sq_psn = self.psn,
		.min_rnr_timer = 12,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	attr.qp_state = IBV_QPS_INIT;
	MUST(!ibv_modify_qp(end->qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(end->qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(end->qp, &attr,
			    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void meet(int link)
{
	char token = 0;

	MUST(write(link, &token, 1) == 1 && read(link, &token, 1) == 1);
}

static struct ibv_wc await_completion(struct end *end)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(end->cq, 1, &wc)))
		continue;
	MUST(count > 0);
	if (wc.status != IBV_WC_SUCCESS)
		errx(EXIT_FAILURE, "the request failed: %s", ibv_wc_status_str(wc.status));
	return wc;
}

static void send_greeting(struct end *end, int link)
{
	int length = snprintf(end->buffer, sizeof(end->buffer), "Hello over RDMA");
	struct ibv_sge sge = {(uintptr_t)end->buffer, length, end->mr->lkey};
	struct ibv_send_wr *bad,
		wr = {.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};

	meet(link); /* the receive is posted */
	MUST(!ibv_post_send(end->qp, &wr, &bad));
	await_completion(end);
}

static void receive_greeting(struct end *end, int link)
{
	struct ibv_sge sge = {(uintptr_t)end->buffer, sizeof(end->buffer), end->mr->lkey};
	struct ibv_recv_wr *bad, wr = {.sg_list = &sge, .num_sge = 1};

	MUST(!ibv_post_recv(end->qp, &wr, &bad));
	meet(link);
	printf("%.*s\n", (int)await_completion(end).byte_len, end->buffer);
}

int main(void)
{
	struct end end = {0};
	int links[2], status = 0;
	pid_t child;

	MUST(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, links));
	MUST((child = fork()) >= 0);

	bool sends = child == 0;
	int link = links[sends];

	close(links[!sends]);
	open_end(&end);
	connect_end(&end, link);
	(sends ? send_greeting : receive_greeting)(&end, link);
	meet(link); /* a QP must stay until its peer has had its acknowledgement */
	close_end(&end);
	MUST(sends || waitpid(child, &status, 0) == child);
	return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
