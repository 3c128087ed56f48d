/* A sender on the direct link can outrun its receiver as none on a wire could. */
#pragma once

#include "device/agent.h"

/* After VERDICT_RNR: waits a little in case the receiver is only behind. True if it is worth asking again. */
bool await_receiver(struct agent *agent, struct function *function, struct qp_context *peer);
