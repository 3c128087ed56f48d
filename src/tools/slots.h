/* The control verbs that programs reach through the slots of a context. */
#pragma once

#include <infiniband/verbs.h>

void slots_wrap(struct verbs_context *slots);
