/* Numbers as people write them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct size_text {
	char text[32];
};

/* "1 byte", "100 bytes", "64 KiB", "1 MiB". Exact: a unit is used only where it divides the size. */
struct size_text size_text(uint64_t bytes);

/* For a "%s" argument; lives until the end of the statement. */
#define SIZE(bytes) (size_text(bytes).text)

/* A stretch of someone else's string. */
struct span {
	const char *start;
	size_t length;
};

/* The first `length` bytes of `text`, without the white space around them. */
struct span span_trimmed(const char *text, size_t length);

/* Whether `text` is `word`, in any case. */
bool span_is(struct span text, const char *word);

/* Reads "12" or "0xc". */
bool parse_count(struct span text, uint64_t *count);

/* Reads "65536", "0x10000", "64K", "64k", "64 KB" or "64KiB". Every unit is a power of 1024. */
bool parse_size(struct span text, uint64_t *bytes);

struct unit {
	const char *name; /* NULL ends a list */
	uint32_t scale;
};

/* Reads "2", "0.5" or ".5" and then one of the units, and gives their product, rounded down. */
bool parse_quantity(struct span text, const struct unit *units, uint64_t *quantity);

/* Reads "on", "yes", "true" or "1", and their opposites. */
bool parse_switch(struct span text, bool *on);

/* toupper() without the locale. */
char ascii_upper(char c);
