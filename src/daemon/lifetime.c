#include "daemon/lifetime.h"

#include "base/sys.h"
#include "daemon/loop.h"

enum { LINGER_SECONDS = 3 };

static unsigned holds;
static bool over;

static void lingered(struct timer *timer)
{
	(void)timer;
	over = true;
}

static struct timer linger = {.expired = lingered};

void lifetime_hold(void)
{
	holds++;
	timer_stop(&linger);
}

void lifetime_release(void)
{
	if (!--holds)
		timer_start(&linger, now_ns() + (uint64_t)LINGER_SECONDS * NS_PER_S);
}

bool lifetime_over(void)
{
	return over;
}
