/*
 * Senders connect to one receiver's CQ and SRQ, send, tear down and start again, while the test kills and
 * stops them at random. Each message names its connection and its place in it, in its length and its bytes.
 */
#include <signal.h>
#include <stdatomic.h>

#include "support/test.h"

enum { SENDERS = 4, DEPTH = 128, SLOT_BYTES = 40000, WINDOW = 8, COUNTER = DEPTH * SLOT_BYTES };

/* Each word changes in one store, so a sender that dies leaves the desk in order. */
struct desk {
	_Atomic uint32_t asked, granted; /* numbers of connections */
	struct address sender[2];        /* of connection n at n % 2 */
	struct address receiver;
};

static struct board {
	struct desk desks[SENDERS];
	_Atomic uint32_t completed[SENDERS][2]; /* sends that the sender saw succeed, by connection % 2 */
	_Atomic uint64_t additions_posted, additions_completed, messages, connections;
	atomic_bool calm;
} * board;

static uint64_t pattern_of(size_t desk, uint32_t connection, uint32_t sequence)
{
	return PATTERN(connection * SENDERS + desk) + 8 * (uint64_t)sequence;
}

static uint32_t length_of(uint64_t pattern)
{
	static const uint32_t bounds[] = {32, 32, 32, 300, 300, 5000, 5000, SLOT_BYTES};

	return random_below(&pattern, bounds[random_below(&pattern, COUNT(bounds))]);
}

static uint32_t ask_for_connection(struct desk *desk, struct endpoint *ep)
{
	uint32_t connection = desk->asked + 1;

	while (desk->granted != connection - 1)
		sleep_us(50);
	desk->sender[connection % 2] = ep->self;
	board->completed[desk - board->desks][connection % 2] = 0;
	desk->asked = connection;
	while (desk->granted != connection)
		sleep_us(50);
	connect_to(ep, desk->receiver);
	return connection;
}

static void send_window(struct endpoint *ep, size_t desk, uint32_t connection, uint32_t first)
{
	board->additions_posted++;
	post(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = (size_t)WINDOW * SLOT_BYTES, .length = 8,
	     .remote_offset = COUNTER, .compare_add = 1, .unsignaled = true);
	for (uint32_t n = first; n < first + WINDOW; n++) {
		uint64_t pattern = pattern_of(desk, connection, n);
		size_t offset = (size_t)(n - first) * SLOT_BYTES;

		fill(ep, offset, length_of(pattern), pattern);
		post(ep, IBV_WR_SEND_WITH_IMM, .id = n, .imm = n, .offset = offset,
		     .length = length_of(pattern));
	}
	for (uint32_t n = first; n < first + WINDOW; n++) {
		expect_send(ep, n);
		board->completed[desk][connection % 2] = n + 1;
	}
	board->additions_completed++;
}

static void *same_buffer(size_t bytes)
{
	static void *buffer;

	if (!buffer)
		buffer = private_memory(bytes);
	return buffer;
}

static void run_sender(void *argument)
{
	struct desk *desk = argument;
	size_t index = (size_t)(desk - board->desks);
	uint64_t seed = test_seed() + desk->asked;

	do {
		struct endpoint *ep = endpoint_open(OPTIONS(.bytes = MIB, .allocate = same_buffer));
		uint32_t connection = ask_for_connection(desk, ep);
		uint32_t count = DEPTH + random_below(&seed, 2000);

		for (uint32_t n = 0; n < count; n += WINDOW)
			send_window(ep, index, connection, n);
		endpoint_close(ep);
	} while (!board->calm);
}

/* The receiver's own state. */
static struct {
	struct endpoint *ep;
	uint32_t received;
} links[SENDERS];

static void post_slot(struct endpoint *receiver, uint64_t slot)
{
	post_recv(receiver, .id = slot, .offset = slot * SLOT_BYTES, .length = SLOT_BYTES);
}

static void check_message(struct endpoint *receiver, const struct ibv_wc *wc)
{
	size_t desk = 0;
	uint64_t pattern;

	while (!links[desk].ep || links[desk].ep->self.qpn != wc->qp_num)
		assert_true(++desk < SENDERS);
	pattern = pattern_of(desk, board->desks[desk].granted, links[desk].received);
	assert_int_equal(wc->status, IBV_WC_SUCCESS);
	assert_int_equal(be32toh(wc->imm_data), links[desk].received++);
	assert_int_equal(wc->byte_len, length_of(pattern));
	expect_data(receiver, wc->wr_id * SLOT_BYTES, wc->byte_len, pattern);
	board->messages++;
}

/* At most one lap of the SRQ, so that busy senders cannot keep the receiver from the desks. */
static bool take_messages(struct endpoint *receiver)
{
	struct ibv_wc wc;
	int count = 0;

	for (; count < DEPTH && poll_completion(receiver, RECEIVES, &wc); count++) {
		/* A flush returns the receive that a killed sender had begun to fill. */
		if (wc.status != IBV_WC_WR_FLUSH_ERR)
			check_message(receiver, &wc);
		post_slot(receiver, wc.wr_id);
	}
	return count;
}

static void end_connection(struct endpoint *receiver, size_t desk)
{
	struct endpoint *ep = links[desk].ep;

	if (!ep)
		return;
	move_to(ep, IBV_QPS_ERR);
	expect_qp_event(ep, IBV_EVENT_QP_LAST_WQE_REACHED);
	take_messages(receiver);
	assert_true(links[desk].received >= board->completed[desk][board->desks[desk].granted % 2]);
	destroy_qp(ep);
	free(ep);
	links[desk].ep = NULL;
}

static void grant_connection(struct endpoint *receiver, size_t index)
{
	struct desk *desk = &board->desks[index];

	end_connection(receiver, index);
	links[index].ep = endpoint_sibling(receiver);
	links[index].received = 0;
	connect_to(links[index].ep, desk->sender[desk->asked % 2]);
	desk->receiver = links[index].ep->self;
	desk->granted++;
	board->connections++;
}

static volatile sig_atomic_t senders_are_gone;

static void note_end(int number)
{
	senders_are_gone = number;
}

/* Every request of the SRQ is still there: one more lap of messages uses each. */
static void expect_whole_srq(struct endpoint *receiver)
{
	struct endpoint *loop = endpoint_sibling(receiver);
	bool seen[DEPTH] = {false};

	connect_to(loop, loop->self);
	for (int i = 0; i < DEPTH; i++) {
		uint64_t slot;

		post(loop, IBV_WR_SEND);
		expect_send(loop, 0);
		slot = next_completion(loop, RECEIVES).wr_id;
		assert_false(seen[slot]);
		seen[slot] = true;
	}
	destroy_qp(loop);
}

static void run_receiver(void *unused)
{
	struct endpoint *receiver =
		endpoint_open(OPTIONS(.srq = true, .recv_wr = DEPTH, .bytes = COUNTER + 8));

	(void)unused;
	for (uint64_t slot = 0; slot < DEPTH; slot++)
		post_slot(receiver, slot);
	while (!senders_are_gone) {
		if (!take_messages(receiver))
			sleep_us(20);
		for (size_t desk = 0; desk < SENDERS; desk++)
			if (board->desks[desk].asked != board->desks[desk].granted)
				grant_connection(receiver, desk);
	}
	for (size_t desk = 0; desk < SENDERS; desk++)
		end_connection(receiver, desk);
	assert_in_range(load_word(receiver, COUNTER), board->additions_completed, board->additions_posted);
	expect_whole_srq(receiver);
	endpoint_close(receiver);
}

/* pids[0] is the receiver and pids[1] a sender that is never killed. Returns the number of kills. */
static uint32_t send_signals(pid_t *pids, uint32_t signals)
{
	uint64_t seed = test_seed();
	uint32_t kills = 0;

	for (uint32_t n = 0; n < signals; n++) {
		uint32_t victim = random_below(&seed, 1 + SENDERS);
		bool stops = random_below(&seed, 2);

		sleep_us(random_below(&seed, 4000));
		if (stops || victim < 2) {
			process_stop(pids[victim]);
			sleep_us(random_below(&seed, 1000));
		}
		if (victim < 2 || (stops && random_below(&seed, 4))) {
			process_continue(pids[victim]);
			continue;
		}
		process_kill(pids[victim]);
		pids[victim] = process_start(run_sender, &board->desks[victim - 1]);
		kills++;
	}
	return kills;
}

static void expect_descriptors(pid_t daemon, unsigned int count)
{
	uint64_t deadline = deadline_in(PATIENCE_MS);

	while (open_descriptors(daemon) > count && before(deadline))
		sleep_ms(1);
	assert_true(open_descriptors(daemon) <= count);
}

TEST(survivors_lose_repeat_and_corrupt_nothing_and_the_dead_leave_nothing)
{
	uint32_t signals = sized(500, 10000);
	pid_t pids[1 + SENDERS];
	struct endpoint *anchor;
	unsigned int descriptors;
	uint32_t kills;
	pid_t daemon;

	use_own_fabric();
	anchor = endpoint_open_remote(OPTIONS());
	daemon = own_daemon();
	descriptors = open_descriptors(daemon);
	board = shared_memory(sizeof(*board));
	signal(SIGUSR1, note_end);
	pids[0] = process_start(run_receiver, NULL);
	for (size_t i = 0; i < SENDERS; i++)
		pids[1 + i] = process_start(run_sender, &board->desks[i]);

	kills = send_signals(pids, signals);
	board->calm = true;
	for (size_t i = 0; i < SENDERS; i++)
		process_join(pids[1 + i]);
	kill(pids[0], SIGUSR1);
	process_join(pids[0]);
	test_figure("%u signals, of which %u kills; %lu connections, %lu messages", signals, kills,
		    (unsigned long)board->connections, (unsigned long)board->messages);

	expect_descriptors(daemon, descriptors);
	process_kill(anchor->peer.pid);
	if (sized(false, true))
		process_join(daemon);
}
