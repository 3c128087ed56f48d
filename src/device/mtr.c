/* The walks of an MTR that are not inline. Tables are not trusted: function_at() bounds every read. */
#include "device/mtr.h"

enum { ENTRIES_PER_READ = FUNCTION_AT_MAX_BYTES >> BA_ENTRY_SHIFT };

/* Above every process's addresses, and below the bits that give a device address its kind. */
#define NOWHERE_OFFSET (UINT64_C(1) << 60)

/* How many of the pages from `page` on, at most `wanted`, follow each other from `address`. */
static uint64_t count_adjacent(struct function *function, const struct mtr_region *region, uint64_t page,
			       uint64_t wanted, uint64_t address)
{
	uint64_t page_bytes = bit(region->page_shift);
	unsigned level_shift = region->ba_shift - BA_ENTRY_SHIFT;
	uint64_t found = 0;

	while (found < wanted) {
		uint64_t in_table = bit(level_shift) - low_bits(page + found, level_shift);
		uint64_t count = MIN(MIN(in_table, wanted - found), (uint64_t)ENTRIES_PER_READ);
		const uint64_t *entries = function_at(
			function, mtr_leaf_entry(function, region, page + found), count << BA_ENTRY_SHIFT);

		for (uint64_t i = 0; i < count; i++, address += page_bytes)
			if (entries[i] != address)
				return found + i;
		found += count;
	}
	return found;
}

uint64_t mtr_run(struct function *function, const struct mtr_region *region, uint64_t offset,
		 uint64_t *length)
{
	const struct mtr_region map = *region;
	uint64_t page = shift_down(offset, map.page_shift);
	uint64_t skipped = low_bits(offset, map.page_shift);
	uint64_t further_pages = shift_down(skipped + MAX(*length, 1) - 1, map.page_shift);
	uint64_t address;

	if (!map.hops) {
		/* An MR of the whole address space lets any offset through. */
		address = map.root + MIN(offset, NOWHERE_OFFSET);
	} else {
		address = mtr_page(function, &map, page);
		further_pages = count_adjacent(function, &map, page + 1, further_pages,
					       address + bit(map.page_shift));
		address += skipped;
	}
	*length = shift_up(further_pages + 1, map.page_shift) - skipped;
	return address;
}

mtr_cursor mtr_seek(struct function *function, const struct mtr_region *region, uint64_t page)
{
	const struct mtr_region map = *region;

	return (page + 1) << 32 | low_bits(mtr_page(function, &map, page) >> HEAP_PAGE_SHIFT, 32);
}

void ring_window_slide(struct function *function, const struct ring *shared, struct ring_window *window,
		       uint32_t n)
{
	struct ring ring = *shared;
	mtr_cursor cursor = 0;

	ring.stride_shift = MIN(MAX(ring.stride_shift, RING_MIN_STRIDE_SHIFT), log2_up(RING_ENTRY_MAX_BYTES));
	window->count = (uint16_t)bit(MIN(ring.depth_shift, HEAP_PAGE_SHIFT - ring.stride_shift));
	window->first = (uint32_t)align_down(n, window->count);
	window->stride_shift = ring.stride_shift;
	window->even_lap = owner_bit(n, ring.depth_shift);
	window->entries = mtr_entry(function, &ring, &cursor, window->first);
}
