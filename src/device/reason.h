/* Reasons travel from the agent that sees a failure to the program that is told of it: a CQE or an event
 * carries the id of a text in its function. */
#pragma once

#include "device/agent.h"

/* Stores agent->cause, and gives its id. */
uint32_t reason_store(struct function *function, const struct agent *agent);

/* Prints the reason, followed by what it led to, unless newer ones have pushed it out. */
void reason_explain(struct function *function, uint32_t id, const char *consequence);

/* Makes the reason agent->cause again, unless it has been pushed out. */
bool reason_recall(struct function *function, uint32_t id, struct agent *agent);
