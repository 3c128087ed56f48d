/* Builds and frees MTRs. Tables are built from the root down and freed from the leaves up. An entry of
 * zero is a page not yet allocated, so one path frees whole buffers and half-built ones. */
#include "driver/mtr.h"

#include "base/explain.h"
#include "device/mtr.h"
#include "driver/geometry.h"
#include "driver/heap.h"

#include <errno.h>

enum { DIRECT_MAX_PAGES = 2 };

/* The regions of one buffer that are not empty. */
struct buffer {
	struct mtr_region *regions[QP_REGIONS];
	unsigned count;
};

static const struct {
	const char *name;
	const char *setting;
} kinds[BUF_KINDS] = {
	[BUF_WQE] = {"QP buffer", "wqe"},
	[BUF_CQE] = {"CQ buffer", "cqe"},
	[BUF_PBL] = {"MR", "pbl"},
	[BUF_SRQ] = {"SRQ buffer", "srq"},
	[BUF_IDX] = {"SRQ index queue", "idx"},
	[BUF_EQE] = {"event queue", "eqe"},
};

static uint64_t total_pages(const struct buffer *buffer)
{
	uint64_t pages = 0;

	for (unsigned i = 0; i < buffer->count; i++)
		pages += buffer->regions[i]->pages;
	return pages;
}

static uint64_t root_bytes(const struct buffer *buffer)
{
	return mtr_root_entries(buffer->regions, buffer->count) << BA_ENTRY_SHIFT;
}

static uint64_t *entry_at(struct function *function, uint64_t address)
{
	return function_at(function, align_down(address, sizeof(uint64_t)), sizeof(uint64_t));
}

/* The entry that leads to table `index` of a level below the root. The levels above form a region of their
 * own, whose pages are those tables. */
static uint64_t *parent_entry(struct function *function, const struct mtr_region *region, unsigned level,
			      uint64_t index)
{
	struct mtr_region above = *region;

	above.hops = level;
	return entry_at(function, mtr_leaf_entry(function, &above, index));
}

/* The last table of a level is only as long as its entries. */
static uint64_t table_bytes(const struct mtr_region *region, unsigned level, uint64_t index)
{
	uint64_t level_bytes = mtr_level_entries(region, level) << BA_ENTRY_SHIFT;

	return MIN(level_bytes - shift_up(index, region->ba_shift), bit(region->ba_shift));
}

/* Frees the first `count` tables of a level, and every level above it but the root. */
static void free_levels(struct function *function, const struct mtr_region *region, unsigned level,
			uint64_t count)
{
	for (; level > 0; level--) {
		for (uint64_t i = 0; i < count; i++)
			heap_free(function, *parent_entry(function, region, level, i),
				  table_bytes(region, level, i));
		if (level > 1)
			count = mtr_level_entries(region, level - 2);
	}
}

static int alloc_levels(struct function *function, const struct mtr_region *region)
{
	for (unsigned level = 1; level < region->hops; level++) {
		for (uint64_t i = 0; i < mtr_level_entries(region, level - 1); i++) {
			int error = heap_alloc(function, table_bytes(region, level, i),
					       parent_entry(function, region, level, i));

			if (error) {
				free_levels(function, region, level, i);
				return error;
			}
		}
	}
	return 0;
}

/* Frees the root, and the lower tables of the first `built` regions. */
static void free_tables(struct function *function, const struct buffer *buffer, unsigned built)
{
	uint64_t root = 0;

	for (unsigned i = 0; i < buffer->count; i++) {
		const struct mtr_region *region = buffer->regions[i];

		if (region->hops && !root)
			root = region->root;
		if (region->hops > 1 && i < built)
			free_levels(function, region, region->hops - 1,
				    mtr_level_entries(region, region->hops - 2));
	}
	if (root)
		heap_free(function, root, root_bytes(buffer));
}

static int choose_ba_page(enum buffer_kind kind, const struct buffer *buffer)
{
	const struct mtr_region *first = buffer->regions[0];

	if (mtr_adapt_ba_page(buffer->regions, buffer->count, settings()->shape[kind].ba_shift,
			      settings()->page_sizes))
		return 0;
	return refuse(
		ERANGE,
		"this %s of %lu pages of %s needs %lu root entries, but the largest base-address page in "
		"page_sizes, %s, holds %lu: allow a larger size or raise %s.hops",
		kinds[kind].name, total_pages(buffer), SIZE(bit(first->page_shift)),
		root_bytes(buffer) >> BA_ENTRY_SHIFT, SIZE(bit(first->ba_shift)),
		bit(first->ba_shift - BA_ENTRY_SHIFT), kinds[kind].setting);
}

static int alloc_tables(struct function *function, enum buffer_kind kind, const struct buffer *buffer)
{
	uint64_t root = 0;
	int error = choose_ba_page(kind, buffer);

	if (!error && root_bytes(buffer))
		error = heap_alloc(function, root_bytes(buffer), &root);
	for (unsigned i = 0; i < buffer->count && !error; i++) {
		struct mtr_region *region = buffer->regions[i];

		region->root = region->hops ? root : 0;
		root += mtr_level_entries(region, 0) << BA_ENTRY_SHIFT;
		error = alloc_levels(function, region);
		if (error)
			free_tables(function, buffer, i);
	}
	return error;
}

int mtr_create_tables(struct function *function, enum buffer_kind kind, struct mtr_region *region)
{
	return alloc_tables(function, kind, &(struct buffer){{region}, 1});
}

void mtr_destroy_tables(struct function *function, struct mtr_region *region)
{
	free_tables(function, &(struct buffer){{region}, 1}, 1);
}

void mtr_set_pages(struct function *function, struct mtr_region *region, uint64_t first, uint64_t count,
		   uint64_t address)
{
	uint64_t entry = 0;

	if (!region->hops) {
		region->root = address;
		return;
	}
	for (uint64_t page = first; page < first + count; page++) {
		if (page == first || !low_bits(page, region->ba_shift - BA_ENTRY_SHIFT))
			entry = mtr_leaf_entry(function, region, page);
		*entry_at(function, entry) = address;
		entry += sizeof(uint64_t);
		address += bit(region->page_shift);
	}
}

/* A direct buffer is one block. So is one with no table at all. */
static bool is_direct(const struct buffer *buffer)
{
	return total_pages(buffer) <= DIRECT_MAX_PAGES || !root_bytes(buffer);
}

static uint64_t direct_bytes(const struct buffer *buffer)
{
	return shift_up(total_pages(buffer), buffer->regions[0]->page_shift);
}

static int alloc_direct(struct function *function, const struct buffer *buffer)
{
	uint64_t address;
	int error = heap_alloc(function, direct_bytes(buffer), &address);

	for (unsigned i = 0; i < buffer->count && !error; i++) {
		struct mtr_region *region = buffer->regions[i];

		mtr_set_pages(function, region, 0, region->pages, address);
		address += shift_up(region->pages, region->page_shift);
	}
	return error;
}

static int alloc_paged(struct function *function, struct mtr_region *region)
{
	int error = 0;

	if (!region->hops)
		return heap_alloc(function, shift_up(region->pages, region->page_shift), &region->root);
	for (uint64_t page = 0; page < region->pages && !error; page++)
		error = heap_alloc(function, bit(region->page_shift),
				   entry_at(function, mtr_leaf_entry(function, region, page)));
	return error;
}

/* The heap hands pages out from the top down, so they go back in runs of that order. */
static void free_paged(struct function *function, const struct buffer *buffer)
{
	uint64_t page_bytes = bit(buffer->regions[0]->page_shift);
	uint64_t run_start = 0, run_pages = 0;

	for (unsigned i = 0; i < buffer->count; i++) {
		const struct mtr_region *region = buffer->regions[i];

		if (!region->hops && region->root)
			heap_free(function, region->root, region->pages * page_bytes);
		for (uint64_t page = 0; region->hops && page < region->pages; page++) {
			uint64_t address = mtr_page(function, region, page);

			if (run_pages && address + page_bytes != run_start) {
				heap_free_run(function, run_start, page_bytes, run_pages);
				run_pages = 0;
			}
			run_start = address;
			run_pages += address != 0;
		}
	}
	if (run_pages)
		heap_free_run(function, run_start, page_bytes, run_pages);
}

static int alloc_pages(struct function *function, const struct buffer *buffer)
{
	int error = 0;

	if (is_direct(buffer))
		return alloc_direct(function, buffer);
	for (unsigned i = 0; i < buffer->count && !error; i++)
		error = alloc_paged(function, buffer->regions[i]);
	if (error)
		free_paged(function, buffer);
	return error;
}

static struct buffer buffer_of(struct ring *const rings[], unsigned count)
{
	struct buffer buffer = {0};

	for (unsigned i = 0; i < count; i++)
		if (rings[i])
			buffer.regions[buffer.count++] = &rings[i]->map;
	return buffer;
}

int mtr_create_rings(struct function *function, enum buffer_kind kind, struct ring *const rings[],
		     unsigned count)
{
	const struct buffer_shape *shape = &settings()->shape[kind];
	struct buffer buffer = buffer_of(rings, count);

	if (!buffer.count)
		return 0;
	for (unsigned i = 0; i < count; i++)
		if (rings[i])
			rings[i]->map = (struct mtr_region){
				.pages = pages_spanned(0, bit(rings[i]->depth_shift + rings[i]->stride_shift),
						       shape->page_shift),
				.page_shift = shape->page_shift,
				.hops = shape->hops[i],
			};

	int error = alloc_tables(function, kind, &buffer);

	if (error)
		return error;
	error = alloc_pages(function, &buffer);
	if (error)
		free_tables(function, &buffer, buffer.count);
	return error;
}

void mtr_destroy_rings(struct function *function, struct ring *const rings[], unsigned count)
{
	struct buffer buffer = buffer_of(rings, count);

	if (!buffer.count)
		return;
	if (is_direct(&buffer))
		heap_free(function, mtr_page(function, buffer.regions[0], 0), direct_bytes(&buffer));
	else
		free_paged(function, &buffer);
	free_tables(function, &buffer, buffer.count);
}
