#include "driver/queue.h"

#include "device/revoke.h"
#include "driver/driver.h"

#include <string.h>

int queue_slot_alloc(struct function *function, enum table table, size_t context_bytes, uint32_t *index)
{
	int error = slot_alloc(function, table, index);

	if (!error)
		memset(slot_at(function, table, *index), 0, context_bytes);
	return error;
}

bool queue_retire(struct function *function, struct slot *slot)
{
	store_release(&slot->live, false);
	return revoke_queues(function) && !driver_lock(function);
}
