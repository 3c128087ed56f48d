/* The ids of functions and spaces: a slot, plus a generation times the number of slots. */
#pragma once

#include "abi/limits.h"

enum { ID_SLOTS = MAX_FUNCTIONS };
_Static_assert((int)MAX_SPACES == (int)ID_SLOTS, "one kind of pool serves both");

/* All zeros is a pool with every slot free. */
struct id_pool {
	uint32_t fresh;           /* no slot from this one on has been used */
	uint32_t freed[ID_SLOTS]; /* a queue of the last ids of free slots */
	uint32_t first_freed, freed_count;
};

/* 0 if no slot is free. */
uint32_t id_take(struct id_pool *pool);
void id_give_back(struct id_pool *pool, uint32_t id);
