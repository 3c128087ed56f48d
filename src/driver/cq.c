#include "driver/cq.h"

#include "device/revoke.h"
#include "device/scatter.h"
#include "driver/driver.h"
#include "driver/heap.h"
#include "driver/mtr.h"
#include "driver/queue.h"

#include <errno.h>
#include <inttypes.h>

enum { CQ_MIN_DEPTH = 64 };

/* As on cards that keep one slot of a power of two free. */
static int capacity_for(int64_t entries, uint32_t *capacity)
{
	if (entries < 1 || entries > MAX_CQES)
		return refuse(EINVAL, "a CQ has 1 to %d entries, not %" PRId64, MAX_CQES, entries);
	*capacity = (uint32_t)MIN(bit(log2_up((uint64_t)entries + 1)) - 1, MAX_CQES);
	return 0;
}

static int create_ring(struct function *function, uint32_t capacity, struct ring *ring)
{
	*ring = (struct ring){.depth_shift = log2_up(MAX(capacity, CQ_MIN_DEPTH)), .stride_shift = CQE_SHIFT};
	return mtr_create_rings(function, BUF_CQE, (struct ring *[]){ring}, 1);
}

static void destroy_ring(struct function *function, struct ring *ring)
{
	mtr_destroy_rings(function, (struct ring *[]){ring}, 1);
}

/* The heap has no room for MAX_CQS full data rings. The smallest holds any message, wherever the last ended.
 */
static uint8_t data_ring_shift(uint32_t index)
{
	return index < MAX_CQS / 8 ? DATA_RING_SHIFT : log2_up(2 * DEFERRED_MAX_BYTES);
}

static int build(struct function *function, const struct cq_plan *plan, uint32_t capacity,
		 struct cq_context **made)
{
	uint32_t index;
	int error = queue_slot_alloc(function, TABLE_CQ, sizeof(**made), &index);

	if (error)
		return error;

	struct cq_context *cq = cq_at(function, index);

	error = create_ring(function, capacity, &cq->ring);
	if (error)
		goto free_slot;
	cq->data_shift = data_ring_shift(index);
	error = heap_alloc(function, bit(cq->data_shift), &cq->data);
	if (error)
		goto free_ring;
	cq->capacity = capacity;
	cq->flags = plan->flags;
	cq->space = load_relaxed(&membership->space);
	cq->channel = plan->channel;
	cq->async_eq = plan->async_eq;
	memset(cq_record(function, cq), 0, sizeof(struct cq_record));
	store_release(&cq->slot.live, true);
	*made = cq;
	return 0;

free_ring:
	destroy_ring(function, &cq->ring);
free_slot:
	slot_free(function, TABLE_CQ, index);
	return error;
}

int cq_create(struct function *function, const struct cq_plan *plan, struct cq_context **cq)
{
	uint32_t capacity = 0;
	int error = capacity_for(plan->entries, &capacity);

	if (error || (error = driver_lock(function)))
		return error;
	error = build(function, plan, capacity, cq);
	driver_unlock(function);
	return error;
}

/* A zeroed ring is empty only on its first lap, so the counts start again. Needs the CQ's lock, with every
 * message scattered. `ring` is exchanged with the CQ's. */
static int move_entries(struct function *function, struct cq_context *cq, struct ring *ring,
			uint32_t capacity)
{
	struct cq_record *record = cq_record(function, cq);
	uint64_t first = load_relaxed(&record->consumed), count = cq->produced - first;
	mtr_cursor from = 0, to = 0;
	struct ring old = cq->ring;

	if (count > capacity)
		return refuse(EINVAL, "CQ %u holds %" PRIu64 " completions, more than its new size",
			      cq_index(function, cq), count);
	for (uint64_t n = 0; n < count; n++) {
		struct cqe *cqe = mtr_entry(function, ring, &to, n);

		memcpy(cqe, mtr_entry(function, &old, &from, first + n), sizeof(*cqe));
		store_relaxed(&cqe->head, (load_relaxed(&cqe->head) & ~(uint32_t)CQE_DATA) | OWNER_BIT);
	}
	cq->ring = *ring;
	cq->capacity = capacity;
	cq->cursor = 0;
	cq->produced = count;
	cq->known_consumed = 0;
	store_release(&cq->scattered, count);
	store_release(&record->consumed, 0);
	function_changed(function); /* senders keep pointers into the ring */
	*ring = old;
	return 0;
}

static int exchange_ring(struct function *function, struct cq_context *cq, struct ring *ring,
			 uint32_t capacity)
{
	struct agent *agent = agent_self();

	cq_lock(agent, function, cq);
	scatter_settle(function, cq, UINT64_MAX);
	shared_lock_wait(&cq->scatter_lock, agent);

	int error = move_entries(function, cq, ring, capacity);

	shared_unlock(&cq->scatter_lock);
	shared_unlock(&cq->lock);
	return error;
}

int cq_resize(struct function *function, struct cq_context *cq, int64_t entries)
{
	uint32_t capacity = 0;
	struct ring ring;
	int error = capacity_for(entries, &capacity);

	if (error || (error = driver_lock(function)))
		return error;
	error = create_ring(function, capacity, &ring);
	driver_unlock(function);
	if (error)
		return error;
	error = exchange_ring(function, cq, &ring, capacity);
	if (!driver_lock(function)) {
		destroy_ring(function, &ring);
		driver_unlock(function);
	}
	return error;
}

void cq_destroy(struct function *function, struct cq_context *cq)
{
	if (!queue_retire(function, &cq->slot))
		return;
	heap_free(function, cq->data, bit(cq->data_shift));
	destroy_ring(function, &cq->ring);
	slot_free(function, TABLE_CQ, cq_index(function, cq));
	driver_unlock(function);
}
