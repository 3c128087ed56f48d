/* Send and receive rings: their depth, signalling, when a slot is free again, and lists of requests. */
#include "support/test.h"

static const struct options depths[] = {
	DEFAULTS(.send_wr = 1, .recv_wr = 1),
	DEFAULTS(.send_wr = 64, .recv_wr = 64),
	DEFAULTS(.send_wr = 100, .recv_wr = 200),
	DEFAULTS(.send_wr = 100, .recv_wr = 100, .extended = true),
	DEFAULTS(.send_wr = 100, .recv_wr = 100, .srq = true),
	DEFAULTS(.send_wr = 100, .recv_wr = 100, .type = IBV_QPT_UC),
};

TEST_ROWS(a_send_slot_is_freed_only_by_polling_a_later_completion, depths)
{
	struct pair p = pair_open(row);
	uint32_t depth = p.a->cap.max_send_wr;

	assert_true(depth >= row->send_wr);
	for (uint64_t lap = 0; lap < 2; lap++) {
		for (uint32_t i = 1; i <= depth; i++)
			post(p.a, IBV_WR_RDMA_WRITE, .id = lap, .length = 8, .unsignaled = i < depth);
		sleep_ms(QUIET_MS);
		expect_refused(try_post(p.a, IBV_WR_RDMA_WRITE, .length = 8), ENOMEM);
		expect_send(p.a, lap);
	}
	expect_reason("full", text("%u", depth));
}

TEST(a_completion_frees_no_slot_behind_it)
{
	struct pair p = pair_open(OPTIONS());

	for (uint32_t i = 0; i < p.a->cap.max_send_wr; i++)
		post(p.a, IBV_WR_RDMA_WRITE, .id = i, .length = 8, .unsignaled = i != 2);
	expect_send(p.a, 2);
	expect_no_completion(p.a);
	for (int i = 0; i < 3; i++)
		post(p.a, IBV_WR_RDMA_WRITE, .length = 8, .unsignaled = true);
	expect_refused(try_post(p.a, IBV_WR_RDMA_WRITE, .length = 8), ENOMEM);
}

TEST_ROWS(a_receive_slot_is_freed_by_polling_its_completion, depths)
{
	struct pair p = pair_open(row);

	assert_true(p.b->recv_depth >= row->recv_wr);
	for (uint32_t i = 0; i < p.b->recv_depth; i++)
		post_recv(p.b, .id = i, .length = 8);
	expect_refused(try_post_recv(p.b, .length = 8), ENOMEM);
	post(p.a, IBV_WR_SEND, .id = 1, .length = 8);
	expect_send(p.a, 1);
	expect_refused(try_post_recv(p.b, .length = 8), ENOMEM);
	expect_recv(p.b, 0);
	post_recv(p.b, .length = 8);
	expect_refused(try_post_recv(p.b, .length = 8), ENOMEM);
}

static const struct options signalling[] = {
	DEFAULTS(),
	DEFAULTS(.sig_all = true),
	DEFAULTS(.extended = true),
	DEFAULTS(.extended = true, .sig_all = true),
};

TEST_ROWS(only_signalled_requests_complete_unless_the_qp_signals_all, signalling)
{
	struct pair p = pair_open(row);

	for (uint64_t i = 0; i < 20; i++)
		post(p.a, IBV_WR_RDMA_WRITE, .id = i, .length = 8, .unsignaled = i % 3 != 0);
	for (uint64_t i = 0; i < 20; i += row->sig_all ? 1 : 3)
		expect_send(p.a, i);
	expect_no_completion(p.a);
}

#define RINGS(...) DEFAULTS(.send_sge = 5, .recv_sge = 5, .inline_bytes = 200, __VA_ARGS__)

static const struct options rings[] = {
	RINGS(),
	RINGS(.extended = true),
	RINGS(.srq = true),
	RINGS(.type = IBV_QPT_UD),
	RINGS(.one_cq = true, .cqe = 1),
};

/* Slots see a different kind of request on each lap, and the counters pass 16 bits. */
TEST_ROWS(every_lap_of_a_ring_gives_the_same_result, rings)
{
	struct pair p = pair_open_local(row);
	uint32_t header = header_bytes(p.b);

	for (uint32_t n = 0; n < 67000; n++) {
		uint32_t part = 1 + n % 37;
		struct request send = {.opcode = n % 7 ? IBV_WR_SEND : IBV_WR_SEND_WITH_IMM, .id = n};
		uint32_t length = part * (n % 5 + 1);
		struct ibv_wc wc;

		send.flags = n % 3 ? 0 : IBV_SEND_INLINE;
		for (; send.span_count <= (int)(n % 5); send.span_count++)
			send.spans[send.span_count] = (struct span){(size_t)send.span_count * part, part};
		fill(p.a, 0, length, PATTERN(n));
		post_recv(p.b, .id = n, .span_count = 1 + (int)(n % 11 == 0),
			  .spans = {{0, 300}, {300, 300}});
		assert_ok(post_request(p.a, &send));
		expect_send(p.a, n);
		wc = expect_recv(p.b, n);
		assert_int_equal(wc.byte_len, header + length);
		assert_int_equal(wc.wc_flags & IBV_WC_WITH_IMM, n % 7 ? 0 : IBV_WC_WITH_IMM);
		expect_data(p.b, header, length, PATTERN(n));
	}
}

TEST(a_full_queue_of_the_longest_inline_requests_keeps_them_apart)
{
	struct pair p = pair_open(OPTIONS(.inline_bytes = 1024));
	uint32_t depth = p.a->cap.max_send_wr;

	for (uint32_t i = 0; i < depth; i++) {
		fill(p.a, 0, KIB, PATTERN(1) + i * KIB);
		post(p.a, IBV_WR_SEND, .id = i, .length = KIB, .flags = IBV_SEND_INLINE);
	}
	for (uint32_t i = 0; i < depth; i++) {
		post_recv(p.b, .id = i, .offset = i * KIB, .length = KIB);
		expect_recv(p.b, i);
		expect_send(p.a, i);
	}
	expect_data(p.b, 0, depth * KIB, PATTERN(1));
}

static struct ibv_send_wr *chain_of_writes(const struct endpoint *ep, uint32_t count)
{
	struct ibv_send_wr *wrs = private_memory(count * sizeof(*wrs));

	for (uint32_t i = 0; i < count; i++) {
		wrs[i] = build_send(ep, &(struct request){.opcode = IBV_WR_RDMA_WRITE, .id = i}, NULL);
		wrs[i].next = i + 1 < count ? &wrs[i + 1] : NULL;
	}
	return wrs;
}

TEST(a_list_that_overfills_the_send_queue_stops_at_the_first_request_that_does_not_fit)
{
	struct pair p = pair_open(OPTIONS());
	uint32_t depth = p.a->cap.max_send_wr;
	struct ibv_send_wr *wrs = chain_of_writes(p.a, depth + 2);
	struct ibv_send_wr *bad = NULL;

	expect_refused(ibv_post_send(p.a->qp, wrs, &bad), ENOMEM);
	assert_ptr_equal(bad, &wrs[depth]);
	for (uint32_t i = 0; i < depth; i++)
		expect_send(p.a, i);
	expect_no_completion(p.a);
}

static const struct ibv_send_wr malformed[] = {
	{.opcode = (enum ibv_wr_opcode)99},
	{.opcode = IBV_WR_SEND, .num_sge = -1},
	{.opcode = IBV_WR_SEND, .num_sge = 1000},
};

TEST_ROWS(a_list_runs_up_to_its_first_malformed_request, malformed)
{
	struct pair p = pair_open(OPTIONS());
	struct ibv_send_wr *wrs = chain_of_writes(p.a, 4);
	struct ibv_send_wr *bad = NULL;

	wrs[2] = *row;
	wrs[2].next = &wrs[3];
	expect_refused(ibv_post_send(p.a->qp, wrs, &bad), EINVAL);
	assert_ptr_equal(bad, &wrs[2]);
	expect_send(p.a, 0);
	expect_send(p.a, 1);
	expect_no_completion(p.a);
	expect_working(p.a, p.b);
}

static const struct options receive_queues[] = {DEFAULTS(), DEFAULTS(.srq = true)};

TEST_ROWS(a_list_that_overfills_a_receive_queue_stops_at_the_first_request_that_does_not_fit, receive_queues)
{
	struct pair p = pair_open(row);
	uint32_t depth = p.a->recv_depth;
	struct ibv_recv_wr *wrs = private_memory((depth + 2) * sizeof(*wrs));
	struct ibv_recv_wr *bad = NULL;

	for (uint32_t i = 0; i <= depth; i++)
		wrs[i] = (struct ibv_recv_wr){.wr_id = i, .next = &wrs[i + 1]};
	expect_refused(row->srq ? ibv_post_srq_recv(p.a->srq, wrs, &bad) : ibv_post_recv(p.a->qp, wrs, &bad),
		       ENOMEM);
	assert_ptr_equal(bad, &wrs[depth]);
	stream_start(p.b, depth + 1, IBV_WR_SEND);
	for (uint32_t i = 0; i < depth; i++)
		expect_recv(p.a, i);
	expect_no_completion(p.a);
}

TEST(a_qp_can_do_without_one_of_its_queues)
{
	struct pair p = pair_open_with(OPTIONS(.recv_wr = 0, .recv_sge = 0),
				       OPTIONS(.send_wr = 0, .send_sge = 0, .inline_bytes = 0));

	expect_working(p.a, p.b);
	if (p.a->cap.max_recv_wr == 0) {
		assert_int_not_equal(try_post_recv(p.a, .id = 1), 0);
		expect_new_reason();
	}
}
