/* Processes, time and connection set-up for the benchmark programs. */
#include "common.h"

#include <err.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void fail(int result, const char *call)
{
	errx(1, "%s: %s", call, strerror(result > 0 ? result : errno));
}

void *non_null(void *pointer, const char *call)
{
	if (!pointer)
		fail(-1, call);
	return pointer;
}

static pid_t fork_dependant(void)
{
	pid_t child = fork();

	if (child < 0)
		err(1, "fork");
	if (!child)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child;
}

static void print_figure(const struct figure *figure)
{
	pid_t child = fork_dependant();
	int status;

	if (!child) {
		dprintf(STDOUT_FILENO, "%s %.4f %s\n", figure->name, figure->measure(), figure->unit);
		_exit(0);
	}
	if (waitpid(child, &status, 0) != child || status)
		errx(1, "could not measure %s", figure->name);
}

int print_figures(const struct figure *figures, size_t count, int argc, char **argv)
{
	for (size_t i = 0; argc == 1 && i < count; i++)
		print_figure(&figures[i]);
	for (int arg = 1; arg < argc; arg++) {
		size_t i = 0;

		while (i < count && strcmp(figures[i].name, argv[arg]) != 0)
			i++;
		if (i == count)
			errx(2, "no figure is called '%s'; without arguments, all are measured", argv[arg]);
		print_figure(&figures[i]);
	}
	return 0;
}

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* `rank` counts among the CPUs that this process may use. */
static void pin_to(int rank)
{
	cpu_set_t cpus;

	must_succeed(sched_getaffinity(0, sizeof(cpus), &cpus));
	if (CPU_COUNT(&cpus) < 2)
		errx(1, "this benchmark needs two CPUs");
	for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus) && seen++ != rank)
			CPU_CLR(cpu, &cpus);
	must_succeed(sched_setaffinity(0, sizeof(cpus), &cpus));
}

pid_t split(void)
{
	pid_t child = fork_dependant();

	pin_to(child ? 0 : 1);
	return child;
}

struct ibv_pd *open_pd(void)
{
	struct ibv_device **devices = must(ibv_get_device_list(NULL));

	if (!devices[0])
		errx(1, "there is no RDMA device; use `verbena run`");

	struct ibv_context *context = must(ibv_open_device(devices[0]));

	ibv_free_device_list(devices);
	return must(ibv_alloc_pd(context));
}

void connect_qp(struct ibv_qp *qp, uint32_t peer_qpn)
{
	static const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
		{IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				      IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER},
		{IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				      IBV_QP_MAX_QP_RD_ATOMIC},
	};
	/* The timers are perftest's. */
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.path_mtu = IBV_MTU_4096,
		.dest_qp_num = peer_qpn,
		.ah_attr = {.is_global = 1, .port_num = 1, .grh.hop_limit = 1},
		.min_rnr_timer = 12,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	must_succeed(ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid));
	for (size_t i = 0; i < COUNT(steps); i++) {
		attr.qp_state = steps[i].state;
		must_succeed(ibv_modify_qp(qp, &attr, IBV_QP_STATE | steps[i].mask));
	}
}
