/* Numbers as people write them. Parsing ignores the locale, which belongs to the host program. */
#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum { UNIT_SHIFT = 10, MAX_DIGITS = 24 };

static const char unit_letters[] = "KMGTPE";

struct size_text size_text(uint64_t bytes)
{
	struct size_text out;
	int unit = bytes ? __builtin_ctzll(bytes) / UNIT_SHIFT : 0;

	if (unit)
		snprintf(out.text, sizeof(out.text), "%" PRIu64 " %ciB", bytes >> (unit * UNIT_SHIFT),
			 unit_letters[unit - 1]);
	else
		snprintf(out.text, sizeof(out.text), "%" PRIu64 " byte%s", bytes, bytes == 1 ? "" : "s");
	return out;
}

static bool is_blank(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

char ascii_upper(char c)
{
	return (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
}

struct span span_trimmed(const char *text, size_t length)
{
	for (; length && is_blank(*text); length--)
		text++;
	while (length && is_blank(text[length - 1]))
		length--;
	return (struct span){text, length};
}

bool span_is(struct span text, const char *word)
{
	if (text.length != strlen(word))
		return false;
	for (size_t i = 0; i < text.length; i++)
		if (ascii_upper(text.start[i]) != ascii_upper(word[i]))
			return false;
	return true;
}

/* Reads the number at the start of `text`, and leaves there what follows it. */
static bool take_number(struct span *text, uint64_t *number)
{
	static const char digits[] = "0123456789ABCDEF";
	bool hex = text->length > 2 && span_is((struct span){text->start, 2}, "0x");
	size_t base = hex ? 16 : 10;
	size_t first = hex ? 2 : 0;
	size_t at = first;

	for (*number = 0; at < text->length; at++) {
		const char *digit = memchr(digits, ascii_upper(text->start[at]), base);

		if (!digit)
			break;
		if (__builtin_mul_overflow(*number, base, number) ||
		    __builtin_add_overflow(*number, digit - digits, number))
			return false;
	}
	*text = span_trimmed(text->start + at, text->length - at);
	return at > first;
}

bool parse_count(struct span text, uint64_t *count)
{
	return take_number(&text, count) && !text.length;
}

bool parse_size(struct span text, uint64_t *bytes)
{
	if (!take_number(&text, bytes))
		return false;
	if (!text.length || span_is(text, "b") || span_is(text, "byte") || span_is(text, "bytes"))
		return true;

	const char *letter = memchr(unit_letters, ascii_upper(*text.start), sizeof(unit_letters) - 1);
	struct span rest = {text.start + 1, text.length - 1};

	if (!letter || (rest.length && !span_is(rest, "b") && !span_is(rest, "ib")))
		return false;
	return !__builtin_mul_overflow(*bytes, 1ULL << ((letter - unit_letters + 1) * UNIT_SHIFT), bytes);
}

bool parse_quantity(struct span text, const struct unit *units, uint64_t *quantity)
{
	unsigned __int128 digits = 0, divisor = 1;
	bool after_point = false;
	size_t at = 0;

	for (; at < MIN(text.length, (size_t)MAX_DIGITS); at++) {
		if (text.start[at] >= '0' && text.start[at] <= '9') {
			digits = digits * 10 + (unsigned)(text.start[at] - '0');
			divisor *= after_point ? 10 : 1;
		} else if (text.start[at] == '.' && !after_point) {
			after_point = true;
		} else {
			break;
		}
	}
	while (units->name && !span_is(span_trimmed(text.start + at, text.length - at), units->name))
		units++;
	if (at == after_point || !units->name || digits * units->scale / divisor > UINT64_MAX)
		return false;
	*quantity = (uint64_t)(digits * units->scale / divisor);
	return true;
}

bool parse_switch(struct span text, bool *on)
{
	static const char *const words[] = {"off", "on", "no", "yes", "false", "true", "0", "1"};

	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++) {
		if (span_is(text, words[i])) {
			*on = i % 2;
			return true;
		}
	}
	return false;
}
