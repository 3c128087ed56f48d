/* Two spinners on one core would each wait a time slice for the other, so a poller yields. How long that
 * takes tells who else is on the core: no one, another poller, or someone who keeps it. */
#include "provider/idle.h"

#include "base/sys.h"

#include <sched.h>

enum {
	POLLS_BESIDE_POLLER = 64,
	POLLS_ALONE = 2048,
	POLLS_BESIDE_HOG = 1 << 16,
	ALONE_MAX_NS = 1500,
	POLLER_MAX_NS = 500 * NS_PER_US,
};

_Thread_local struct idleness idleness = {.yield_after = POLLS_ALONE};

COLD void idle_yield(void)
{
	uint64_t before = now_ns();

	sched_yield();

	uint64_t away_ns = now_ns() - before;
	uint32_t polls = idleness.yield_after;

	if (away_ns > POLLER_MAX_NS)
		polls = MIN(2 * polls, POLLS_BESIDE_HOG);
	else if (away_ns > ALONE_MAX_NS)
		polls = MAX(polls / 4, POLLS_BESIDE_POLLER);
	else
		polls = MIN(2 * polls, POLLS_ALONE);
	idleness = (struct idleness){.yield_after = polls};
}
