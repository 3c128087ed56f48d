/* Taking memory back from the agents that may be using it.
 *
 * An agent publishes what it claims, fences, and checks that the function's epoch is the one under which
 * it validated. A revoker makes the change, advances the epoch, and then looks at the claims: so either
 * the agent sees the new epoch or the revoker sees the claim. */
#pragma once

#include "fabric/view.h"

/* Makes every agent check this function's keys and QPs again. A full fence. */
static inline void function_changed(struct function *function)
{
	atomic_fetch_add(&control_of(function)->epoch, 1);
	fence_publish_after_lock();
}

static inline uint64_t key_claim_bit(uint32_t index)
{
	return bit(index % 64);
}

/* Invalidates an MR or MW. On return nothing touches memory through it, and the messages that were waiting
 * to be scattered into it are in place. Waits for a stopped agent only if that is inside a memcpy. */
void revoke_key(struct function *function, uint32_t index);

/* For the engine, which never waits long: whether the users of a key that it invalidated have left. */
bool revoke_key_try(struct function *function, uint32_t index);

enum { ANY_QP = 0 };

/* After a QP's state has changed: on return no MR is touched on its behalf. False if an agent is stopped
 * where it may yet write to the QP's queues, whose memory must then never be reused. */
bool revoke_qp(struct function *function, uint32_t qpn);

/* The same for a CQ, SRQ or EQ that no QP uses any longer. */
bool revoke_queues(struct function *function);

/* After a function has gone: on return none of its MRs is touched. */
void revoke_function(uint32_t id);

/* After a space has gone: stops the system calls that are about to be made on it. Does not wait. */
void revoke_pending_syscalls(uint32_t function_id);

/* Makes sure that an agent moves no more bytes in its present turn. Fails unless it is stopped or dead. */
bool revoke_stopped_agent(uint32_t agent_id);
