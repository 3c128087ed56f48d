/* The heap and the MTRs in it, in a function that belongs to no fabric. */
#include "driver/mtr.h"

#include "base/sys.h"
#include "device/mtr.h"
#include "driver/geometry.h"
#include "driver/heap.h"
#include "driver/uar.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { K4 = 12, K8, K16, KIB = 1024, DEFAULT_MASK = 0x0ffff000 };

static struct function function;
static struct settings *values;
static unsigned seed;

static unsigned random_below(unsigned bound)
{
	return (unsigned)rand_r(&seed) % bound;
}

static int open_function(void **state)
{
	int fd = memfd_create("function", MFD_CLOEXEC);

	(void)state;
	assert_int_equal(ftruncate(fd, FUNCTION_BYTES), 0);
	function.base = sys_mmap(NULL, FUNCTION_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	assert_non_null(function.base);
	function.tables = (void *)function.base;
	function.mapped_bytes = FUNCTION_BYTES;
	close(fd);
	values = (struct settings *)settings();
	values->quiet = true;
	values->page_sizes = DEFAULT_MASK;
	values->shape[BUF_WQE] = (struct buffer_shape){K4, K4, {2, 1, 2}};
	seed = 1;
	return 0;
}

static int close_function(void **state)
{
	(void)state;
	sys_munmap(function.base, FUNCTION_BYTES);
	return 0;
}

static uint64_t word_at(uint64_t address)
{
	return *(uint64_t *)function_at(&function, address, 8);
}

/* The heap has lost nothing if its free lists hold all of the range that it has used. */
static void expect_all_free(void)
{
	const struct heap *heap = &control_of(&function)->heap;
	uint64_t free_bytes = 0;

	for (unsigned order = 0; order < HEAP_CLASSES; order++)
		for (uint64_t block = heap->free[order]; block; free_bytes += bit(order))
			block = order < K4 ? word_at(block)
					   : (uint64_t)function.tables->next_free_page[block >> K4] << K4;
	assert_int_equal(free_bytes, heap->used);
}

struct qp_buffer {
	struct ring sq, sges, rq;
};

#define RINGS(qp) ((struct ring *[]){&(qp).sq, &(qp).sges, &(qp).rq})

static struct ring ring_of(unsigned depth, unsigned stride)
{
	return (struct ring){.depth_shift = log2_up(depth), .stride_shift = log2_up(stride)};
}

static uint64_t address_of(const struct ring *ring, uint64_t n)
{
	return (char *)mtr_entry(&function, ring, &(mtr_cursor){0}, n) - function.base;
}

/* With no hops the regions lie in one block, so their offsets can be read off. */
static void regions_start_on_page_borders(void **state)
{
	struct qp_buffer qp = {ring_of(128, 64), ring_of(512, 16), ring_of(256, 64)};

	(void)state;
	for (unsigned shift = K4; shift <= K16; shift += 2) {
		values->shape[BUF_WQE] = (struct buffer_shape){shift, K4, {0}};
		assert_int_equal(mtr_create_rings(&function, BUF_WQE, RINGS(qp), 3), 0);
		assert_int_equal(address_of(&qp.sges, 0) - address_of(&qp.sq, 0),
				 (shift == K4 ? 8 : 16) * KIB);
		assert_int_equal(address_of(&qp.rq, 0) - address_of(&qp.sq, 0),
				 (shift == K4 ? 16 : 32) * KIB);
		assert_int_equal(qp.rq.map.pages << shift, 16 * KIB);
		mtr_destroy_rings(&function, RINGS(qp), 3);
	}
	expect_all_free();
}

static void two_pages_are_direct_and_three_are_paged(void **state)
{
	struct qp_buffer qp = {.sq = ring_of(512, 64), .rq = ring_of(128, 64)};
	struct ring *both[] = {&qp.sq, NULL, &qp.rq};

	(void)state;
	values->shape[BUF_WQE].page_shift = K16;
	assert_int_equal(mtr_create_rings(&function, BUF_WQE, both, 1), 0);
	assert_int_equal(address_of(&qp.sq, 256), address_of(&qp.sq, 0) + 16 * KIB);
	assert_int_equal(mtr_create_rings(&function, BUF_WQE, both, 3), 0);
	assert_int_not_equal(address_of(&qp.sq, 256), address_of(&qp.sq, 0) + 16 * KIB);
	/* Byte 40000 is in page 2 at 7232. */
	assert_int_equal(address_of(&qp.rq, (40000 - 32 * KIB) / 64),
			 mtr_page(&function, &qp.rq.map, 0) + 7232);
}

static void a_receive_wqe_is_found_through_the_shared_root(void **state)
{
	struct qp_buffer qp = {ring_of(32 * KIB, 64), ring_of(128 * KIB, 16), ring_of(32 * KIB, 32)};

	(void)state;
	values->page_sizes = 0x1000;
	assert_int_equal(mtr_create_rings(&function, BUF_WQE, RINGS(qp), 3), ERANGE);
	assert_int_equal(control_of(&function)->heap.used, 0);
	values->page_sizes = DEFAULT_MASK;
	assert_int_equal(mtr_create_rings(&function, BUF_WQE, RINGS(qp), 3), 0);
	assert_int_equal(qp.rq.map.ba_shift, K8);
	assert_int_equal(address_of(&qp.rq, 1000), word_at(word_at(qp.sq.map.root + 513 * 8) + 7 * 8) + 3328);
}

/* Each entry must be zero, and then holds a tag that no other entry has. */
static void visit_entries(const struct ring *ring, uint64_t tag, bool first_visit)
{
	mtr_cursor cursor = 0;

	for (uint64_t n = 0; n < bit(ring->depth_shift); n += 1 + bit(ring->depth_shift) / 64) {
		uint64_t *entry =
			mtr_entry(&function, ring, &cursor, n + (first_visit ? 0 : bit(ring->depth_shift)));

		assert_int_equal(*entry, first_visit ? 0 : tag + n);
		*entry = tag + n;
	}
}

static void rings_of_any_shape_are_zeroed_and_never_overlap(void **state)
{
	enum { LIVE = 8, ROUNDS = 300 };
	struct qp_buffer qps[LIVE];

	(void)state;
	for (uint64_t round = 0; round < ROUNDS + LIVE; round++) {
		struct ring **rings = RINGS(qps[round % LIVE]);

		for (unsigned i = 0; i < 3 && round >= LIVE; i++)
			visit_entries(rings[i], (3 * (round - LIVE) + i + 1) << 32, false);
		if (round >= LIVE)
			mtr_destroy_rings(&function, rings, 3);
		if (round >= ROUNDS)
			continue;
		values->shape[BUF_WQE] =
			(struct buffer_shape){K4 + random_below(5), K4 + random_below(2), {0}};
		for (unsigned i = 0; i < 3; i++) {
			values->shape[BUF_WQE].hops[i] = random_below(4);
			*rings[i] = (struct ring){.depth_shift = random_below(14),
						  .stride_shift = 3 + random_below(8)};
		}
		assert_int_equal(mtr_create_rings(&function, BUF_WQE, rings, 3), 0);
		for (unsigned i = 0; i < 3; i++)
			visit_entries(rings[i], (3 * round + i + 1) << 32, true);
	}
	expect_all_free();
}

/* Gives the region runs of random lengths at random addresses, and returns the same as a flat array. */
static uint64_t *enter_random_runs(struct mtr_region *region)
{
	uint64_t *flat = calloc(region->pages, sizeof(*flat));

	assert_non_null(flat);
	for (uint64_t page = 0, count; page < region->pages; page += count) {
		uint64_t address = host_device_address((uint64_t)random_below(1 << 20) << region->page_shift);

		count = region->hops ? 1 + random_below(1 << random_below(13)) : region->pages;
		count = MIN(count, region->pages - page);
		mtr_set_pages(&function, region, page, count, address);
		for (uint64_t i = 0; i < count; i++)
			flat[page + i] = address + (i << region->page_shift);
	}
	return flat;
}

static void compare_run(const struct mtr_region *region, const uint64_t *flat)
{
	uint64_t page_bytes = bit(region->page_shift);
	uint64_t page = random_below(region->pages);
	uint64_t offset = page * page_bytes + random_below(page_bytes);
	uint64_t wanted = 1 + random_below(1 << random_below(28));
	uint64_t end = page + 1;

	wanted = MIN(wanted, region->pages * page_bytes - offset);
	while (end * page_bytes < offset + wanted && flat[end] == flat[end - 1] + page_bytes)
		end++;
	assert_int_equal(mtr_page(&function, region, page), flat[page]);
	assert_int_equal(mtr_run(&function, region, offset, &wanted), flat[page] + offset % page_bytes);
	assert_int_equal(wanted, end * page_bytes - offset);
}

static void walks_agree_with_a_flat_list(void **state)
{
	/* Around the reach of one and of two levels of 4K. */
	static const uint32_t sizes[] = {1,    2,    511,    512,    513,    1024,
					 1025, 5000, 262143, 262144, 262145, 600000};

	(void)state;
	for (unsigned round = 0; round < 8 * ARRAY_SIZE(sizes); round++) {
		struct mtr_region region = {
			.pages = sizes[round / 8], .page_shift = K4 + random_below(9), .hops = round % 4};

		values->shape[BUF_PBL].ba_shift = K4 + (round & 4 ? random_below(8) : 0);
		assert_int_equal(mtr_create_tables(&function, BUF_PBL, &region), 0);

		uint64_t *flat = enter_random_runs(&region);

		for (unsigned i = 0; i < 500; i++)
			compare_run(&region, flat);
		free(flat);
		mtr_destroy_tables(&function, &region);
	}
	expect_all_free();
}

static void no_offset_turns_a_host_address_into_another_kind(void **state)
{
	struct mtr_region everything = {.root = host_device_address(0), .page_shift = K4};

	(void)state;
	for (uint64_t top = 0; top < 4; top++)
		assert_int_equal(mtr_run(&function, &everything, top << 62 | 4096, &(uint64_t){8}) >> 62,
				 ADDRESS_HOST);
}

static void a_full_heap_refuses_and_loses_nothing(void **state)
{
	struct qp_buffer qps[200];
	unsigned count = 0;
	int error = 0;

	(void)state;
	values->shape[BUF_WQE].page_shift = 27;
	for (; !error; count += !error) {
		assert_true(count < ARRAY_SIZE(qps));
		qps[count] = (struct qp_buffer){ring_of(64, 64), ring_of(64, 64), ring_of(64, 64)};
		error = mtr_create_rings(&function, BUF_WQE, RINGS(qps[count]), 3);
	}
	assert_int_equal(error, ENOMEM);
	while (count--)
		mtr_destroy_rings(&function, RINGS(qps[count]), 3);
	expect_all_free();

	/* What large blocks have used up still serves small ones. */
	uint64_t address;

	for (unsigned i = 0; i < 1000; i++)
		assert_int_equal(heap_alloc(&function, 16 << 20, &address), 0);
}

static void mmap_keys_name_only_what_exists(void **state)
{
	void *mapping;

	(void)state;
	assert_int_equal(uar_map(&function, 0, sizeof(struct control_page), &mapping), 0);
	assert_ptr_equal(mapping, control_of(&function));
	assert_int_equal(uar_map(&function, 1, sizeof(struct doorbell_records), &mapping), 0);
	assert_ptr_equal(mapping, &function.tables->records);
	assert_int_equal(uar_map(&function, 1, sizeof(struct doorbell_records) + 1, &mapping), EINVAL);
	assert_int_equal(uar_map(&function, uar_key(UAR_REGULAR, 2), 1, &mapping), EINVAL);
	assert_int_equal(uar_map(&function, uar_key(UAR_REGULAR, 256), 1, &mapping), EINVAL);
	assert_int_equal(uar_map(&function, uar_key(UAR_DEVICE_MEMORY, 0), 1, &mapping), EINVAL);
	assert_int_equal(uar_map(&function, uar_key(0xff, 0), 1, &mapping), EINVAL);
}

#define IN_A_FUNCTION(test) cmocka_unit_test_setup_teardown(test, open_function, close_function)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_A_FUNCTION(regions_start_on_page_borders),
		IN_A_FUNCTION(two_pages_are_direct_and_three_are_paged),
		IN_A_FUNCTION(a_receive_wqe_is_found_through_the_shared_root),
		IN_A_FUNCTION(rings_of_any_shape_are_zeroed_and_never_overlap),
		IN_A_FUNCTION(walks_agree_with_a_flat_list),
		IN_A_FUNCTION(no_offset_turns_a_host_address_into_another_kind),
		IN_A_FUNCTION(a_full_heap_refuses_and_loses_nothing),
		IN_A_FUNCTION(mmap_keys_name_only_what_exists),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
