/* What the device costs apart from traffic: registration time, resident memory, and CPU time when idle. */
#include "common.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; newer than some C libraries */
#endif

enum { SMALL = 4 << 10, LARGE = 1 << 30, SMALL_ROUNDS = 20000, MAX_FD = 1024 };

static void *touched_memory(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memset(memory, 1, bytes);
}

/* Seconds to register and deregister. */
static double registration_time(size_t bytes, int rounds)
{
	const int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
	struct ibv_pd *pd = open_pd();
	void *memory = touched_memory(bytes);
	double start = now();

	for (int i = 0; i < rounds; i++) {
		struct ibv_mr *mr = must(ibv_reg_mr(pd, memory, bytes, access));

		must_succeed(ibv_dereg_mr(mr));
	}
	return (now() - start) / rounds;
}

static double register_4k(void)
{
	return registration_time(SMALL, SMALL_ROUNDS) * 1e6;
}

static double register_1g(void)
{
	return registration_time(LARGE, 1) * 1e3;
}

static double populate_1g(void)
{
	void *memory = touched_memory(LARGE);
	double start = now();

	must_succeed(madvise(memory, LARGE, MADV_POPULATE_WRITE));
	return (now() - start) * 1e3;
}

/* Opens the device, with one QP connected to itself. */
static void open_qp(void)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_cq *cq = must(ibv_create_cq(pd->context, 256, NULL, NULL, 0));
	struct ibv_qp *qp = create_qp(pd, cq, 128);

	connect_qp(qp, qp->qp_num);
}

/* smaps_rollup walks the page tables; the counters behind statm lag. */
static double resident_mib(void)
{
	FILE *file = must(fopen("/proc/self/smaps_rollup", "r"));
	char text[4096] = "";

	if (!fread(text, 1, sizeof(text) - 1, file))
		errx(1, "cannot read smaps_rollup");
	fclose(file);
	return strtod(must(strstr(text, "Rss:")) + strlen("Rss:"), NULL) / 1024;
}

struct mr_cost {
	double us, bytes;
};

/* Of each of `count` MRs that exist at the same time. */
static struct mr_cost cost_among(size_t count)
{
	struct ibv_pd *pd = open_pd();
	void *memory = touched_memory(SMALL);
	struct ibv_mr **mrs = touched_memory(count * sizeof(void *));
	double before_mib = resident_mib(), start = now();

	for (size_t i = 0; i < count; i++)
		mrs[i] = must(ibv_reg_mr(pd, memory, SMALL, IBV_ACCESS_LOCAL_WRITE));

	double bytes = (resident_mib() - before_mib) * (1 << 20);

	for (size_t i = 0; i < count; i++)
		must_succeed(ibv_dereg_mr(mrs[i]));
	return (struct mr_cost){(now() - start) * 1e6 / count, bytes / count};
}

static double mr_time_100k(void)
{
	return cost_among(100000).us;
}

static double mr_time_1m(void)
{
	return cost_among(1000000).us;
}

static double mr_bytes_100k(void)
{
	return cost_among(100000).bytes;
}

static double mr_bytes_1m(void)
{
	return cost_among(1000000).bytes;
}

/* As `verbena status` reports them. */
static double tables_1g(void)
{
	char bytes[32];

	must(ibv_reg_mr(open_pd(), touched_memory(LARGE), LARGE, 0));

	FILE *status =
		must(popen("\"$VERBENA_BIN\" status --json | jq '[.. | .mrs?[]?.table_bytes] | add'", "r"));

	must(fgets(bytes, sizeof(bytes), status));
	must_succeed(pclose(status));
	return strtod(bytes, NULL);
}

static double resident(void)
{
	double before = resident_mib();

	open_qp();
	return resident_mib() - before;
}

static bool is_daemon(pid_t pid)
{
	char link[64], program[4096] = "";

	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	return readlink(link, program, sizeof(program) - 1) > 0 && !strcmp(basename(program), "verbenad");
}

/* It is at the other end of one of our sockets. */
static pid_t find_daemon(void)
{
	for (int fd = 0; fd < MAX_FD; fd++) {
		struct ucred peer;
		socklen_t size = sizeof(peer);

		if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) && is_daemon(peer.pid))
			return peer.pid;
	}
	errx(1, "no descriptor leads to verbenad");
}

static double cpu_seconds(pid_t pid)
{
	clockid_t clock;
	struct timespec used;

	must_succeed(clock_getcpuclockid(pid, &clock));
	must_succeed(clock_gettime(clock, &used));
	return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

/* Of this process and the daemon together, over one second. Sleeping and waking are part of it. */
static double idle_cpu(void)
{
	open_qp();
	usleep(200000);

	pid_t daemon_pid = find_daemon();
	double before = cpu_seconds(daemon_pid) + cpu_seconds(0);

	sleep(1);
	return (cpu_seconds(daemon_pid) + cpu_seconds(0) - before) * 100;
}

int main(int argc, char **argv)
{
	static const struct figure figures[] = {
		{"register_4k", "us", register_4k},
		{"register_1g", "ms", register_1g},
		{"populate_1g", "ms", populate_1g},
		{"resident", "MiB", resident},
		{"idle_cpu", "%", idle_cpu},
		{"tables_1g", "bytes", tables_1g},
		{"mr_time_100k", "us", mr_time_100k},
		{"mr_time_1m", "us", mr_time_1m},
		{"mr_bytes_100k", "bytes", mr_bytes_100k},
		{"mr_bytes_1m", "bytes", mr_bytes_1m},
	};

	return print_figures(figures, COUNT(figures), argc, argv);
}
