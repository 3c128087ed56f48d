/* --check at the edges of its rules. The gallery in examples/bugs has the plain cases. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "support/test.h"

static struct pair checked_pair(const struct options *options)
{
	setenv("VERBENA_CHECK", "on", 1);
	return pair_open(options);
}

static const struct options interfaces[] = {DEFAULTS(), DEFAULTS(.extended = true),
					    DEFAULTS(.type = IBV_QPT_UC)};
static const struct options receivers[] = {DEFAULTS(), DEFAULTS(.srq = true), DEFAULTS(.type = IBV_QPT_UD)};

TEST_ROWS(one_changed_byte_in_the_last_sge_of_an_unsignalled_request_shows, interfaces)
{
	struct pair p = checked_pair(row);

	post(p.a, IBV_WR_RDMA_WRITE, .id = 7, .unsignaled = true, .span_count = 4,
	     .spans = {{0, 10}, {100, 10}, {200, 10}, {1001, 100003}});
	p.a->buffer[101003]++;
	post(p.a, IBV_WR_RDMA_WRITE, .id = 8);
	expect_send(p.a, 8);
	expect_reason("check:", "changed while the write with wr_id 7", "traffic.c:", "[changed]");
}

TEST_ROWS(a_buffer_is_free_once_inline_or_completed_and_its_neighbours_always, interfaces)
{
	struct pair p = checked_pair(row);

	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 8, .flags = IBV_SEND_INLINE);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 2, .offset = 9, .length = 3);
	fill(p.a, 0, 9, PATTERN(1));
	fill(p.a, 12, 8, PATTERN(2));
	expect_send(p.a, 1);
	expect_send(p.a, 2);
	fill(p.a, 0, 64, PATTERN(3));
	deregister(p.a);
}

TEST(an_answer_frees_the_buffer_of_its_question_and_may_land_there)
{
	struct pair p = checked_pair(OPTIONS());

	fill(p.b, 0, 128 * KIB, PATTERN(1));
	post_recv(p.b, .id = 1, .offset = 128 * KIB, .length = 128 * KIB);
	post_recv(p.a, .id = 2, .length = 128 * KIB);
	post(p.a, IBV_WR_SEND, .id = 3, .length = 128 * KIB);
	expect_recv(p.b, 1);
	post(p.b, IBV_WR_SEND, .id = 4, .length = 128 * KIB);
	expect_recv(p.a, 2);
	fill(p.a, 0, 8, PATTERN(2));
	expect_send(p.a, 3);
}

TEST(a_write_may_be_read_back_and_a_fenced_request_may_send_what_was_read)
{
	struct pair p = checked_pair(OPTIONS());

	fill(p.b, 0, 64, PATTERN(1));
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 8, .remote_offset = 100);
	post(p.a, IBV_WR_RDMA_READ, .id = 2, .length = 8);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 3, .flags = IBV_SEND_FENCE);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 4, .length = 8, .remote_offset = 200);
	for (int id = 1; id <= 4; id++)
		expect_send(p.a, id);
}

TEST_ROWS(receives_may_touch_and_reuse_a_buffer_but_not_share_a_byte, receivers)
{
	struct pair p = checked_pair(row);
	uint32_t grh = header_bytes(p.a);

	for (int round = 0; round < 3; round++)
		expect_working(p.b, p.a);
	post_recv(p.a, .id = 1, .length = 100);
	post_recv(p.a, .id = 1, .length = 100);
	post_recv(p.a, .id = 2, .offset = 100 - grh, .length = 100);
	expect_silence();
	post_recv(p.a, .id = 3, .offset = 199 - 2 * grh, .length = 100);
	expect_reason("overlap", "wr_id 3", "wr_id 2");
}

TEST_ROWS(an_mr_is_needed_while_a_receive_could_still_be_filled, receivers)
{
	struct pair p = checked_pair(row);

	post_recv(p.a, .id = 5, .length = 100);
	deregister(p.a);
	expect_reason("deregistered while the receive with wr_id 5");
	register_again(p.a, FULL_ACCESS, false);
	post_recv(p.a, .id = 6, .offset = 100, .length = 100);
	move_to(p.a, IBV_QPS_ERR);
	assert_ok(ibv_dereg_mr(p.a->mr));
}

TEST(a_reset_forgets_the_requests)
{
	struct pair p = checked_pair(OPTIONS());

	post_recv(p.a, .id = 1, .length = 100);
	post(p.a, IBV_WR_RDMA_WRITE, .offset = 200, .length = 8);
	reconnect(p);
	fill(p.a, 200, 8, PATTERN(1));
	expect_working(p.b, p.a);
	expect_working(p.a, p.b);
}

TEST(a_send_buffer_that_was_unmapped_is_reported_and_not_touched)
{
	struct pair p = checked_pair(OPTIONS());

	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 256 * KIB);
	assert_ok(munmap(p.a->buffer + 128 * KIB, 64 * KIB));
	expect_send(p.a, 1);
	expect_reason("unmapped while the write with wr_id 1");
}

TEST(a_cq_is_too_small_for_the_queues_that_are_in_use)
{
	struct pair p = checked_pair(OPTIONS(.send_wr = 16, .recv_wr = 16, .cqe = 32, .sig_all = true));
	struct pair second = pair_sibling(p), third = pair_sibling(p);

	post(p.a, IBV_WR_RDMA_WRITE, .length = 8);
	post(second.a, IBV_WR_RDMA_WRITE, .length = 8);
	destroy_qp(second.a);
	post(third.a, IBV_WR_RDMA_WRITE, .length = 8);
	expect_silence();
	post(pair_sibling(p).a, IBV_WR_RDMA_WRITE, .length = 8);
	expect_reason("32 entries", "48 completions", "[small-cq]");
}

TEST(selective_signalling_needs_room_only_for_the_signalled_requests)
{
	struct pair p = checked_pair(OPTIONS(.send_wr = 64, .recv_wr = 1, .cqe = 4));

	for (int i = 0; i < 32; i++)
		post(p.a, IBV_WR_RDMA_WRITE, .unsignaled = i % 8);
	expect_silence();
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1);
	expect_reason("4 entries", "5 completions");
}

TEST(one_queue_that_outgrows_its_cq_shows_before_it_is_used)
{
	struct endpoint *ep;

	setenv("VERBENA_CHECK", "on", 1);
	ep = endpoint_open(OPTIONS(.send_wr = 17, .recv_wr = 16, .cqe = 16, .sig_all = true));
	connect_to(ep, ep->self);
	expect_reason("16 entries", "takes 17 sends");
}

TEST_ROWS(the_last_slot_of_a_send_queue_must_be_signalled, interfaces)
{
	struct pair p = checked_pair(row);

	for (uint32_t i = 1; i < 2 * row->send_wr; i++) {
		post(p.a, IBV_WR_RDMA_WRITE, .id = i, .unsignaled = i != row->send_wr);
		if (i == row->send_wr)
			expect_send(p.a, i);
	}
	expect_silence();
	post(p.a, IBV_WR_RDMA_WRITE, .unsignaled = true);
	expect_reason("can never drain");
}

static void reuse_inherited_buffer(void *argument)
{
	struct endpoint *ep = endpoint_sibling(argument);

	register_again(ep, FULL_ACCESS, false);
	move_to(ep, IBV_QPS_INIT);
	post_recv(ep, .id = 2, .length = 8);
}

TEST(a_forked_child_does_not_answer_for_its_parents_requests)
{
	struct pair p = checked_pair(OPTIONS());

	post_recv(p.a, .id = 1, .length = 100);
	process_join(process_start(reuse_inherited_buffer, p.a));
}

static void exit_now(int number)
{
	(void)number;
	exit(0); // NOLINT(bugprone-signal-handler): programs do
}

static void post_until_interrupted(void *unused)
{
	struct pair p = pair_open_local(OPTIONS());

	(void)unused;
	assert_true(signal(SIGALRM, exit_now) != SIG_ERR);
	for (bool armed = false;; armed = true) {
		post(p.a, IBV_WR_RDMA_WRITE, .length = 256 * KIB);
		expect_send(p.a, 0);
		if (!armed)
			assert_ok(
				setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 2000}, NULL));
	}
}

TEST(a_signal_handler_may_exit_from_inside_a_verb)
{
	if (SANITIZED)
		test_skip("a sanitizer's own work at exit is not safe in a handler");
	setenv("VERBENA_CHECK", "on", 1);
	setenv("VERBENA_CHECK_SKIP", "leak", 1);
	setenv("VERBENA_CHAOS", "1", 1);
	for (int i = 0; i < 8; i++)
		process_join(process_start(post_until_interrupted, NULL));
}
