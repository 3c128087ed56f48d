/* Reads and shows each kind of setting. */
#include "base/setting_types.h"

#include "base/sys.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* The device stores a page size in four bits, counting from 4K. */
enum { MIN_PAGE_SHIFT = 12, MAX_PAGE_SHIFT = 27, MAX_HOPS = 3 };

static bool read_switch(struct span text, void *field)
{
	return parse_switch(text, field);
}

static void show_switch(const void *field, struct setting_text *out)
{
	snprintf(out->text, sizeof(out->text), "%s", *(const bool *)field ? "on" : "off");
}

const struct setting_type setting_switch = {"on or off", read_switch, show_switch};

static bool read_name(struct span text, void *field)
{
	if (!text.length || text.length > FABRIC_NAME_MAX)
		return false;
	for (size_t i = 0; i < text.length; i++)
		if (!strchr("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-", ascii_upper(text.start[i])))
			return false;
	memset(field, 0, FABRIC_NAME_MAX + 1);
	memcpy(field, text.start, text.length);
	return true;
}

static void show_name(const void *field, struct setting_text *out)
{
	snprintf(out->text, sizeof(out->text), "%s", (const char *)field);
}

_Static_assert(FABRIC_NAME_MAX == 48, "the text below gives the limit");
const struct setting_type setting_name = {"1 to 48 letters, digits, '.', '_' or '-'", read_name, show_name};

static uint64_t shifts_between(unsigned int low, unsigned int high)
{
	return (2ULL << high) - (1ULL << low);
}

static bool is_page_mask(uint64_t mask)
{
	return mask && !(mask & ~shifts_between(MIN_PAGE_SHIFT, MAX_PAGE_SHIFT));
}

static bool read_page(struct span text, void *field)
{
	uint64_t bytes;

	if (!parse_size(text, &bytes) || !is_page_mask(bytes) || (bytes & (bytes - 1)))
		return false;
	*(uint8_t *)field = (uint8_t)__builtin_ctzll(bytes);
	return true;
}

static void append_page(struct setting_text *out, const char *separator, unsigned int shift)
{
	size_t used = strlen(out->text);

	snprintf(out->text + used, sizeof(out->text) - used, "%s%u%c", used ? separator : "",
		 1U << (shift % 10), shift < 20 ? 'K' : 'M');
}

static void show_page(const void *field, struct setting_text *out)
{
	append_page(out, "", *(const uint8_t *)field);
}

const struct setting_type setting_page = {"a power of two from 4K to 128M", read_page, show_page};

/* One item of a list: "64K", "4K-2M", or a whole mask such as "0x11000". Returns 0 for anything else. */
static uint64_t read_page_range(struct span item)
{
	const char *end = item.start + item.length;
	const char *dash = memchr(item.start, '-', item.length);
	uint64_t mask;
	uint8_t low, high;

	if (dash) {
		bool valid = read_page(span_trimmed(item.start, dash - item.start), &low) &&
			     read_page(span_trimmed(dash + 1, end - dash - 1), &high) && low <= high;

		return valid ? shifts_between(low, high) : 0;
	}
	if (read_page(item, &low))
		return 1ULL << low;
	if (parse_count(item, &mask) && is_page_mask(mask) && ascii_upper(item.start[1]) == 'X')
		return mask;
	return 0;
}

static bool read_page_mask(struct span text, void *field)
{
	const char *end = text.start + text.length;
	uint64_t mask = 0;

	for (const char *item = text.start;;) {
		const char *comma = memchr(item, ',', end - item);
		uint64_t sizes = read_page_range(span_trimmed(item, (comma ? comma : end) - item));

		if (!sizes)
			return false;
		mask |= sizes;
		if (!comma)
			break;
		item = comma + 1;
	}
	*(uint64_t *)field = mask;
	return true;
}

static void show_page_mask(const void *field, struct setting_text *out)
{
	for (uint64_t mask = *(const uint64_t *)field; mask;) {
		unsigned int low = __builtin_ctzll(mask);
		unsigned int high = low + __builtin_ctzll(~(mask >> low)) - 1;

		append_page(out, ",", low);
		if (high > low)
			append_page(out, "-", high);
		mask &= ~shifts_between(low, high);
	}
}

const struct setting_type setting_page_mask = {"powers of two from 4K to 128M, as in 4K,64K,1M-16M",
					       read_page_mask, show_page_mask};

static bool read_hops(struct span text, void *field)
{
	uint64_t hops;

	if (!parse_count(text, &hops) || hops > MAX_HOPS)
		return false;
	*(uint8_t *)field = (uint8_t)hops;
	return true;
}

static void show_hops(const void *field, struct setting_text *out)
{
	snprintf(out->text, sizeof(out->text), "%u", *(const uint8_t *)field);
}

const struct setting_type setting_hops = {"0 to 3", read_hops, show_hops};

static bool read_region_hops(struct span text, void *field)
{
	uint8_t hops;

	if (!read_hops(text, &hops))
		return false;
	memset(field, hops, QP_REGIONS);
	return true;
}

static void show_region_hops(const void *field, struct setting_text *out)
{
	const uint8_t *hops = field;

	if (hops[QP_REGION_SQ] == hops[QP_REGION_SGE] && hops[QP_REGION_SQ] == hops[QP_REGION_RQ])
		show_hops(field, out);
	else
		snprintf(out->text, sizeof(out->text), "-");
}

const struct setting_type setting_region_hops = {"0 to 3", read_region_hops, show_region_hops};

static bool read_optional(struct span text, char *field, size_t field_bytes)
{
	if (!text.length || text.length >= field_bytes)
		return false;
	memset(field, 0, field_bytes);
	if (!span_is(text, "none"))
		memcpy(field, text.start, text.length);
	return true;
}

static void show_optional(const void *field, struct setting_text *out)
{
	show_name(*(const char *)field ? field : "none", out);
}

static bool read_interface(struct span text, void *field)
{
	return read_optional(text, field, IF_NAMESIZE);
}

const struct setting_type setting_interface = {"a name that `ip link` lists, or none", read_interface,
					       show_optional};

static bool read_file(struct span text, void *field)
{
	return read_optional(text, field, FILE_NAME_MAX + 1);
}

_Static_assert(FILE_NAME_MAX == 1000, "the text below gives the limit");
const struct setting_type setting_file = {"a path of up to 1000 bytes, or none", read_file, show_optional};

static bool read_chance(struct span text, void *field)
{
	static const struct unit units[] = {{"", CERTAINTY}, {"%", CERTAINTY / 100}, {0}};
	uint64_t chance;

	if (!parse_quantity(text, units, &chance) || chance > CERTAINTY)
		return false;
	*(uint32_t *)field = (uint32_t)chance;
	return true;
}

/* `scale` is a power of ten. */
static void show_decimal(uint64_t value, uint64_t scale, const char *unit, struct setting_text *out)
{
	char fraction[24];
	int length = snprintf(fraction, sizeof(fraction), "%" PRIu64, scale + value % scale);

	fraction[0] = '.';
	while (length && strchr(".0", fraction[length - 1]))
		length--;
	snprintf(out->text, sizeof(out->text), "%" PRIu64 "%.*s%s", value / scale, length, fraction, unit);
}

static void show_chance(const void *field, struct setting_text *out)
{
	show_decimal(*(const uint32_t *)field, CERTAINTY / 100, "%", out);
}

const struct setting_type setting_chance = {"0% to 100%, or 0 to 1", read_chance, show_chance};

static bool read_delay(struct span text, void *field)
{
	static const struct unit units[] = {{"ns", 1},         {"us", NS_PER_US}, {"µs", NS_PER_US},
					    {"ms", NS_PER_MS}, {"s", NS_PER_S},   {0}};
	uint64_t ns = 0;

	if (!span_is(text, "0") && (!parse_quantity(text, units, &ns) || ns > UINT64_C(10) * NS_PER_S))
		return false;
	*(uint64_t *)field = ns;
	return true;
}

static void show_delay(const void *field, struct setting_text *out)
{
	uint64_t ns = *(const uint64_t *)field;

	show_decimal(ns, NS_PER_MS, ns ? "ms" : "", out);
}

const struct setting_type setting_delay = {"0 to 10s, with a unit, as in 200us or 1.5ms", read_delay,
					   show_delay};

static bool read_seed(struct span text, void *field)
{
	return parse_count(text, field);
}

static void show_seed(const void *field, struct setting_text *out)
{
	snprintf(out->text, sizeof(out->text), "%" PRIu64, *(const uint64_t *)field);
}

const struct setting_type setting_seed = {"a whole number", read_seed, show_seed};
