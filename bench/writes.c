/* The rate of 64-byte RDMA writes to a process that sleeps: from one thread or two, and from one SGE or four.
 */
#include "common.h"

#include <pthread.h>
#include <unistd.h>

enum { MAX_THREADS = 2, MAX_SGES = 4, BYTES = 64, BURST = 64, BURSTS = 4000, PAGE = 4096 };

struct writer {
	pthread_t thread;
	int rank;
	struct ibv_qp *qp;
	struct ibv_sge sges[MAX_SGES];
	struct ibv_send_wr wr;
};

/* On a shared QP a thread may take the other's completion; either frees a burst's worth of the queue. */
static void *write_bursts(void *argument)
{
	const struct writer *writer = argument;
	struct ibv_send_wr wr = writer->wr, *bad;
	struct ibv_wc wc;

	pin_to(writer->rank);
	for (int burst = 0; burst < BURSTS; burst++) {
		for (int i = 1; i <= BURST; i++) {
			wr.send_flags = i == BURST ? IBV_SEND_SIGNALED : 0;
			must_succeed(ibv_post_send(writer->qp, &wr, &bad));
		}
		while (!poll_successes(writer->qp->send_cq, 1, &wc)) {
		}
	}
	return NULL;
}

static struct ibv_qp *open_connection(struct ibv_pd *pd)
{
	struct ibv_cq *cq = must(ibv_create_cq(pd->context, MAX_THREADS, NULL, NULL, 0));
	struct ibv_qp *qp = create_qp(pd, cq, 2 * MAX_THREADS * BURST);

	connect_qp(qp, exchange(qp->qp_num));
	return qp;
}

/* Each writer has a page of its own at both ends. Its SGEs have gaps between them. */
static void prepare_request(struct writer *writer, const struct ibv_mr *mr, int sges)
{
	uintptr_t page = (uintptr_t)mr->addr + writer->rank * PAGE;

	for (int i = 0; i < sges; i++)
		writer->sges[i] = (struct ibv_sge){page + i * BYTES, BYTES / sges, mr->lkey};
	writer->wr =
		(struct ibv_send_wr){.sg_list = writer->sges, .num_sge = sges, .opcode = IBV_WR_RDMA_WRITE};
	writer->wr.wr.rdma.remote_addr = exchange(page);
	writer->wr.wr.rdma.rkey = exchange(mr->rkey);
}

static double rate(int threads, int qps, int sges)
{
	static _Alignas(PAGE) char buffer[MAX_THREADS * PAGE];
	struct writer writers[MAX_THREADS];
	bool initiator = split_connected();
	struct ibv_pd *pd = open_pd();
	struct ibv_mr *mr = must(
		ibv_reg_mr(pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));

	for (int i = 0; i < threads; i++) {
		writers[i] = (struct writer){.rank = i, .qp = i < qps ? open_connection(pd) : writers[0].qp};
		prepare_request(&writers[i], mr, sges);
	}
	if (!initiator)
		pause();

	double start = now();

	for (int i = 0; i < threads; i++)
		must_succeed(pthread_create(&writers[i].thread, NULL, write_bursts, &writers[i]));
	for (int i = 0; i < threads; i++)
		must_succeed(pthread_join(writers[i].thread, NULL));
	return threads * BURSTS * BURST / (now() - start) / 1e6;
}

static double one_thread(void)
{
	return rate(1, 1, 1);
}

static double two_threads(void)
{
	return rate(2, 2, 1);
}

static double shared_qp(void)
{
	return rate(2, 1, 1);
}

static double four_sges(void)
{
	return rate(1, 1, MAX_SGES);
}

int main(int argc, char **argv)
{
	static const struct figure figures[] = {
		{"one_thread", "M/s", one_thread},
		{"two_threads", "M/s", two_threads},
		{"shared_qp", "M/s", shared_qp},
		{"four_sges", "M/s", four_sges},
	};

	return print_figures(figures, COUNT(figures), argc, argv);
}
