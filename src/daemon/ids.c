#include "daemon/ids.h"

#include "fabric/link.h"

/* A slot rests behind this many others, so that stale references fail before it has a new meaning. More
 * would cost address space, as programs keep a view of each function slot that they have met. */
enum { RESTING_SLOTS = 4 };

static uint32_t next_generation(uint32_t id)
{
	id += ID_SLOTS;
	return id ? id : ID_SLOTS;
}

/* Each slot's generations start anywhere. So an id from an earlier daemon means nothing here, and one that a
 * program has overwritten in its own contexts does not become its neighbour's. */
static uint32_t first_generation(uint32_t slot)
{
	return next_generation((uint32_t)(directory->instance * (slot + 1) >> 32) * ID_SLOTS + slot);
}

uint32_t id_take(struct id_pool *pool)
{
	if (pool->freed_count <= RESTING_SLOTS && pool->fresh < ID_SLOTS)
		return first_generation(pool->fresh++);
	if (!pool->freed_count)
		return 0;
	pool->freed_count--;
	return next_generation(pool->freed[pool->first_freed++ % ID_SLOTS]);
}

void id_give_back(struct id_pool *pool, uint32_t id)
{
	pool->freed[(pool->first_freed + pool->freed_count++) % ID_SLOTS] = id;
}
