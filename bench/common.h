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

/* Opens the first device. */
struct ibv_pd *open_pd(void);

/* Takes an RC QP to RTS, towards a QP of the same host. */
void connect_qp(struct ibv_qp *qp, uint32_t peer_qpn);
