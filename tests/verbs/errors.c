/* Error completions: their status, their reason, what they leave untouched, and the flush behind them. */
#include "support/test.h"

enum { BYTES = 64 * KIB };

/* Each of these spoils the request or the endpoint that it will meet, and returns a word of the reason. */
typedef const char *spoiler(struct endpoint *ep, struct request *request);

static const char *unknown_rkey(struct endpoint *ep, struct request *request)
{
	request->rkey = ep->self.rkey ^ 0x00550000;
	return text("%#x", request->rkey);
}

static const char *lkey_as_rkey(struct endpoint *ep, struct request *request)
{
	request->rkey = ep->lkey;
	return text("%#x", request->rkey);
}

static const char *stale_rkey(struct endpoint *ep, struct request *request)
{
	request->rkey = ep->self.rkey;
	deregister(ep);
	register_again(ep, FULL_ACCESS, false);
	return text("%#x", request->rkey);
}

static const char *rkey_of_another_pd(struct endpoint *ep, struct request *request)
{
	register_again(ep, FULL_ACCESS, true);
	request->rkey = ep->self.rkey;
	return "PD";
}

static const char *past_the_remote_end(struct endpoint *ep, struct request *request)
{
	bool atomic = request->length == 8;

	request->remote_offset = atomic ? BYTES : BYTES - request->length + 1;
	return atomic ? text("%#x", ep->self.rkey) : "1 byte past";
}

static const char *before_the_remote_start(struct endpoint *ep, struct request *request)
{
	request->remote_address = ep->self.buffer - 8;
	return text("%#x", ep->self.rkey);
}

static const char *around_the_address_space(struct endpoint *ep, struct request *request)
{
	request->remote_address = UINT64_MAX - 7;
	return text("%#x", ep->self.rkey);
}

static unsigned int right_for(enum ibv_wr_opcode opcode)
{
	if (opcode == IBV_WR_RDMA_WRITE)
		return IBV_ACCESS_REMOTE_WRITE;
	return opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_ATOMIC;
}

static const char *name_of_right(enum ibv_wr_opcode opcode)
{
	if (opcode == IBV_WR_RDMA_WRITE)
		return "REMOTE_WRITE";
	return opcode == IBV_WR_RDMA_READ ? "REMOTE_READ" : "REMOTE_ATOMIC";
}

static const char *mr_without_the_right(struct endpoint *ep, struct request *request)
{
	register_again(ep, FULL_ACCESS & ~right_for(request->opcode), false);
	request->rkey = ep->self.rkey;
	return name_of_right(request->opcode);
}

static const char *qp_without_the_right(struct endpoint *ep, struct request *request)
{
	assert_ok(try_modify(
		ep, (struct transition){{.qp_access_flags = REMOTE_ACCESS & ~right_for(request->opcode)},
					IBV_QP_ACCESS_FLAGS}));
	return name_of_right(request->opcode);
}

static const char *misaligned(struct endpoint *ep, struct request *request)
{
	(void)ep;
	request->remote_offset = 4;
	return "align";
}

struct fault {
	spoiler *spoil;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_status status;
};

#define ONE_SIDED(spoil, status) \
	{spoil, IBV_WR_RDMA_WRITE, status}, {spoil, IBV_WR_RDMA_READ, status}, \
	{ \
		spoil, IBV_WR_ATOMIC_FETCH_AND_ADD, status \
	}

static const struct fault remote_faults[] = {
	ONE_SIDED(unknown_rkey, IBV_WC_REM_ACCESS_ERR),
	ONE_SIDED(lkey_as_rkey, IBV_WC_REM_ACCESS_ERR),
	ONE_SIDED(stale_rkey, IBV_WC_REM_ACCESS_ERR),
	ONE_SIDED(rkey_of_another_pd, IBV_WC_REM_ACCESS_ERR),
	ONE_SIDED(past_the_remote_end, IBV_WC_REM_ACCESS_ERR),
	ONE_SIDED(before_the_remote_start, IBV_WC_REM_ACCESS_ERR),
	ONE_SIDED(around_the_address_space, IBV_WC_REM_ACCESS_ERR),
	ONE_SIDED(mr_without_the_right, IBV_WC_REM_ACCESS_ERR),
	ONE_SIDED(qp_without_the_right, IBV_WC_REM_INV_REQ_ERR),
	{misaligned, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_REM_INV_REQ_ERR},
	{misaligned, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_REM_INV_REQ_ERR},
};

static struct request request_for(enum ibv_wr_opcode opcode)
{
	bool atomic = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;

	return (struct request){.opcode = opcode, .id = 1, .length = atomic ? 8 : 100, .compare_add = 1};
}

/* The request succeeds once before it is spoilt, so that whatever the device caches is in play. */
static struct pair pair_after_one(const struct request *request)
{
	struct pair p = pair_open(OPTIONS(.bytes = BYTES));

	if (request->opcode == IBV_WR_SEND)
		post_recv(p.b, .length = 100);
	assert_ok(post_request(p.a, request));
	expect_send(p.a, request->id);
	if (request->opcode == IBV_WR_SEND)
		expect_recv(p.b, 0);
	fill(p.a, 0, BYTES, PATTERN(1));
	fill(p.b, 0, BYTES, PATTERN(2));
	return p;
}

static void expect_failure(struct pair p, const struct request *request, enum ibv_wc_status status,
			   const char *word)
{
	assert_ok(post_request(p.a, request));
	assert_int_equal(expect_send_status(p.a, request->id, status).qp_num, p.a->self.qpn);
	expect_reason(word, text("%#x", p.a->self.qpn));
	expect_state(p.a, IBV_QPS_ERR);
	expect_data(p.a, 0, BYTES, PATTERN(1));
}

TEST_ROWS(a_fault_at_the_responder_stops_both_qps_and_moves_no_byte, remote_faults)
{
	struct request request = request_for(row->opcode);
	struct pair p = pair_after_one(&request);

	post_recv(p.b, .id = 2);
	expect_failure(p, &request, row->status, row->spoil(p.b, &request));
	expect_qp_event(p.b, row->status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR
								  : IBV_EVENT_QP_REQ_ERR);
	expect_state(p.b, IBV_QPS_ERR);
	expect_recv_status(p.b, 2, IBV_WC_WR_FLUSH_ERR);
	expect_data(p.b, 0, BYTES, PATTERN(2));
}

static const char *unknown_lkey(struct endpoint *ep, struct request *request)
{
	request->lkey = ep->lkey ^ 0x00550000;
	return text("%#x", request->lkey);
}

static const char *rkey_as_lkey(struct endpoint *ep, struct request *request)
{
	request->lkey = ep->self.rkey;
	return text("%#x", request->lkey);
}

static const char *stale_lkey(struct endpoint *ep, struct request *request)
{
	request->lkey = ep->lkey;
	deregister(ep);
	register_again(ep, FULL_ACCESS, false);
	return text("%#x", request->lkey);
}

static const char *lkey_of_another_pd(struct endpoint *ep, struct request *request)
{
	(void)request;
	register_again(ep, FULL_ACCESS, true);
	return "PD";
}

static const char *past_the_local_end(struct endpoint *ep, struct request *request)
{
	(void)ep;
	request->offset = BYTES - request->length + 1;
	return "1 byte past";
}

static const char *second_entry_out_of_range(struct endpoint *ep, struct request *request)
{
	request->span_count = 2;
	request->spans[0] = (struct span){0, 50};
	request->spans[1] = (struct span){BYTES, 50};
	return text("%#x", ep->lkey);
}

static const char *mr_without_local_write(struct endpoint *ep, struct request *request)
{
	(void)request;
	register_again(ep, IBV_ACCESS_REMOTE_READ, false);
	return "LOCAL_WRITE";
}

#define EVERY_OPCODE(spoil) {spoil, IBV_WR_SEND, IBV_WC_LOC_PROT_ERR}, ONE_SIDED(spoil, IBV_WC_LOC_PROT_ERR)

static const struct fault local_faults[] = {
	EVERY_OPCODE(unknown_lkey),
	EVERY_OPCODE(rkey_as_lkey),
	EVERY_OPCODE(stale_lkey),
	EVERY_OPCODE(lkey_of_another_pd),
	EVERY_OPCODE(past_the_local_end),
	{second_entry_out_of_range, IBV_WR_SEND, IBV_WC_LOC_PROT_ERR},
	{mr_without_local_write, IBV_WR_RDMA_READ, IBV_WC_LOC_PROT_ERR},
	{mr_without_local_write, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_LOC_PROT_ERR},
};

TEST_ROWS(a_local_fault_stops_only_the_requester, local_faults)
{
	struct request request = request_for(row->opcode);
	struct pair p = pair_after_one(&request);

	post_recv(p.b, .length = 100);
	expect_failure(p, &request, row->status, row->spoil(p.a, &request));
	expect_state(p.b, IBV_QPS_RTS);
	expect_no_completion(p.b);
	/* Cards differ on whether an atomic runs before its result's place is checked. */
	expect_data(p.b, 8, BYTES - 8, PATTERN(2) + 8);
}

static spoiler *const receive_faults[] = {
	unknown_lkey,
	rkey_as_lkey,
	stale_lkey,
	lkey_of_another_pd,
	past_the_local_end,
	mr_without_local_write,
	second_entry_out_of_range,
};

TEST_ROWS(a_bad_receive_fails_at_both_ends_on_arrival, receive_faults)
{
	struct request send = request_for(IBV_WR_SEND);
	struct request receive = {.id = 2, .length = 100};
	struct pair p = pair_after_one(&send);
	const char *word = (*row)(p.b, &receive);

	assert_ok(post_receive(p.b, &receive));
	post_recv(p.b, .id = 3);
	assert_ok(post_request(p.a, &send));
	expect_send_status(p.a, 1, IBV_WC_REM_OP_ERR);
	expect_recv_status(p.b, 2, IBV_WC_LOC_PROT_ERR);
	expect_reason(word, text("%#x", p.b->self.qpn));
	expect_recv_status(p.b, 3, IBV_WC_WR_FLUSH_ERR);
	expect_state(p.b, IBV_QPS_ERR);
	expect_data(p.b, 50, BYTES - 50, PATTERN(2) + 50);
}

static const uint32_t receive_lengths[] = {0, 1, 99, 5000, 100001};

TEST_ROWS(a_send_one_byte_too_long_fails_at_both_ends, receive_lengths)
{
	struct pair p = pair_open(OPTIONS());

	fill(p.a, 0, *row + 1, PATTERN(1));
	post_recv(p.b, .id = 2, .length = *row);
	post(p.a, IBV_WR_SEND, .id = 1, .length = *row + 1);
	expect_send_status(p.a, 1, IBV_WC_REM_INV_REQ_ERR);
	expect_recv_status(p.b, 2, IBV_WC_LOC_LEN_ERR);
	expect_reason(text("%u byte", *row + 1), text("%u byte", *row));
	expect_state(p.a, IBV_QPS_ERR);
	expect_state(p.b, IBV_QPS_ERR);
	expect_data(p.b, *row, 64, ZEROS);
}

TEST(a_write_with_immediate_and_a_bad_key_delivers_nothing)
{
	struct pair p = pair_open(OPTIONS());

	post_recv(p.b, .id = 2);
	post(p.a, IBV_WR_RDMA_WRITE_WITH_IMM, .id = 1, .length = 8, .rkey = p.b->lkey);
	expect_send_status(p.a, 1, IBV_WC_REM_ACCESS_ERR);
	assert_int_not_equal(next_completion(p.b, RECEIVES).status, IBV_WC_SUCCESS);
	forget_reasons();
}

static const enum ibv_wr_opcode read_like[] = {IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP};

TEST_ROWS(a_responder_without_read_depth_takes_no_read_or_atomic, read_like)
{
	struct pair p = pair_open_with(OPTIONS(), OPTIONS(.dest_rd_atomic = 0));

	expect_working(p.a, p.b);
	post(p.a, *row, .id = 1, .length = 8);
	expect_send_status(p.a, 1, IBV_WC_REM_INV_REQ_ERR);
	expect_reason("max_dest_rd_atomic");
}

TEST_ROWS(a_requester_without_read_depth_issues_no_read_or_atomic, read_like)
{
	struct pair p = pair_open_with(OPTIONS(.rd_atomic = 0), OPTIONS());

	expect_working(p.a, p.b);
	post(p.a, *row, .id = 1, .length = 8);
	expect_send_status(p.a, 1, IBV_WC_LOC_QP_OP_ERR);
	expect_reason("max_rd_atomic");
	expect_state(p.b, IBV_QPS_RTS);
}

static const struct {
	enum ibv_wr_opcode opcode;
	enum ibv_mtu requester, responder;
} mtus[] = {
	{IBV_WR_SEND, IBV_MTU_1024, IBV_MTU_4096},
	{IBV_WR_SEND, IBV_MTU_4096, IBV_MTU_1024},
	{IBV_WR_RDMA_WRITE, IBV_MTU_1024, IBV_MTU_2048},
	{IBV_WR_RDMA_WRITE, IBV_MTU_2048, IBV_MTU_1024},
};

TEST_ROWS(unequal_mtus_carry_only_what_fits_one_packet_of_both, mtus)
{
	struct pair p = pair_open_with(OPTIONS(.mtu = row->requester), OPTIONS(.mtu = row->responder));

	post_recv(p.b, .length = 8192);
	post_recv(p.b, .length = 8192);
	post(p.a, row->opcode, .id = 1, .length = 1024);
	expect_send(p.a, 1);
	post(p.a, row->opcode, .id = 2, .length = 8192);
	expect_send_status(p.a, 2, IBV_WC_REM_INV_REQ_ERR);
	expect_reason("MTU");
}

static const struct {
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
} foreign_opcodes[] = {
	{IBV_QPT_UC, IBV_WR_RDMA_READ},  {IBV_QPT_UC, IBV_WR_ATOMIC_FETCH_AND_ADD},
	{IBV_QPT_UD, IBV_WR_RDMA_WRITE}, {IBV_QPT_UD, IBV_WR_RDMA_READ},
	{IBV_QPT_RC, IBV_WR_TSO},
};

TEST_ROWS(an_opcode_that_the_service_lacks_is_rejected, foreign_opcodes)
{
	struct pair p = pair_open(OPTIONS(.type = row->type));

	expect_rejected(p.a, try_post(p.a, row->opcode, .length = 8), IBV_WC_LOC_QP_OP_ERR);
}

TEST(a_key_stays_dead_through_thousands_of_registrations)
{
	struct pair p = pair_open_local(OPTIONS(.bytes = 4 * KIB));
	uint32_t lkey = p.b->lkey;

	for (int i = 0; i < 5000; i++) {
		deregister(p.b);
		register_again(p.b, FULL_ACCESS, false);
		assert_int_not_equal(p.b->self.rkey, p.a->target.rkey);
		assert_int_not_equal(p.b->lkey, lkey);
		assert_int_not_equal(p.b->lkey, p.b->self.rkey);
	}
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	expect_send_status(p.a, 1, IBV_WC_REM_ACCESS_ERR);
}

static const struct options interfaces[] = {DEFAULTS(), DEFAULTS(.extended = true)};

TEST_ROWS(an_error_flushes_everything_behind_it_in_order_and_in_silence, interfaces)
{
	struct pair p = pair_open(row);

	fill(p.a, 0, 8, PATTERN(1));
	for (uint64_t id = 20; id < 23; id++)
		post_recv(p.a, .id = id);
	post(p.a, IBV_WR_SEND, .id = 1);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 2, .length = 8, .unsignaled = true);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 3, .length = 8, .rkey = p.b->lkey, .unsignaled = true);
	for (uint64_t id = 4; id < 10; id++)
		post(p.a, IBV_WR_RDMA_WRITE, .id = id, .length = 8, .remote_offset = 8, .unsignaled = id % 2);
	post_recv(p.b, .id = 1);

	expect_send(p.a, 1);
	expect_send_status(p.a, 3, IBV_WC_REM_ACCESS_ERR);
	post(p.a, IBV_WR_SEND, .id = 10, .unsignaled = true);
	post_recv(p.a, .id = 23);
	for (uint64_t id = 4; id <= 10; id++)
		assert_int_equal(expect_send_status(p.a, id, IBV_WC_WR_FLUSH_ERR).qp_num, p.a->self.qpn);
	for (uint64_t id = 20; id <= 23; id++)
		expect_recv_status(p.a, id, IBV_WC_WR_FLUSH_ERR);
	expect_no_completion(p.a);
	expect_data(p.b, 0, 8, PATTERN(1));
	expect_data(p.b, 8, 8, ZEROS);
}

TEST(a_fault_flushes_the_sends_that_wait_at_the_responder)
{
	struct pair p = pair_open(OPTIONS());

	post(p.b, IBV_WR_SEND, .id = 5);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 8, .rkey = p.b->lkey);
	expect_send_status(p.a, 1, IBV_WC_REM_ACCESS_ERR);
	expect_send_status(p.b, 5, IBV_WC_WR_FLUSH_ERR);
}

TEST(an_error_spares_other_qps_and_a_reset_mends_it)
{
	struct pair p = pair_open(OPTIONS());
	struct pair neighbour = pair_sibling(p);

	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 8, .rkey = p.b->lkey);
	expect_send_status(p.a, 1, IBV_WC_REM_ACCESS_ERR);
	expect_working(neighbour.a, neighbour.b);
	reconnect(p);
	expect_working(p.a, p.b);
	expect_working(p.b, p.a);
}

static const bool window_is_foreign[] = {true, false};

TEST_ROWS(a_window_cannot_be_bound_across_pds, window_is_foreign)
{
	struct pair p = pair_open(OPTIONS());
	struct ibv_pd *window_pd = *row ? must(ibv_alloc_pd(p.a->context)) : p.a->pd;
	struct ibv_mw *mw = must(ibv_alloc_mw(window_pd, IBV_MW_TYPE_2));
	struct ibv_send_wr wr = {.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED};
	struct ibv_send_wr *bad;

	register_again(p.a, FULL_ACCESS | IBV_ACCESS_MW_BIND, !*row);
	wr.bind_mw.mw = mw;
	wr.bind_mw.rkey = ibv_inc_rkey(mw->rkey);
	wr.bind_mw.bind_info =
		(struct ibv_mw_bind_info){p.a->mr, p.a->self.buffer, 100, IBV_ACCESS_REMOTE_WRITE};
	expect_rejected(p.a, ibv_post_send(p.a->qp, &wr, &bad), IBV_WC_MW_BIND_ERR);
	expect_reason("PD");

	reconnect(p);
	post(p.b, IBV_WR_RDMA_WRITE, .id = 1, .length = 8, .rkey = wr.bind_mw.rkey);
	expect_send_status(p.b, 1, IBV_WC_REM_ACCESS_ERR);
}

TEST(repeats_of_a_reason_are_limited_but_another_reason_still_shows)
{
	struct endpoint *ep = endpoint_open(OPTIONS());

	for (int i = 0; i < 1000; i++)
		assert_int_equal(try_post_recv(ep, .id = 1), EINVAL);
	assert_in_range(forget_reasons(), 1, 20);
	expect_refused(ibv_dealloc_pd(ep->pd), EBUSY);
}

TEST(quiet_turns_the_reasons_off)
{
	struct pair p;

	setenv("VERBENA_QUIET", "on", 1);
	p = pair_open(OPTIONS());
	assert_int_equal(ibv_dealloc_pd(p.a->pd), EBUSY);
	post(p.a, IBV_WR_RDMA_WRITE, .length = 8, .rkey = p.b->lkey);
	assert_int_equal(next_completion(p.a, SENDS).status, IBV_WC_REM_ACCESS_ERR);
}
