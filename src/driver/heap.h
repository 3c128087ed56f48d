/* A function's heap. The caller holds the driver lock. */
#pragma once

#include "fabric/view.h"

/* A zeroed block of at least `bytes`, aligned to its size rounded up to a power of two (or to a heap page
 * at least, if larger). It costs memory only where it is touched. Explains. */
int heap_alloc(struct function *function, uint64_t bytes, uint64_t *address);

/* `bytes` is as it was asked for. Whole pages go back to the system. */
void heap_free(struct function *function, uint64_t address, uint64_t bytes);

/* Frees `count` blocks of `block_bytes`, a power of two, that lie side by side: one system call for all. */
void heap_free_run(struct function *function, uint64_t address, uint64_t block_bytes, uint64_t count);
