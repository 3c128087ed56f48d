#include "cli/outline.h"

#include "base/bits.h"
#include "base/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Jansson's integers are signed, and an MR can be as long as the address space. */
static json_int_t clamped(uint64_t value)
{
	return (json_int_t)MIN(value, (uint64_t)INT64_MAX);
}

static void print_json(json_t *fields, const struct layout *layout)
{
	if (layout)
		json_object_update_new(fields,
				       json_pack("{sI sI sI sI sI sI}", "length", clamped(layout->length),
						 "page_size", clamped(layout->page_size), "entries",
						 clamped(layout->entries), "ba_page_size",
						 clamped(layout->ba_page_size), "hops", clamped(layout->hops),
						 "table_bytes", clamped(layout->table_bytes)));
	putchar('{');
	json_dumpf(fields, stdout, JSON_EMBED);
}

static bool is_plain(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

/* Other people's text is quoted and escaped unless a terminal would only show it. */
static void print_fields(json_t *fields, const char *separator)
{
	const char *key;
	json_t *value;

	json_object_foreach(fields, key, value)
	{
		if (json_is_object(value)) {
			print_fields(value, separator);
			continue;
		}
		printf("%s%s ", separator, key);
		if (json_is_string(value) && is_plain(json_string_value(value)))
			fputs(json_string_value(value), stdout);
		else if (strstr(key, "qpn")) /* as the "verbena:" lines have it */
			printf("0x%llx", json_integer_value(value));
		else
			json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
		separator = ", ";
	}
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static void print_layout(const struct layout *layout)
{
	if (layout->length == SIZE_MAX) {
		fputs("every address", stdout);
		return;
	}
	printf("%s in %lu page%s of %s, ", SIZE(layout->length), layout->entries, plural(layout->entries),
	       SIZE(layout->page_size));
	if (layout->hops)
		printf("%lu hop%s, BA page %s, tables %s", layout->hops, plural(layout->hops),
		       SIZE(layout->ba_page_size), SIZE(layout->table_bytes));
	else
		fputs("no table", stdout);
}

static void print_text(int indent, const char *label, json_t *fields, const struct layout *layout)
{
	printf("%*s%s", indent, "", label);
	print_fields(fields, ": ");
	if (layout) {
		printf("\n%*s", indent + 4, "");
		print_layout(layout);
	}
	putchar('\n');
}

void outline_open(struct outline *outline, const char *label, json_t *fields, const struct layout *layout)
{
	if (outline->json) {
		if (outline->depth)
			printf("%s\n%*s", outline->after_sibling ? "," : "", 2 * outline->depth, "");
		print_json(fields, layout);
	} else {
		print_text(2 * outline->depth, label, fields, layout);
	}
	json_decref(fields);
	outline->depth++;
}

void outline_close(struct outline *outline)
{
	outline->depth--;
	outline->after_sibling = true;
	if (outline->json)
		fputs(outline->depth ? "}" : "}\n", stdout);
}

void outline_leaf(struct outline *outline, const char *label, json_t *fields, const struct layout *layout)
{
	outline_open(outline, label, fields, layout);
	outline_close(outline);
}

void outline_open_list(struct outline *outline, const char *name)
{
	outline->after_sibling = false;
	if (outline->json)
		printf(", \"%s\": [", name);
}

void outline_close_list(struct outline *outline)
{
	if (outline->json)
		putchar(']');
}

json_t *json_from_bytes(const char *bytes, size_t capacity)
{
	char *text = strndup(bytes, capacity);
	json_t *string = json_string(text);

	if (!string && text) {
		for (char *c = text; *c; c++)
			if (*c & 0x80)
				*c = '?';
		string = json_string(text);
	}
	free(text);
	return string;
}
