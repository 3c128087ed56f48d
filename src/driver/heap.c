/* A function's heap: one free list for each power of two, filled from the unused end of the address range.
 * A free block of whole pages is a hole in the file. A smaller one holds its list's link. Stores are ordered
 * so that a holder of the lock who dies loses a block at worst. */
#include "driver/heap.h"

#include "base/explain.h"
#include "base/sys.h"
#include "base/units.h"
#include "device/revoke.h"

#include <errno.h>
#include <string.h>

enum { SMALLEST_SHIFT = 3, PAGE_SLAB_SHIFT = 18 };

static unsigned order_of(uint64_t bytes)
{
	return MAX(log2_up(bytes), (unsigned)SMALLEST_SHIFT);
}

static uint32_t *page_link(struct function *function, uint64_t address)
{
	return &function->tables->next_free_page[address % FUNCTION_BYTES >> HEAP_PAGE_SHIFT];
}

static uint64_t *small_link(struct function *function, uint64_t address)
{
	return function_at(function, align_down(address, sizeof(uint64_t)), sizeof(uint64_t));
}

static void push(struct function *function, unsigned order, uint64_t address)
{
	uint64_t *head = &control_of(function)->heap.free[order];

	if (order < HEAP_PAGE_SHIFT)
		*small_link(function, address) = *head;
	else
		*page_link(function, address) = *head >> HEAP_PAGE_SHIFT;
	fence_stores();
	*head = address;
}

/* Blocks come off the list from the top down, so a paged buffer is not contiguous even in a new heap. */
static void push_run(struct function *function, unsigned order, uint64_t address, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		push(function, order, address + shift_up(i, order));
}

static uint64_t pop(struct function *function, unsigned order)
{
	uint64_t *head = &control_of(function)->heap.free[order];
	uint64_t address = *head;

	if (order >= HEAP_PAGE_SHIFT) {
		*head = (uint64_t)*page_link(function, address) << HEAP_PAGE_SHIFT;
		return address;
	}
	*head = *small_link(function, address);
	fence_stores();
	memset(function_at(function, address, bit(order)), 0, bit(order));
	return address;
}

/* Takes an aligned stretch from the unused end. What alignment skips joins the free lists. */
static uint64_t take_unused(struct function *function, unsigned shift)
{
	struct heap *heap = &control_of(function)->heap;
	uint64_t end = align_up(HEAP_START + heap->used, bit(HEAP_PAGE_SHIFT));
	uint64_t address = align_up(end, bit(shift));

	if (!range_within(address, bit(shift), HEAP_START, FUNCTION_BYTES - HEAP_START) ||
	    !function_bytes(function, address, bit(shift)))
		return 0;
	__atomic_store_n(&heap->used, address + bit(shift) - HEAP_START,
			 __ATOMIC_RELAXED); /* peers read it */
	if (log2_up(address + bit(shift)) > log2_up(end))
		function_changed(function); /* see function_map_heap() */
	for (; end < address; end += end & -end)
		push(function, (unsigned)__builtin_ctzll(end), end);
	return address;
}

/* Blocks are not merged again, so a larger one is split only when the address range is used up. */
static uint64_t split_larger(struct function *function, unsigned shift)
{
	for (unsigned order = shift; order < HEAP_CLASSES; order++) {
		if (!control_of(function)->heap.free[order])
			continue;

		uint64_t address = pop(function, order);

		for (unsigned half = shift; half < order; half++)
			push(function, half, address + bit(half));
		return address;
	}
	return 0;
}

static bool refill(struct function *function, unsigned order)
{
	unsigned slab_shift =
		order < HEAP_PAGE_SHIFT ? HEAP_PAGE_SHIFT : MAX(order, (unsigned)PAGE_SLAB_SHIFT);
	uint64_t slab = take_unused(function, slab_shift);

	if (!slab)
		slab = split_larger(function, slab_shift);
	if (slab)
		push_run(function, order, slab, bit(slab_shift - order));
	return slab;
}

int heap_alloc(struct function *function, uint64_t bytes, uint64_t *address)
{
	unsigned order = order_of(bytes);

	if (order >= HEAP_CLASSES || (!control_of(function)->heap.free[order] && !refill(function, order)))
		return refuse(ENOMEM, "no room for %s more: a context's queues and tables share %s",
			      SIZE(bytes), SIZE(FUNCTION_BYTES - HEAP_START));
	*address = pop(function, order);
	return 0;
}

/* Zeroes a range by punching a hole in it, as far as it covers system pages and the program has not locked
 * its memory. */
static void discard(struct function *function, uint64_t address, uint64_t length)
{
	char *bytes = function_bytes(function, address, length);
	uint64_t head = MIN(align_up(address, sys_page_bytes()) - address, length);
	uint64_t hole = align_down(length - head, sys_page_bytes());

	if (!bytes)
		return;
	if (hole && sys_madvise(bytes + head, hole, MADV_REMOVE))
		hole = 0;
	memset(bytes, 0, head);
	memset(bytes + head + hole, 0, length - head - hole);
}

void heap_free_run(struct function *function, uint64_t address, uint64_t block_bytes, uint64_t count)
{
	unsigned order = order_of(block_bytes);

	if (order >= HEAP_CLASSES ||
	    !range_within(address, shift_up(count, order), HEAP_START, FUNCTION_BYTES - HEAP_START))
		return;
	if (order >= HEAP_PAGE_SHIFT)
		discard(function, address, shift_up(count, order));
	push_run(function, order, address, count);
}

void heap_free(struct function *function, uint64_t address, uint64_t bytes)
{
	heap_free_run(function, address, bit(order_of(bytes)), 1);
}
