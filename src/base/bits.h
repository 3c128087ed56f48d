/* Arithmetic on sizes and powers of two, and the compiler's hints. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((noinline))
#define HOT_INLINE inline __attribute__((always_inline))

/* Unlike libc's, these evaluate each argument once: it may be a call, or a word that a peer is changing. */
#undef MIN
#undef MAX
#define MIN(a, b) PICK(a, <, b, __COUNTER__)
#define MAX(a, b) PICK(a, >, b, __COUNTER__)
#define PICK(a, wins, b, n) PICK_NUMBERED(a, wins, b, n)
#define PICK_NUMBERED(a, wins, b, n) \
	({ \
		__typeof__((a) + (b)) first##n = (a), second##n = (b); \
		first##n wins second##n ? first##n : second##n; \
	})

enum { CACHE_LINE = 64 };
#define OWN_LINE _Alignas(CACHE_LINE)

/* Any shift is safe: many come from memory that other processes can write. */
static inline uint64_t bit(unsigned shift)
{
	return (uint64_t)1 << (shift & 63);
}

static inline uint64_t low_bits(uint64_t value, unsigned count)
{
	return value & (bit(count) - 1);
}

static inline uint64_t shift_down(uint64_t value, unsigned shift)
{
	return value >> (shift & 63);
}

static inline uint64_t shift_up(uint64_t value, unsigned shift)
{
	return value << (shift & 63);
}

static inline uint64_t align_down(uint64_t value, uint64_t power_of_two)
{
	return value & ~(power_of_two - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t power_of_two)
{
	return align_down(value + power_of_two - 1, power_of_two);
}

/* The shift of the smallest power of two that is at least `value`. */
static inline unsigned log2_up(uint64_t value)
{
	return value <= 1 ? 0 : 64 - (unsigned)__builtin_clzll(value - 1);
}

/* Whether [start, start + length) lies in [base, base + size), without overflow. */
static inline bool range_within(uint64_t start, uint64_t length, uint64_t base, uint64_t size)
{
	return start >= base && length <= size && start - base <= size - length;
}

/* A one-to-one scramble, as in SplitMix64. */
static inline uint64_t mix_bits(uint64_t value)
{
	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

/* Verbs carries addresses as integers. */
static inline void *as_pointer(uint64_t address)
{
	return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}
