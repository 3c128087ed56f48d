/* The pattern stream, made a word at a time so that gigabytes stay quick. */
#include "pattern.h"

#include <endian.h>
#include <string.h>

#include "runner.h"

enum { WORD = sizeof(uint64_t), BLOCK = 4096 };

static uint64_t scramble(uint64_t value)
{
	value *= 0x9e3779b97f4a7c15;
	value ^= value >> 32;
	value *= 0xd6e8feb86659fd93;
	return value ^ value >> 32;
}

static uint64_t word_at(uint64_t position)
{
	return scramble(position / WORD) | 0x0101010101010101;
}

void pattern_fill(void *memory, size_t length, uint64_t pattern)
{
	uint8_t *bytes = memory;

	if (pattern == ZEROS) {
		memset(memory, 0, length);
		return;
	}
	for (size_t i = 0; i < length;) {
		uint64_t word = word_at(pattern + i);
		size_t skip = (pattern + i) % WORD;

		if (skip || length - i < WORD) {
			bytes[i++] = (uint8_t)(word >> 8 * skip);
			continue;
		}
		word = htole64(word);
		memcpy(bytes + i, &word, WORD);
		i += WORD;
	}
}

void pattern_check(const void *memory, size_t length, uint64_t pattern)
{
	uint8_t expected[BLOCK];

	for (size_t done = 0; done < length; done += BLOCK) {
		const uint8_t *actual = (const uint8_t *)memory + done;
		size_t count = length - done < BLOCK ? length - done : BLOCK;

		pattern_fill(expected, count, pattern == ZEROS ? ZEROS : pattern + done);
		if (memcmp(actual, expected, count) == 0)
			continue;
		for (size_t i = 0; i < count; i++)
			if (actual[i] != expected[i])
				test_fail("byte %zu of %zu is %#x, not %#x", done + i, length, actual[i],
					  expected[i]);
		test_fail("the bytes from %zu on changed while they were checked", done);
	}
}

uint64_t random_next(uint64_t *state)
{
	*state += 0x2545f4914f6cdd1d;
	return scramble(*state);
}

uint32_t random_below(uint64_t *state, uint32_t bound)
{
	return (uint32_t)(random_next(state) % bound);
}
