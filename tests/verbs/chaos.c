/* --chaos takes the freedoms of the specification, and no others. */
#include "support/test.h"

enum { ROUNDS = 40 };

static struct pair chaotic_pair(const struct options *options)
{
	setenv("VERBENA_CHAOS", text("%lu", test_seed()), 1);
	return pair_open(options);
}

static const struct options kinds[] = {
	DEFAULTS(),
	DEFAULTS(.extended = true, .srq = true),
	DEFAULTS(.type = IBV_QPT_UC),
	DEFAULTS(.type = IBV_QPT_UD),
	DEFAULTS(.type = IBV_QPT_XRC_SEND),
};

TEST_ROWS(one_qp_keeps_its_order_and_proceeds_while_its_program_calls_nothing, kinds)
{
	struct pair p = chaotic_pair(row);

	fill(p.a, 0, ROUNDS * 64, PATTERN(1));
	for (int i = 0; i < ROUNDS; i++)
		post_recv(p.b, .id = i, .offset = i * 128, .length = 128);
	for (int i = 0; i < ROUNDS; i++)
		post(p.a, IBV_WR_SEND, .id = i, .offset = i * 64, .length = 64, .unsignaled = i % 2);
	for (int i = 0; i < ROUNDS; i++) {
		expect_recv(p.b, i);
		expect_data(p.b, i * 128 + header_bytes(p.b), 64, PATTERN(1) + i * 64);
	}
	for (int i = 0; i < ROUNDS; i += 2)
		expect_send(p.a, i);
}

TEST(a_program_that_sleeps_on_its_channel_is_woken)
{
	struct pair p = chaotic_pair(OPTIONS(.channel = true));

	for (int i = 0; i < ROUNDS; i++) {
		assert_ok(ibv_req_notify_cq(p.a->send_cq, 0));
		post(p.a, IBV_WR_RDMA_READ, .id = i, .length = 8);
		expect_notification(p.a, p.a->send_cq);
		assert_true(poll_completion(p.a, SENDS, &(struct ibv_wc){0}));
	}
}

/* How often a read sees the write that follows it. */
static int overtaken_reads(struct pair p, unsigned int flags)
{
	int overtaken = 0;

	for (uint64_t i = 1; i <= ROUNDS; i++) {
		store_word(p.a, 8, i);
		post(p.a, IBV_WR_RDMA_READ, .id = 1, .length = 8);
		post(p.a, IBV_WR_RDMA_WRITE, .id = 2, .offset = 8, .length = 8, .flags = flags);
		expect_send(p.a, 1);
		expect_send(p.a, 2);
		overtaken += load_word(p.a, 0) == i;
		assert_int_equal(load_word(p.b, 0), i);
	}
	return overtaken;
}

TEST(only_a_request_without_a_fence_overtakes_a_read)
{
	struct pair p = chaotic_pair(OPTIONS());

	assert_int_equal(overtaken_reads(p, IBV_SEND_FENCE), 0);
	assert_in_range(overtaken_reads(p, 0), 1, ROUNDS - 1);
}

TEST(nothing_overtakes_a_read_that_is_refused)
{
	struct pair p = chaotic_pair(OPTIONS());

	fill(p.a, 8, 8, PATTERN(1));
	for (int i = 0; i < 8; i++) {
		post(p.a, IBV_WR_RDMA_READ, .id = 1, .length = 8, .rkey = p.b->lkey);
		post(p.a, IBV_WR_RDMA_WRITE, .id = 2, .offset = 8, .length = 8);
		expect_send_status(p.a, 1, IBV_WC_REM_ACCESS_ERR);
		expect_send_status(p.a, 2, IBV_WC_WR_FLUSH_ERR);
		expect_data(p.b, 0, 8, ZEROS);
		reconnect(p);
	}
}

TEST(a_completion_may_come_after_its_effect)
{
	struct pair p;
	int late = 0;

	setenv("VERBENA_CHAOS", text("%lu", test_seed()), 1);
	p = pair_open_local(OPTIONS());
	for (uint64_t i = 1; i <= 4 * ROUNDS; i++) {
		struct ibv_wc wc;
		bool completed;

		store_word(p.a, 0, i);
		post(p.a, IBV_WR_RDMA_WRITE, .id = i, .length = 8);
		do {
			bool landed = load_word(p.b, 0) == i;

			completed = poll_completion(p.a, SENDS, &wc);
			late += landed && !completed;
		} while (!completed);
		assert_int_equal(load_word(p.b, 0), i);
	}
	assert_true(late > 0);
}

TEST(what_is_held_back_is_sent_before_its_qp_ends)
{
	struct pair p = chaotic_pair(OPTIONS());

	fill(p.a, 0, ROUNDS, PATTERN(1));
	for (int i = 0; i < ROUNDS; i++)
		post(p.a, IBV_WR_RDMA_WRITE, .offset = i, .length = 1, .remote_offset = i);
	destroy_qp(p.a);
	expect_data(p.b, 0, ROUNDS, PATTERN(1));
}

TEST(atomics_happen_once)
{
	struct pair p = chaotic_pair(OPTIONS());

	for (int i = 0; i < ROUNDS; i++)
		post(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = i, .offset = i * 8, .length = 8,
		     .compare_add = 1);
	for (int i = 0; i < ROUNDS; i++) {
		expect_send(p.a, i);
		assert_int_equal(load_word(p.a, i * 8), i);
	}
}
