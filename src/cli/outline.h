/* Prints a tree of objects as indented text or as JSON. It streams, since a fabric can have millions. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* How a buffer or an MR lies in its pages and tables. Sizes are in bytes. */
struct layout {
	uint64_t length;
	uint64_t page_size;
	uint64_t entries;
	uint64_t ba_page_size;
	uint64_t hops;
	uint64_t table_bytes;
};

struct outline {
	bool json;
	bool after_sibling;
	int depth;
};

/* Starts an object, whose lists may follow. Takes over `fields`. Only text shows `label`. */
void outline_open(struct outline *outline, const char *label, json_t *fields, const struct layout *layout);
void outline_close(struct outline *outline);

/* An object that has no lists. */
void outline_leaf(struct outline *outline, const char *label, json_t *fields, const struct layout *layout);

/* Only JSON shows `name`. */
void outline_open_list(struct outline *outline, const char *name);
void outline_close_list(struct outline *outline);

/* A string of at most `capacity` bytes that need be neither terminated nor UTF-8. */
json_t *json_from_bytes(const char *bytes, size_t capacity);
