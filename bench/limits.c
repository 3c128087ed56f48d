/* What this machine allows a software network card: its ceilings, measured without Verbena. */
#include "common.h"

#include <err.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

enum { BULK = 8 << 20, BULK_ROUNDS = 400, HUGE_PAGE = 2 << 20, ROUNDS = 100000, PACKET = 4112, BATCH = 15 };

/* Under Yama a child may write to its parent only by invitation. */
static pid_t split_with_access(void)
{
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	return split();
}

/* Only the parent reports. */
static double result(pid_t child, double value)
{
	if (!child)
		_exit(0);
	return value;
}

static void copy_to(pid_t pid, void *to, void *from, size_t size)
{
	struct iovec local = {from, size}, remote = {to, size};

	if (process_vm_writev(pid, &local, 1, &remote, 1, 0) != (ssize_t)size)
		err(1, "process_vm_writev");
}

static double word_latency(int sharing)
{
	_Atomic uint64_t *words = mmap(NULL, 4096, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	if (words == MAP_FAILED)
		err(1, "mmap");

	pid_t child = split_with_access(), peer = child ? child : getppid();
	_Atomic uint64_t *in = words + (child ? 0 : 16), *out = words + (child ? 16 : 0);

	usleep(10000);

	double start = now();

	for (uint64_t i = 1; i <= ROUNDS; i++) {
		while (!child && *in != i) {
		}
		if (sharing == MAP_SHARED)
			atomic_store_explicit(out, i, memory_order_release);
		else
			copy_to(peer, (void *)out, &i, sizeof(i));
		while (child && *in != i) {
		}
	}
	return result(child, (now() - start) / ROUNDS / 2 * 1e6);
}

static double bulk_bandwidth(int advice, int sharing)
{
	char *from = must(aligned_alloc(HUGE_PAGE, BULK)), *to = must(aligned_alloc(HUGE_PAGE, BULK));

	madvise(from, BULK, advice);
	madvise(to, BULK, advice);

	pid_t child = split_with_access();

	memset(child ? from : to, 1, BULK);
	if (!child)
		pause();
	usleep(200000);

	double start = now();

	for (int i = 0; i < BULK_ROUNDS; i++) {
		if (sharing == MAP_SHARED)
			memcpy(to, from, BULK);
		else
			copy_to(child, to, from, BULK);
		__asm__ volatile("" : : "r"(to) : "memory"); /* keeps the copy */
	}
	return result(child, (double)BULK_ROUNDS * BULK / (now() - start) / 1e9);
}

static int udp_socket(struct sockaddr_in *address)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	socklen_t size = sizeof(*address);

	*address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	if (bind(fd, (struct sockaddr *)address, size) || getsockname(fd, (struct sockaddr *)address, &size))
		err(1, "UDP socket");
	return fd;
}

static double udp_latency(void)
{
	struct sockaddr_in address[2];
	int fd[2] = {udp_socket(&address[0]), udp_socket(&address[1])};
	char data[32] = {0};
	pid_t child = split();
	double start = now();

	for (int i = 0, me = !child; i < ROUNDS; i++) {
		while (!child && recv(fd[me], data, sizeof(data), 0) < 0) {
		}
		sendto(fd[me], data, sizeof(data), 0, (struct sockaddr *)&address[!me], sizeof(*address));
		while (child && recv(fd[me], data, sizeof(data), 0) < 0) {
		}
	}
	return result(child, (now() - start) / ROUNDS / 2 * 1e6);
}

/* For one second. */
static double udp_bandwidth(void)
{
	static char data[1 << 16];
	struct sockaddr_in to, from;
	int in = udp_socket(&to), out = udp_socket(&from);

	setsockopt(in, SOL_UDP, UDP_GRO, &(int){1}, sizeof(int));
	setsockopt(out, SOL_UDP, UDP_SEGMENT, &(int){PACKET}, sizeof(int));

	pid_t child = split();
	double bytes = 0, end = now() + 1;

	while (now() < end) {
		ssize_t moved =
			child ? recv(in, data, sizeof(data), 0)
			      : sendto(out, data, PACKET * BATCH, 0, (struct sockaddr *)&to, sizeof(to));

		bytes += moved > 0 ? (double)moved : 0;
	}
	return result(child, bytes / 1e9);
}

/* A whole round trip between two processes that sleep in read(). */
static double eventfd_pingpong(void)
{
	const int rounds = 20000, fd[2] = {eventfd(0, 0), eventfd(0, 0)};
	pid_t child = split();
	double start = now();
	eventfd_t value;

	for (int i = 0, me = !child; i < rounds; i++) {
		if (!child)
			must_succeed(eventfd_read(fd[me], &value));
		must_succeed(eventfd_write(fd[!me], 1));
		if (child)
			must_succeed(eventfd_read(fd[me], &value));
	}
	return result(child, (now() - start) / rounds * 1e6);
}

/* Making and destroying an eventfd: a floor for any object that a kernel driver makes. */
static double kernel_object(void)
{
	double start = now();

	for (int i = 0; i < ROUNDS; i++)
		must_succeed(close(eventfd(0, 0)));
	return (now() - start) / ROUNDS * 1e6;
}

static double shared_latency(void)
{
	return word_latency(MAP_SHARED);
}

static double private_latency(void)
{
	return word_latency(MAP_PRIVATE);
}

static double shared_bandwidth(void)
{
	return bulk_bandwidth(MADV_HUGEPAGE, MAP_SHARED);
}

static double private_bandwidth(void)
{
	return bulk_bandwidth(MADV_NOHUGEPAGE, MAP_PRIVATE);
}

static double private_huge_bandwidth(void)
{
	return bulk_bandwidth(MADV_HUGEPAGE, MAP_PRIVATE);
}

int main(int argc, char **argv)
{
	static const struct figure figures[] = {
		{"shared_latency", "us", shared_latency},
		{"private_latency", "us", private_latency},
		{"shared_bandwidth", "GB/s", shared_bandwidth},
		{"private_bandwidth", "GB/s", private_bandwidth},
		{"private_huge_bandwidth", "GB/s", private_huge_bandwidth},
		{"udp_latency", "us", udp_latency},
		{"udp_bandwidth", "GB/s", udp_bandwidth},
		{"eventfd_pingpong", "us", eventfd_pingpong},
		{"kernel_object", "us", kernel_object},
	};

	return print_figures(figures, COUNT(figures), argc, argv);
}
