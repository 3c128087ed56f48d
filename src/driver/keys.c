/* A key is, from the top: a zero, the upper 2 bits of its slot's generation, the salted index, a bit that is
 * set in an rkey, and the lower 7 bits of the generation. A slot whose generations are used up is retired,
 * so a stale key stays dead until every slot of the table has been worn out. */
#include "driver/keys.h"

#include "driver/driver.h"

enum {
	TAG_GENERATIONS = 1 << 7,
	REMOTE_BIT = TAG_GENERATIONS,
	GENERATIONS = TAG_GENERATIONS << 2,
	UPPER_GENERATION_SHIFT = 29,
};
_Static_assert((uint32_t)MAX_KEYS << KEY_INDEX_SHIFT == 1U << UPPER_GENERATION_SHIFT, "the index fills 28:8");

static uint32_t salted(const struct function *function, uint32_t index)
{
	const struct control_page *control = control_of(function);

	return key_scramble(control, index ^ control->key_salt) % MAX_KEYS;
}

/* A program chooses the low byte of a window's key, so a window uses up all generations that differ only
 * there. False if the slot has too few left. */
static bool take_generation(struct key_context *key, enum key_kind kind, uint32_t *generation)
{
	uint32_t count = key_kind_is_window(kind) ? TAG_GENERATIONS : 1;

	*generation = align_up(key->generation % GENERATIONS, count);
	key->generation = MIN(*generation + count, (uint32_t)GENERATIONS);
	return *generation < GENERATIONS;
}

static int take_slot(struct function *function, enum key_kind kind, uint32_t *index, uint32_t *generation)
{
	for (;;) {
		int error = slot_alloc(function, TABLE_KEY, index);

		if (error)
			return error;
		/* Programs use 0 for no key, so the one slot that could give it is set aside. */
		if (!salted(function, *index))
			continue;
		if (take_generation(key_at(function, *index), kind, generation))
			return 0;
		slot_retire(function, TABLE_KEY, *index);
	}
}

int key_alloc(struct function *function, enum key_kind kind, uint32_t pd, uint32_t *index)
{
	uint32_t generation;
	int error = driver_lock(function);

	if (error)
		return error;
	error = take_slot(function, kind, index, &generation);
	driver_unlock(function);
	if (error)
		return error;

	struct key_context *key = key_at(function, *index);
	uint32_t value = generation / TAG_GENERATIONS << UPPER_GENERATION_SHIFT |
			 salted(function, *index) << KEY_INDEX_SHIFT | generation % TAG_GENERATIONS;

	*key = (struct key_context){
		.lkey = key_kind_is_window(kind) ? 0 : value,
		.rkey = kind == KEY_MR_NULL ? 0 : value | REMOTE_BIT,
		.pd = pd,
		.kind = kind,
		.generation = key->generation,
	};
	store_release(&key->slot.live, 1);
	return 0;
}

void key_free(struct function *function, uint32_t index)
{
	if (driver_lock(function))
		return;
	if (key_at(function, index)->generation < GENERATIONS)
		slot_free(function, TABLE_KEY, index);
	else
		slot_retire(function, TABLE_KEY, index);
	driver_unlock(function);
}
