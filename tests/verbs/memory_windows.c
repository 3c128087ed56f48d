/* Memory windows of both types: binding, what a bound one allows, and each way in which it ends. */
#include "support/regions.h"
#include "support/test.h"

enum { START = 1000, LENGTH = 5000, READ_WRITE = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE };

static const enum ibv_mw_type types[] = {IBV_MW_TYPE_1, IBV_MW_TYPE_2};

/* The MR itself allows nothing remote. */
static struct pair open_for_windows(void)
{
	return pair_open(OPTIONS(.mr_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
}

static struct ibv_mw_bind_info part_of(const struct endpoint *ep, size_t offset, size_t length)
{
	return (struct ibv_mw_bind_info){ep->mr, ep->self.buffer + offset, length, READ_WRITE};
}

/* Posts the bind, and leaves the new key in the window. */
static int try_bind(struct endpoint *ep, struct ibv_mw *mw, struct ibv_mw_bind_info info)
{
	struct ibv_send_wr wr = {.opcode = IBV_WR_BIND_MW,
				 .send_flags = IBV_SEND_SIGNALED,
				 .bind_mw = {mw, ibv_inc_rkey(mw->rkey), info}};
	struct ibv_send_wr *bad;

	if (mw->type == IBV_MW_TYPE_1)
		return ibv_bind_mw(ep->qp, mw, &(struct ibv_mw_bind){0, IBV_SEND_SIGNALED, info});
	mw->rkey = wr.bind_mw.rkey;
	return ibv_post_send(ep->qp, &wr, &bad);
}

static struct target bind_window(struct endpoint *ep, struct ibv_mw *mw, struct ibv_mw_bind_info info)
{
	assert_ok(try_bind(ep, mw, info));
	assert_int_equal(expect_send(ep, 0).opcode, IBV_WC_BIND_MW);
	return TARGET(mw->rkey, info.addr, info.length);
}

static const struct {
	enum ibv_mw_type type;
	enum ibv_wr_opcode opcode;
	int shift;
	bool with_mr_key;
} trespasses[] = {
	{IBV_MW_TYPE_1, IBV_WR_RDMA_WRITE, -1, false}, {IBV_MW_TYPE_2, IBV_WR_RDMA_WRITE, -1, false},
	{IBV_MW_TYPE_1, IBV_WR_RDMA_READ, 1, false},   {IBV_MW_TYPE_2, IBV_WR_RDMA_READ, 1, false},
	{IBV_MW_TYPE_1, IBV_WR_RDMA_READ, 0, true},
};

TEST_ROWS(a_window_opens_its_range_and_no_more, trespasses)
{
	struct pair p = open_for_windows();
	struct ibv_mw *mw = must(ibv_alloc_mw(p.a->pd, row->type));

	expect_denied(p, IBV_WR_RDMA_READ, TARGET(mw->rkey, p.a->buffer + START, 1));

	struct target target = bind_window(p.a, mw, part_of(p.a, START, LENGTH));

	expect_reachable(p, target, p.a->buffer + START);
	expect_denied(
		p, row->opcode,
		TARGET(row->with_mr_key ? p.a->mr->rkey : target.rkey, target.address + row->shift, LENGTH));
}

TEST_ROWS(a_window_has_its_own_access_and_is_no_lkey, types)
{
	struct pair p = open_for_windows();
	struct ibv_mw_bind_info info = part_of(p.a, 8, 8);

	info.mw_access_flags = IBV_ACCESS_REMOTE_ATOMIC;

	struct target target = bind_window(p.a, must(ibv_alloc_mw(p.a->pd, *row)), info);

	post(p.b, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 1, .length = 8, .remote_offset = 8, .rkey = target.rkey,
	     .compare_add = 5);
	expect_send(p.b, 1);
	assert_int_equal(load_word(p.a, 8), 5);
	expect_denied(p, IBV_WR_RDMA_WRITE, target);
	post(p.a, IBV_WR_SEND, .id = 2, .offset = 8, .length = 8, .lkey = target.rkey);
	expect_send_status(p.a, 2, IBV_WC_LOC_PROT_ERR);
}

TEST(binding_type_1_again_kills_the_old_key_and_no_length_unbinds)
{
	struct pair p = open_for_windows();
	struct ibv_mw *mw = must(ibv_alloc_mw(p.a->pd, IBV_MW_TYPE_1));
	struct target first = bind_window(p.a, mw, part_of(p.a, 0, LENGTH));

	expect_reachable(p, first, p.a->buffer);

	struct target second = bind_window(p.a, mw, part_of(p.a, START, LENGTH));

	expect_denied(p, IBV_WR_RDMA_WRITE, first);
	expect_reachable(p, second, p.a->buffer + START);
	bind_window(p.a, mw, part_of(p.a, START, 0));
	expect_denied(p, IBV_WR_RDMA_WRITE, second);
	deregister(p.a);
}

static const bool from_the_peer[] = {false, true};

TEST_ROWS(an_invalidated_window_is_closed_until_it_is_bound_again, from_the_peer)
{
	struct pair p = open_for_windows();
	struct ibv_mw *mw = must(ibv_alloc_mw(p.a->pd, IBV_MW_TYPE_2));

	for (int round = 0; round < 2; round++) {
		struct target target = bind_window(p.a, mw, part_of(p.a, START, LENGTH));

		expect_reachable(p, target, p.a->buffer + START);
		if (*row) {
			post_recv(p.a, .id = 1, .length = 8);
			post(p.b, IBV_WR_SEND_WITH_INV, .id = 2, .length = 8, .imm = target.rkey);
			expect_send(p.b, 2);

			struct ibv_wc wc = expect_recv(p.a, 1);

			assert_true(wc.wc_flags & IBV_WC_WITH_INV);
			assert_int_equal(wc.invalidated_rkey, target.rkey);
		} else {
			post(p.a, IBV_WR_LOCAL_INV, .id = 1, .imm = target.rkey);
			assert_int_equal(expect_send(p.a, 1).opcode, IBV_WC_LOCAL_INV);
		}
		expect_denied(p, IBV_WR_RDMA_WRITE, target);
	}
	deregister(p.a);
}

TEST_ROWS(only_type_1_serves_other_qps, types)
{
	struct pair p = open_for_windows(), other = pair_sibling(p);
	struct target target = bind_window(p.a, must(ibv_alloc_mw(p.a->pd, *row)), part_of(p.a, 0, LENGTH));

	if (*row == IBV_MW_TYPE_1)
		expect_reachable(other, target, p.a->buffer);
	else
		expect_denied(other, IBV_WR_RDMA_WRITE, target);
}

TEST(a_zero_based_window_is_addressed_by_offset)
{
	struct pair p = open_for_windows();
	struct ibv_mw_bind_info info = part_of(p.a, START, LENGTH);

	info.mw_access_flags |= IBV_ACCESS_ZERO_BASED;

	struct target target = bind_window(p.a, must(ibv_alloc_mw(p.a->pd, IBV_MW_TYPE_2)), info);

	expect_reachable(p, TARGET(target.rkey, 10, LENGTH - 10), p.a->buffer + START + 10);
}

TEST_ROWS(a_bound_window_holds_its_mr_until_it_is_deallocated, types)
{
	struct pair p = open_for_windows();
	struct ibv_mw *mw = must(ibv_alloc_mw(p.a->pd, *row));
	struct target target = bind_window(p.a, mw, part_of(p.a, 0, LENGTH));

	expect_refused(ibv_dereg_mr(p.a->mr), EBUSY);
	assert_int_equal(ibv_rereg_mr(p.a->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0),
			 IBV_REREG_MR_ERR_CMD);
	expect_reason("re-register", "window");
	expect_reachable(p, target, p.a->buffer);
	assert_ok(ibv_dealloc_mw(mw));
	expect_denied(p, IBV_WR_RDMA_WRITE, target);
	deregister(p.a);
}

static const struct {
	unsigned int mr_access;
	size_t offset;
} bad_binds[] = {
	{IBV_ACCESS_LOCAL_WRITE, 0},
	{IBV_ACCESS_MW_BIND, 0},
	{IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND, 256 * KIB - LENGTH + 1},
};

TEST_ROWS(a_bind_needs_the_rights_and_the_range_of_its_mr, bad_binds)
{
	struct pair p = pair_open(OPTIONS(.mr_access = row->mr_access));
	struct ibv_mw *mw = must(ibv_alloc_mw(p.a->pd, IBV_MW_TYPE_2));

	expect_rejected(p.a, try_bind(p.a, mw, part_of(p.a, row->offset, LENGTH)), IBV_WC_MW_BIND_ERR);
	deregister(p.a);
}

TEST(a_bound_type_2_window_cannot_be_bound_again)
{
	struct pair p = open_for_windows();
	struct ibv_mw *mw = must(ibv_alloc_mw(p.a->pd, IBV_MW_TYPE_2));

	bind_window(p.a, mw, part_of(p.a, 0, LENGTH));
	expect_rejected(p.a, try_bind(p.a, mw, part_of(p.a, 0, LENGTH)), IBV_WC_MW_BIND_ERR);
}

TEST(a_window_has_a_type_and_holds_its_pd)
{
	struct ibv_pd *pd = must(ibv_alloc_pd(open_device()));
	struct ibv_mw *mw = must(ibv_alloc_mw(pd, IBV_MW_TYPE_1));

	expect_not_created(ibv_alloc_mw(pd, 3), EINVAL);
	expect_refused(ibv_dealloc_pd(pd), EBUSY);
	assert_ok(ibv_dealloc_mw(mw));
	assert_ok(ibv_dealloc_pd(pd));
}

/* A program chooses the low byte of a window's key, so the rest must be that window's alone. */
TEST(no_later_key_can_be_made_from_a_windows)
{
	enum { ROUNDS = 3000 };
	static uint32_t stems[ROUNDS];
	struct endpoint *ep = endpoint_open(OPTIONS());

	for (int i = 0; i < ROUNDS; i++) {
		struct ibv_mw *mw = must(ibv_alloc_mw(ep->pd, IBV_MW_TYPE_2));

		stems[i] = mw->rkey >> 8;
		assert_ok(ibv_dealloc_mw(mw));
		deregister(ep);
		register_again(ep, FULL_ACCESS, false);
		for (int j = 0; j < i; j++)
			if (stems[j] == stems[i] || stems[j] == ep->self.rkey >> 8)
				test_fail("round %d repeats the key of window %d", i, j);
	}
}
