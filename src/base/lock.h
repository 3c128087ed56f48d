/* Waiting, and the lock between the threads of one process. */
#pragma once

#include "base/bits.h"
#include "base/order.h"

#include <sys/single_threaded.h>

/* Waits a little, and longer as `*rounds` grows: spins, then yields, then sleeps. No cancellation point. */
void backoff(unsigned *rounds);

/* From this many rounds on, backoff() sleeps. */
enum { BACKOFF_YIELDS_FROM = 128, BACKOFF_SLEEPS_FROM = 192 };

/* Zero is unlocked. Costs no atomic operation in a program with one thread, or where `needless` is set. */
struct thread_lock {
	atomic_bool held;
	bool needless;
};

void thread_lock_wait(struct thread_lock *lock);

static inline void thread_lock(struct thread_lock *lock)
{
	if (__libc_single_threaded || lock->needless)
		store_relaxed(&lock->held, true);
	else if (unlikely(atomic_exchange_explicit(&lock->held, true, memory_order_acquire)))
		thread_lock_wait(lock);
}

static inline void thread_unlock(struct thread_lock *lock)
{
	store_release(&lock->held, false);
}
