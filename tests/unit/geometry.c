/* The worked examples of hip08's model: capacity, the adaptive base-address page, large pages, mmap keys. */
#include "driver/geometry.h"

#include "driver/uar.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { K4 = 12, K8, K16, K32, K64, M1 = 20, M16 = 24, DEFAULT_MASK = 0x0ffff000 };

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* The base-address page that the regions get, or 0 if none fits. */
static unsigned adapted(struct mtr_region *regions, unsigned count, unsigned ba_shift, uint64_t mask)
{
	struct mtr_region *const list[] = {&regions[0], &regions[count > 1], &regions[count > 2 ? 2 : 0]};

	return mtr_adapt_ba_page(list, count, ba_shift, mask) ? regions->ba_shift : 0;
}

static void a_fixed_ba_page_reaches_entries_to_the_power_of_hops(void **state)
{
	static const struct {
		unsigned ba_shift, hops;
		uint64_t reach;
	} rows[] = {
		{K4, 1, 2 * MIB}, {K4, 2, GIB}, {K4, 3, 512 * GIB}, {K16, 1, 8 * MIB}, {K16, 2, 16 * GIB},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct mtr_region region = {.pages = rows[i].reach >> K4, .hops = rows[i].hops};
		unsigned shift = rows[i].ba_shift;

		assert_int_equal(adapted(&region, 1, shift, bit(shift)), shift);
		region.pages++;
		assert_int_equal(adapted(&region, 1, shift, bit(shift)), 0);
	}
}

/* Three hops of 16K reach 32T, so the longest MR takes a quarter of the root. */
static void three_hops_are_counted_in_64_bits(void **state)
{
	struct mtr_region region = {.pages = MAX_MR_BYTES >> K4, .hops = 3};

	(void)state;
	assert_int_equal(adapted(&region, 1, K16, bit(K16)), K16);
	assert_int_equal(mtr_level_entries(&region, 0), 2048 / 4);
	assert_int_equal(mtr_table_bytes(&region), 8 * (512 + MIB + 2 * GIB));
}

static void a_deep_qp_grows_its_ba_page_within_the_mask(void **state)
{
	struct mtr_region qp[] = {
		{.pages = 512, .hops = 2}, {.pages = 512, .hops = 1}, {.pages = 256, .hops = 2}};

	(void)state;
	assert_int_equal(adapted(qp, 3, K4, 0x1000), 0);
	assert_int_equal(mtr_root_entries((struct mtr_region *[]){&qp[0], &qp[1], &qp[2]}, 3), 514);
	assert_int_equal(adapted(qp, 3, K4, DEFAULT_MASK), K8);
	assert_int_equal(adapted(qp, 3, K4, 0x11000), K64);
	assert_int_equal(qp[2].ba_shift, K64);
	assert_int_equal(qp[2].hops, 2);
}

static void a_20g_mr_grows_its_ba_page(void **state)
{
	struct mtr_region mr = {.pages = pages_spanned(0, 20 * GIB, K4), .hops = 2};

	(void)state;
	assert_int_equal(mr.pages, 5242880);
	assert_int_equal(adapted(&mr, 1, K16, bit(K16)), 0);
	assert_int_equal(mtr_level_entries(&mr, 0), 2560);
	assert_int_equal(adapted(&mr, 1, K16, DEFAULT_MASK), K32);
	assert_int_equal(mtr_level_entries(&mr, 0), 1280);
}

static void the_ba_page_never_shrinks_and_no_hops_take_no_entries(void **state)
{
	struct mtr_region region = {.pages = 100000, .hops = 0};

	(void)state;
	assert_int_equal(adapted(&region, 1, K64, DEFAULT_MASK), K64);
	assert_int_equal(mtr_table_bytes(&region), 0);
}

static void an_mr_gets_the_smallest_large_page_that_holds_it(void **state)
{
	static const struct {
		uint64_t length;
		unsigned shift;
	} rows[] = {{1, K4},     {4096, K4}, {4097, K64},    {65536, K64},
		    {65537, M1}, {MIB, M1},  {MIB + 1, M16}, {GIB, M16}};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		assert_int_equal(large_page_shift(rows[i].length, DEFAULT_MASK, K4), rows[i].shift);
	assert_int_equal(large_page_shift(100, DEFAULT_MASK, K16), K16);
	assert_int_equal(large_page_shift(MIB, bit(K16) | bit(M16), K16), K16);
}

static uint64_t entries_of_40m(uint64_t address, uint64_t mask)
{
	return pages_spanned(address, 40 * MIB, large_page_shift(40 * MIB, mask, K4));
}

static void a_40m_mr_has_fewer_entries_with_each_size_in_the_mask(void **state)
{
	uint64_t all = bit(K4) | bit(K64) | bit(M1) | bit(M16);

	(void)state;
	assert_int_equal(entries_of_40m(GIB, all), 3);
	assert_int_equal(entries_of_40m(GIB + 15 * MIB, all), 4);
	assert_int_equal(entries_of_40m(GIB, all & ~bit(M16)), 40);
	assert_int_equal(entries_of_40m(GIB, bit(K4) | bit(K64)), 640);
	assert_int_equal(entries_of_40m(GIB, 0), 10240);
}

static void an_mmap_key_splits_its_index_around_the_command(void **state)
{
	(void)state;
	assert_int_equal(uar_key(UAR_REGULAR, UAR_CONTROL_PAGE) << K4, 0);
	assert_int_equal(uar_key(UAR_REGULAR, UAR_DOORBELL_RECORDS) << K4, 0x1000);
	assert_int_equal(uar_key(1, 0x123 * 16) << K4, 0x120130000);
	assert_int_equal(uar_key_command(0x120130), 1);
	assert_int_equal(uar_key_index(0x120130), 0x1230);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_fixed_ba_page_reaches_entries_to_the_power_of_hops),
		cmocka_unit_test(three_hops_are_counted_in_64_bits),
		cmocka_unit_test(a_deep_qp_grows_its_ba_page_within_the_mask),
		cmocka_unit_test(a_20g_mr_grows_its_ba_page),
		cmocka_unit_test(the_ba_page_never_shrinks_and_no_hops_take_no_entries),
		cmocka_unit_test(an_mr_gets_the_smallest_large_page_that_holds_it),
		cmocka_unit_test(a_40m_mr_has_fewer_entries_with_each_size_in_the_mask),
		cmocka_unit_test(an_mmap_key_splits_its_index_around_the_command),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
