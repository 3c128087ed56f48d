/* The faults of verbs and requests, and `verbena inject`. */
#include <sys/wait.h>

#include "support/test.h"

TEST(only_the_nth_call_of_a_verb_fails)
{
	struct ibv_context *context;

	setenv("VERBENA_FAULT_CALL", "alloc_pd:2:eperm", 1);
	context = open_device();
	must(ibv_alloc_pd(context));
	must(ibv_create_cq(context, 1, NULL, NULL, 0));
	expect_not_created(ibv_alloc_pd(context), EPERM);
	must(ibv_alloc_pd(context));
}

TEST(a_failed_destroy_leaves_its_object)
{
	struct ibv_pd *pd;

	setenv("VERBENA_FAULT_CALL", "ibv_dealloc_pd:1:EBUSY", 1);
	pd = must(ibv_alloc_pd(open_device()));
	expect_refused(ibv_dealloc_pd(pd), EBUSY);
	assert_ok(ibv_dealloc_pd(pd));
}

static const struct {
	const char *fault;
	struct options options;
} posts[] = {{"ibv_post_send:2:ENOMEM", DEFAULTS()},
	     {"ibv_wr_complete:2:ENOMEM", DEFAULTS(.extended = true)}};

TEST_ROWS(a_failed_post_posts_nothing, posts)
{
	struct pair p;

	setenv("VERBENA_FAULT_CALL", row->fault, 1);
	p = pair_open(&row->options);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1);
	expect_refused(try_post(p.a, IBV_WR_RDMA_WRITE, .id = 2), ENOMEM);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 3);
	expect_send(p.a, 1);
	expect_send(p.a, 3);
}

TEST(a_failed_poll_returns_a_negative_number)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;

	setenv("VERBENA_FAULT_CALL", "ibv_poll_cq:1:EIO", 1);
	cq = must(ibv_create_cq(open_device(), 1, NULL, NULL, 0));
	assert_int_equal(ibv_poll_cq(cq, 1, &wc), -1);
	expect_reason("ibv_poll_cq", "EIO");
	assert_int_equal(ibv_poll_cq(cq, 1, &wc), 0);
}

static const struct {
	const char *fault;
	enum ibv_wc_status status;
	enum ibv_qp_state state;
	struct options options;
} requests[] = {
	{"2:RETRY_EXC_ERR", IBV_WC_RETRY_EXC_ERR, IBV_QPS_ERR, DEFAULTS()},
	{"2:ibv_wc_general_err", IBV_WC_GENERAL_ERR, IBV_QPS_ERR, DEFAULTS(.extended = true)},
	{"2:4", IBV_WC_LOC_PROT_ERR, IBV_QPS_SQE, DEFAULTS(.type = IBV_QPT_UD)},
};

TEST_ROWS(the_nth_request_fails_without_effect_and_flushes_the_rest, requests)
{
	struct pair p;

	setenv("VERBENA_FAULT_REQUEST", row->fault, 1);
	p = pair_open(&row->options);
	for (int id = 1; id <= 3; id++) {
		post_recv(p.b, .id = id, .length = 100);
		post(p.a, IBV_WR_SEND, .id = id, .length = 8, .unsignaled = id == 2);
	}
	expect_send(p.a, 1);
	expect_send_status(p.a, 2, row->status);
	expect_reason("fault.request");
	expect_send_status(p.a, 3, IBV_WC_WR_FLUSH_ERR);
	expect_state(p.a, row->state);
	expect_recv(p.b, 1);
	expect_no_completion(p.b);
}

TEST(the_memlock_limit_counts_the_pages_of_each_mr)
{
	size_t page = (size_t)getpagesize();
	char *memory = private_memory(8 * page);
	struct ibv_pd *pd;
	struct ibv_mr *straddler;

	setenv("VERBENA_FAULT_MEMLOCK", text("%zu", 4 * page), 1);
	pd = must(ibv_alloc_pd(open_device()));
	expect_not_created(ibv_reg_mr(pd, memory, page, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	straddler = must(ibv_reg_mr(pd, memory + page - 1, 2, 0));
	must(ibv_reg_mr(pd, memory, 2 * page, 0));
	assert_null(ibv_reg_mr(pd, memory, 1, 0));
	assert_int_equal(errno, ENOMEM);
	expect_reason("fault.memlock");
	must(ibv_reg_mr(pd, memory, 8 * page, IBV_ACCESS_ON_DEMAND));
	assert_int_equal(ibv_rereg_mr(straddler, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, memory, 3 * page, 0),
			 IBV_REREG_MR_ERR_CMD);
	expect_reason("fault.memlock");
	assert_ok(ibv_rereg_mr(straddler, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, memory, page, 0));
	must(ibv_reg_mr(pd, memory, 1, 0));
	assert_ok(ibv_dereg_mr(straddler));
	must(ibv_reg_mr(pd, memory, 1, 0));
	expect_not_created(ibv_reg_mr(pd, memory, 1, 0), ENOMEM);
}

static void run_inject(void *words)
{
	const char *const *word = words, *program = getenv("VERBENA_BIN");

	execl(must((char *)program), "verbena", "inject", word[0], word[1], NULL);
	test_fail("cannot run %s", program);
}

#define try_inject(...) process_wait(process_start(run_inject, (const char *[2]){__VA_ARGS__}))
#define inject(...) assert_int_equal(try_inject(__VA_ARGS__), 0)

static struct pair pair_on_own_fabric(const struct options *options)
{
	use_own_fabric();
	return pair_open(options);
}

static void set_port(struct pair p, bool up)
{
	struct ibv_port_attr port;
	char state[16] = "";
	FILE *file;

	inject("port", up ? "up" : "down");
	assert_int_equal(expect_event(p.a, up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR).element.port_num,
			 PORT);
	expect_event(p.b, up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
	assert_ok(ibv_query_port(p.a->context, PORT, &port));
	assert_int_equal(port.state, up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN);
	file = must(fopen("/sys/class/infiniband/verbena0/ports/1/state", "r"));
	assert_string_equal(must(fgets(state, sizeof(state), file)), up ? "4: ACTIVE\n" : "1: DOWN\n");
	assert_ok(fclose(file));
}

static const char *const wire_settings[] = {"off", "on"};

static struct pair pair_with_wire(const char *wire, const struct options *options)
{
	setenv("VERBENA_WIRE", wire, 1);
	return pair_on_own_fabric(options);
}

TEST_ROWS(a_connection_outlasts_a_short_outage, wire_settings)
{
	struct pair p = pair_with_wire(*row, OPTIONS(.timeout = 18));

	expect_working(p.a, p.b);
	set_port(p, false);
	post_recv(p.b, .id = 1, .length = 8);
	post(p.a, IBV_WR_SEND, .id = 2, .length = 8);
	expect_no_completion(p.b);
	set_port(p, true);
	expect_send(p.a, 2);
	expect_recv(p.b, 1);
}

TEST_ROWS(a_long_outage_exhausts_the_retries, wire_settings)
{
	struct pair p = pair_with_wire(*row, IMPATIENT());

	set_port(p, false);
	inject("port", "down");
	expect_no_event(p.a);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	expect_send_status(p.a, 1, IBV_WC_RETRY_EXC_ERR);
	expect_reason("the port is down");
}

static const enum ibv_qp_type unreliable_types[] = {IBV_QPT_UC, IBV_QPT_UD};

TEST_ROWS(an_outage_loses_unreliable_messages, unreliable_types)
{
	struct pair p = pair_on_own_fabric(OPTIONS(.type = *row));

	expect_working(p.a, p.b);
	expect_working(p.a, p.b);
	set_port(p, false);
	post_recv(p.b, .id = 1, .length = 100);
	post(p.a, IBV_WR_SEND, .id = 2, .length = 8);
	expect_send(p.a, 2);
	expect_no_completion(p.b);
	set_port(p, true);
	post(p.a, IBV_WR_SEND, .id = 3, .length = 9);
	assert_int_equal(expect_recv(p.b, 1).byte_len, header_bytes(p.b) + 9);
}

TEST(a_broken_qp_flushes_and_leaves_its_siblings_alone)
{
	struct pair p = pair_on_own_fabric(IMPATIENT());
	struct pair sibling = pair_sibling(p);
	const char *qpn = text("%#x", p.a->self.qpn);

	post_recv(p.a, .id = 1, .length = 8);
	post(p.a, IBV_WR_SEND, .id = 2, .length = 8);
	inject("qp", qpn);
	expect_qp_event(p.a, IBV_EVENT_QP_FATAL);
	expect_reason(qpn, "verbena inject");
	expect_recv_status(p.a, 1, IBV_WC_WR_FLUSH_ERR);
	expect_send_status(p.a, 2, IBV_WC_WR_FLUSH_ERR);
	post(p.b, IBV_WR_RDMA_WRITE, .id = 3, .length = 8);
	expect_send_status(p.b, 3, IBV_WC_RETRY_EXC_ERR);
	expect_working(sibling.a, sibling.b);
	assert_int_equal(WEXITSTATUS(try_inject("qp", qpn)), 1);
	expect_reason("nothing to break");
	assert_int_equal(WEXITSTATUS(try_inject("qp", "0xfedcba")), 1);
	expect_reason("no QP 0xfedcba");
}

TEST(after_a_fatal_event_only_a_new_context_works)
{
	struct pair p = pair_on_own_fabric(OPTIONS());

	post_recv(p.b, .id = 1, .length = 8);
	inject("fatal");
	expect_event(p.a, IBV_EVENT_DEVICE_FATAL);
	expect_event(p.b, IBV_EVENT_DEVICE_FATAL);
	expect_recv_status(p.b, 1, IBV_WC_WR_FLUSH_ERR);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 2, .length = 8);
	expect_send_status(p.a, 2, IBV_WC_WR_FLUSH_ERR);
	expect_not_created(ibv_alloc_pd(p.a->context), EIO);
	move_to(p.a, IBV_QPS_RESET);
	expect_refused(try_modify(p.a, transition_to(p.a, IBV_QPS_INIT)), EIO);
	endpoint_close(p.a);
	p = pair_open_local(OPTIONS());
	expect_working(p.a, p.b);
}
