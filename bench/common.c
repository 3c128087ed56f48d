/* Processes, time and connection set-up for the benchmark programs. */
#include "common.h"

#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static cpu_set_t given_cpus;
static int peer_socket;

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
	must_succeed(sched_getaffinity(0, sizeof(given_cpus), &given_cpus));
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

void pin_to(int rank)
{
	cpu_set_t cpus = given_cpus;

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

bool split_connected(void)
{
	int sockets[2];

	must_succeed(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));

	bool parent = split();

	peer_socket = sockets[parent];
	close(sockets[!parent]);
	return parent;
}

uint64_t exchange(uint64_t ours)
{
	uint64_t theirs;

	if (write(peer_socket, &ours, sizeof(ours)) != sizeof(ours) ||
	    read(peer_socket, &theirs, sizeof(theirs)) != sizeof(theirs))
		errx(1, "the other side has gone");
	return theirs;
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

struct ibv_ah_attr local_path(struct ibv_context *context)
{
	struct ibv_ah_attr path = {.is_global = 1, .port_num = 1, .grh.hop_limit = 1};

	for (;; path.grh.sgid_index++) {
		must_succeed(ibv_query_gid(context, 1, path.grh.sgid_index, &path.grh.dgid));
		if (IN6_IS_ADDR_V4MAPPED(path.grh.dgid.raw))
			return path;
	}
}

struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq, uint32_t depth)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {.max_send_wr = depth, .max_recv_wr = depth, .max_send_sge = 4, .max_recv_sge = 1},
		.qp_type = IBV_QPT_RC,
	};

	return must(ibv_create_qp(pd, &attr));
}

int poll_successes(struct ibv_cq *cq, int capacity, struct ibv_wc *wc)
{
	int count = ibv_poll_cq(cq, capacity, wc);

	if (count < 0)
		errx(1, "ibv_poll_cq failed");
	for (int i = 0; i < count; i++)
		if (wc[i].status != IBV_WC_SUCCESS)
			errx(1, "a request failed: %s", ibv_wc_status_str(wc[i].status));
	return count;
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
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = local_path(qp->context),
		.min_rnr_timer = 12,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	for (size_t i = 0; i < COUNT(steps); i++) {
		attr.qp_state = steps[i].state;
		must_succeed(ibv_modify_qp(qp, &attr, IBV_QP_STATE | steps[i].mask));
	}
}
