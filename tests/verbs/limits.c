/* Each advertised size can be had and used, and one more is refused. scale.c has the numbers of objects. */
#include "support/test.h"

static struct ibv_device_attr limits_of(struct ibv_context *context)
{
	struct ibv_device_attr limits;

	assert_ok(ibv_query_device(context, &limits));
	return limits;
}

TEST(the_limits_are_at_least_those_of_hip08)
{
	struct ibv_device_attr limits = limits_of(open_device());

	assert_true(limits.max_qp >= 1 << 18);
	assert_true(limits.max_mr >= 1 << 20);
	assert_true(limits.max_qp_wr >= 1 << 15);
	assert_true(limits.max_srq_wr >= 1 << 15);
	assert_true(limits.max_cqe >= (1 << 22) - 1);
	assert_true(limits.max_sge >= 64);
	assert_true(limits.max_sge_rd >= 64);
	assert_true(limits.max_srq_sge >= 64);
}

static const bool with_srq[] = {false, true};

TEST_ROWS(the_deepest_queues_fill_and_empty, with_srq)
{
	struct ibv_device_attr limits = limits_of(open_device());
	uint32_t depth = (uint32_t)(*row ? limits.max_srq_wr : limits.max_qp_wr);
	struct pair p = pair_open_local(OPTIONS(.srq = *row, .send_wr = depth, .recv_wr = depth));

	fill(p.a, 0, 8 * (size_t)depth, PATTERN(1));
	for (uint64_t id = 0; id < depth; id++)
		post_recv(p.b, .id = id, .offset = 8 * id, .length = 8);
	for (uint64_t id = 0; id < depth; id++)
		post(p.a, IBV_WR_SEND, .id = id, .offset = 8 * id, .length = 8);
	for (uint64_t id = 0; id < depth; id++) {
		expect_send(p.a, id);
		expect_recv(p.b, id);
	}
	expect_data(p.b, 0, 8 * (size_t)depth, PATTERN(1));
}

TEST(every_queue_limit_can_be_had_at_once)
{
	struct ibv_device_attr limits = limits_of(open_device());
	uint32_t depth = (uint32_t)limits.max_qp_wr;
	uint32_t sges = (uint32_t)limits.max_sge;
	struct pair p = pair_open(OPTIONS(.send_wr = depth, .recv_wr = depth, .send_sge = sges,
					  .recv_sge = sges, .inline_bytes = 1024, .cqe = limits.max_cqe,
					  .rd_atomic = (uint8_t)limits.max_qp_init_rd_atom,
					  .dest_rd_atomic = (uint8_t)limits.max_qp_rd_atom));

	assert_true(p.a->send_cq->cqe >= limits.max_cqe);
	expect_working(p.a, p.b);
	expect_working(p.b, p.a);
}

TEST(a_large_cq_holds_its_capacity)
{
	struct pair p = pair_open_local(OPTIONS(.cqe = (int)sized(1 << 16, 1 << 22) - 1, .send_wr = 1 << 15));
	uint64_t capacity = (uint64_t)p.a->send_cq->cqe;
	struct pair writer = p;

	for (uint64_t id = 0; id < capacity; id++) {
		if (id % p.a->cap.max_send_wr == 0)
			writer = pair_sibling(p);
		post(writer.a, IBV_WR_RDMA_WRITE, .id = id);
	}
	expect_no_event(p.a);
	for (uint64_t count = 0; count < capacity; count++)
		assert_int_equal(next_completion(p.a, SENDS).status, IBV_WC_SUCCESS);
	expect_no_completion(p.a);
}

static void expect_no_qp(struct endpoint *ep, struct ibv_qp_cap cap, uint32_t value)
{
	struct ibv_qp_init_attr_ex attr = qp_init_attr(ep);

	attr.cap = cap;
	expect_not_created(ibv_create_qp_ex(ep->context, &attr), EINVAL);
	expect_reason(text("%u", value));
}

TEST(one_more_than_a_limit_is_refused_with_its_value)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	struct ibv_device_attr limits = limits_of(ep->context);
	uint32_t depth = (uint32_t)limits.max_qp_wr + 1;
	uint32_t sges = (uint32_t)limits.max_sge + 1;
	struct ibv_srq_init_attr deep = {.attr = {.max_wr = (uint32_t)limits.max_srq_wr + 1, .max_sge = 1}};
	struct ibv_srq_init_attr wide = {.attr = {.max_wr = 1, .max_sge = (uint32_t)limits.max_srq_sge + 1}};

	expect_no_qp(ep, (struct ibv_qp_cap){depth, 1, 1, 1, 0}, depth);
	expect_no_qp(ep, (struct ibv_qp_cap){1, depth, 1, 1, 0}, depth);
	expect_no_qp(ep, (struct ibv_qp_cap){1, 1, sges, 1, 0}, sges);
	expect_no_qp(ep, (struct ibv_qp_cap){1, 1, 1, sges, 0}, sges);
	expect_no_qp(ep, (struct ibv_qp_cap){1, 1, 1, 1, 1025}, 1025);
	expect_no_qp(ep, (struct ibv_qp_cap){UINT32_MAX, 1, 1, 1, 0}, UINT32_MAX);
	expect_not_created(ibv_create_srq(ep->pd, &deep), EINVAL);
	expect_not_created(ibv_create_srq(ep->pd, &wide), EINVAL);
	expect_not_created(ibv_create_cq(ep->context, limits.max_cqe + 1, NULL, NULL, 0), EINVAL);
	expect_reason(text("%d", limits.max_cqe + 1));
	endpoint_close(ep);
}

/* All entries of a list name the same bytes, so a long message needs little memory. */
static struct request repeated(enum ibv_wr_opcode opcode, size_t total)
{
	struct request request = {.opcode = opcode, .span_count = MAX_SPANS};

	for (size_t i = 0; i < MAX_SPANS; i++)
		request.spans[i].length = (uint32_t)(total / MAX_SPANS + (i < total % MAX_SPANS));
	return request;
}

#define LONG_LISTS OPTIONS(.send_sge = MAX_SPANS, .recv_sge = MAX_SPANS, .bytes = 65 * MIB)

TEST(a_message_of_two_gibibytes_arrives)
{
	struct pair p = pair_open(LONG_LISTS);
	struct request request = repeated(IBV_WR_SEND, 2 * GIB);

	fill(p.a, 0, request.spans[0].length, PATTERN(1));
	assert_ok(post_receive(p.b, &request));
	assert_ok(post_request(p.a, &request));
	expect_send(p.a, 0);
	assert_int_equal(expect_recv(p.b, 0).byte_len, 2 * GIB);
	expect_data(p.b, 0, request.spans[0].length, PATTERN(1));
}

static const size_t too_long[] = {2 * GIB + 1, 4 * GIB + 64};

TEST_ROWS(a_longer_message_is_rejected, too_long)
{
	struct pair p = pair_open(LONG_LISTS);
	struct request request = repeated(IBV_WR_RDMA_WRITE, *row);

	expect_rejected(p.a, post_request(p.a, &request), IBV_WC_LOC_LEN_ERR);
}
