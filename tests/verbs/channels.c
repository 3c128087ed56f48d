/* Completion channels: arming, solicited events, acknowledgements, and how the two waiting verbs block. */
#include <signal.h>
#include <sys/epoll.h>

#include "support/test.h"

/* `b` sends to `a`, and returns once the message has arrived. */
static void deliver(struct pair p, enum ibv_wr_opcode opcode, unsigned int flags)
{
	post_recv(p.a, .length = 100);
	post(p.b, opcode, .length = 8, .flags = flags);
	expect_send(p.b, 0);
}

static const struct options services[] = {
	DEFAULTS(.channel = true),
	DEFAULTS(.channel = true, .extended = true),
	DEFAULTS(.channel = true, .srq = true),
	DEFAULTS(.channel = true, .type = IBV_QPT_UC),
	DEFAULTS(.channel = true, .type = IBV_QPT_UD),
};

TEST_ROWS(arming_gives_one_notification_for_the_next_completion, services)
{
	struct pair p = pair_open(row);

	deliver(p, IBV_WR_SEND, 0);
	expect_recv(p.a, 0);
	expect_no_notification(p.a);
	for (int round = 0; round < 2; round++) {
		assert_ok(ibv_req_notify_cq(p.a->recv_cq, 0));
		assert_ok(ibv_req_notify_cq(p.a->recv_cq, 0));
		deliver(p, IBV_WR_SEND, 0);
		deliver(p, IBV_WR_SEND, 0);
		expect_notification(p.a, p.a->recv_cq);
		expect_recv(p.a, 0);
		expect_recv(p.a, 0);
		expect_no_notification(p.a);
	}
}

TEST_ROWS(a_solicited_arm_waits_for_a_solicited_message, services)
{
	struct pair p = pair_open(row);

	assert_ok(ibv_req_notify_cq(p.a->recv_cq, 1));
	deliver(p, IBV_WR_SEND, 0);
	expect_no_notification(p.a);
	deliver(p, IBV_WR_SEND_WITH_IMM, IBV_SEND_SOLICITED);
	expect_notification(p.a, p.a->recv_cq);
}

TEST(a_write_with_immediate_can_solicit)
{
	struct pair p = pair_open(OPTIONS(.channel = true));

	assert_ok(ibv_req_notify_cq(p.a->recv_cq, 1));
	deliver(p, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_SEND_SOLICITED);
	expect_notification(p.a, p.a->recv_cq);
}

TEST(an_error_counts_as_solicited_but_a_successful_send_does_not)
{
	struct pair p = pair_open(OPTIONS(.channel = true));

	assert_ok(ibv_req_notify_cq(p.a->send_cq, 1));
	post_recv(p.b, .id = 1);
	post(p.a, IBV_WR_SEND, .id = 1, .flags = IBV_SEND_SOLICITED);
	expect_send(p.a, 1);
	expect_no_notification(p.a);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 2, .length = 8, .rkey = p.b->lkey);
	expect_notification(p.a, p.a->send_cq);
	expect_send_status(p.a, 2, IBV_WC_REM_ACCESS_ERR);
}

static const int first_arms[] = {0, 1};

TEST_ROWS(arming_for_any_completion_outranks_a_solicited_arm, first_arms)
{
	struct pair p = pair_open(OPTIONS(.channel = true));

	assert_ok(ibv_req_notify_cq(p.a->recv_cq, *row));
	assert_ok(ibv_req_notify_cq(p.a->recv_cq, !*row));
	deliver(p, IBV_WR_SEND, 0);
	expect_notification(p.a, p.a->recv_cq);
}

TEST(a_flush_notifies)
{
	struct pair p = pair_open(OPTIONS(.channel = true));

	post_recv(p.a, .id = 1);
	assert_ok(ibv_req_notify_cq(p.a->recv_cq, 0));
	move_to(p.a, IBV_QPS_ERR);
	expect_notification(p.a, p.a->recv_cq);
	expect_recv_status(p.a, 1, IBV_WC_WR_FLUSH_ERR);
}

TEST(notifications_of_several_cqs_queue_up_in_order)
{
	struct pair p = pair_open(OPTIONS(.channel = true));

	for (int round = 0; round < 100; round++) {
		assert_ok(ibv_req_notify_cq(p.a->send_cq, 0));
		post(p.a, IBV_WR_RDMA_WRITE, .id = 1);
		expect_send(p.a, 1);
		assert_ok(ibv_req_notify_cq(p.a->recv_cq, 0));
		deliver(p, IBV_WR_SEND, 0);
		expect_recv(p.a, 0);
	}
	for (int round = 0; round < 100; round++) {
		expect_notification(p.a, p.a->send_cq);
		expect_notification(p.a, p.a->recv_cq);
	}
	expect_no_notification(p.a);
}

TEST(edge_triggered_epoll_sees_each_notification)
{
	struct pair p = pair_open(OPTIONS(.channel = true));
	struct epoll_event event = {.events = EPOLLIN | EPOLLET};
	int epoll = epoll_create1(0);

	assert_ok(epoll_ctl(epoll, EPOLL_CTL_ADD, p.a->channel->fd, &event));
	for (int round = 0; round < 3; round++) {
		assert_ok(ibv_req_notify_cq(p.a->recv_cq, 0));
		deliver(p, IBV_WR_SEND, 0);
		assert_int_equal(epoll_wait(epoll, &event, 1, PATIENCE_MS), 1);
	}
}

/* The usual loop: arm, poll once more, and only then sleep. A lost wake-up shows as a hang. */
static void sleep_until_receive(struct endpoint *ep)
{
	struct ibv_wc wc;

	while (!poll_completion(ep, RECEIVES, &wc)) {
		assert_ok(ibv_req_notify_cq(ep->recv_cq, 0));
		if (poll_completion(ep, RECEIVES, &wc))
			break;
		expect_notification(ep, ep->recv_cq);
	}
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
}

static void play_ping_pong(struct endpoint *ep, void *serves)
{
	for (uint32_t round = sized(3000, 300000); round; round--) {
		post_recv(ep, .length = 8);
		if (!*(bool *)serves)
			sleep_until_receive(ep);
		post(ep, IBV_WR_SEND, .length = 8);
		expect_send(ep, 0);
		if (*(bool *)serves)
			sleep_until_receive(ep);
	}
}

TEST(no_wake_up_is_lost_between_two_sleepers)
{
	struct pair p = pair_open(OPTIONS(.channel = true));
	bool serves = false;

	endpoint_begin(p.b, play_ping_pong, &serves, sizeof(serves));
	play_ping_pong(p.a, &(bool){true});
	endpoint_finish(p.b, &serves, sizeof(serves));
}

static void *destroy_send_cq(void *argument)
{
	struct endpoint *ep = argument;

	assert_ok(ibv_destroy_cq(ep->send_cq));
	return NULL;
}

static struct endpoint *with_a_notification(void)
{
	struct pair p = pair_open(OPTIONS(.channel = true));

	assert_ok(ibv_req_notify_cq(p.a->send_cq, 0));
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1);
	assert_true(readable_within(p.a->channel->fd, PATIENCE_MS));
	return p.a;
}

TEST(destroying_a_cq_waits_for_acknowledgements_unless_it_is_busy)
{
	struct endpoint *ep = with_a_notification();
	struct ibv_cq *cq;
	void *cq_context;
	pthread_t destroyer;

	assert_ok(ibv_get_cq_event(ep->channel, &cq, &cq_context));
	expect_refused(ibv_destroy_cq(cq), EBUSY);
	destroy_qp(ep);
	destroyer = thread_start(destroy_send_cq, ep);
	assert_true(thread_is_blocked(destroyer));
	ibv_ack_cq_events(cq, 1);
	thread_join(destroyer);
}

TEST(a_destroyed_cq_takes_its_unread_notifications_with_it)
{
	struct endpoint *ep = with_a_notification();

	assert_ok(ibv_req_notify_cq(ep->recv_cq, 0));
	post_recv(ep, .id = 1);
	move_to(ep, IBV_QPS_ERR);
	expect_recv_status(ep, 1, IBV_WC_WR_FLUSH_ERR);
	destroy_qp(ep);
	destroy_send_cq(ep);
	expect_notification(ep, ep->recv_cq);
	expect_no_notification(ep);
}

static void *acknowledge_for_ever(void *channel)
{
	struct ibv_cq *cq;
	void *cq_context;

	while (!ibv_get_cq_event(channel, &cq, &cq_context))
		ibv_ack_cq_events(cq, 1);
	return NULL;
}

TEST(a_cq_can_be_destroyed_while_another_thread_reads_its_notification)
{
	struct endpoint *ep = endpoint_open(OPTIONS(.channel = true));

	thread_start(acknowledge_for_ever, ep->channel);
	for (uint32_t round = 0; round < sized(500, 50000); round++) {
		struct ibv_qp_init_attr_ex attr = qp_init_attr(ep);
		struct endpoint brief = *ep;

		attr.recv_cq = must(ibv_create_cq(ep->context, 1, NULL, ep->channel, 0));
		brief.qp = must(ibv_create_qp_ex(ep->context, &attr));
		bring_up(&brief, IBV_QPS_INIT);
		assert_ok(ibv_req_notify_cq(attr.recv_cq, 0));
		post_recv(&brief, .id = 1);
		move_to(&brief, IBV_QPS_ERR);
		destroy_qp(&brief);
		assert_ok(ibv_destroy_cq(attr.recv_cq));
	}
}

static int wait_for_notification(struct endpoint *ep)
{
	struct ibv_cq *cq;
	void *cq_context;

	return ibv_get_cq_event(ep->channel, &cq, &cq_context);
}

static int wait_for_event(struct endpoint *ep)
{
	return ibv_get_async_event(ep->context, &(struct ibv_async_event){0});
}

static int (*const waits[])(struct endpoint *ep) = {wait_for_notification, wait_for_event};

TEST_ROWS(waiting_on_a_non_blocking_descriptor_gives_eagain, waits)
{
	struct endpoint *ep = endpoint_open(OPTIONS(.channel = true));

	set_nonblocking(*row == wait_for_event ? ep->context->async_fd : ep->channel->fd);
	assert_int_equal((*row)(ep), -1);
	assert_int_equal(errno, EAGAIN);
}

struct waiter {
	int (*wait)(struct endpoint *ep);
	struct endpoint *ep;
	int error;
};

static void *run_waiter(void *argument)
{
	struct waiter *waiter = argument;

	waiter->error = waiter->wait(waiter->ep) ? errno : 0;
	return NULL;
}

static void ignore_signal(int number)
{
	(void)number;
}

TEST_ROWS(a_signal_interrupts_a_wait, waits)
{
	struct waiter waiter = {.wait = *row, .ep = endpoint_open(OPTIONS(.channel = true))};
	pthread_t thread = thread_start(run_waiter, &waiter);

	assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore_signal}, NULL));
	do
		pthread_kill(thread, SIGUSR1);
	while (thread_is_blocked(thread));
	assert_int_equal(waiter.error, EINTR);
}

TEST_ROWS(a_signal_with_sa_restart_does_not, waits)
{
	static struct waiter waiter; /* its thread outlives the test */
	struct sigaction action = {.sa_handler = ignore_signal, .sa_flags = SA_RESTART};
	pthread_t thread;

	waiter = (struct waiter){.wait = *row, .ep = endpoint_open(OPTIONS(.channel = true))};
	thread = thread_start(run_waiter, &waiter);
	assert_ok(sigaction(SIGUSR1, &action, NULL));
	for (int i = 0; i < 3; i++) {
		pthread_kill(thread, SIGUSR1);
		assert_true(thread_is_blocked(thread));
	}
}

/* AddressSanitizer trips over the stack of a cancelled thread when it removes its own signal stack. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "use_sigaltstack=0";
}

TEST_ROWS(a_wait_can_be_cancelled_and_leaves_no_lock_behind, waits)
{
	struct waiter waiter = {.wait = *row, .ep = endpoint_open(OPTIONS(.channel = true))};
	pthread_t thread = thread_start(run_waiter, &waiter);

	assert_true(thread_is_blocked(thread));
	assert_ok(pthread_cancel(thread));
	assert_ptr_equal(thread_join(thread), PTHREAD_CANCELED);
	endpoint_close(waiter.ep);
}
