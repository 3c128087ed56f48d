/* Shared receive queues: sharing, the limit event, and what becomes of their requests when QPs end. */
#include "support/test.h"

static struct ibv_srq_attr query_srq(struct ibv_srq *srq)
{
	struct ibv_srq_attr attr;

	assert_ok(ibv_query_srq(srq, &attr));
	return attr;
}

static int arm_limit(struct ibv_srq *srq, uint32_t limit)
{
	return ibv_modify_srq(srq, &(struct ibv_srq_attr){.srq_limit = limit}, IBV_SRQ_LIMIT);
}

static void send_empty(struct endpoint *from)
{
	post(from, IBV_WR_SEND);
	expect_send(from, 0);
}

TEST(a_query_returns_the_sizes_and_the_limit)
{
	struct endpoint *ep = endpoint_open(OPTIONS(.srq = true, .recv_wr = 100, .recv_sge = 3));

	assert_int_equal(ep->recv_depth, 128);
	assert_true(ep->recv_sges >= 3);
	assert_int_equal(query_srq(ep->srq).max_wr, ep->recv_depth);
	assert_int_equal(query_srq(ep->srq).max_sge, ep->recv_sges);
	assert_int_equal(query_srq(ep->srq).srq_limit, 0);
	for (int i = 0; i < 20; i++)
		post_recv(ep, .id = 1);
	assert_ok(arm_limit(ep->srq, 10));
	expect_refused(arm_limit(ep->srq, 129), EINVAL);
	expect_reason("129");
	assert_int_equal(query_srq(ep->srq).srq_limit, 10);
}

TEST(a_resize_is_refused_and_changes_nothing)
{
	struct endpoint *ep = endpoint_open(OPTIONS(.srq = true));
	struct ibv_srq_attr attr = {.max_wr = 1000, .srq_limit = 5};

	expect_refused(ibv_modify_srq(ep->srq, &attr, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), EOPNOTSUPP);
	assert_int_equal(query_srq(ep->srq).max_wr, ep->recv_depth);
	assert_int_equal(query_srq(ep->srq).srq_limit, 0);
}

TEST(the_limit_event_comes_once_when_fewer_requests_are_left)
{
	struct pair p = pair_open(OPTIONS(.srq = true));

	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 6; i++)
			post_recv(p.a, .id = 1);
		assert_ok(arm_limit(p.a->srq, 4));
		send_empty(p.b);
		send_empty(p.b);
		expect_no_event(p.a);
		send_empty(p.b);
		assert_ptr_equal(expect_event(p.a, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq, p.a->srq);
		assert_int_equal(query_srq(p.a->srq).srq_limit, 0);
		for (int i = 0; i < 3; i++)
			send_empty(p.b);
		expect_no_event(p.a);
	}
}

TEST(requests_posted_after_arming_count_towards_the_limit)
{
	struct pair p = pair_open(OPTIONS(.srq = true));

	for (int i = 0; i < 6; i++)
		post_recv(p.a, .id = 1);
	assert_ok(arm_limit(p.a->srq, 4));
	for (int i = 0; i < 20; i++) {
		send_empty(p.b);
		post_recv(p.a, .id = 1);
	}
	expect_no_event(p.a);
}

static void *destroy_srq(void *srq)
{
	assert_ok(ibv_destroy_srq(srq));
	return NULL;
}

static const bool event_was_read[] = {false, true};

TEST_ROWS(an_srq_can_be_destroyed_with_its_event_in_flight, event_was_read)
{
	struct pair p = pair_open(OPTIONS(.srq = true));
	struct ibv_async_event event;
	pthread_t destroyer;

	post_recv(p.a, .id = 1);
	assert_ok(arm_limit(p.a->srq, 1));
	send_empty(p.b);
	assert_true(readable_within(p.a->context->async_fd, PATIENCE_MS));
	if (*row)
		assert_ok(ibv_get_async_event(p.a->context, &event));
	expect_refused(ibv_destroy_srq(p.a->srq), EBUSY);
	destroy_qp(p.a);
	destroyer = thread_start(destroy_srq, p.a->srq);
	if (*row) {
		assert_true(thread_is_blocked(destroyer));
		ibv_ack_async_event(&event);
	}
	thread_join(destroyer);
	expect_no_event(p.a);
}

TEST(a_qp_in_error_reports_its_last_wqe_and_leaves_the_requests_to_the_others)
{
	struct pair p = pair_open(OPTIONS(.srq = true));
	struct pair other = pair_sibling(p);

	for (uint64_t id = 0; id < 3; id++)
		post_recv(p.a, .id = id);
	send_empty(p.b);
	move_to(p.a, IBV_QPS_ERR);
	expect_qp_event(p.a, IBV_EVENT_QP_LAST_WQE_REACHED);
	expect_recv(p.a, 0);
	move_to(p.a, IBV_QPS_ERR);
	expect_no_event(p.a);
	expect_no_completion(p.a);
	send_empty(other.b);
	assert_int_equal(expect_recv(other.a, 1).qp_num, other.a->self.qpn);
}

TEST(a_short_receive_costs_one_request_and_one_qp)
{
	struct pair p = pair_open(OPTIONS(.srq = true));
	struct pair other = pair_sibling(p);
	struct ibv_async_event event;

	post_recv(p.a, .id = 1, .length = 4);
	post(p.b, IBV_WR_SEND, .length = 8);
	expect_send_status(p.b, 0, IBV_WC_REM_INV_REQ_ERR);
	assert_int_equal(expect_recv_status(p.a, 1, IBV_WC_LOC_LEN_ERR).qp_num, p.a->self.qpn);
	do {
		assert_ok(ibv_get_async_event(p.a->context, &event));
		ibv_ack_async_event(&event);
		assert_ptr_equal(event.element.qp, p.a->qp);
	} while (event.event_type != IBV_EVENT_QP_LAST_WQE_REACHED);
	forget_reasons();
	expect_working(other.b, other.a);
}

TEST(a_qp_with_an_srq_takes_no_receives_of_its_own)
{
	struct pair p = pair_open(OPTIONS(.srq = true));
	struct ibv_recv_wr wr = {0};
	struct ibv_recv_wr *bad;

	expect_refused(ibv_post_recv(p.a->qp, &wr, &bad), EINVAL);
	expect_reason("SRQ");
}

TEST(the_keys_of_a_receive_belong_to_the_pd_of_the_srq)
{
	struct pair p = pair_open(OPTIONS(.srq = true));

	p.a->pd = must(ibv_alloc_pd(p.a->context));
	p = pair_sibling(p);
	expect_working(p.b, p.a);
}

TEST(a_destroyed_qp_gives_back_the_slots_of_its_unpolled_completions)
{
	struct pair p = pair_open(OPTIONS(.srq = true, .recv_wr = 4));

	for (int round = 0; round < 3; round++) {
		struct pair brief = pair_sibling(p);

		for (uint32_t i = 0; i < p.a->recv_depth; i++) {
			post_recv(p.a, .id = i, .length = 8);
			send_empty(brief.b);
		}
		destroy_qp(brief.a);
	}
	expect_working(p.b, p.a);
}

TEST(slots_come_free_in_the_order_of_polling)
{
	enum { DEPTH = 8 };
	struct pair slow = pair_open(OPTIONS(.srq = true, .recv_wr = DEPTH));
	struct endpoint with_own_cq = *slow.a;
	struct pair fast;

	with_own_cq.recv_cq = must(ibv_create_cq(slow.a->context, DEPTH, NULL, NULL, 0));
	fast = pair_sibling((struct pair){&with_own_cq, slow.b});
	fill(slow.b, 0, DEPTH * KIB, PATTERN(1));
	for (uint64_t id = 0; id < DEPTH - 1; id++) {
		post_recv(slow.a, .id = id, .offset = (id + 1) * KIB, .length = KIB);
		post(slow.b, IBV_WR_SEND, .offset = id * KIB, .length = KIB, .unsignaled = id < DEPTH - 2);
	}
	expect_send(slow.b, 0);
	fill(slow.b, 0, KIB, ZEROS);
	for (int lap = 0; lap < 5 * DEPTH; lap++)
		expect_working(fast.b, fast.a);
	for (uint64_t id = 0; id < DEPTH - 1; id++)
		expect_recv(slow.a, id);
	expect_data(slow.a, KIB, (DEPTH - 1) * KIB, PATTERN(1));
}

TEST(many_processes_feed_one_srq_and_each_stays_in_order)
{
	enum { SENDERS = 4, MESSAGES = 3000, DEPTH = 64, SLOT = 20000 };
	static const uint32_t lengths[SENDERS] = {8, 100, 3000, SLOT};
	struct endpoint *senders[SENDERS];
	struct endpoint *receiver;
	uint32_t received[SENDERS] = {0};

	for (size_t i = 0; i < SENDERS; i++)
		senders[i] = endpoint_open_remote(OPTIONS());
	receiver = endpoint_open(OPTIONS(.srq = true, .recv_wr = DEPTH, .bytes = (size_t)DEPTH * SLOT));
	for (uint64_t id = 0; id < DEPTH; id++)
		post_recv(receiver, .id = id, .offset = id * SLOT, .length = SLOT);
	for (size_t i = 0; i < SENDERS; i++) {
		connect_both(senders[i], endpoint_sibling(receiver));
		fill(senders[i], 0, lengths[i], PATTERN(i));
		stream_start(senders[i], MESSAGES, IBV_WR_SEND_WITH_IMM, .length = lengths[i]);
	}
	for (int n = 0; n < SENDERS * MESSAGES; n++) {
		struct ibv_wc wc = next_completion(receiver, RECEIVES);
		size_t i = 0;

		while (i < SENDERS - 1 && senders[i]->target.qpn != wc.qp_num)
			i++;
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.byte_len, lengths[i]);
		assert_int_equal(be32toh(wc.imm_data), received[i]++);
		expect_data(receiver, wc.wr_id * SLOT, lengths[i], PATTERN(i));
		post_recv(receiver, .id = wc.wr_id, .offset = wc.wr_id * SLOT, .length = SLOT);
	}
	for (size_t i = 0; i < SENDERS; i++)
		assert_int_equal(stream_finish(senders[i]).succeeded, MESSAGES);
}
