/* The driver's lock, the slots of a function's tables, and their numbers in the fabric. A holder of the lock
 * can die at any instruction, so stores are ordered to lose a slot at worst, and never to give one twice. */
#include "driver/driver.h"

#include "base/explain.h"
#include "device/shared_lock.h"

#include <errno.h>

/* A freed slot waits until this many have been freed after it. */
enum { QUARANTINE_SLOTS = 256 };

struct table_layout {
	const char *contents;
	size_t offset;
	size_t stride;
	uint32_t capacity;
	uint32_t reserved;
};

#define TABLE_OF(member, capacity) \
	offsetof(struct function_tables, member), sizeof(struct member##_context), capacity

static const struct table_layout layouts[TABLES] = {
	[TABLE_PD] = {"PDs", TABLE_OF(pd, MAX_PDS), 0},
	[TABLE_KEY] = {"MRs and MWs", TABLE_OF(key, MAX_KEYS), 1},
	[TABLE_APERTURE] = {"shared mappings", TABLE_OF(aperture, MAX_APERTURES), 0},
	[TABLE_DM] = {"device memory allocations", TABLE_OF(dm, MAX_DMS), 0},
	[TABLE_EQ] = {"event queues", TABLE_OF(eq, MAX_EQS), 0},
	[TABLE_CQ] = {"CQs", TABLE_OF(cq, MAX_CQS), 0},
	[TABLE_SRQ] = {"SRQs", TABLE_OF(srq, MAX_SRQS), 0},
	[TABLE_QP] = {"QPs", TABLE_OF(qp, MAX_QPS), 0},
};

int driver_lock(struct function *function)
{
	const struct agent *agent = agent_self();

	if (!agent)
		return ENOMEM;
	shared_lock_wait(&control_of(function)->driver_lock, agent);
	return 0;
}

void driver_unlock(struct function *function)
{
	shared_unlock(&control_of(function)->driver_lock);
}

struct slot *slot_at(const struct function *function, enum table table, uint32_t index)
{
	const struct table_layout *layout = &layouts[table];

	return (void *)((char *)function->tables + layout->offset +
			index % layout->capacity * layout->stride);
}

uint32_t slot_limit(const struct function *function, enum table table)
{
	return MIN(load_acquire(&control_of(function)->pools[table].fresh), layouts[table].capacity);
}

static uint32_t take_oldest(struct function *function, enum table table, struct slot_list *list)
{
	uint32_t index = (list->first - 1) % layouts[table].capacity;

	list->first = slot_at(function, table, index)->next_free;
	list->length = list->first ? list->length - 1 : 0;
	return index;
}

static void give_back(struct function *function, enum table table, uint32_t index, struct slot_list *list)
{
	struct slot *slot = slot_at(function, table, index);

	store_release(&slot->live, 0);
	slot->next_free = 0;
	fence_stores();
	if (list->first)
		slot_at(function, table, list->last - 1)->next_free = index + 1;
	else
		list->first = index + 1;
	list->last = index + 1;
	list->length++;
	control_of(function)->pools[table].in_use--;
}

int slot_alloc(struct function *function, enum table table, uint32_t *index)
{
	const struct table_layout *layout = &layouts[table];
	struct slot_pool *pool = &control_of(function)->pools[table];
	uint32_t fresh = MAX(load_relaxed(&pool->fresh), layout->reserved);
	bool has_fresh = fresh < layout->capacity;

	if (load_relaxed(&control_of(function)->failed))
		return refuse(
			EIO, "the context takes no more %s after a fatal device event: open the device again",
			layout->contents);
	if (pool->free.first && (pool->free.length > QUARANTINE_SLOTS || !has_fresh)) {
		*index = take_oldest(function, table, &pool->free);
	} else if (has_fresh) {
		*index = fresh;
		store_release(&pool->fresh, fresh + 1);
	} else if (pool->worn.first) {
		*index = take_oldest(function, table, &pool->worn);
	} else {
		return refuse(ENOMEM, "the context has %u %s, which is the device's limit", pool->in_use,
			      layout->contents);
	}
	pool->in_use++;
	return 0;
}

void slot_free(struct function *function, enum table table, uint32_t index)
{
	give_back(function, table, index, &control_of(function)->pools[table].free);
}

void slot_retire(struct function *function, enum table table, uint32_t index)
{
	give_back(function, table, index, &control_of(function)->pools[table].worn);
}

/* Blocks are handed out in rotation, so that the numbers of a function that has gone stay unused for long.
 * The first block has the management QPs' numbers and the last the multicast number. 0 if none is free. */
static uint32_t claim_block(struct function *function, enum number_kind kind, uint32_t first_index)
{
	uint64_t owner = (uint64_t)load_relaxed(&function->id) << 32 | first_index;

	for (uint32_t tries = 0; tries < NUMBER_BLOCKS; tries++) {
		uint32_t block = atomic_fetch_add(&directory->next_block[kind], 1) % NUMBER_BLOCKS;
		uint64_t unowned = 0;

		if (block != 0 && block != NUMBER_BLOCKS - 1 &&
		    atomic_compare_exchange_strong(&directory->number_blocks[kind][block], &unowned, owner))
			return block;
	}
	return 0;
}

int slot_number(struct function *function, enum number_kind kind, uint32_t index, uint32_t *number)
{
	uint32_t *block = &function->tables->number_blocks[kind][index % MAX_QPS >> NUMBER_BLOCK_SHIFT];
	uint32_t in_block = low_bits(index, NUMBER_BLOCK_SHIFT);

	if (!*block)
		*block = claim_block(function, kind, index - in_block);
	if (!*block)
		return refuse(ENOMEM, "the fabric has no %s numbers left", kind == NUMBER_QP ? "QP" : "SRQ");
	*number = *block << NUMBER_BLOCK_SHIFT | in_block;
	return 0;
}
