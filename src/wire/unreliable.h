/* Sending for UC and UD QPs, whose WQEs are done once their packets are out. */
#pragma once

#include "device/requester.h"

enum step unreliable_attempt(struct agent *agent, struct function *function, struct qp_context *qp);
