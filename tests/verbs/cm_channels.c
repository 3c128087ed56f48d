/* An event channel's descriptor, which must act as the kernel's does; and migration between channels. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "support/cm.h"

/* Several times what a channel's socket holds. */
enum { MANY = 200 };

static struct rdma_cm_id *resolving(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id = cm_id(channel, RDMA_PS_TCP);

	assert_ok(rdma_resolve_addr(id, NULL, at(LOCALHOST, CM_PORT), PATIENCE_MS));
	return id;
}

/* Binding a chosen port waits for the daemon, which has then queued every earlier event. */
static void settle(void)
{
	assert_ok(rdma_destroy_id(cm_listener(RDMA_PS_TCP, LOCALHOST, CM_PORT + 1)));
}

static void expect_ready_event_of(struct rdma_cm_id *id)
{
	assert_true(readable_within(id->channel->fd, 0));
	assert_ptr_equal(expect_cm_event(id->channel, ADDR_RESOLVED).cm.id, id);
}

TEST(a_channel_is_a_character_device_that_does_not_block_if_told_so)
{
	struct rdma_event_channel *channel = must(rdma_create_event_channel());
	struct rdma_cm_event *event;
	struct stat status;

	assert_ok(fstat(channel->fd, &status));
	assert_true(S_ISCHR(status.st_mode));
	assert_int_equal(fcntl(channel->fd, F_GETFD), FD_CLOEXEC);
	assert_ok(fstat(socket(AF_UNIX, SOCK_SEQPACKET, 0), &status));
	assert_true(S_ISSOCK(status.st_mode));
	set_nonblocking(channel->fd);
	assert_true(rdma_get_cm_event(channel, &event) == -1 && errno == EAGAIN);
}

TEST(a_channel_is_readable_exactly_while_it_has_events)
{
	struct rdma_event_channel *channel = must(rdma_create_event_channel());
	struct rdma_event_channel *other = must(rdma_create_event_channel());
	struct rdma_cm_id *ids[MANY];
	uint64_t seed = 5;

	for (int i = 0; i < MANY; i++)
		ids[i] = resolving(channel);
	settle();
	for (int i = 0; i < MANY; i++) {
		uint32_t victim = i + random_below(&seed, MANY - i);

		if (ids[victim] && random_below(&seed, 2)) {
			assert_ok(rdma_migrate_id(ids[victim], other));
			expect_ready_event_of(ids[victim]);
			ids[victim] = NULL;
		} else if (ids[victim]) {
			assert_ok(rdma_destroy_id(ids[victim]));
			ids[victim] = NULL;
		}
		if (ids[i])
			expect_ready_event_of(ids[i]);
		assert_false(readable_within(other->fd, 0));
	}
	expect_no_cm_event(channel);
}

TEST(a_listener_migrates_with_its_requests_in_order)
{
	struct rdma_cm_id *listener = cm_listener(RDMA_PS_TCP, LOCALHOST, CM_PORT), *clients[MANY];
	struct rdma_event_channel *old = listener->channel, *theirs = must(rdma_create_event_channel());

	for (int i = 0; i < MANY; i++) {
		clients[i] = cm_routed(theirs, RDMA_PS_TCP, at(LOCALHOST, CM_PORT));
		assert_ok(rdma_connect(clients[i], PARAMETERS(.qp_num = i)));
	}
	assert_ok(rdma_migrate_id(listener, must(rdma_create_event_channel())));
	expect_no_cm_event(old);
	rdma_destroy_event_channel(old);
	for (int i = 0; i < MANY; i++) {
		struct event request = expect_cm_event(listener->channel, CONNECT_REQUEST);

		assert_int_equal(request.cm.param.conn.qp_num, i);
		assert_ok(rdma_accept(request.cm.id, PARAMETERS()));
		assert_ptr_equal(expect_cm_event(theirs, CONNECT_RESPONSE).cm.id, clients[i]);
	}
}

static void *get_event(void *channel)
{
	struct rdma_cm_event *event;

	return (void *)(intptr_t)(rdma_get_cm_event(channel, &event) ? errno : rdma_ack_cm_event(event));
}

static void ignore(int signal_number)
{
	(void)signal_number;
}

TEST(a_wait_restarts_or_is_interrupted_as_a_read_would)
{
	struct rdma_event_channel *channel = must(rdma_create_event_channel());
	pthread_t waiter = thread_start(get_event, channel);
	void *result;

	assert_ok(
		sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL));
	assert_ok(sigaction(SIGUSR2, &(struct sigaction){.sa_handler = ignore}, NULL));
	assert_true(thread_is_blocked(waiter));
	assert_ok(pthread_kill(waiter, SIGUSR1));
	assert_true(thread_is_blocked(waiter));
	while (pthread_tryjoin_np(waiter, &result)) {
		pthread_kill(waiter, SIGUSR2);
		sleep_ms(1);
	}
	assert_int_equal((intptr_t)result, EINTR);
}

TEST(waiters_can_be_cancelled_and_the_others_get_an_event_each)
{
	struct rdma_event_channel *channel = must(rdma_create_event_channel());
	pthread_t waiters[4];

	for (size_t i = 0; i < COUNT(waiters); i++)
		waiters[i] = thread_start(get_event, channel);
	assert_true(thread_is_blocked(waiters[0]));
	assert_ok(pthread_cancel(waiters[0]));
	assert_ptr_equal(thread_join(waiters[0]), PTHREAD_CANCELED);
	for (size_t i = 1; i < COUNT(waiters); i++)
		resolving(channel);
	for (size_t i = 1; i < COUNT(waiters); i++)
		assert_null(thread_join(waiters[i]));
}

TEST(a_channel_lives_while_any_copy_of_its_descriptor_does)
{
	struct rdma_cm_id *listener = cm_listener(RDMA_PS_TCP, LOCALHOST, CM_PORT);
	int original = listener->channel->fd;
	int pipe_ends[2];
	const uint32_t like_a_command[2] = {0};

	listener->channel->fd = fcntl(original, F_DUPFD, 100);
	assert_ok(pipe(pipe_ends));
	assert_int_equal(dup2(pipe_ends[1], original), original);
	assert_int_equal(write(original, like_a_command, sizeof(like_a_command)), sizeof(like_a_command));
	assert_true(readable_within(pipe_ends[0], 0));

	struct cm_pair p = cm_connect(listener, at(LOCALHOST, CM_PORT));

	assert_ok(close(listener->channel->fd));
	cm_listener(RDMA_PS_TCP, LOCALHOST, CM_PORT);
	expect_cm_event(p.client->channel, DISCONNECTED);
}

static void use_after_fork(void *inherited)
{
	expect_refused(rdma_listen(inherited, 1), EACCES);
	expect_reason("fork");

	struct cm_pair p =
		cm_connect(cm_listener(RDMA_PS_TCP, LOCALHOST, CM_PORT + 1), at(LOCALHOST, CM_PORT + 1));

	cm_exchange(p.client, p.server, NULL);
}

TEST(a_forked_child_needs_channels_of_its_own_and_leaves_its_parents_alone)
{
	struct cm_pair p = cm_connect(cm_listener(RDMA_PS_TCP, LOCALHOST, CM_PORT), at(LOCALHOST, CM_PORT));

	process_join(process_start(use_after_fork, p.listener));
	expect_no_cm_event(p.client->channel);
	cm_exchange(p.client, p.server, NULL);
	cm_connect(p.listener, at(LOCALHOST, CM_PORT));
}

TEST(arbitrary_commands_do_no_harm)
{
	enum { COMMANDS = 30, GET_EVENT = 12, SET_OPTION = 14, WORDS = 100 };
	struct rdma_cm_id *id = resolving(NULL);
	uint64_t response = (uintptr_t)private_memory(1 << 16), seed = 7;
	unsigned successes = 0;

	for (int round = 0; round < 20000; round++) {
		uint32_t words[WORDS], command = random_below(&seed, COMMANDS);
		uint16_t sizes[] = {random_below(&seed, WORDS - 2) * 4 & ~7, random_below(&seed, 600)};

		/* Small numbers make likely handles, families and lengths. Pointers must be good ones. */
		for (int i = 0; i < WORDS; i++)
			words[i] = random_below(&seed, 4) ? random_below(&seed, 17) : random_next(&seed);
		words[0] = command;
		memcpy(&words[1], sizes, sizeof(sizes));
		if (sizes[1] % 2 || sizes[0] < 16)
			words[1] &= UINT16_MAX;
		else
			memcpy(&words[command ? 2 : 4], &response, sizeof(response));
		if (command != GET_EVENT && command != SET_OPTION)
			successes += write(id->channel->fd, words, 8 + sizes[0]) > 0;
	}
	assert_true(successes > 0 && forget_reasons() > 0);
	cm_connect(cm_listener(RDMA_PS_TCP, LOCALHOST, CM_PORT), at(LOCALHOST, CM_PORT));
}
