#include "base/lock.h"

#include "base/sys.h"

#include <errno.h>
#include <sched.h>

void backoff(unsigned *rounds)
{
	unsigned round = (*rounds)++;

	if (round < BACKOFF_YIELDS_FROM) {
		cpu_relax();
	} else if (round < BACKOFF_SLEEPS_FROM) {
		sched_yield();
	} else {
		struct timespec pause = {.tv_nsec = (long)MIN(round - BACKOFF_SLEEPS_FROM + 1, 100) * 20 *
						    NS_PER_US};
		int saved = errno;

		syscall(SYS_nanosleep, &pause, NULL);
		errno = saved;
	}
}

void thread_lock_wait(struct thread_lock *lock)
{
	unsigned rounds = 0;

	while (load_relaxed(&lock->held) || atomic_exchange_explicit(&lock->held, true, memory_order_acquire))
		backoff(&rounds);
}
