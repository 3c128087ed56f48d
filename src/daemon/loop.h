/* The daemon's one thread waits here, for descriptors and timers. Both are embedded in their owners, which
 * callbacks find with container_of(). A callback may add or remove any watch or timer. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/queue.h>

struct watch {
	int fd;
	void (*ready)(struct watch *watch, uint32_t events);
};

/* Starts watching for these epoll events, or changes them. Level-triggered; a hang-up always counts. */
int loop_watch(struct watch *watch, uint32_t events);

void loop_unwatch(struct watch *watch);

/* Stops watching, and closes the descriptor. */
void loop_close(struct watch *watch);

/* Whether the other end has closed, although the loop may not have said so yet. */
bool watch_hung_up(const struct watch *watch);

/* Needs only `expired` set, and the rest zero. */
struct timer {
	void (*expired)(struct timer *timer);
	uint64_t at_ns;
	bool running;
	TAILQ_ENTRY(timer) link;
};

/* Runs the timer once, at a time on now_ns()'s clock. Moves it if it is running. */
void timer_start(struct timer *timer, uint64_t at_ns);
void timer_stop(struct timer *timer);

int loop_init(void);

/* Waits until something is ready, or until `deadline_ns` at the latest, and runs the callbacks. */
void loop_turn(uint64_t deadline_ns);
