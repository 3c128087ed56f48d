/* Walking an MTR: the one way from an offset in a queue or an MR to a device address. */
#pragma once

#include "fabric/view.h"

enum { BA_ENTRY_SHIFT = 3, MTR_MAX_HOPS = 3 };

/* The table entry that holds the address of a page, in a region with at least one hop. */
static inline uint64_t mtr_leaf_entry(struct function *function, const struct mtr_region *region,
				      uint64_t page)
{
	unsigned level_shift = region->ba_shift - BA_ENTRY_SHIFT;
	unsigned below = (region->hops - 1U) % MTR_MAX_HOPS * level_shift;
	uint64_t entry = region->root + (shift_down(page, below) << BA_ENTRY_SHIFT);

	while (below) {
		uint64_t table = *(uint64_t *)function_at(function, align_down(entry, 8), 8);

		below -= level_shift;
		entry = table + (low_bits(shift_down(page, below), level_shift) << BA_ENTRY_SHIFT);
	}
	return align_down(entry, 8);
}

static inline uint64_t mtr_page(struct function *function, const struct mtr_region *region, uint64_t page)
{
	if (!region->hops)
		return region->root + shift_up(page, region->page_shift);
	return *(uint64_t *)function_at(function, mtr_leaf_entry(function, region, page), 8);
}

/* The device address of an offset in the region. `*length` shrinks to the bytes that are adjacent there,
 * or grows to the end of the page in which they end. */
uint64_t mtr_run(struct function *function, const struct mtr_region *region, uint64_t offset,
		 uint64_t *length);

mtr_cursor mtr_seek(struct function *function, const struct mtr_region *region, uint64_t page);

/* Both hold in a scribbled ring too: a misaligned atomic is fatal on aarch64. */
enum { RING_MIN_STRIDE_SHIFT = SRQ_INDEX_SHIFT, RING_ENTRY_MAX_BYTES = 1024 };

/* Entry n of a ring, where n runs freely. The cursor holds 1 + a page's number above its address in units
 * of heap pages, so the tables are walked once a page. */
static HOT_INLINE void *mtr_aligned_entry(struct function *function, const struct ring *ring,
					  mtr_cursor *cursor, uint64_t n, size_t alignment)
{
	uint64_t offset = shift_up(low_bits(n, ring->depth_shift), ring->stride_shift);
	unsigned page_shift = ring->map.page_shift;
	uint64_t page = shift_down(offset, page_shift);
	mtr_cursor at = __atomic_load_n(cursor, __ATOMIC_RELAXED);

	if (unlikely(at >> 32 != page + 1))
		__atomic_store_n(cursor, at = mtr_seek(function, &ring->map, page), __ATOMIC_RELAXED);
	return function_at(function,
			   (low_bits(at, 32) << HEAP_PAGE_SHIFT) +
				   align_down(low_bits(offset, page_shift), alignment),
			   bit(HEAP_PAGE_SHIFT));
}

/* For every ring but an SRQ's index queue. */
static HOT_INLINE void *mtr_entry(struct function *function, const struct ring *ring, mtr_cursor *cursor,
				  uint64_t n)
{
	return mtr_aligned_entry(function, ring, cursor, n, sizeof(uint64_t));
}

/* One process's pointer to the entries of a ring that lie in one heap page, on one lap. Zero has none. */
struct ring_window {
	char *entries;
	uint32_t first;
	uint16_t count;
	uint8_t stride_shift;
	bool even_lap;
};

void ring_window_slide(struct function *function, const struct ring *ring, struct ring_window *window,
		       uint32_t n);

/* The same two for a user with memory of its own. */
static HOT_INLINE void *ring_aligned_entry(struct function *function, const struct ring *ring,
					   struct ring_window *window, uint32_t n, size_t alignment)
{
	if (unlikely(n - window->first >= window->count))
		ring_window_slide(function, ring, window, n);
	return window->entries + align_down(shift_up(n - window->first, window->stride_shift), alignment);
}

static HOT_INLINE void *ring_entry(struct function *function, const struct ring *ring,
				   struct ring_window *window, uint32_t n)
{
	return ring_aligned_entry(function, ring, window, n, sizeof(uint64_t));
}

/* Of the entry that ring_entry() gave last. */
static inline uint32_t window_owner_bit(const struct ring_window *window)
{
	return (uint32_t)window->even_lap * OWNER_BIT;
}
