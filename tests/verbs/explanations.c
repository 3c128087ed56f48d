/* A failure is explained with both ends in view, in words that a user can search for. */
#include <byteswap.h>

#include "support/test.h"

/* Each of these spoils the peer or the request, and returns the words that must explain the failure. */
typedef const char *spoiler(struct pair p, struct request *request);

static void connect_again(struct pair p, struct address a_sees, struct address b_sees)
{
	move_to(p.a, IBV_QPS_RESET);
	move_to(p.b, IBV_QPS_RESET);
	connect_to(p.a, a_sees);
	connect_to(p.b, b_sees);
}

static const char *other_psn(struct pair p, struct request *request)
{
	struct address wrong = p.a->self;

	(void)request;
	wrong.psn = (wrong.psn + 5000) & 0xffffff;
	connect_again(p, p.b->self, wrong);
	return text("peer QP %#x expects PSN %u, got %u", p.b->self.qpn, wrong.psn, query_qp(p.a).sq_psn);
}

static const char *still_in_init(struct pair p, struct request *request)
{
	(void)request;
	move_to(p.b, IBV_QPS_RESET);
	move_to(p.b, IBV_QPS_INIT);
	return text("peer QP %#x is still in INIT", p.b->self.qpn);
}

static const char *connected_elsewhere(struct pair p, struct request *request)
{
	struct address wrong = endpoint_sibling(p.a)->self;

	(void)request;
	connect_again(p, p.b->self, wrong);
	return text("peer QP %#x is connected to QP %#x", p.b->self.qpn, wrong.qpn);
}

static const char *exited(struct pair p, struct request *request)
{
	(void)request;
	process_kill(p.b->peer.pid);
	return text("peer QP %#x has gone: its process exited", p.b->self.qpn);
}

static const char *destroyed(struct pair p, struct request *request)
{
	(void)request;
	destroy_qp(p.b);
	return text("peer QP %#x was destroyed", p.b->self.qpn);
}

static const char *never_existed(struct pair p, struct request *request)
{
	struct address wrong = p.b->self;

	(void)request;
	wrong.qpn = 0xfedcba;
	connect_again(p, wrong, p.a->self);
	return "peer QP 0xfedcba does not exist: the number is wrong";
}

static const char *deregistered(struct pair p, struct request *request)
{
	request->rkey = p.b->self.rkey;
	deregister(p.b);
	return text("rkey %#x, which was deregistered", request->rkey);
}

static const char *other_pd(struct pair p, struct request *request)
{
	register_again(p.b, FULL_ACCESS, true);
	request->rkey = p.b->self.rkey;
	return text("rkey %#x, which belongs to another PD", request->rkey);
}

static const char *not_writable(struct pair p, struct request *request)
{
	register_again(p.b, IBV_ACCESS_LOCAL_WRITE, false);
	request->rkey = p.b->self.rkey;
	return text("rkey %#x, which lacks IBV_ACCESS_REMOTE_WRITE", request->rkey);
}

static const char *lkey(struct pair p, struct request *request)
{
	request->rkey = p.b->lkey;
	return text("rkey %#x, which is an lkey", request->rkey);
}

static const char *byte_swapped(struct pair p, struct request *request)
{
	request->rkey = bswap_32(p.b->self.rkey);
	return text("rkey %#x, which would match if byte-swapped", request->rkey);
}

static const char *own_rkey(struct pair p, struct request *request)
{
	request->rkey = p.a->self.rkey;
	return text("rkey %#x, which belongs to the other end", request->rkey);
}

static const char *no_receive(struct pair p, struct request *request)
{
	request->opcode = IBV_WR_SEND;
	return text("found no receive posted at peer QP %#x", p.b->self.qpn);
}

static const struct {
	spoiler *spoil;
	enum ibv_wc_status status;
} failures[] = {
	{other_psn, IBV_WC_RETRY_EXC_ERR},           {still_in_init, IBV_WC_RETRY_EXC_ERR},
	{connected_elsewhere, IBV_WC_RETRY_EXC_ERR}, {exited, IBV_WC_RETRY_EXC_ERR},
	{destroyed, IBV_WC_RETRY_EXC_ERR},           {never_existed, IBV_WC_RETRY_EXC_ERR},
	{deregistered, IBV_WC_REM_ACCESS_ERR},       {other_pd, IBV_WC_REM_ACCESS_ERR},
	{not_writable, IBV_WC_REM_ACCESS_ERR},       {lkey, IBV_WC_REM_ACCESS_ERR},
	{byte_swapped, IBV_WC_REM_ACCESS_ERR},       {own_rkey, IBV_WC_REM_ACCESS_ERR},
	{no_receive, IBV_WC_RNR_RETRY_EXC_ERR},
};

TEST_ROWS(a_failure_names_what_is_wrong_at_the_other_end, failures)
{
	struct pair p = pair_open(IMPATIENT(.rnr_retry = 1));
	struct request request = {.opcode = IBV_WR_RDMA_WRITE, .id = 1, .length = 8};
	const char *words = row->spoil(p, &request);

	assert_ok(post_request(p.a, &request));
	expect_send_status(p.a, 1, row->status);
	expect_reason(text("QP %#x", p.a->self.qpn), words);
}
