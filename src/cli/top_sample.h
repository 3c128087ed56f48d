/* What `verbena top` measures. It reads the counts that the queues keep anyway, with no lock, so the
 * programs that it watches do nothing for it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum figure { SENDS, SENT_BYTES, RECEIVES, SQ_DEPTH, RQ_DEPTH, RETRIES, ERRORS, FIGURES };

/* The figures before SQ_DEPTH are rates, each second. */
struct qp_sample {
	uint32_t qpn;
	uint32_t function;
	uint32_t srq;   /* 1 + its index */
	uint32_t space; /* 0 if its process has exited */
	int32_t pid;
	char name[17];
	uint8_t type, state, stall;
	uint32_t dest_qpn;
	uint32_t sends_done, receives_done; /* free-running */
	double figures[FIGURES];
	double process_figures[FIGURES]; /* the sums over its process's QPs */
};

struct sample {
	uint64_t at_ns;
	bool port_down;
	struct qp_sample *qps; /* by process, and the busiest first */
	size_t count;
};

/* Replaces the sample, which starts as zeros, by the next one. False if memory is short. */
bool sample_advance(struct sample *sample);
