/*
 * The time to make and destroy one object of each kind, on any device.
 * With --first-completion it only opens the device and completes one request, for the caller to time.
 */
#include "common.h"

#include <string.h>

enum { DEPTH = 128, ROUNDS_PER_CLOCK_READING = 16 };

static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_ah_attr path;
static char buffer[4096];

static void open_device(void)
{
	pd = open_pd();
	cq = must(ibv_create_cq(pd->context, 2 * DEPTH, NULL, NULL, 0));
	path = local_path(pd->context);
}

/* Microseconds for one call, over a fifth of a second. */
static double time_of(void (*cycle)(void))
{
	open_device();
	cycle();

	double start = now(), elapsed;
	int rounds = 0;

	do {
		for (int i = 0; i < ROUNDS_PER_CLOCK_READING; i++, rounds++)
			cycle();
		elapsed = now() - start;
	} while (elapsed < 0.2);
	return elapsed / rounds * 1e6;
}

static struct ibv_qp *create_connected_qp(void)
{
	struct ibv_qp *qp = create_qp(pd, cq, DEPTH);

	connect_qp(qp, qp->qp_num);
	return qp;
}

static struct ibv_srq *create_srq(void)
{
	return ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {.max_wr = DEPTH, .max_sge = 1}});
}

#define OBJECTS(X) \
	X(context, ibv_open_device(pd->context->device), ibv_close_device) \
	X(pd, ibv_alloc_pd(pd->context), ibv_dealloc_pd) \
	X(channel, ibv_create_comp_channel(pd->context), ibv_destroy_comp_channel) \
	X(cq, ibv_create_cq(pd->context, 2 * DEPTH, NULL, NULL, 0), ibv_destroy_cq) \
	X(qp, create_qp(pd, cq, DEPTH), ibv_destroy_qp) \
	X(connected_qp, create_connected_qp(), ibv_destroy_qp) \
	X(srq, create_srq(), ibv_destroy_srq) \
	X(ah, ibv_create_ah(pd, &path), ibv_destroy_ah) \
	X(mr, ibv_reg_mr(pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE), ibv_dereg_mr) \
	X(mw, ibv_alloc_mw(pd, IBV_MW_TYPE_2), ibv_dealloc_mw)

#define DEFINE_MEASURE(name, create, destroy) \
	static void cycle_##name(void) \
	{ \
		must_succeed(destroy(must(create))); \
	} \
	static double measure_##name(void) \
	{ \
		return time_of(cycle_##name); \
	}
#define FIGURE(name, create, destroy) {#name, "us", measure_##name},

OBJECTS(DEFINE_MEASURE)

static int complete_one_request(void)
{
	struct ibv_send_wr wr = {.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED}, *bad;
	struct ibv_wc wc;

	open_device();
	must_succeed(ibv_post_send(create_connected_qp(), &wr, &bad));
	while (!poll_successes(cq, 1, &wc)) {
	}
	return 0;
}

int main(int argc, char **argv)
{
	static const struct figure figures[] = {OBJECTS(FIGURE)};

	if (argc == 2 && !strcmp(argv[1], "--first-completion"))
		return complete_one_request();
	return print_figures(figures, COUNT(figures), argc, argv);
}
