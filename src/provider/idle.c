/* Two spinners on one core would each wait a time slice for the other, so a poller yields. How long that
 * takes tells who else is on the core: no one, other pollers, or someone who keeps it. Patience is measured
 * in time, since one poll can take a program anything from nanoseconds up. */
#include "provider/idle.h"

#include "base/sys.h"

#include <sched.h>

enum {
	PATIENCE_ALONE_NS = 10 * NS_PER_US,
	PATIENCE_BESIDE_HOG_NS =
		50 * NS_PER_US, /* short enough that a crowd of pollers is not taken for one */
	AWAY_ALONE_NS = 1500,
	AWAY_FOR_POLLERS_NS = NS_PER_MS,
};

_Thread_local struct idleness idleness = {.patience_ns = PATIENCE_ALONE_NS};

COLD bool idle_yield_if_due(void)
{
	uint64_t now = now_ns();

	if (idleness.empty_polls <= POLLS_PER_CLOCK)
		idleness.since_ns = now;
	if (now - idleness.since_ns < idleness.patience_ns)
		return false;
	sched_yield();

	uint64_t away_ns = now_ns() - now;

	if (away_ns > AWAY_FOR_POLLERS_NS)
		idleness.patience_ns = PATIENCE_BESIDE_HOG_NS;
	else
		idleness.patience_ns = away_ns > AWAY_ALONE_NS ? idleness.patience_ns / 4 : PATIENCE_ALONE_NS;
	idle_end();
	return true;
}
