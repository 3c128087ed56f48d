#include "daemon/lifetime.h"

#include "base/sys.h"
#include "daemon/loop.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>

enum { LINGER_SECONDS = 3 };

static unsigned holds;
static bool over;

static void lingered(struct timer *timer)
{
	(void)timer;
	over = true;
}

static struct timer linger = {.expired = lingered};

static void signalled(struct watch *watch, uint32_t events)
{
	(void)watch;
	(void)events;
	over = true;
}

int lifetime_end_on_signals(void)
{
	static struct watch endings = {.ready = signalled};
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	endings.fd = signalfd(-1, &signals, SFD_CLOEXEC);
	return endings.fd < 0 ? errno : loop_watch(&endings, EPOLLIN);
}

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
