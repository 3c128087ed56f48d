/* Fetch-and-add, compare-and-swap and atomic write. */
#include "support/test.h"

static const struct options services[] = {
	DEFAULTS(),
	DEFAULTS(.allocate = memfd_memory),
	DEFAULTS(.extended = true),
	DEFAULTS(.type = IBV_QPT_XRC_SEND),
};

static const struct {
	enum ibv_wr_opcode opcode;
	uint64_t before, compare_add, swap, after;
} steps[] = {
	{IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 1, 0, 1},
	{IBV_WR_ATOMIC_FETCH_AND_ADD, 0x0102030405060708, 0, 99, 0x0102030405060708},
	{IBV_WR_ATOMIC_FETCH_AND_ADD, UINT32_MAX, 1, 0, 0x100000000},
	{IBV_WR_ATOMIC_FETCH_AND_ADD, UINT64_MAX, 2, 0, 1},
	{IBV_WR_ATOMIC_CMP_AND_SWP, 0x1122334455667788, 0x1122334455667788, UINT64_MAX - 1, UINT64_MAX - 1},
	{IBV_WR_ATOMIC_CMP_AND_SWP, 0x100000005, 5, 7, 0x100000005},
	{IBV_WR_ATOMIC_CMP_AND_SWP, 0, 0, 3, 3},
};

TEST_ROWS(an_atomic_returns_the_old_word_and_stores_the_new_one, services)
{
	enum { RESULT = 3, WORD = 4096 };
	struct pair p = pair_open(row);

	for (size_t i = 0; i < COUNT(steps); i++) {
		bool adds = steps[i].opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
		struct ibv_wc wc;

		store_word(p.b, WORD, steps[i].before);
		store_word(p.a, RESULT, ~steps[i].before);
		post(p.a, steps[i].opcode, .id = i, .offset = RESULT, .length = 8, .remote_offset = WORD,
		     .compare_add = steps[i].compare_add, .swap = steps[i].swap);
		wc = expect_send(p.a, i);
		assert_int_equal(wc.opcode, adds ? IBV_WC_FETCH_ADD : IBV_WC_COMP_SWAP);
		assert_int_equal(wc.byte_len, 8);
		assert_int_equal(load_word(p.a, RESULT), steps[i].before);
		assert_int_equal(load_word(p.b, WORD), steps[i].after);
	}
	expect_data(p.b, 0, WORD, ZEROS);
	expect_data(p.b, WORD + 8, 64, ZEROS);
}

TEST(more_atomics_than_the_read_depth_take_turns)
{
	struct pair p = pair_open(OPTIONS(.rd_atomic = 1, .dest_rd_atomic = 1));

	for (uint64_t i = 0; i < 50; i++)
		post(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = i, .offset = 8 * i, .length = 8,
		     .compare_add = 1);
	for (uint64_t i = 0; i < 50; i++) {
		expect_send(p.a, i);
		assert_int_equal(load_word(p.a, 8 * i), i);
	}
}

static const struct options memories[] = {DEFAULTS(), DEFAULTS(.allocate = memfd_memory)};

TEST_ROWS(no_addition_is_lost_between_processes_qps_and_mrs, memories)
{
	enum { ADDERS = 3, ADDITIONS = 10000 };
	struct endpoint *adders[ADDERS];
	struct endpoint *target;

	for (size_t i = 0; i < ADDERS; i++)
		adders[i] = endpoint_open_remote(OPTIONS());
	target = endpoint_open(row);
	connect_to(target, target->self);
	for (size_t i = 0; i < ADDERS; i++) {
		struct endpoint *responder = endpoint_sibling(target);

		register_again(responder, FULL_ACCESS, false);
		connect_both(adders[i], responder);
	}
	for (size_t i = 0; i < ADDERS; i++)
		stream_start(adders[i], ADDITIONS, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8,
			     .compare_add = 1);
	for (uint64_t i = 0; i < ADDITIONS; i++) {
		post(target, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = i, .offset = 64, .length = 8,
		     .compare_add = 1);
		expect_send(target, i);
	}
	for (size_t i = 0; i < ADDERS; i++)
		assert_int_equal(stream_finish(adders[i]).succeeded, ADDITIONS);
	assert_int_equal(load_word(target, 0), (ADDERS + 1) * ADDITIONS);
}

static void *common_page;

static void *use_common_page(size_t bytes)
{
	(void)bytes;
	return common_page;
}

static void *(*const shared_kinds[])(size_t bytes) = {shared_memory, memfd_memory};

TEST_ROWS(no_addition_is_lost_between_two_targets_that_share_the_memory, shared_kinds)
{
	enum { ADDITIONS = 10000 };
	struct endpoint *adders[2];

	common_page = (*row)(4 * KIB);
	for (size_t i = 0; i < COUNT(adders); i++) {
		adders[i] = endpoint_open_remote(OPTIONS());
		connect_both(adders[i],
			     endpoint_open_remote(OPTIONS(.allocate = use_common_page, .bytes = 4 * KIB)));
	}
	for (size_t i = 0; i < COUNT(adders); i++)
		stream_start(adders[i], ADDITIONS, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8,
			     .compare_add = 1);
	for (size_t i = 0; i < COUNT(adders); i++)
		assert_int_equal(stream_finish(adders[i]).succeeded, ADDITIONS);
	assert_int_equal(*(uint64_t *)common_page, COUNT(adders) * ADDITIONS);
}

TEST(an_atomic_write_stores_one_aligned_word)
{
	struct pair p = pair_open(OPTIONS(.extended = true));

	fill(p.a, 0, 8, PATTERN(1));
	post(p.a, IBV_WR_ATOMIC_WRITE, .id = 1, .length = 8, .remote_offset = 16);
	assert_int_equal(expect_send(p.a, 1).opcode, IBV_WC_ATOMIC_WRITE);
	expect_data(p.b, 16, 8, PATTERN(1));

	expect_rejected(p.a, try_post(p.a, IBV_WR_ATOMIC_WRITE, .length = 8, .remote_offset = 28),
			IBV_WC_REM_INV_REQ_ERR);
	expect_data(p.b, 0, 16, ZEROS);
	expect_data(p.b, 24, 64, ZEROS);
}

TEST(an_atomic_needs_eight_bytes_for_its_result)
{
	struct pair p = pair_open(OPTIONS());

	expect_rejected(p.a, try_post(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 4, .compare_add = 1),
			IBV_WC_LOC_LEN_ERR);
	expect_data(p.b, 0, 8, ZEROS);
}
