/* libc's search tree, for objects whose first member is a 32-bit key. A NULL root is an empty tree. */
#pragma once

#include <search.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline int tree_compare(const void *a, const void *b)
{
	return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

static inline void *tree_find(void *const *root, uint32_t key)
{
	void **found = tfind(&key, root, tree_compare);

	return found ? *found : NULL;
}

/* Any one object; NULL if there is none. */
static inline void *tree_any(void *const *root)
{
	return *root ? *(void **)*root : NULL;
}

/* False if memory is short, or the key is taken. */
static inline bool tree_add(void **root, uint32_t *key)
{
	void **found = tsearch(key, root, tree_compare);

	return found && *found == key;
}

static inline void tree_remove(void **root, uint32_t key)
{
	tdelete(&key, root, tree_compare);
}
