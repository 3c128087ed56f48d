/*
 * 8-byte RC sends between two processes, in the ways that perftest does not offer on this device: through
 * ibv_wr_*, and with the same loop for one QP and for a thousand. The queue depths are perftest's.
 */
#include "common.h"

#include <unistd.h>

enum {
	MAX_QPS = 1000,
	SEND_DEPTH = 128,
	RECV_DEPTH = 512,
	SIGNAL_EVERY = 64,
	POLL_BATCH = 16,
	PINGS = 500000,
	MESSAGES = 80 * MAX_QPS * SIGNAL_EVERY,
};

enum interface { POST_SEND, WR_CALLS };

struct connection {
	struct ibv_qp *qp;
	struct ibv_qp_ex *qp_ex; /* only with WR_CALLS */
	unsigned int posted, completed;
};

/* This process's side. A request's wr_id is the index of its connection. */
static struct connection connections[MAX_QPS];
static struct ibv_cq *send_cq, *recv_cq;
static struct ibv_sge outgoing, incoming;

static void post_receive(uint64_t index)
{
	struct ibv_recv_wr wr = {.wr_id = index, .sg_list = &incoming, .num_sge = 1}, *bad;

	must_succeed(ibv_post_recv(connections[index].qp, &wr, &bad));
}

static void reap_sends(void)
{
	struct ibv_wc wc[POLL_BATCH];

	for (int i = poll_successes(send_cq, POLL_BATCH, wc); i--;)
		connections[wc[i].wr_id].completed += SIGNAL_EVERY;
}

static void send_one(uint64_t index)
{
	struct connection *connection = &connections[index];

	while (connection->posted - connection->completed == SEND_DEPTH)
		reap_sends();

	unsigned int flags = ++connection->posted % SIGNAL_EVERY ? 0 : IBV_SEND_SIGNALED;
	struct ibv_qp_ex *qp_ex = connection->qp_ex;

	if (qp_ex) {
		ibv_wr_start(qp_ex);
		qp_ex->wr_id = index;
		qp_ex->wr_flags = flags;
		ibv_wr_send(qp_ex);
		ibv_wr_set_sge(qp_ex, outgoing.lkey, outgoing.addr, outgoing.length);
		must_succeed(ibv_wr_complete(qp_ex));
	} else {
		struct ibv_send_wr *bad, wr = {.wr_id = index,
					       .sg_list = &outgoing,
					       .num_sge = 1,
					       .opcode = IBV_WR_SEND,
					       .send_flags = flags};

		must_succeed(ibv_post_send(connection->qp, &wr, &bad));
	}
}

static void receive(int messages)
{
	struct ibv_wc wc[POLL_BATCH];

	while (messages > 0) {
		int count = poll_successes(recv_cq, POLL_BATCH, wc);

		for (int i = 0; i < count; i++)
			post_receive(wc[i].wr_id);
		messages -= count;
	}
}

static void open_connection(struct ibv_pd *pd, int index, enum interface interface)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = send_cq,
		.recv_cq = recv_cq,
		.cap = {.max_send_wr = SEND_DEPTH,
			.max_recv_wr = RECV_DEPTH,
			.max_send_sge = 1,
			.max_recv_sge = 1},
		.qp_type = IBV_QPT_RC,
		.comp_mask =
			IBV_QP_INIT_ATTR_PD | (interface == WR_CALLS ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};
	struct ibv_qp *qp = must(ibv_create_qp_ex(pd->context, &attr));

	connections[index].qp = qp;
	if (interface == WR_CALLS)
		connections[index].qp_ex = must(ibv_qp_to_qp_ex(qp));
	connect_qp(qp, exchange(qp->qp_num));
	for (int i = 0; i < RECV_DEPTH; i++)
		post_receive(index);
}

/* Returns in two processes, both ready: true in the one that sends first and reports. */
static bool open_sides(int qps, enum interface interface)
{
	static _Alignas(128) char buffer[256];
	bool first = split_connected();
	struct ibv_pd *pd = open_pd();
	struct ibv_mr *mr = must(ibv_reg_mr(pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE));

	outgoing = (struct ibv_sge){(uintptr_t)buffer, 8, mr->lkey};
	incoming = (struct ibv_sge){(uintptr_t)buffer + 128, 8, mr->lkey};
	send_cq = must(ibv_create_cq(pd->context, qps * SEND_DEPTH / SIGNAL_EVERY, NULL, NULL, 0));
	recv_cq = must(ibv_create_cq(pd->context, qps * RECV_DEPTH, NULL, NULL, 0));
	for (int i = 0; i < qps; i++)
		open_connection(pd, i, interface);
	exchange(0);
	return first;
}

/* Seconds from `start` until both sides are done. Only the first side returns. */
static double close_sides(bool first, double start)
{
	exchange(0);
	if (!first)
		_exit(0);
	return now() - start;
}

static double latency(enum interface interface)
{
	bool first = open_sides(1, interface);
	double start = now();

	for (int i = 0; i < PINGS; i++) {
		if (!first)
			receive(1);
		send_one(0);
		if (first)
			receive(1);
	}
	return close_sides(first, start) / PINGS / 2 * 1e6;
}

static void stream(int qps)
{
	for (int round = 0; round < MESSAGES / qps; round++)
		for (int index = 0; index < qps; index++)
			send_one(index);
	for (int index = 0; index < qps; index++)
		while (connections[index].completed != connections[index].posted)
			reap_sends();
}

static double rate(int qps, enum interface interface)
{
	bool first = open_sides(qps, interface);
	double start = now();

	if (first)
		stream(qps);
	else
		receive(MESSAGES);
	return MESSAGES / close_sides(first, start) / 1e6;
}

static double post_latency(void)
{
	return latency(POST_SEND);
}

static double wr_latency(void)
{
	return latency(WR_CALLS);
}

static double post_rate(void)
{
	return rate(1, POST_SEND);
}

static double wr_rate(void)
{
	return rate(1, WR_CALLS);
}

static double many_qp_rate(void)
{
	return rate(MAX_QPS, POST_SEND);
}

int main(int argc, char **argv)
{
	static const struct figure figures[] = {
		{"post_latency", "us", post_latency},  {"wr_latency", "us", wr_latency},
		{"post_rate", "M/s", post_rate},       {"wr_rate", "M/s", wr_rate},
		{"many_qp_rate", "M/s", many_qp_rate},
	};

	return print_figures(figures, COUNT(figures), argc, argv);
}
