/* What the benchmark programs share. Each prints "name value unit" lines, and exits on any failure. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <sys/types.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* The pointer that `call` returns, which must not be NULL. */
#define must(call) ((typeof(call))non_null(call, #call))
/* For a call that returns 0, an errno value, or -1 with errno set. */
#define must_succeed(call) \
	do { \
		int result_ = (call); \
		if (result_) \
			fail(result_, #call); \
	} while (0)

void *non_null(void *pointer, const char *call) __attribute__((returns_nonnull));
_Noreturn void fail(int result, const char *call);

struct figure {
	const char *name;
	const char *unit;
	double (*measure)(void);
};

/* A program's main(): measures the figures that the arguments name, or all, each in a process of its own. */
int print_figures(const struct figure *figures, size_t count, int argc, char **argv);

/* Seconds. */
double now(void);

/* fork(), with parent and child pinned to a core each. The child dies with its parent. */
pid_t split(void);

/* split(), with a socket between the two for exchange(). Returns true in the parent. */
bool split_connected(void);

/* Swaps a value with the other process, so it is a barrier too. */
uint64_t exchange(uint64_t ours);

/* Pins this thread. `rank` counts among the CPUs that the program was given. */
void pin_to(int rank);

/* Opens the first device. */
struct ibv_pd *open_pd(void);

/* The path to this host's first IPv4 address. */
struct ibv_ah_attr local_path(struct ibv_context *context);

/* An RC QP with both queues `depth` deep, and four SGEs to a send. */
struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq, uint32_t depth);

/* Returns how many of at most `capacity` completions there are. All must be successes. */
int poll_successes(struct ibv_cq *cq, int capacity, struct ibv_wc *wc);

/* Takes an RC QP to RTS, towards a QP of the same host. */
void connect_qp(struct ibv_qp *qp, uint32_t peer_qpn);
