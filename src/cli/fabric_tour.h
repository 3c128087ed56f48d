/* For the commands that look at a running fabric, and start none. */
#pragma once

#include "fabric/view.h"

/* 0; or ENOENT, silently, if no daemon runs; or another error, with a complaint. */
int tour_join(void);

/* The next function from `*slot` on, which starts at 0; NULL after the last. */
struct function *tour_next_function(uint32_t *slot);

/* The space that opened it, which may have gone. */
uint32_t tour_creator(const struct function *function);

/* The function's next QP from `*index` on, likewise. */
struct qp_context *tour_next_qp(const struct function *function, uint32_t *index);
