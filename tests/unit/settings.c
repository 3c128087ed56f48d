/* Settings as the library reads them from the environment. */
#include "base/settings.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

enum { MIN_SHIFT = 12, MAX_SHIFT = 27, ROUNDS = 2000 };

static struct settings values;
static struct setting_error error;
static unsigned int seed;

static const struct setting *find(const char *key)
{
	return setting_find(span_trimmed(key, strlen(key)));
}

static void set(const char *key, const char *text)
{
	assert_non_null(find(key));
	assert_int_equal(setenv(setting_variable(find(key)).text, text, 1), 0);
}

static void read_valid(void)
{
	if (!settings_read(&values, &error))
		fail_msg("%s", error.text);
}

static int start_clean(void **state)
{
	(void)state;
	seed = 1;
	return clearenv();
}

static unsigned int below(unsigned int bound)
{
	return (unsigned int)rand_r(&seed) % bound;
}

static void defaults_are_those_of_hip08(void **state)
{
	static const struct buffer_shape shapes[BUF_KINDS] = {
		[BUF_WQE] = {12, 12, {2, 1, 2}}, [BUF_CQE] = {12, 18, {1}}, [BUF_PBL] = {12, 14, {2}},
		[BUF_SRQ] = {12, 12, {1}},       [BUF_IDX] = {12, 12, {1}}, [BUF_EQE] = {12, 12, {2}},
	};

	(void)state;
	set("quiet", "");
	read_valid();
	assert_memory_equal(values.shape, shapes, sizeof(shapes));
	assert_int_equal(values.page_sizes, 0x0ffff000);
	assert_true(values.mr_largepage && values.mr_hugepages && !values.quiet);
	assert_string_equal(values.fabric, "default");
}

static void every_default_is_written_as_it_is_shown(void **state)
{
	(void)state;
	read_valid();
	for (const struct setting *setting = setting_table; setting->key; setting++) {
		assert_ptr_equal(find(setting->key), setting);
		if (setting->initial)
			assert_string_equal(setting_show(setting, &values).text, setting->initial);
	}
}

static void values_are_read_as_people_type_them(void **state)
{
	static const char *const rows[][3] = {
		{"wqe.page", "64k", "64K"},
		{"wqe.page", " 64 KiB\t", "64K"},
		{"wqe.page", "64kB", "64K"},
		{"wqe.page", "65536", "64K"},
		{"wqe.page", "0x10000", "64K"},
		{"wqe.page", "04096 bytes", "4K"},
		{"wqe.page", "131072K", "128M"},
		{"quiet", "Yes", "on"},
		{"quiet", "1", "on"},
		{"mr_largepage", " OFF ", "off"},
		{"mr_largepage", "false", "off"},
		{"pbl.hops", " 3", "3"},
		{"page_sizes", "64k, 4K ,4096", "4K,64K"},
		{"page_sizes", "0x11000", "4K,64K"},
		{"page_sizes", "1M - 4M,8M,4K", "4K,1M-8M"},
		{"fabric", " Job-7_a.b ", "Job-7_a.b"},
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		clearenv();
		set(rows[i][0], rows[i][1]);
		read_valid();
		assert_string_equal(setting_show(find(rows[i][0]), &values).text, rows[i][2]);
	}
}

static void a_bad_value_is_named_and_leaves_the_defaults(void **state)
{
	static const char *const rows[][2] = {
		{"wqe.page", "2K"},
		{"wqe.page", "256M"},
		{"wqe.page", "12K"},
		{"wqe.page", "0"},
		{"wqe.page", "-4K"},
		{"wqe.page", "4Kx"},
		{"wqe.page", "K"},
		{"wqe.page", "4 4K"},
		{"wqe.page", "18446744073709555712"},
		{"wqe.page", "18014398509481988K"}, /* 4K, modulo 2^64 */
		{"cqe.hops", "4"},
		{"cqe.hops", "-1"},
		{"cqe.hops", "257"},
		{"cqe.hops", "1.5"},
		{"cqe.hops", " "},
		{"wqe.hops", "0x"},
		{"quiet", "2"},
		{"quiet", "of"},
		{"page_sizes", ","},
		{"page_sizes", "4K,"},
		{"page_sizes", "64K-4K"},
		{"page_sizes", "4K-"},
		{"page_sizes", "12K"},
		{"page_sizes", "12288"},
		{"page_sizes", "0x1800"},
		{"page_sizes", "4K,1G"},
		{"fabric", "a/b"},
		{"fabric", "a b"},
		{"fabric", "0123456789012345678901234567890123456789012345678"},
	};
	struct settings defaults;

	(void)state;
	assert_true(settings_read(&defaults, &error));
	for (size_t i = 0; i < COUNT(rows); i++) {
		clearenv();
		set("mr_largepage", "off");
		set(rows[i][0], rows[i][1]);
		if (settings_read(&values, &error))
			fail_msg("%s=%s was accepted", rows[i][0], rows[i][1]);
		assert_non_null(strstr(error.text, rows[i][0]));
		assert_non_null(strstr(error.text, find(rows[i][0])->type->allowed));
		assert_memory_equal(&values, &defaults, sizeof(values));
	}
}

static void a_region_outranks_wqe_hops(void **state)
{
	(void)state;
	set("wqe.hops", "3");
	read_valid();
	assert_memory_equal(values.shape[BUF_WQE].hops, "\3\3\3", QP_REGIONS);
	set("wqe.sge_hops", "0");
	read_valid();
	assert_memory_equal(values.shape[BUF_WQE].hops, "\3\0\3", QP_REGIONS);
}

/* The flat model: look outwards from the default, downwards first. */
static unsigned int nearest_in(uint64_t mask, unsigned int shift)
{
	for (unsigned int distance = 0;; distance++) {
		if (distance <= shift && ((mask >> (shift - distance)) & 1))
			return shift - distance;
		if ((mask >> (shift + distance)) & 1)
			return shift + distance;
	}
}

static uint64_t set_random_mask(void)
{
	uint64_t mask = 0;
	char list[256] = "";

	for (unsigned int items = 1 + below(8); items; items--) {
		unsigned int shift = MIN_SHIFT + below(MAX_SHIFT - MIN_SHIFT + 1);
		size_t used = strlen(list);

		mask |= 1ULL << shift;
		snprintf(list + used, sizeof(list) - used, below(2) ? ",%uk" : ", %u KiB",
			 1U << (shift - 10));
	}
	set("page_sizes", list + 1);
	return mask;
}

static void defaults_give_way_to_any_mask(void **state)
{
	struct settings defaults;

	(void)state;
	assert_true(settings_read(&defaults, &error));
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t mask = set_random_mask();

		read_valid();
		assert_int_equal(values.page_sizes, mask);
		for (int kind = 0; kind < BUF_KINDS; kind++) {
			const struct buffer_shape *initial = &defaults.shape[kind];

			assert_int_equal(values.shape[kind].page_shift,
					 nearest_in(mask, initial->page_shift));
			assert_int_equal(values.shape[kind].ba_shift, nearest_in(mask, initial->ba_shift));
		}
		set("page_sizes", setting_show(find("page_sizes"), &values).text);
		read_valid();
		assert_int_equal(values.page_sizes, mask);
	}
}

static void a_chosen_size_must_be_in_the_mask(void **state)
{
	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t mask = set_random_mask();
		unsigned int shift = MIN_SHIFT + below(MAX_SHIFT - MIN_SHIFT + 1);
		char size[16];

		snprintf(size, sizeof(size), "%u", 1U << shift);
		set("srq.ba_page", size);
		assert_int_equal(settings_read(&values, &error), (mask >> shift) & 1);
		if ((mask >> shift) & 1)
			assert_int_equal(values.shape[BUF_SRQ].ba_shift, shift);
		else
			assert_non_null(strstr(error.text, "srq.ba_page"));
	}
}

static void whatever_is_accepted_survives_being_shown(void **state)
{
	static const char *const pieces[] = {"0",  "1",    "4", "64", "K", "m", "iB",
					     "0x", "1000", ",", "-",  " ", "on"};

	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		char text[64] = "";

		for (unsigned int count = below(6); count; count--)
			strncat(text, pieces[below(COUNT(pieces))], 4);
		for (const struct setting *setting = setting_table; setting->key; setting++) {
			struct settings first, second;

			memset(&first, 0, sizeof(first));
			memset(&second, 0, sizeof(second));
			if (!setting_parse(setting, text, &first, &error))
				continue;
			assert_true(
				setting_parse(setting, setting_show(setting, &first).text, &second, &error));
			assert_memory_equal(&first, &second, sizeof(first));
		}
	}
}

static void sizes_are_printed_exactly(void **state)
{
	(void)state;
	assert_string_equal(SIZE(0), "0 bytes");
	assert_string_equal(SIZE(1), "1 byte");
	assert_string_equal(SIZE(1536), "1536 bytes");
	assert_string_equal(SIZE(1536 << 10), "1536 KiB");
	assert_string_equal(SIZE(1ULL << 63), "8 EiB");
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t bytes = (uint64_t)below(1 << 30) << below(64);
		struct size_text size = size_text(bytes);
		uint64_t parsed;

		assert_true(parse_size(span_trimmed(size.text, strlen(size.text)), &parsed));
		assert_int_equal(parsed, bytes);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(defaults_are_those_of_hip08, start_clean),
		cmocka_unit_test_setup(every_default_is_written_as_it_is_shown, start_clean),
		cmocka_unit_test_setup(values_are_read_as_people_type_them, start_clean),
		cmocka_unit_test_setup(a_bad_value_is_named_and_leaves_the_defaults, start_clean),
		cmocka_unit_test_setup(a_region_outranks_wqe_hops, start_clean),
		cmocka_unit_test_setup(defaults_give_way_to_any_mask, start_clean),
		cmocka_unit_test_setup(a_chosen_size_must_be_in_the_mask, start_clean),
		cmocka_unit_test_setup(whatever_is_accepted_survives_being_shown, start_clean),
		cmocka_unit_test_setup(sizes_are_printed_exactly, start_clean),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
