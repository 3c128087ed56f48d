/* Sending for RC and XRC QPs. Many WQEs are in flight at once; after a loss, sending goes back to the oldest
 * packet that has not been acknowledged. */
#pragma once

#include "device/requester.h"

/* Ends the oldest WQE if its answer has come, and otherwise sends what the window allows. */
enum step reliable_attempt(struct agent *agent, struct function *function, struct qp_context *qp);

/* A long read is asked for in parts, so that the window governs its responses too. In packets. */
static inline uint32_t read_part(const struct qp_context *qp)
{
	enum { READ_PART_BYTES = 1 << 16 };

	return MAX((uint32_t)shift_down(READ_PART_BYTES, qp->mtu_shift), 1U);
}
