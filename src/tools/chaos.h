/* --chaos. Each request's fate depends only on the seed, on how many QPs the process made before its own,
 * and on how many requests that one had before. The program's polls are the clock that ends the holds. */
#pragma once

#include "tools/watched.h"

void chaos_adopt(struct qp *qp);

/* The marks for a QP's next request: see device/marks.h. Needs the SQ's lock. */
uint32_t chaos_decide(struct watched_qp *watched, unsigned opcode);

/* Before each poll: may let one of the held QPs go on. */
void chaos_tick(void);

/* Ends every hold: of one QP; of a context's QPs; or, with NULL, of all. */
void chaos_drain(struct watched_qp *watched);
void chaos_drain_all(const struct ibv_context *context);

/* In a forked child, which leaves its parent's holds to the parent. */
void chaos_forget(void);
