/* `verbena status`, beside programs that have objects and traffic. */
#include "support/status.h"

#include "support/test.h"

static const char *plain_status(void)
{
	static char output[1 << 16];
	FILE *pipe = must(popen("\"${VERBENA_BIN:-verbena}\" status", "r"));

	output[fread(output, 1, sizeof(output) - 1, pipe)] = '\0';
	assert_ok(pclose(pipe));
	return output;
}

TEST(a_fabric_that_is_not_running_is_empty_and_stays_so)
{
	assert_ok(setenv("VERBENA_FABRIC", text("unused-%d", getpid()), 1));
	for (int i = 0; i < 2; i++) {
		json_t *status = fabric_status();

		assert_true(json_is_false(json_object_get(status, "running")));
		assert_true(json_equal(json_object_get(status, "processes"), json_array()));
	}
}

TEST(the_counters_show_the_traffic)
{
	struct pair p = pair_open(OPTIONS());
	uint64_t requests = status_counter("requests"), bytes = status_counter("bytes");
	uint64_t errors = status_counter("errors");

	for (uint64_t id = 0; id < 10; id++) {
		post(p.a, IBV_WR_RDMA_WRITE, .id = id, .length = 1000);
		expect_send(p.a, id);
	}
	assert_int_equal(status_counter("requests") - requests, 10);
	assert_int_equal(status_counter("bytes") - bytes, 10000);
	post(p.a, IBV_WR_RDMA_WRITE, .length = 8, .rkey = 1);
	expect_send_status(p.a, 0, IBV_WC_REM_ACCESS_ERR);
	assert_true(status_counter("errors") > errors);
}

TEST(a_qp_shows_its_state_and_its_peer_even_while_its_process_is_stopped)
{
	struct pair p = pair_open(OPTIONS());

	move_to(p.a, IBV_QPS_ERR);
	process_stop(p.b->peer.pid);

	json_t *theirs = status_find(p.b, "qps", "qpn", p.b->self.qpn);

	assert_string_equal(status_text(theirs, "type"), "RC");
	assert_string_equal(status_text(theirs, "state"), "RTS");
	assert_int_equal(status_number(theirs, "dest_qpn"), p.a->self.qpn);
	assert_string_equal(status_text(status_find(p.a, "qps", "qpn", p.a->self.qpn), "state"), "ERR");
}

TEST(cqs_and_srqs_show_their_buffers)
{
	struct endpoint *ep =
		endpoint_open(OPTIONS(.srq = true, .recv_wr = 1000, .recv_sge = 2, .cqe = 1000));
	json_t *srq = status_find(ep, "srqs", "pd", ep->pd->handle);
	json_t *cqes = status_buffer(status_find(ep, "cqs", "capacity", ep->recv_cq->cqe), "cqe");

	assert_int_equal(status_number(status_buffer(srq, "srq"), "length"), 64 * KIB);
	assert_int_equal(status_number(status_buffer(srq, "idx"), "length"), 4 * KIB);
	assert_int_equal(status_number(cqes, "ba_page_size"), 256 * KIB);
	assert_int_equal(status_number(cqes, "entries"), status_number(cqes, "length") / (4 * KIB));
	assert_int_equal(status_number(cqes, "table_bytes"), 8 * status_number(cqes, "entries"));
}

TEST(the_text_names_each_object_and_keeps_a_process_name_harmless)
{
	program_invocation_short_name = "a\"\033[2J\xff";

	struct endpoint *ep = endpoint_open(OPTIONS(.bytes = 4 * KIB));

	must(ibv_alloc_null_mr(ep->pd));
	must(ibv_alloc_mw(ep->pd, IBV_MW_TYPE_2));

	const char *output = plain_status();

	must(strstr(output, text("pid %d, name \"a\\\"\\u001B[2J?\"", getpid())));
	must(strstr(output, text("rkey 0x%x", ep->mr->rkey)));
	must(strstr(output, "4 KiB in 1 page of 4 KiB, 2 hops, BA page 16 KiB, tables 16 bytes"));
	must(strstr(output, text("qpn 0x%x, type RC, state RESET", ep->self.qpn)));
	must(strstr(output, "MW: "));
	assert_string_equal(status_text(status_of_mr(ep, ep->mr), "kind"), "memory");
}
