/* What a thread does when its poll comes back empty. */
#pragma once

#include "device/agent.h"
#include "device/handover.h"
#include "wire/wire.h"

struct idleness {
	uint32_t empty_polls;
	uint32_t patience_ns;
	uint64_t since_ns;
	uint32_t bursts; /* of packets that it has taken in */
};

extern _Thread_local struct idleness idleness;

enum { POLLS_PER_CLOCK = 64 };

bool idle_yield_if_due(void);

static inline void idle_end(void)
{
	idleness.empty_polls = 0;
}

/* With no lock held. True if the thread has been away, and must look again: a program that is told "empty"
 * and then sees its peer disconnect may conclude that nothing came. */
static inline bool idle_poll(struct function *function)
{
	enum { POLLS_PER_HELP = 32, BURSTS_PER_POLL = 8 };
	uint32_t polls = idleness.empty_polls++;

	if (this_agent)
		this_agent->streak = 0;
	if (unlikely(wire_is_used_by(control_of(function))) && wire_poll(function)) {
		idle_end();
		return ++idleness.bursts % BURSTS_PER_POLL;
	}
	if (unlikely(handover_pending(control_of(function))) && polls % POLLS_PER_HELP == 0)
		handover_help(function);
	return unlikely((polls + 1) % POLLS_PER_CLOCK == 0) && idle_yield_if_due();
}
