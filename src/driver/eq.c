#include "driver/eq.h"

#include "driver/driver.h"
#include "driver/mtr.h"
#include "driver/queue.h"

static int build(struct function *function, uint64_t signal, bool asynchronous, uint32_t *index)
{
	int error = queue_slot_alloc(function, TABLE_EQ, sizeof(struct eq_context), index);

	if (error)
		return error;

	struct eq_context *eq = eq_at(function, *index);

	eq->ring = (struct ring){.depth_shift = log2_up(EQ_DEPTH), .stride_shift = EQE_SHIFT};
	eq->signal = signal;
	eq->asynchronous = asynchronous;
	error = mtr_create_rings(function, BUF_EQE, (struct ring *[]){&eq->ring}, 1);
	if (error)
		slot_free(function, TABLE_EQ, *index);
	else
		store_release(&eq->slot.live, true);
	return error;
}

int eq_create(struct function *function, uint64_t signal, bool asynchronous, uint32_t *index)
{
	int error = driver_lock(function);

	if (error)
		return error;
	error = build(function, signal, asynchronous, index);
	driver_unlock(function);
	return error;
}

void eq_destroy(struct function *function, uint32_t index)
{
	struct eq_context *eq = eq_at(function, index);

	if (!queue_retire(function, &eq->slot))
		return;
	mtr_destroy_rings(function, (struct ring *[]){&eq->ring}, 1);
	slot_free(function, TABLE_EQ, index);
	driver_unlock(function);
}
