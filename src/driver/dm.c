#include "driver/dm.h"

#include "base/explain.h"
#include "base/units.h"
#include "driver/driver.h"
#include "driver/heap.h"

#include <errno.h>

/* Peers write these blocks, so none shares a line with another or with a table. */
static uint64_t block_bytes(uint64_t length)
{
	return MAX(length, (uint64_t)CACHE_LINE);
}

static int alloc_locked(struct function *function, uint64_t length, uint32_t *index)
{
	struct heap *heap = &control_of(function)->heap;
	uint64_t address;

	if (!range_within(heap->dm_bytes, length, 0, MAX_DM_BYTES))
		return refuse(ENOMEM, "cannot allocate %s of device memory: the context has %s left of %s",
			      SIZE(length), SIZE(MAX_DM_BYTES - heap->dm_bytes), SIZE(MAX_DM_BYTES));

	int error = heap_alloc(function, block_bytes(length), &address);

	if (error)
		return error;
	error = slot_alloc(function, TABLE_DM, index);
	if (error) {
		heap_free(function, address, block_bytes(length));
		return error;
	}

	struct dm_context *dm = dm_at(function, *index);

	heap->dm_bytes += length;
	*dm = (struct dm_context){.address = address, .length = length};
	store_release(&dm->slot.live, 1);
	return 0;
}

int dm_alloc(struct function *function, uint64_t length, uint32_t *index)
{
	if (!length)
		return refuse(EINVAL, "cannot allocate 0 bytes of device memory");

	int error = driver_lock(function);

	if (error)
		return error;
	error = alloc_locked(function, length, index);
	driver_unlock(function);
	return error;
}

int dm_check_range(struct function *function, uint32_t index, uint64_t offset, uint64_t length)
{
	const struct dm_context *dm = dm_at(function, index);

	if (index >= MAX_DMS || !load_acquire(&dm->slot.live))
		return refuse(EINVAL, "the context has no device memory with handle %u", index);
	if (!range_within(offset, length, 0, dm->length))
		return refuse(EINVAL, "%s at offset %lu pass the end of device memory %u, which has %s",
			      SIZE(length), offset, index, SIZE(dm->length));
	return 0;
}

static int free_locked(struct function *function, uint32_t index)
{
	const struct dm_context *dm = dm_at(function, index);
	int error = dm_check_range(function, index, 0, 0);

	if (error)
		return error;
	if (load_acquire(&dm->users))
		return refuse(EBUSY, "cannot free device memory %u: it is still in %u MR(s)", index,
			      load_relaxed(&dm->users));
	slot_free(function, TABLE_DM, index);
	control_of(function)->heap.dm_bytes -= dm->length;
	heap_free(function, dm->address, block_bytes(dm->length));
	return 0;
}

int dm_free(struct function *function, uint32_t index)
{
	int error = driver_lock(function);

	if (error)
		return error;
	error = free_locked(function, index);
	driver_unlock(function);
	return error;
}
