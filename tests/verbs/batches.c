/* What ibv_wr_* has beyond ibv_post_send: batches that go whole or not at all, and the flush operation. */
#include "support/test.h"

/* The installed verbs.h may be older than flush, whose slot follows that of atomic write. */
enum {
	WITH_FLUSH = 1 << 11,
	WC_FLUSH = 8,
	FLUSH_GLOBAL = 1,
	FLUSH_PERSISTENT = 2,
	ACCESS_FLUSH_GLOBAL = 1 << 8,
	FLUSH_RANGE = 0,
	FLUSH_MR = 1,
};

typedef void flush_function(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, size_t length,
			    uint8_t type, uint8_t level);

static struct ibv_qp_ex *start_batch(struct endpoint *ep)
{
	struct ibv_qp_ex *qp = must(ibv_qp_to_qp_ex(ep->qp));

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	return qp;
}

/* Write n covers word n of both buffers. */
static void add_writes(struct endpoint *ep, struct ibv_qp_ex *qp, uint64_t first, uint64_t count)
{
	for (qp->wr_id = first; qp->wr_id < first + count; qp->wr_id++) {
		ibv_wr_rdma_write(qp, ep->target.rkey, ep->target.buffer + 8 * qp->wr_id);
		ibv_wr_set_sge(qp, ep->lkey, ep->self.buffer + 8 * qp->wr_id, 8);
	}
}

static struct pair open_filled(void)
{
	struct pair p = pair_open(OPTIONS(.extended = true));

	fill(p.a, 0, 4 * KIB, PATTERN(1));
	return p;
}

/* The queue is as if the batch had never been: one request runs alone, and then a full queue fits. */
static void expect_no_trace(struct pair p)
{
	struct ibv_qp_ex *qp;

	expect_working(p.a, p.b);
	expect_no_completion(p.a);
	expect_data(p.b, 128, 4 * KIB, ZEROS);
	qp = start_batch(p.a);
	add_writes(p.a, qp, 0, p.a->cap.max_send_wr);
	assert_ok(ibv_wr_complete(qp));
	for (uint64_t id = 0; id < p.a->cap.max_send_wr; id++)
		expect_send(p.a, id);
}

TEST(nothing_runs_until_a_batch_is_complete)
{
	struct pair p = open_filled();
	struct ibv_qp_ex *qp = start_batch(p.a);

	add_writes(p.a, qp, 0, 10);
	expect_no_completion(p.a);
	expect_data(p.b, 0, 80, ZEROS);
	assert_ok(ibv_wr_complete(qp));
	for (uint64_t id = 0; id < 10; id++)
		expect_send(p.a, id);
	expect_data(p.b, 0, 80, PATTERN(1));
	assert_ok(ibv_wr_complete(start_batch(p.a)));
}

TEST(an_aborted_batch_leaves_no_trace)
{
	struct pair p = open_filled();
	struct ibv_qp_ex *qp = start_batch(p.a);

	add_writes(p.a, qp, 16, 10);
	ibv_wr_abort(qp);
	expect_no_trace(p);
}

TEST(a_batch_that_overfills_the_queue_leaves_no_trace)
{
	struct pair p = open_filled();
	struct ibv_qp_ex *qp = start_batch(p.a);

	add_writes(p.a, qp, 16, p.a->cap.max_send_wr + 3);
	expect_refused(ibv_wr_complete(qp), ENOMEM);
	expect_no_trace(p);
}

TEST(a_batch_with_one_bad_request_leaves_no_trace)
{
	struct pair p = open_filled();
	struct ibv_qp_ex *qp = start_batch(p.a);

	add_writes(p.a, qp, 16, 3);
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, p.a->buffer, p.a->cap.max_inline_data + 1);
	add_writes(p.a, qp, 19, 3);
	assert_int_not_equal(ibv_wr_complete(qp), 0);
	expect_reason("inline");
	expect_no_trace(p);
}

TEST(a_batch_is_not_run_by_the_retry_of_an_earlier_request)
{
	struct pair p = open_filled();
	struct ibv_qp_ex *qp;

	post(p.a, IBV_WR_SEND, .id = 1);
	qp = start_batch(p.a);
	add_writes(p.a, qp, 16, 10);
	post_recv(p.b, .id = 2);
	expect_recv(p.b, 2);
	ibv_wr_abort(qp);
	expect_send(p.a, 1);
	expect_no_trace(p);
}

TEST(both_interfaces_share_one_queue)
{
	struct pair p = open_filled();

	for (uint64_t id = 0; id < 10; id++) {
		p.a->options.extended = id % 2;
		post(p.a, IBV_WR_RDMA_WRITE, .id = id, .length = 8);
	}
	for (uint64_t id = 0; id < 10; id++)
		expect_send(p.a, id);
}

TEST(a_batch_needs_rts)
{
	struct endpoint *ep = endpoint_open(OPTIONS(.extended = true));

	expect_refused(try_post(ep, IBV_WR_SEND), EINVAL);
}

TEST(operations_must_be_asked_for_and_suit_the_service)
{
	struct endpoint *classic = endpoint_open(OPTIONS());
	struct endpoint *ep = endpoint_open(OPTIONS(.type = IBV_QPT_UD, .extended = true));
	struct ibv_qp_init_attr_ex attr = qp_init_attr(ep);

	assert_null(ibv_qp_to_qp_ex(classic->qp));
	attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ;
	assert_null(ibv_create_qp_ex(ep->context, &attr));
	assert_int_equal(errno, EOPNOTSUPP);
	forget_reasons();
}

static const struct {
	size_t offset, length;
	uint8_t type, level;
	enum ibv_wc_status status;
} flushes[] = {
	{0, 100, FLUSH_GLOBAL, FLUSH_RANGE, IBV_WC_SUCCESS},
	{0, 1, FLUSH_GLOBAL, FLUSH_MR, IBV_WC_SUCCESS},
	{4000, 100, FLUSH_GLOBAL, FLUSH_RANGE, IBV_WC_REM_ACCESS_ERR},
	{0, 100, FLUSH_PERSISTENT, FLUSH_RANGE, IBV_WC_REM_ACCESS_ERR},
};

TEST_ROWS(a_flush_completes_behind_the_writes_if_its_range_and_right_hold, flushes)
{
	struct pair p = pair_open(OPTIONS(.extended = true, .send_ops = WITH_FLUSH, .bytes = 4 * KIB,
					  .mr_access = FULL_ACCESS | ACCESS_FLUSH_GLOBAL,
					  .qp_access = REMOTE_ACCESS | ACCESS_FLUSH_GLOBAL));
	struct ibv_qp_ex *qp = start_batch(p.a);
	flush_function *flush;
	struct ibv_wc wc;

	fill(p.a, 0, 8, PATTERN(1));
	add_writes(p.a, qp, 0, 1);
	memcpy(&flush, (char *)qp + offsetof(struct ibv_qp_ex, wr_atomic_write) + sizeof(flush),
	       sizeof(flush));
	flush(qp, p.b->self.rkey, p.b->self.buffer + row->offset, row->length, row->type, row->level);
	assert_ok(ibv_wr_complete(qp));
	expect_send(p.a, 0);
	wc = expect_send_status(p.a, 1, row->status);
	if (row->status == IBV_WC_SUCCESS)
		assert_int_equal(wc.opcode, WC_FLUSH);
	expect_data(p.b, 0, 8, PATTERN(1));
}
