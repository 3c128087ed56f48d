/* Seeded numbers, and data whose every byte tells where it came from. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * A pattern is a position in one endless stream of bytes, none of which is zero. PATTERN(n) + k
 * continues PATTERN(n) after k bytes. ZEROS stands for untouched memory.
 */
#define PATTERN(n) (((uint64_t)(n) + 1) << 36)
#define ZEROS ((uint64_t)0)

void pattern_fill(void *memory, size_t length, uint64_t pattern);
/* Fails the test at the first byte that differs. */
void pattern_check(const void *memory, size_t length, uint64_t pattern);

/* The state is the seed. */
uint64_t random_next(uint64_t *state);
uint32_t random_below(uint64_t *state, uint32_t bound);
