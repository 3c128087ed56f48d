/* Memory ordering, named for its purpose. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define load_relaxed(pointer) atomic_load_explicit(pointer, memory_order_relaxed)
#define load_acquire(pointer) atomic_load_explicit(pointer, memory_order_acquire)
#define store_relaxed(pointer, value) atomic_store_explicit(pointer, value, memory_order_relaxed)
#define store_release(pointer, value) atomic_store_explicit(pointer, value, memory_order_release)

/* The middle of "publish, fence, read the other side's flag". */
static inline void fence_publish(void)
{
	atomic_thread_fence(memory_order_seq_cst);
}

/* fence_publish() for a caller that has just made an atomic read-modify-write, which on x86 is one. */
static inline void fence_publish_after_lock(void)
{
#ifdef __x86_64__
	atomic_signal_fence(memory_order_seq_cst);
#else
	fence_publish();
#endif
}

/* Keeps earlier stores ahead of later ones, for readers and for whoever cleans up after a kill. */
static inline void fence_stores(void)
{
	atomic_thread_fence(memory_order_release);
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

/* Starts fetching a line that this thread is about to write. */
static inline void prefetch_for_write(const void *address)
{
#ifdef __x86_64__
	__asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
	__builtin_prefetch(address, 1);
#endif
}

/* Raises a high-water mark that several processes keep. */
static inline void raise_limit(_Atomic uint32_t *limit, uint32_t value)
{
	for (uint32_t old = load_relaxed(limit);
	     old < value && !atomic_compare_exchange_weak(limit, &old, value);)
		continue;
}
