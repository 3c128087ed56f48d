/* Completion queues: polling through both interfaces, timestamps, resizing, and what a QP leaves in them. */
#include "support/test.h"

static const struct {
	int asked, given;
} capacities[] = {{1, 1}, {2, 3}, {15, 15}, {16, 31}, {1000, 1023}};

TEST_ROWS(the_capacity_is_one_less_than_a_power_of_two, capacities)
{
	assert_int_equal(must(ibv_create_cq(open_device(), row->asked, NULL, NULL, 0))->cqe, row->given);
}

TEST(bad_cq_attributes_are_refused)
{
	struct ibv_context *context = open_device();
	struct ibv_comp_channel *foreign = must(ibv_create_comp_channel(open_device()));

	expect_not_created(ibv_create_cq(context, 0, NULL, NULL, 0), EINVAL);
	expect_not_created(ibv_create_cq(context, -1, NULL, NULL, 0), EINVAL);
	expect_not_created(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors), EINVAL);
	expect_not_created(ibv_create_cq(context, 1, NULL, NULL, -1), EINVAL);
	expect_not_created(ibv_create_cq(context, 1, NULL, foreign, 0), EINVAL);
	must(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors - 1));
}

/* Leaves `count` receive completions unpolled at `a`, numbered from `first`, each with its own data. */
static void queue_up(struct pair p, uint64_t first, uint64_t count, uint32_t length)
{
	for (uint64_t id = first; id < first + count; id++) {
		fill(p.b, 0, length, PATTERN(id));
		post_recv(p.a, .id = id, .offset = id * length, .length = length);
		post(p.b, IBV_WR_SEND, .id = id, .length = length);
		expect_send(p.b, id);
	}
}

static void take(struct pair p, uint64_t first, uint64_t count, uint32_t length)
{
	for (uint64_t id = first; id < first + count; id++) {
		expect_recv(p.a, id);
		expect_data(p.a, id * length, length, PATTERN(id));
	}
}

TEST(a_poll_returns_no_more_than_it_is_asked_for)
{
	struct pair p = pair_open(OPTIONS());
	struct ibv_wc wcs[8] = {[3].wr_id = 99};

	queue_up(p, 0, 5, 8);
	assert_int_equal(ibv_poll_cq(p.a->recv_cq, 0, wcs), 0);
	assert_int_equal(ibv_poll_cq(p.a->recv_cq, 3, wcs), 3);
	assert_int_equal(wcs[2].wr_id, 2);
	assert_int_equal(wcs[3].wr_id, 99);
	assert_int_equal(ibv_poll_cq(p.a->recv_cq, COUNT(wcs), wcs), 2);
	assert_int_equal(wcs[1].wr_id, 4);
}

TEST(an_extended_poll_can_end_after_an_empty_next_poll)
{
	struct pair p = pair_open(OPTIONS(.extended = true));
	struct ibv_cq_ex *cq = p.a->recv_cq_ex;
	struct ibv_poll_cq_attr attr = {0};

	for (uint64_t first = 0; first < 9; first += 3) {
		assert_int_equal(ibv_start_poll(cq, &attr), ENOENT);
		queue_up(p, first, 3, 100);
		for (uint64_t id = first; id < first + 3; id++) {
			assert_ok(id == first ? ibv_start_poll(cq, &attr) : ibv_next_poll(cq));
			assert_int_equal(cq->wr_id, id);
			assert_int_equal(ibv_wc_read_vendor_err(cq), 0);
			expect_data(p.a, id * 100, 100, PATTERN(id));
		}
		assert_int_equal(ibv_next_poll(cq), ENOENT);
		ibv_end_poll(cq);
	}
}

TEST(an_extended_cq_also_serves_the_classic_poll)
{
	struct pair p = pair_open(OPTIONS(.extended = true));

	queue_up(p, 0, 3, 8);
	expect_recv(p.a, 0);
	assert_int_equal(wait_cq(p.a->recv_cq).wr_id, 1);
	expect_recv(p.a, 2);
}

TEST(a_request_can_be_posted_inside_an_extended_poll)
{
	struct pair p = pair_open(OPTIONS(.extended = true, .one_cq = true));

	queue_up(p, 0, 1, 8);
	assert_ok(ibv_start_poll(p.a->recv_cq_ex, &(struct ibv_poll_cq_attr){0}));
	post_recv(p.a, .id = 1);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 2, .length = 8);
	ibv_end_poll(p.a->recv_cq_ex);
	expect_send(p.a, 2);
}

static uint64_t device_clock(struct ibv_context *context)
{
	struct ibv_values_ex values = {.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};

	assert_ok(ibv_query_rt_values_ex(context, &values));
	assert_int_equal(values.comp_mask, IBV_VALUES_MASK_RAW_CLOCK);
	return (uint64_t)values.raw_clock.tv_sec * 1000000000 + (uint64_t)values.raw_clock.tv_nsec;
}

static uint64_t wall_clock(struct ibv_context *context)
{
	struct timespec now;

	(void)context;
	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static const struct {
	uint64_t flag;
	uint64_t (*clock)(struct ibv_context *context);
	uint64_t (*read)(struct ibv_cq_ex *cq);
	uint64_t slack_ns; /* for converting from one clock to another */
} clocks[] = {
	{IBV_WC_EX_WITH_COMPLETION_TIMESTAMP, device_clock, ibv_wc_read_completion_ts, 0},
	{IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK, wall_clock, ibv_wc_read_completion_wallclock_ns,
	 5000000},
};

TEST_ROWS(a_timestamp_tells_when_the_completion_was_made_and_spoils_no_data, clocks)
{
	static const uint32_t lengths[] = {8, 32, 33, 40, 5000};
	struct pair p = pair_open(OPTIONS(.extended = true, .wc_flags = row->flag));

	for (size_t i = 0; i < COUNT(lengths); i++) {
		uint64_t start = row->clock(p.a->context);
		uint64_t end;

		queue_up(p, i, 1, lengths[i]);
		end = row->clock(p.a->context);
		sleep_ms(QUIET_MS);
		assert_ok(ibv_start_poll(p.a->recv_cq_ex, &(struct ibv_poll_cq_attr){0}));
		assert_in_range(row->read(p.a->recv_cq_ex), start - row->slack_ns, end + row->slack_ns);
		ibv_end_poll(p.a->recv_cq_ex);
		expect_data(p.a, i * lengths[i], lengths[i], PATTERN(i));
	}
}

static const uint32_t message_lengths[] = {8, 200, 3000};

TEST_ROWS(resizing_keeps_the_unpolled_completions_and_their_data, message_lengths)
{
	struct pair p = pair_open(OPTIONS(.cqe = 15));

	queue_up(p, 0, 10, *row);
	take(p, 0, 10, *row);
	queue_up(p, 10, 12, *row);
	assert_ok(ibv_resize_cq(p.a->recv_cq, 100));
	assert_true(p.a->recv_cq->cqe >= 100);
	queue_up(p, 22, 40, *row);
	take(p, 10, 47, *row);
	assert_ok(ibv_resize_cq(p.a->recv_cq, 5));
	take(p, 57, 5, *row);
	expect_working(p.b, p.a);
	expect_no_event(p.a);
}

TEST(a_cq_cannot_shrink_below_its_contents)
{
	struct pair p = pair_open(OPTIONS(.cqe = 100));
	int capacity = p.a->recv_cq->cqe;

	queue_up(p, 0, 20, 8);
	expect_refused(ibv_resize_cq(p.a->recv_cq, 10), EINVAL);
	expect_refused(ibv_resize_cq(p.a->recv_cq, 0), EINVAL);
	expect_refused(ibv_resize_cq(p.a->recv_cq, INT32_MAX), EINVAL);
	assert_int_equal(p.a->recv_cq->cqe, capacity);
	take(p, 0, 20, 8);
}

TEST(a_resized_cq_stays_armed)
{
	struct pair p = pair_open(OPTIONS(.channel = true));

	assert_ok(ibv_req_notify_cq(p.a->recv_cq, 0));
	assert_ok(ibv_resize_cq(p.a->recv_cq, 5000));
	queue_up(p, 0, 1, 8);
	expect_notification(p.a, p.a->recv_cq);
}

TEST_ROWS(resizing_under_traffic_loses_nothing, message_lengths)
{
	enum { MESSAGES = 5000, POSTED = 32 };
	struct pair p = pair_open(OPTIONS());

	fill(p.b, 0, *row, PATTERN(1));
	for (uint64_t id = 0; id < POSTED; id++)
		post_recv(p.a, .id = id, .offset = id * *row, .length = *row);
	stream_start(p.b, MESSAGES, IBV_WR_SEND, .length = *row);
	for (uint64_t id = 0; id < MESSAGES; id++) {
		size_t offset = id % POSTED * *row;

		expect_recv(p.a, id);
		expect_data(p.a, offset, *row, PATTERN(1));
		fill(p.a, offset, *row, ZEROS);
		post_recv(p.a, .id = id + POSTED, .offset = offset, .length = *row);
		if (id % 23 == 0)
			assert_ok(ibv_resize_cq(p.a->recv_cq, POSTED << id % 5));
	}
	assert_int_equal(stream_finish(p.b).succeeded, MESSAGES);
}

static void reset_qp(struct endpoint *ep)
{
	move_to(ep, IBV_QPS_RESET);
}

static void (*const endings[])(struct endpoint *ep) = {destroy_qp, reset_qp};

TEST_ROWS(a_qp_that_ends_takes_only_its_own_completions_with_it, endings)
{
	struct pair stays = pair_open(OPTIONS());
	struct pair goes = pair_sibling(stays);

	for (uint64_t id = 0; id < 10; id++)
		queue_up(id % 2 ? goes : stays, id, 1, 200);
	(*row)(goes.a);
	endpoint_sibling(stays.a);
	for (uint64_t id = 0; id < 10; id += 2)
		take(stays, id, 1, 200);
	expect_no_completion(stays.a);
}
