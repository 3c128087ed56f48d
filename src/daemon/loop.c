#include "daemon/loop.h"

#include "base/sys.h"

#include <errno.h>
#include <poll.h>
#include <sys/timerfd.h>

enum { BATCH = 64 };

static int epoll_fd;
static struct epoll_event batch[BATCH];
static int batch_length;

static TAILQ_HEAD(timer_list, timer) timers = TAILQ_HEAD_INITIALIZER(timers); /* earliest first */

/* A timerfd counts nanoseconds and has no slack; epoll's own time-out does neither. */
static struct watch alarm_clock;
static uint64_t alarm_at_ns = UINT64_MAX;

int loop_watch(struct watch *watch, uint32_t events)
{
	struct epoll_event event = {.events = events, .data.ptr = watch};

	if (!epoll_ctl(epoll_fd, EPOLL_CTL_ADD, watch->fd, &event) ||
	    (errno == EEXIST && !epoll_ctl(epoll_fd, EPOLL_CTL_MOD, watch->fd, &event)))
		return 0;
	return errno;
}

void loop_unwatch(struct watch *watch)
{
	for (int i = 0; i < batch_length; i++)
		if (batch[i].data.ptr == watch)
			batch[i].data.ptr = NULL;
	epoll_ctl(epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
}

void loop_close(struct watch *watch)
{
	loop_unwatch(watch);
	close(watch->fd);
	watch->fd = -1;
}

bool watch_hung_up(const struct watch *watch)
{
	return poll(&(struct pollfd){.fd = watch->fd}, 1, 0) > 0;
}

void timer_stop(struct timer *timer)
{
	if (timer->running)
		TAILQ_REMOVE(&timers, timer, link);
	timer->running = false;
}

void timer_start(struct timer *timer, uint64_t at_ns)
{
	timer_stop(timer);
	timer->at_ns = at_ns;
	timer->running = true;

	struct timer *earlier = TAILQ_LAST(&timers, timer_list);

	while (earlier && earlier->at_ns > at_ns)
		earlier = TAILQ_PREV(earlier, timer_list, link);
	if (earlier)
		TAILQ_INSERT_AFTER(&timers, earlier, timer, link);
	else
		TAILQ_INSERT_HEAD(&timers, timer, link);
}

static void run_timers(void)
{
	uint64_t now = now_ns();
	struct timer *timer;

	while ((timer = TAILQ_FIRST(&timers)) && timer->at_ns <= now) {
		timer_stop(timer);
		timer->expired(timer);
	}
}

static void set_alarm(uint64_t at_ns)
{
	struct itimerspec setting = {0};

	if (at_ns == alarm_at_ns)
		return;
	if (at_ns != UINT64_MAX)
		setting.it_value = (struct timespec){(time_t)(at_ns / NS_PER_S), (long)(at_ns % NS_PER_S)};
	timerfd_settime(alarm_clock.fd, TFD_TIMER_ABSTIME, &setting, NULL);
	alarm_at_ns = at_ns;
}

static void alarm_rang(struct watch *watch, uint32_t events)
{
	(void)watch;
	(void)events;
	set_alarm(UINT64_MAX);
}

int loop_init(void)
{
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	alarm_clock = (struct watch){timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), alarm_rang};
	return epoll_fd < 0 || alarm_clock.fd < 0 ? errno : loop_watch(&alarm_clock, EPOLLIN);
}

void loop_turn(uint64_t deadline_ns)
{
	if (!TAILQ_EMPTY(&timers))
		deadline_ns = MIN(deadline_ns, TAILQ_FIRST(&timers)->at_ns);

	bool sleeps = deadline_ns > now_ns();

	if (sleeps)
		set_alarm(deadline_ns);
	batch_length = epoll_wait(epoll_fd, batch, BATCH, sleeps ? -1 : 0);
	for (int i = 0; i < batch_length; i++) {
		struct watch *watch = batch[i].data.ptr;

		if (watch)
			watch->ready(watch, batch[i].events);
	}
	batch_length = 0;
	run_timers();
}
