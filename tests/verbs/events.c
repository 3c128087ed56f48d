/* Asynchronous events: their queue, their acknowledgements, and CQ overrun. */
#include "support/test.h"

/* Gives the endpoint's QP an IBV_EVENT_QP_ACCESS_ERR. */
static void violate_access(struct endpoint *from, struct endpoint *to)
{
	post(from, IBV_WR_RDMA_WRITE, .length = 8, .rkey = to->lkey);
	expect_send_status(from, 0, IBV_WC_REM_ACCESS_ERR);
}

TEST(events_of_several_qps_come_in_order_and_only_to_their_context)
{
	struct pair p = pair_open(OPTIONS());
	struct pair pairs[5];

	for (size_t i = 0; i < COUNT(pairs); i++) {
		pairs[i] = pair_sibling(p);
		violate_access(pairs[i].a, pairs[i].b);
	}
	for (size_t i = 0; i < COUNT(pairs); i++)
		expect_qp_event(pairs[i].b, IBV_EVENT_QP_ACCESS_ERR);
	expect_no_event(p.b);
	expect_no_event(p.a);
}

TEST(a_destroyed_qp_takes_its_unread_events_with_it)
{
	struct pair p = pair_open(OPTIONS());
	struct pair later = pair_sibling(p);

	violate_access(p.b, p.a);
	violate_access(later.b, later.a);
	destroy_qp(p.a);
	endpoint_sibling(later.a);
	expect_qp_event(later.a, IBV_EVENT_QP_ACCESS_ERR);
	expect_no_event(later.a);
}

static void *run_destroy_qp(void *ep)
{
	destroy_qp(ep);
	return NULL;
}

TEST(destroying_a_qp_waits_for_the_acknowledgement_of_its_event)
{
	struct pair p = pair_open(OPTIONS());
	struct ibv_async_event event;
	pthread_t destroyer;

	violate_access(p.b, p.a);
	assert_ok(ibv_get_async_event(p.a->context, &event));
	forget_reasons();
	destroyer = thread_start(run_destroy_qp, p.a);
	assert_true(thread_is_blocked(destroyer));
	ibv_ack_async_event(&event);
	thread_join(destroyer);
}

TEST(thousands_of_unread_events_are_all_kept)
{
	enum { EVENTS = 3000 };
	struct endpoint *ep = endpoint_open(OPTIONS(.srq = true));

	for (int i = 0; i < EVENTS; i++) {
		move_to(ep, IBV_QPS_INIT);
		move_to(ep, IBV_QPS_ERR);
		move_to(ep, IBV_QPS_RESET);
	}
	for (int i = 0; i < EVENTS; i++)
		expect_qp_event(ep, IBV_EVENT_QP_LAST_WQE_REACHED);
	expect_no_event(ep);
}

static void expect_overrun(struct endpoint *ep, struct ibv_cq *cq)
{
	assert_ptr_equal(expect_event(ep, IBV_EVENT_CQ_ERR).element.cq, cq);
	expect_reason("CQ", text("%d", cq->cqe));
	expect_qp_event(ep, IBV_EVENT_QP_FATAL);
	expect_state(ep, IBV_QPS_ERR);
}

TEST(a_send_cq_holds_its_capacity_and_one_more_is_an_overrun)
{
	struct pair p = pair_open(OPTIONS(.cqe = 10));
	uint64_t capacity = (uint64_t)p.a->send_cq->cqe;

	for (uint64_t id = 0; id < capacity; id++)
		post(p.a, IBV_WR_RDMA_WRITE, .id = id);
	expect_no_event(p.a);
	for (uint64_t id = 0; id < capacity; id++)
		expect_send(p.a, id);
	for (uint64_t id = 0; id <= capacity; id++)
		post(p.a, IBV_WR_RDMA_WRITE, .id = id);
	expect_overrun(p.a, p.a->send_cq);
}

TEST(a_peer_can_overrun_a_receive_cq_whose_entries_stay_intact)
{
	struct pair p = pair_open_with(OPTIONS(.cqe = 10), IMPATIENT());
	uint64_t capacity = (uint64_t)p.a->recv_cq->cqe;

	fill(p.b, 0, 8 * (capacity + 1), PATTERN(1));
	for (uint64_t id = 0; id <= capacity; id++) {
		post_recv(p.a, .id = id, .offset = 8 * id, .length = 8);
		post(p.b, IBV_WR_SEND, .id = id, .offset = 8 * id, .length = 8);
	}
	expect_overrun(p.a, p.a->recv_cq);
	for (uint64_t id = 0; id < capacity; id++)
		expect_recv(p.a, id);
	expect_data(p.a, 0, 8 * capacity, PATTERN(1));
	endpoint_close(p.a);
}

TEST(a_cq_that_ignores_overruns_raises_no_event)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	struct ibv_cq_init_attr_ex attr = {.cqe = 3,
					   .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
					   .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN};

	ep->send_cq = ibv_cq_ex_to_cq(must(ibv_create_cq_ex(ep->context, &attr)));
	ep = endpoint_sibling(ep);
	connect_to(ep, ep->self);
	for (int i = 0; i < 3 * ep->send_cq->cqe; i++)
		post(ep, IBV_WR_RDMA_WRITE, .id = 1);
	expect_no_event(ep);
	expect_state(ep, IBV_QPS_RTS);
}
