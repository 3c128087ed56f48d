/* Making and unmaking event queues. These calls take the driver lock themselves, and explain. */
#pragma once

#include "fabric/view.h"

/* `signal` is the daemon's handle for the descriptor that gets the tokens. */
int eq_create(struct function *function, uint64_t signal, bool asynchronous, uint32_t *index);
void eq_destroy(struct function *function, uint32_t index);
