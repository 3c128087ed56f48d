/* XRC: domains that processes share by file, the SRQs that one QP feeds, and the lifetimes of them all. */
#include <fcntl.h>

#include "support/test.h"

#define SENDER OPTIONS(.type = IBV_QPT_XRC_SEND, .retry_cnt = 2)
#define MEMBER(fd) OPTIONS(.type = IBV_QPT_XRC_RECV, .xrcd_fd = (fd))

static int domain_file(void)
{
	return fileno(must(tmpfile()));
}

static struct ibv_xrcd *open_domain(struct ibv_context *context, int fd, int flags)
{
	struct ibv_xrcd_init_attr attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, .fd = fd, .oflags = flags};

	return ibv_open_xrcd(context, &attr);
}

static struct ibv_qp *open_qp(struct ibv_xrcd *xrcd, uint32_t qpn)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = qpn,
		.xrcd = xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	return ibv_open_qp(xrcd->context, &attr);
}

static void aim_at(struct endpoint *sender, const struct endpoint *member)
{
	sender->target.srqn = member->self.srqn;
	sender->target.rkey = member->self.rkey;
	sender->target.buffer = member->self.buffer;
}

/* The creator of the receive QP and the sender are in other processes. */
struct domain {
	struct endpoint *creator, *member, *sender;
};

static struct domain open_shared_domain(void)
{
	int fd = domain_file();
	struct domain d = {.creator = endpoint_open_remote(MEMBER(fd))};

	d.sender = endpoint_open_remote(SENDER);
	d.member = endpoint_open(MEMBER(fd));
	connect_both(d.sender, d.creator);
	return d;
}

static void send_to_member(struct domain d)
{
	post_recv(d.member, .id = 1, .length = 8);
	post(d.sender, IBV_WR_SEND, .id = 2, .length = 8, .srqn = d.member->self.srqn);
}

static void expect_delivery_to_member(struct domain d)
{
	send_to_member(d);
	expect_send(d.sender, 2);
	assert_int_equal(expect_recv(d.member, 1).qp_num, d.creator->self.qpn);
}

TEST(opening_a_domain_follows_the_flags_of_open)
{
	struct ibv_context *context = open_device();
	struct ibv_context *other = open_device();
	int fd = domain_file();
	struct ibv_xrcd *first;
	struct ibv_xrcd *second;

	assert_null(open_domain(context, fd, 0));
	expect_new_reason();
	expect_not_created(open_domain(context, 999, O_CREAT), EBADF);
	first = must(open_domain(context, fd, O_CREAT | O_EXCL));
	assert_null(open_domain(other, dup(fd), O_CREAT | O_EXCL));
	expect_new_reason();
	second = must(open_domain(other, dup(fd), 0));
	assert_ok(ibv_close_xrcd(first));
	assert_ok(ibv_close_xrcd(must(open_domain(context, fd, 0))));
	assert_ok(ibv_close_xrcd(second));
	must(open_domain(context, fd, O_CREAT | O_EXCL));
}

TEST(a_domain_is_held_by_its_srqs_and_qps)
{
	struct endpoint *ep = endpoint_open(MEMBER(-1));

	destroy_qp(ep);
	expect_refused(ibv_close_xrcd(ep->xrcd), EBUSY);
	expect_refused(ibv_destroy_cq(ep->recv_cq), EBUSY);
	assert_ok(ibv_destroy_srq(ep->srq));
	ep->srq = NULL;
	ep = endpoint_sibling(ep);
	expect_refused(ibv_close_xrcd(ep->xrcd), EBUSY);
	endpoint_close(ep);
}

TEST(one_qp_reaches_the_srqs_and_memory_of_several_processes)
{
	struct domain d = open_shared_domain();
	struct endpoint *members[] = {d.creator, d.member};

	assert_int_not_equal(d.creator->self.srqn, d.member->self.srqn);
	for (uint32_t n = 0; n < 20; n++) {
		struct endpoint *member = members[n % 2];
		uint32_t length = 1 + n * n * n;

		fill(d.sender, 0, length, PATTERN(n));
		post_recv(member, .id = n, .length = length);
		post(d.sender, IBV_WR_RDMA_WRITE, .length = length, .srqn = member->self.srqn,
		     .rkey = member->self.rkey, .remote_address = member->self.buffer + 64 * KIB,
		     .unsignaled = true);
		post(d.sender, IBV_WR_SEND, .id = n, .length = length, .srqn = member->self.srqn);
		expect_send(d.sender, n);
		assert_int_equal(expect_recv(member, n).qp_num, d.creator->self.qpn);
		expect_data(member, 0, length, PATTERN(n));
		expect_data(member, 64 * KIB, length, PATTERN(n));
	}
}

TEST(a_key_is_checked_in_the_pd_of_the_srq_that_the_request_names)
{
	struct domain d = open_shared_domain();

	post(d.sender, IBV_WR_RDMA_WRITE, .length = 8, .rkey = d.member->self.rkey,
	     .remote_address = d.member->self.buffer);
	expect_send_status(d.sender, 0, IBV_WC_REM_ACCESS_ERR);
}

static const bool srq_exists[] = {false, true};

TEST_ROWS(an_srq_outside_the_domain_cannot_be_reached, srq_exists)
{
	struct pair p = pair_open(SENDER);
	struct endpoint *stranger = endpoint_open(MEMBER(-1));

	post_recv(stranger, .id = 1);
	aim_at(p.a, stranger);
	if (!*row)
		p.a->target.srqn = 0xabcdef;
	post(p.a, IBV_WR_SEND);
	expect_send_status(p.a, 0, IBV_WC_REM_INV_REQ_ERR);
	expect_reason("SRQ", text("%#x", p.a->target.srqn));
	expect_no_completion(stranger);
}

TEST(a_receive_qp_can_be_opened_only_in_its_own_domain)
{
	struct domain d = open_shared_domain();
	struct ibv_xrcd *other = must(open_domain(d.member->context, -1, O_CREAT));

	expect_not_created(open_qp(other, d.creator->self.qpn), EINVAL);
	expect_not_created(open_qp(d.member->xrcd, d.sender->self.qpn), EINVAL);
	expect_not_created(open_qp(d.member->xrcd, 0xabcdef), EINVAL);
	d.member->qp = must(open_qp(d.member->xrcd, d.creator->self.qpn));
	assert_int_equal(d.member->qp->qp_num, d.creator->self.qpn);
	assert_int_equal(query_qp(d.member).dest_qp_num, d.sender->self.qpn);
	move_to(d.member, IBV_QPS_RESET);
	expect_state(d.creator, IBV_QPS_RESET);
}

static void kill_process(struct endpoint *ep)
{
	process_kill(ep->peer.pid);
}

static void (*const endings[])(struct endpoint *ep) = {destroy_qp, endpoint_close, kill_process};

TEST_ROWS(a_receive_qp_lives_until_its_last_holder_lets_go, endings)
{
	struct domain d = open_shared_domain();
	struct ibv_qp *qp = must(open_qp(d.member->xrcd, d.creator->self.qpn));
	struct endpoint creator = *d.creator;
	uint64_t deadline = deadline_in(PATIENCE_MS);

	(*row)(d.creator);
	d.creator = &creator;
	expect_delivery_to_member(d);
	/* The hold of a killed process ends only once the daemon has seen it go. */
	do
		assert_ok(ibv_destroy_qp(qp));
	while ((qp = open_qp(d.member->xrcd, creator.self.qpn)) && before(deadline));
	assert_null(qp);
	expect_new_reason();
	send_to_member(d);
	expect_send_status(d.sender, 2, IBV_WC_RETRY_EXC_ERR);
}

TEST(an_event_of_a_receive_qp_reaches_each_holder)
{
	struct domain d = open_shared_domain();

	d.member->qp = must(open_qp(d.member->xrcd, d.creator->self.qpn));
	post(d.sender, IBV_WR_RDMA_WRITE, .length = 8, .rkey = d.creator->lkey);
	expect_send_status(d.sender, 0, IBV_WC_REM_ACCESS_ERR);
	expect_qp_event(d.creator, IBV_EVENT_QP_ACCESS_ERR);
	expect_qp_event(d.member, IBV_EVENT_QP_ACCESS_ERR);
}

TEST(an_empty_srq_makes_the_sender_wait)
{
	struct domain d = open_shared_domain();

	post(d.sender, IBV_WR_SEND, .id = 1, .srqn = d.member->self.srqn);
	post_recv(d.creator, .id = 2);
	expect_no_completion(d.sender);
	post_recv(d.member, .id = 3);
	expect_send(d.sender, 1);
	expect_recv(d.member, 3);
	expect_no_completion(d.creator);
}

TEST(each_kind_of_xrc_qp_lacks_the_queue_of_the_other)
{
	struct pair p = pair_open_local(SENDER);
	struct ibv_srq *basic = must(ibv_create_srq(p.a->pd, &(struct ibv_srq_init_attr){.attr = {1, 1, 0}}));

	expect_refused(try_post_recv(p.a, .id = 1), EINVAL);
	expect_refused(try_post(p.b, IBV_WR_SEND), EINVAL);
	assert_int_not_equal(ibv_get_srq_num(basic, &(uint32_t){0}), 0);
	forget_reasons();
}
