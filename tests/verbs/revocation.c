/* Once a verb has taken memory back, nothing touches it, wherever the peer was at that instant. */
#include "support/test.h"

static void reset_qp(struct endpoint *ep)
{
	move_to(ep, IBV_QPS_RESET);
}

struct race {
	void (*revoke)(struct endpoint *ep);
	enum ibv_wr_opcode opcode;
	uint32_t length;
	void *(*allocate)(size_t bytes);
};

static const struct race races[] = {
	{deregister, IBV_WR_RDMA_WRITE, 8, private_memory},
	{deregister, IBV_WR_RDMA_WRITE, MIB, private_memory},
	{deregister, IBV_WR_RDMA_WRITE, MIB, memfd_memory},
	{deregister, IBV_WR_RDMA_READ, 100000, private_memory},
	{deregister, IBV_WR_RDMA_READ, 100000, memfd_memory},
	{deregister, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, private_memory},
	{deregister, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, memfd_memory},
	{deregister, IBV_WR_SEND, 8, private_memory},
	{deregister, IBV_WR_SEND, 1000, private_memory},
	{deregister, IBV_WR_SEND, MIB, private_memory},
	{destroy_qp, IBV_WR_RDMA_WRITE, 5000, private_memory},
	{destroy_qp, IBV_WR_RDMA_WRITE, 100000, memfd_memory},
	{destroy_qp, IBV_WR_SEND, 8, private_memory},
	{destroy_qp, IBV_WR_SEND, MIB, private_memory},
	{reset_qp, IBV_WR_RDMA_WRITE, MIB, private_memory},
	{reset_qp, IBV_WR_SEND, 1000, private_memory},
};

enum { RECEIVES_POSTED = 4096 };

struct attempt {
	const struct race *race;
	struct endpoint *target;
};

/* Revokes, and at once puts other bytes in the buffer: these must neither change nor be read. */
static void *revoke_and_reuse(void *argument)
{
	const struct attempt *attempt = argument;

	attempt->race->revoke(attempt->target);
	fill(attempt->target, 0, attempt->race->length, PATTERN(2));
	return NULL;
}

static void revoke_behind_its_back(struct attempt *attempt, pid_t initiator)
{
	pthread_t revoker;

	process_stop(initiator);
	if (attempt->race->allocate == private_memory) {
		revoke_and_reuse(attempt);
		process_continue(initiator);
		return;
	}
	/* A copy into mapped memory can only be waited for. */
	revoker = thread_start(revoke_and_reuse, attempt);
	sleep_ms(2);
	process_continue(initiator);
	thread_join(revoker);
}

static void run_race(const struct race *race, struct pair p, bool stop, uint64_t *seed)
{
	struct attempt attempt = {race, p.a};
	struct ibv_wc wc;

	fill(p.a, 0, race->length, PATTERN(1));
	fill(p.b, 0, race->length, PATTERN(1));
	for (int i = 0; race->opcode == IBV_WR_SEND && i < RECEIVES_POSTED; i++)
		post_recv(p.a, .length = race->length);
	stream_start(p.b, race->opcode == IBV_WR_SEND ? RECEIVES_POSTED : ENDLESS, race->opcode,
		     .length = race->length, .compare_add = 1);
	stream_let_run(p.b, seed);
	if (stop)
		revoke_behind_its_back(&attempt, p.b->peer.pid);
	else
		revoke_and_reuse(&attempt);
	stream_finish(p.b);
	while (poll_completion(p.a, RECEIVES, &wc))
		;
	expect_data(p.a, 0, race->length, PATTERN(2));
	if (race->opcode == IBV_WR_RDMA_READ)
		expect_data(p.b, 0, race->length, PATTERN(1));
}

TEST_ROWS(nothing_touches_revoked_memory_even_if_the_initiator_is_stopped, races)
{
	struct pair p =
		pair_open(IMPATIENT(.bytes = MIB, .allocate = row->allocate, .recv_wr = RECEIVES_POSTED));
	uint64_t seed = test_seed();

	for (uint32_t round = 0; round < sized(8, 300); round++) {
		struct pair q;

		register_again(p.a, FULL_ACCESS, false);
		q = pair_sibling(p);
		run_race(row, q, round % 4, &seed);
		destroy_qp(q.a);
		destroy_qp(q.b);
		deregister(q.a);
	}
	forget_reasons();
}

TEST(the_revoker_says_for_whom_it_waits)
{
	static const struct race race = {deregister, IBV_WR_RDMA_WRITE, 16 * MIB, memfd_memory};
	struct pair p = pair_open(OPTIONS(.bytes = race.length, .allocate = race.allocate));
	struct attempt attempt = {&race, p.a};
	uint64_t deadline = deadline_in(PATIENCE_MS);
	uint64_t seed = test_seed();
	unsigned int lines = 0;
	pthread_t revoker;
	bool waits;

	stream_start(p.b, ENDLESS, race.opcode, .length = race.length);
	stream_let_run(p.b, &seed);
	process_stop(p.b->peer.pid);
	revoker = thread_start(revoke_and_reuse, &attempt);
	/* It does not wait if the initiator stopped between two copies. */
	while ((waits = thread_is_blocked(revoker)) && !lines && before(deadline))
		lines = forget_reasons();
	if (waits)
		expect_reason(text("%d", p.b->peer.pid));
	process_continue(p.b->peer.pid);
	if (waits)
		thread_join(revoker);
	stream_finish(p.b);
	expect_data(p.a, 0, race.length, PATTERN(2));
}

TEST(a_killed_initiator_is_not_waited_for)
{
	struct pair p = pair_open(OPTIONS(.bytes = 16 * MIB, .allocate = memfd_memory));
	uint64_t seed = test_seed();

	stream_start(p.b, ENDLESS, IBV_WR_RDMA_WRITE, .length = 16 * MIB);
	stream_let_run(p.b, &seed);
	process_kill(p.b->peer.pid);
	endpoint_close(p.a);
}

static const enum ibv_wr_opcode waiting_opcodes[] = {IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE};

TEST_ROWS(a_request_that_waits_in_the_queue_loses_its_mr_too, waiting_opcodes)
{
	struct pair p = pair_open(OPTIONS());

	fill(p.a, 0, 100, PATTERN(1));
	fill(p.b, 0, 100, PATTERN(2));
	post(p.a, IBV_WR_SEND, .id = 1);
	post(p.a, *row, .id = 2, .length = 100, .flags = IBV_SEND_FENCE);
	deregister(p.a);
	post_recv(p.b, .id = 1);
	expect_send(p.a, 1);
	expect_send_status(p.a, 2, IBV_WC_LOC_PROT_ERR);
	expect_data(p.a, 0, 100, PATTERN(1));
	expect_data(p.b, 0, 100, PATTERN(2));
}

static const uint32_t write_lengths[] = {0, 8, 100000};

TEST_ROWS(an_initiator_that_was_stopped_through_a_reset_leaves_the_next_connection_alone, write_lengths)
{
	struct pair p = pair_open(IMPATIENT());
	struct endpoint *successor = endpoint_open(IMPATIENT());
	uint64_t seed = test_seed();

	for (uint32_t round = 0; round < sized(6, 100); round++) {
		stream_start(p.b, ENDLESS, IBV_WR_RDMA_WRITE, .length = *row);
		stream_let_run(p.b, &seed);
		process_stop(p.b->peer.pid);
		reconnect((struct pair){p.a, successor});
		process_continue(p.b->peer.pid);
		stream_finish(p.b);
		expect_working(successor, p.a);
		reconnect(p);
	}
}
