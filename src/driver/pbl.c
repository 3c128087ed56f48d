/* Checks what is mapped under an MR, picks its page size, and fills its table. A host address reaches any
 * mapping, so apertures are used only where they begin and end with the MR's pages. */
#include "driver/pbl.h"

#include "base/explain.h"
#include "base/sys.h"
#include "device/mtr.h"
#include "driver/aperture.h"
#include "driver/driver.h"
#include "driver/geometry.h"
#include "driver/huge_pages.h"
#include "driver/mtr.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { PBL_HAS_APERTURES = 1 };

/* A stretch of the MR that lies in an aperture, which it holds once. */
struct share {
	uint64_t start, end;
	uint32_t aperture;
};

struct backing {
	uint64_t start, end;
	struct share *shares; /* in ascending order */
	size_t share_count;
};

static void drop_shares(struct function *function, struct backing *backing)
{
	while (backing->share_count)
		aperture_release(function, backing->shares[--backing->share_count].aperture);
}

static void add_share(struct function *function, struct backing *backing, struct share share)
{
	size_t count = backing->share_count;
	struct share *shares = backing->shares;

	if (count && shares[count - 1].aperture == share.aperture && shares[count - 1].end == share.start) {
		shares[count - 1].end = share.end;
		aperture_release(function, share.aperture);
		return;
	}
	if (powerof2(count))
		shares = reallocarray(shares, MAX(2 * count, 1), sizeof(*shares));
	if (!shares) {
		aperture_release(function, share.aperture);
		return;
	}
	shares[backing->share_count++] = share;
	backing->shares = shares;
}

static int refuse_memory(const struct backing *backing, int error, uint64_t address, const char *fault)
{
	return refuse(error, "cannot register %s at 0x%lx: the memory at 0x%lx %s",
		      SIZE(backing->end - backing->start), backing->start, address, fault);
}

static int check_mapping(struct mapping_reader *reader, const struct backing *backing, uint64_t address,
			 bool writable, struct mapping *mapping)
{
	int error = mapping_at(reader, address, mapping);

	if (error == EFAULT)
		return refuse_memory(backing, error, address, "is not mapped");
	if (error)
		return refuse(error, "cannot register memory: /proc/self/maps: %s", fabric_strerror(error));
	if (!mapping->readable && !mapping->writable)
		return refuse_memory(backing, EFAULT, address, "is mapped with no access (PROT_NONE)");
	if (writable && !mapping->writable)
		return refuse_memory(backing, EFAULT, address,
				     "is read-only, but the access flags allow writing or binding windows");
	return 0;
}

static int survey(struct function *function, struct backing *backing, bool writable)
{
	struct mapping_reader reader = {0};
	struct mapping mapping;
	uint64_t huge_pages_ns = 0;
	int error = 0;

	for (uint64_t address = backing->start; address < backing->end && !error; address = mapping.end) {
		error = check_mapping(&reader, backing, address, writable, &mapping);
		if (error)
			break;

		struct share share = {address, MIN(mapping.end, backing->end), NO_APERTURE};

		if (mapping.shared)
			error = aperture_hold(function, &mapping, share.start, share.end, &share.aperture);
		else
			huge_pages_request(&mapping, share.start, share.end, &huge_pages_ns);
		if (share.aperture != NO_APERTURE)
			add_share(function, backing, share);
	}
	mapping_reader_close(&reader);
	return error;
}

/* The largest page that has one backing wherever it lies in the MR; 64 if the whole MR has one. */
static unsigned backing_shift(const struct backing *backing)
{
	uint64_t borders = 0;

	for (size_t i = 0; i < backing->share_count; i++) {
		const struct share *share = &backing->shares[i];

		borders |= share->start == backing->start ? 0 : share->start;
		borders |= share->end == backing->end ? 0 : share->end;
	}
	return borders ? (unsigned)__builtin_ctzll(borders) : 64;
}

static struct pbl shape_pbl(uint64_t address, uint64_t length, unsigned largest_shift)
{
	const struct buffer_shape *shape = &settings()->shape[BUF_PBL];
	uint64_t sizes = largest_shift < 63 ? low_bits(settings()->page_sizes, largest_shift + 1)
					    : settings()->page_sizes;
	unsigned shift = large_page_shift(length, settings()->mr_largepage ? sizes : 0, shape->page_shift);

	return (struct pbl){
		.map = {.pages = pages_spanned(address, length, shift),
			.page_shift = shift,
			.hops = shape->hops[0]},
		.page_offset = low_bits(address, shift),
	};
}

static int create_tables(struct function *function, struct pbl *pbl)
{
	int error = driver_lock(function);

	if (error)
		return error;
	error = mtr_create_tables(function, BUF_PBL, &pbl->map);
	driver_unlock(function);
	return error;
}

/* Enters the pages of [start, end), whose first byte has `device_address`. */
static void enter_stretch(struct function *function, struct pbl *pbl, const struct backing *backing,
			  uint64_t start, uint64_t end, uint64_t device_address)
{
	unsigned shift = pbl->map.page_shift;

	mtr_set_pages(function, &pbl->map, shift_down(start, shift) - shift_down(backing->start, shift),
		      pages_spanned(start, end - start, shift), device_address - low_bits(start, shift));
}

static void enter_pages(struct function *function, struct pbl *pbl, const struct backing *backing)
{
	uint64_t address = backing->start;

	for (size_t i = 0; i < backing->share_count; i++) {
		const struct share *share = &backing->shares[i];
		uint64_t offset = share->start - aperture_at(function, share->aperture)->host_address;

		if (address < share->start)
			enter_stretch(function, pbl, backing, address, share->start,
				      host_device_address(address));
		enter_stretch(function, pbl, backing, share->start, share->end,
			      aperture_device_address(share->aperture) + offset);
		address = share->end;
		pbl->map.flags = PBL_HAS_APERTURES;
	}
	if (address < backing->end || !backing->share_count)
		enter_stretch(function, pbl, backing, address, backing->end, host_device_address(address));
}

int pbl_create(struct function *function, uint64_t address, uint64_t length, bool writable, struct pbl *pbl)
{
	const struct buffer_shape *shape = &settings()->shape[BUF_PBL];
	struct backing backing = {.start = address, .end = address + length};
	int error = survey(function, &backing, writable);

	if (backing_shift(&backing) < (shape->hops[0] ? shape->page_shift : 64))
		drop_shares(function, &backing);
	*pbl = shape_pbl(address, length, backing_shift(&backing));
	if (!error)
		error = create_tables(function, pbl);
	if (error)
		drop_shares(function, &backing);
	else
		enter_pages(function, pbl, &backing);
	free(backing.shares);
	return error;
}

int pbl_create_in_function(struct function *function, uint64_t address, uint64_t length, struct pbl *pbl)
{
	*pbl = shape_pbl(address, length, 64);

	int error = create_tables(function, pbl);

	if (!error)
		mtr_set_pages(function, &pbl->map, 0, pbl->map.pages, address - pbl->page_offset);
	return error;
}

struct pbl pbl_on_demand(uint64_t address, uint64_t length)
{
	unsigned shift = settings()->shape[BUF_PBL].page_shift;

	return (struct pbl){
		.map = {.root = host_device_address(align_down(address, bit(shift))),
			.pages = length <= MAX_MR_BYTES ? pages_spanned(address, length, shift) : 0,
			.page_shift = shift},
		.page_offset = low_bits(address, shift),
	};
}

/* A walk over the runs of adjacent pages that lie in apertures. Each such run was one share. */
struct share_walk {
	uint64_t offset, end; /* what is left, counted from the start of the first page */
	uint64_t length;
	uint32_t aperture;
};

static bool next_share(struct function *function, const struct mtr_region *map, struct share_walk *walk)
{
	while (map->flags & PBL_HAS_APERTURES && walk->offset < walk->end) {
		uint64_t left = walk->end - walk->offset;
		uint64_t length = left;
		uint64_t address = mtr_run(function, map, walk->offset, &length);

		walk->length = length ? MIN(length, left) : left;
		walk->offset += walk->length;
		walk->aperture = (address >> APERTURE_INDEX_SHIFT) % MAX_APERTURES;
		if (address >> ADDRESS_KIND_SHIFT == ADDRESS_APERTURE)
			return true;
	}
	return false;
}

uint64_t pbl_aperture_bytes(struct function *function, const struct key_context *mr)
{
	struct share_walk walk = {.offset = mr->page_offset, .end = mr->page_offset + mr->length};
	uint64_t bytes = 0;

	while (next_share(function, &mr->pbl, &walk))
		bytes += walk.length;
	return bytes;
}

void pbl_destroy(struct function *function, struct mtr_region *map)
{
	struct share_walk walk = {.end = shift_up(map->pages, map->page_shift)};

	while (next_share(function, map, &walk))
		aperture_release(function, walk.aperture);
	if (!map->hops || driver_lock(function))
		return;
	mtr_destroy_tables(function, map);
	driver_unlock(function);
}
