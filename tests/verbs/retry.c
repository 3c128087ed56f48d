/* Receiver-not-ready and transport retries. Times are checked only from below, where the rules set them. */
#include "support/test.h"

enum { RNR_5_MS = 18, RNR_5_MS_NS = 5120000, TIMEOUT_4_MS_NS = 4096 << TIMEOUT_4_MS };

static const uint8_t retry_counts[] = {0, 1, 6};

TEST_ROWS(rnr_retries_run_out_after_the_responders_timer, retry_counts)
{
	struct pair p = pair_open_with(OPTIONS(.rnr_retry = *row), OPTIONS(.min_rnr_timer = RNR_5_MS));
	uint64_t start = now_ns();

	post(p.a, IBV_WR_SEND, .id = 1, .length = 8);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 2, .length = 8);
	expect_send_status(p.a, 1, IBV_WC_RNR_RETRY_EXC_ERR);
	assert_true(now_ns() - start >= (uint64_t)*row * RNR_5_MS_NS);
	expect_reason("receive", text("%#x", p.b->self.qpn));
	expect_send_status(p.a, 2, IBV_WC_WR_FLUSH_ERR);
	expect_state(p.a, IBV_QPS_ERR);
	expect_state(p.b, IBV_QPS_RTS);
}

static const struct {
	enum ibv_wr_opcode opcode;
	uint32_t length;
	struct options options;
} waiting[] = {
	{IBV_WR_SEND, 8, DEFAULTS()},
	{IBV_WR_SEND, 200000, DEFAULTS()},
	{IBV_WR_SEND, 8, DEFAULTS(.srq = true)},
	{IBV_WR_SEND, 5000, DEFAULTS(.allocate = memfd_memory)},
	{IBV_WR_RDMA_WRITE_WITH_IMM, 5000, DEFAULTS()},
};

TEST_ROWS(endless_rnr_retry_holds_the_queue_until_a_receive_comes, waiting)
{
	enum { LATER = 250000 };
	struct options options = row->options;
	struct pair p;

	/* Waiting for a receive must not spend transport retries. */
	options.timeout = TIMEOUT_4_MS;
	options.retry_cnt = 0;
	p = pair_open(&options);
	fill(p.a, 0, row->length, PATTERN(1));
	post(p.a, row->opcode, .id = 1, .length = row->length);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 2, .length = 8, .remote_offset = LATER);
	sleep_ms(QUIET_MS);
	expect_no_completion(p.a);
	expect_data(p.b, LATER, 8, ZEROS);

	post_recv(p.b, .id = 3, .length = row->length);
	expect_send(p.a, 1);
	expect_send(p.a, 2);
	expect_recv(p.b, 3);
	expect_data(p.b, 0, row->length, PATTERN(1));
	expect_data(p.b, LATER, 8, PATTERN(1));
}

TEST_ROWS(a_request_is_retried_while_its_sender_is_stopped, waiting)
{
	struct pair p = pair_open(&row->options);

	fill(p.b, 0, row->length, PATTERN(1));
	post(p.b, row->opcode, .id = 1, .length = row->length);
	process_stop(p.b->peer.pid);
	post_recv(p.a, .id = 2, .length = row->length);
	expect_recv(p.a, 2);
	expect_data(p.a, 0, row->length, PATTERN(1));
	process_continue(p.b->peer.pid);
	expect_send(p.b, 1);
}

TEST(a_retry_succeeds_while_both_sides_sleep)
{
	struct pair p = pair_open(OPTIONS(.channel = true, .min_rnr_timer = RNR_5_MS));

	fill(p.b, 1000, 100, PATTERN(1));
	assert_ok(ibv_req_notify_cq(p.a->send_cq, 0));
	post(p.a, IBV_WR_SEND, .length = 8, .unsignaled = true);
	post(p.a, IBV_WR_RDMA_READ, .id = 1, .offset = 100, .length = 100, .remote_offset = 1000);
	post_recv(p.b, .length = 8);
	assert_true(readable_within(p.a->channel->fd, PATIENCE_MS));
	expect_send(p.a, 1);
	expect_data(p.a, 100, 100, PATTERN(1));
}

TEST(rnr_retries_run_out_while_the_sender_sleeps)
{
	struct pair p = pair_open(OPTIONS(.channel = true, .rnr_retry = 2, .min_rnr_timer = RNR_5_MS));

	assert_ok(ibv_req_notify_cq(p.a->send_cq, 0));
	post(p.a, IBV_WR_SEND, .id = 1);
	assert_true(readable_within(p.a->channel->fd, PATIENCE_MS));
	expect_send_status(p.a, 1, IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST(each_request_gets_its_own_rnr_retries)
{
	enum { RNR_82_MS = 26 };
	struct pair p = pair_open_local(OPTIONS(.rnr_retry = 2, .min_rnr_timer = RNR_82_MS));

	for (uint64_t i = 0; i < 4; i++) {
		post(p.a, IBV_WR_SEND, .id = i);
		post_recv(p.b, .id = i);
		expect_send(p.a, i);
	}
}

TEST(a_waiting_qp_does_not_hold_up_its_neighbour)
{
	struct pair p = pair_open(OPTIONS());
	struct pair neighbour = pair_sibling(p);

	post(p.a, IBV_WR_SEND, .id = 1);
	expect_working(neighbour.a, neighbour.b);
}

TEST_ROWS(transport_retries_run_out_after_their_time_outs, retry_counts)
{
	struct pair p = pair_open(IMPATIENT(.retry_cnt = *row));
	uint64_t start;

	move_to(p.b, IBV_QPS_RESET);
	start = now_ns();
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 2, .length = 8);
	expect_send_status(p.a, 1, IBV_WC_RETRY_EXC_ERR);
	assert_true(now_ns() - start >= (*row + 1ULL) * TIMEOUT_4_MS_NS);
	expect_send_status(p.a, 2, IBV_WC_WR_FLUSH_ERR);
	expect_state(p.a, IBV_QPS_ERR);
}

/* Each of these leaves `a` without anyone to answer it, and returns a word of the reason. */
static const char *connect_with(struct pair p, struct address of_b, struct address of_a, const char *word)
{
	connect_to(p.a, of_b);
	connect_to(p.b, of_a);
	return word;
}

static const char *psn_ahead(struct pair p)
{
	struct address wrong = p.a->self;

	wrong.psn -= 100;
	return connect_with(p, p.b->self, wrong, "PSN");
}

static const char *wrong_gid(struct pair p)
{
	/* ::ffff:192.0.2.77 is set aside for documentation, and nothing leaves the host without --netdev. */
	struct address wrong = p.b->self;

	memcpy(&wrong.gid.raw[12], (uint8_t[]){192, 0, 2, 77}, 4);
	return connect_with(p, wrong, p.a->self, "GID");
}

static const char *no_such_qp(struct pair p)
{
	struct address wrong = p.b->self;

	wrong.qpn = 0xabcdef;
	return connect_with(p, wrong, p.a->self, "0xabcdef");
}

static const char *peer_connected_elsewhere(struct pair p)
{
	struct address other = p.a->self;

	if (on_wire())
		test_skip("a packet does not name the QP that sent it");
	other.qpn = endpoint_sibling(p.a)->self.qpn;
	return connect_with(p, p.b->self, other, text("%#x", other.qpn));
}

static const char *peer_in_init(struct pair p)
{
	connect_to(p.a, p.b->self);
	move_to(p.b, IBV_QPS_INIT);
	return "INIT";
}

static const char *peer_in_error(struct pair p)
{
	connect_both(p.a, p.b);
	move_to(p.b, IBV_QPS_ERR);
	return "ERR";
}

static const char *peer_destroyed(struct pair p)
{
	connect_both(p.a, p.b);
	expect_working(p.a, p.b);
	fill(p.b, 0, 128, ZEROS);
	destroy_qp(p.b);
	return text("%#x", p.b->self.qpn);
}

static const char *peer_of_another_type(struct pair p)
{
	struct endpoint *other = endpoint_open_remote(OPTIONS(.type = IBV_QPT_UC));

	connect_both(p.a, other);
	return "UC";
}

static const char *(*const silences[])(struct pair p) = {
	psn_ahead,    wrong_gid,     no_such_qp,     peer_connected_elsewhere,
	peer_in_init, peer_in_error, peer_destroyed, peer_of_another_type,
};

TEST_ROWS(a_request_that_nobody_answers_times_out_with_the_cause, silences)
{
	struct pair p = {.b = endpoint_open_remote(IMPATIENT())};
	const char *word;

	p.a = endpoint_open(IMPATIENT(.channel = true));
	word = (*row)(p);
	assert_ok(ibv_req_notify_cq(p.a->send_cq, 0));
	fill(p.a, 0, 8, PATTERN(1));
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	assert_true(readable_within(p.a->channel->fd, PATIENCE_MS));
	expect_send_status(p.a, 1, IBV_WC_RETRY_EXC_ERR);
	expect_reason(word);
	expect_data(p.b, 0, 8, ZEROS);
}

TEST(a_peer_that_becomes_ready_in_time_is_reached)
{
	struct endpoint *late = endpoint_open_remote(OPTIONS());
	struct endpoint *early = endpoint_open(OPTIONS(.channel = true));

	connect_to(early, late->self);
	assert_ok(ibv_req_notify_cq(early->send_cq, 0));
	fill(early, 0, 8, PATTERN(1));
	post(early, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	late->target = early->self;
	bring_up(late, IBV_QPS_RTR);
	assert_true(readable_within(early->channel->fd, PATIENCE_MS));
	expect_send(early, 1);
	expect_data(late, 0, 8, PATTERN(1));
}

TEST(a_time_out_of_zero_waits_for_ever)
{
	struct pair p = pair_open(OPTIONS(.timeout = 0, .retry_cnt = 0));

	move_to(p.b, IBV_QPS_RESET);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	sleep_ms(5 * QUIET_MS);
	expect_no_completion(p.a);
	move_to(p.a, IBV_QPS_ERR);
	expect_send_status(p.a, 1, IBV_WC_WR_FLUSH_ERR);
}

TEST(resetting_only_one_end_breaks_the_sequence)
{
	struct pair p = pair_open(IMPATIENT());

	expect_working(p.a, p.b);
	move_to(p.b, IBV_QPS_RESET);
	connect_to(p.b, p.a->self);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	expect_send_status(p.a, 1, IBV_WC_RETRY_EXC_ERR);
	expect_reason("PSN");
}

TEST(psns_count_packets)
{
	enum { PACKETS = 1 + 1 + 2 + 5 + 1, PSN_MASK = 0xffffff };
	struct pair p = pair_open(OPTIONS(.mtu = IBV_MTU_1024));

	post(p.a, IBV_WR_RDMA_WRITE, .unsignaled = true);
	post(p.a, IBV_WR_RDMA_WRITE, .length = 1024, .unsignaled = true);
	post(p.a, IBV_WR_RDMA_WRITE, .length = 1025, .unsignaled = true);
	post(p.a, IBV_WR_RDMA_READ, .length = 5000, .unsignaled = true);
	post(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 1, .length = 8);
	expect_send(p.a, 1);
	assert_int_equal(query_qp(p.a).sq_psn, (p.a->self.psn + PACKETS) & PSN_MASK);
	assert_int_equal(query_qp(p.b).rq_psn, (p.a->self.psn + PACKETS) & PSN_MASK);
}

TEST(a_destroyed_qp_retries_no_more)
{
	struct pair p = pair_open(OPTIONS());

	post(p.a, IBV_WR_SEND, .length = 8);
	destroy_qp(p.a);
	expect_no_completion(p.b); /* a packet that is on its way arrives meanwhile */
	post_recv(p.b, .length = 8);
	expect_no_completion(p.b);
	expect_no_completion(p.a);
}
