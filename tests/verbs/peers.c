/* Peers that are stopped, dead or short of a core, and what an open device costs a program that is idle. */
#include <sched.h>
#include <signal.h>

#include "support/test.h"

static const struct options targets[] = {
	DEFAULTS(.bytes = 4 * MIB),
	DEFAULTS(.bytes = 4 * MIB, .allocate = memfd_memory),
	DEFAULTS(.bytes = 4 * MIB, .allocate = shared_memory),
	DEFAULTS(.bytes = 4 * MIB, .srq = true),
};

TEST_ROWS(a_stopped_target_serves_writes_reads_and_atomics, targets)
{
	struct pair p = pair_open(row);

	process_stop(p.b->peer.pid);
	fill(p.a, 0, MIB, PATTERN(1));
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = MIB, .remote_offset = 8);
	post(p.a, IBV_WR_RDMA_READ, .id = 2, .offset = MIB, .length = MIB, .remote_offset = 8);
	post(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 3, .offset = 2 * MIB, .length = 8, .compare_add = 5);
	for (uint64_t id = 1; id <= 3; id++)
		expect_send(p.a, id);
	expect_data(p.a, MIB, MIB, PATTERN(1));
	process_continue(p.b->peer.pid);
	assert_int_equal(load_word(p.b, 0), 5);
}

TEST_ROWS(a_stopped_target_takes_as_many_sends_as_it_has_receives, targets)
{
	enum { COUNT = 500, SLOT = 8000 };
	struct options options = *row;
	struct pair p;

	options.recv_wr = COUNT;
	p = pair_open(&options);
	for (uint64_t id = 0; id < COUNT; id++)
		post_recv(p.b, .id = id, .offset = id * SLOT, .length = SLOT);
	process_stop(p.b->peer.pid);
	for (uint32_t id = 0; id < COUNT; id++) {
		fill(p.a, 0, SLOT, PATTERN(id));
		post(p.a, IBV_WR_SEND, .id = id, .length = id * id % SLOT);
		expect_send(p.a, id);
	}
	process_continue(p.b->peer.pid);
	for (size_t id = 0; id < COUNT; id++) {
		expect_recv(p.b, id);
		expect_data(p.b, id * SLOT, id * id % SLOT, PATTERN(id));
	}
}

static const struct {
	enum ibv_wr_opcode opcode;
	uint32_t length;
	void *(*allocate)(size_t bytes);
} requests[] = {
	{IBV_WR_SEND, 8, private_memory},       {IBV_WR_SEND, 100000, private_memory},
	{IBV_WR_RDMA_WRITE, 0, private_memory}, {IBV_WR_RDMA_WRITE, 8, private_memory},
	{IBV_WR_RDMA_WRITE, 8, memfd_memory},   {IBV_WR_RDMA_READ, 100000, private_memory},
	{IBV_WR_RDMA_READ, 8, memfd_memory},    {IBV_WR_ATOMIC_CMP_AND_SWP, 8, private_memory},
};

TEST_ROWS(a_killed_target_answers_no_more, requests)
{
	struct pair p = pair_open(OPTIONS(.retry_cnt = 0, .allocate = row->allocate));

	post_recv(p.b, .length = row->length);
	post_recv(p.b, .length = row->length);
	post(p.a, row->opcode, .id = 1, .length = row->length);
	expect_send(p.a, 1);
	process_kill(p.b->peer.pid);
	post(p.a, row->opcode, .id = 2, .length = row->length);
	expect_send_status(p.a, 2, IBV_WC_RETRY_EXC_ERR);
	expect_reason(text("%#x", p.b->self.qpn));
	endpoint_close(p.a);
}

TEST(endless_rnr_retry_ends_with_the_target)
{
	struct pair p = pair_open(OPTIONS(.retry_cnt = 0, .channel = true));

	assert_ok(ibv_req_notify_cq(p.a->send_cq, 0));
	post(p.a, IBV_WR_SEND, .id = 1);
	process_kill(p.b->peer.pid);
	expect_notification(p.a, p.a->send_cq);
	expect_send_status(p.a, 1, IBV_WC_RETRY_EXC_ERR);
}

TEST(what_a_sender_completed_survives_it_and_what_it_had_not_never_comes)
{
	static const uint32_t lengths[] = {8, 500, 50000};
	struct pair p = pair_open(OPTIONS());

	fill(p.b, 0, 64 * KIB, PATTERN(1));
	for (size_t i = 0; i < COUNT(lengths); i++) {
		post_recv(p.a, .id = i, .offset = i * 64 * KIB, .length = lengths[i]);
		post(p.b, IBV_WR_SEND, .id = i, .length = lengths[i]);
		expect_send(p.b, i);
	}
	post(p.b, IBV_WR_SEND, .length = 8);
	process_kill(p.b->peer.pid);
	for (size_t i = 0; i < COUNT(lengths); i++) {
		expect_recv(p.a, i);
		expect_data(p.a, i * 64 * KIB, lengths[i], PATTERN(1));
	}
	sleep_ms(QUIET_MS);
	post_recv(p.a, .length = 8);
	expect_no_completion(p.a);
	expect_state(p.a, IBV_QPS_RTS);
}

/* Takes receives for as long as they come, and posts each again. */
static uint32_t serve_receives(struct endpoint *ep, uint32_t limit)
{
	uint32_t count = 0;

	for (struct ibv_wc wc; count < limit && poll_completion(ep, RECEIVES, &wc); count++) {
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		post_recv(ep, .length = 8);
	}
	return count;
}

TEST(a_stopped_sender_blocks_no_verb_of_the_receiver_and_costs_a_neighbour_no_retries)
{
	enum { DEPTH = 16384 };
	struct endpoint *stopped = endpoint_open_remote(OPTIONS());
	struct endpoint *neighbour = endpoint_open_remote(IMPATIENT());
	struct endpoint *receiver = endpoint_open(OPTIONS(.srq = true, .recv_wr = DEPTH));
	uint64_t seed = test_seed();

	connect_both(stopped, receiver);
	connect_both(neighbour, endpoint_sibling(receiver));
	for (int i = 0; i < DEPTH; i++)
		post_recv(receiver, .length = 8);
	stream_start(stopped, ENDLESS, IBV_WR_SEND, .length = 8);
	for (uint32_t round = sized(20, 500); round; round--) {
		struct ibv_wc wc;
		bool done;

		stream_let_run(stopped, &seed);
		process_stop(stopped->peer.pid);
		post(neighbour, IBV_WR_SEND, .length = 8);
		serve_receives(receiver, DEPTH);
		done = poll_completion(neighbour, SENDS, &wc);
		if (!done)
			sleep_ms(2 * QUIET_MS);
		process_continue(stopped->peer.pid);
		while (!done) {
			serve_receives(receiver, DEPTH);
			done = poll_completion(neighbour, SENDS, &wc);
		}
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
	}
}

enum { HOPS = 200 };

static void spin_ping_pong(struct endpoint *ep, void *serves)
{
	struct ibv_wc wc;

	for (int hop = 0; hop < HOPS; hop++) {
		post_recv(ep, .length = 8);
		if (hop || *(bool *)serves)
			post(ep, IBV_WR_SEND, .length = 8);
		for (int awaited = 1 + (hop || *(bool *)serves); awaited;)
			awaited -= ibv_poll_cq(ep->recv_cq, 1, &wc);
	}
	if (!*(bool *)serves)
		post(ep, IBV_WR_SEND, .length = 8);
}

TEST(two_pollers_on_one_core_do_not_burn_their_time_slices)
{
	enum { SHORTEST_SLICE_NS = 750000 };
	bool serves = false;
	cpu_set_t one_core;
	struct pair p;
	uint64_t start;

	CPU_ZERO(&one_core);
	CPU_SET(sched_getcpu(), &one_core);
	assert_ok(sched_setaffinity(0, sizeof(one_core), &one_core));
	p = pair_open(OPTIONS(.one_cq = true));
	start = cpu_ns();
	endpoint_begin(p.b, spin_ping_pong, &serves, sizeof(serves));
	spin_ping_pong(p.a, &(bool){true});
	assert_true((cpu_ns() - start) / HOPS < SHORTEST_SLICE_NS);
}

TEST(a_program_gets_no_threads_or_signal_handlers)
{
	struct sigaction before[SIGSYS + 1];
	struct pair p;

	for (int number = 1; number <= SIGSYS; number++)
		sigaction(number, NULL, &before[number]);
	p = pair_open(OPTIONS(.channel = true));
	expect_working(p.a, p.b);
	for (int number = 1; number <= SIGSYS; number++) {
		struct sigaction now;

		sigaction(number, NULL, &now);
		assert_true(now.sa_handler == before[number].sa_handler);
	}
	/* This fails with EINVAL in a process that has other threads, as ThreadSanitizer's has. */
	assert_true(unshare(CLONE_THREAD) == 0 || errno != EINVAL || SANITIZED);
}

TEST(a_context_with_one_qp_takes_under_two_mebibytes)
{
	struct endpoint *remote = endpoint_open_remote(OPTIONS());
	size_t start = resident_bytes();
	struct endpoint *ep = endpoint_open(OPTIONS());

	connect_both(ep, remote);
	expect_working(ep, remote);
	expect_working(remote, ep);
	test_figure("a context with one QP: %zu KiB", (resident_bytes() - start) / KIB);
	assert_true(resident_bytes() - start < (SANITIZED ? 32 : 2) * MIB);
}
