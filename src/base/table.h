/* Objects found by their first member, a 32-bit key. All zeros is an empty table. It is libc's search tree,
 * split by the key's low bits: one tree of 10,000 costs a dozen cache misses for each search. */
#pragma once

#include <search.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TABLE_TREES = 2048 };

struct key_table {
	void *trees[TABLE_TREES];
};

static inline int table_compare(const void *a, const void *b)
{
	return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

static inline void *table_find(const struct key_table *table, uint32_t key)
{
	void **found = tfind(&key, &table->trees[key % TABLE_TREES], table_compare);

	return found ? *found : NULL;
}

/* Any one object; NULL if there is none. */
static inline void *table_any(const struct key_table *table)
{
	for (size_t i = 0; i < TABLE_TREES; i++)
		if (table->trees[i])
			return *(void **)table->trees[i];
	return NULL;
}

/* False if memory is short, or the key is taken. */
static inline bool table_add(struct key_table *table, uint32_t *key)
{
	void **found = tsearch(key, &table->trees[*key % TABLE_TREES], table_compare);

	return found && *found == key;
}

static inline void table_remove(struct key_table *table, uint32_t key)
{
	tdelete(&key, &table->trees[key % TABLE_TREES], table_compare);
}
