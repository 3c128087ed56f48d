#include "driver/geometry.h"

#include "device/mtr.h"

enum { LARGE_PAGE_FIRST_SHIFT = 12, LARGE_PAGE_LAST_SHIFT = 24, LARGE_PAGE_STEP = 4 };

uint64_t pages_spanned(uint64_t address, uint64_t length, unsigned page_shift)
{
	return shift_down(low_bits(address, page_shift) + length + bit(page_shift) - 1, page_shift);
}

uint64_t mtr_level_entries(const struct mtr_region *region, unsigned level)
{
	if (level >= region->hops)
		return 0;
	return pages_spanned(0, region->pages,
			     (region->hops - 1 - level) * (region->ba_shift - BA_ENTRY_SHIFT));
}

uint64_t mtr_root_entries(struct mtr_region *const regions[], unsigned count)
{
	uint64_t entries = 0;

	for (unsigned i = 0; i < count; i++)
		entries += mtr_level_entries(regions[i], 0);
	return entries;
}

uint64_t mtr_table_bytes(const struct mtr_region *region)
{
	uint64_t entries = 0;

	for (unsigned level = 0; level < region->hops; level++)
		entries += mtr_level_entries(region, level);
	return entries << BA_ENTRY_SHIFT;
}

bool mtr_adapt_ba_page(struct mtr_region *const regions[], unsigned count, unsigned ba_shift,
		       uint64_t page_sizes)
{
	for (uint64_t sizes = align_down(page_sizes, bit(ba_shift)); sizes; sizes &= sizes - 1) {
		unsigned shift = (unsigned)__builtin_ctzll(sizes);

		for (unsigned i = 0; i < count; i++)
			regions[i]->ba_shift = shift;
		if (mtr_root_entries(regions, count) <= bit(shift - BA_ENTRY_SHIFT))
			return true;
	}
	return false;
}

unsigned large_page_shift(uint64_t length, uint64_t page_sizes, unsigned base_shift)
{
	unsigned shift = LARGE_PAGE_FIRST_SHIFT;

	while (shift < LARGE_PAGE_LAST_SHIFT && bit(shift) < length)
		shift += LARGE_PAGE_STEP;
	while (shift > base_shift && !(page_sizes & bit(shift)))
		shift -= LARGE_PAGE_STEP;
	return MAX(shift, base_shift);
}
