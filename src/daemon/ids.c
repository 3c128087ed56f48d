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

uint32_t id_take(struct id_pool *pool)
{
	/* Generations start anywhere, so that an id from an earlier daemon means nothing here. */
	if (pool->freed_count <= RESTING_SLOTS && pool->fresh < ID_SLOTS)
		return next_generation((uint32_t)directory->instance * ID_SLOTS + pool->fresh++);
	if (!pool->freed_count)
		return 0;
	pool->freed_count--;
	return next_generation(pool->freed[pool->first_freed++ % ID_SLOTS]);
}

void id_give_back(struct id_pool *pool, uint32_t id)
{
	pool->freed[(pool->first_freed + pool->freed_count++) % ID_SLOTS] = id;
}
