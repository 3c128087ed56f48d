/* Who can reach a fabric: not another user, another fabric or another version. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "support/fabric.h"
#include "support/test.h"

/* The layout of a message to or from the daemon, as far as these tests need it. */
struct message {
	uint32_t call;
	int32_t error;
	uint64_t rest[5];
};

/* Sends a first message whose build fingerprint is wrong. The answer must bring no descriptor. */
static int greet_daemon_of(uid_t user)
{
	struct message message = {0};
	struct msghdr answer = {.msg_iov = &(struct iovec){&message, sizeof(message)}, .msg_iovlen = 1};
	int fd = fabric_connect(user);

	(void)send(fd, &message, sizeof(message), MSG_NOSIGNAL);
	assert_int_equal(recvmsg(fd, &answer, 0), sizeof(message));
	assert_false(answer.msg_flags & MSG_CTRUNC);
	close(fd);
	return message.error;
}

static void become_nobody(void *context, void *data)
{
	(void)context;
	(void)data;
	become_user(NOBODY);
}

static struct peer other_user(void)
{
	if (geteuid())
		test_skip("it takes root to become another user");

	struct peer peer = peer_start();

	peer_call(&peer, become_nobody, NULL, NULL, 0);
	return peer;
}

static void expect_no_way_in(void *context, void *data)
{
	const pid_t *pids = data;

	(void)context;
	assert_int_equal(greet_daemon_of(0), EACCES);
	for (int i = 0; i < 2; i++) {
		struct iovec byte = {&(char){0}, 1};

		assert_int_equal(process_vm_readv(pids[i], &byte, 1, &byte, 1, 0), -1);
		assert_int_equal(errno, EPERM);
		assert_int_equal(open(text("/proc/%d/fd", pids[i]), O_RDONLY), -1);
		assert_int_equal(errno, EACCES);
	}
}

TEST(another_user_can_neither_join_a_fabric_nor_read_its_processes)
{
	use_own_fabric();

	struct peer stranger = other_user();
	struct pair p = pair_open(OPTIONS());
	pid_t pids[] = {getpid(), own_daemon()};

	peer_call(&stranger, expect_no_way_in, NULL, pids, sizeof(pids));
	expect_working(p.a, p.b);
}

static void listen_in_place_of_root(void *context, void *listener)
{
	(void)context;
	*(int *)listener = fabric_listen(0, 0);
}

static void expect_nothing_was_sent(void *context, void *listener)
{
	char byte;

	(void)context;
	assert_int_equal(recv(accept(*(int *)listener, NULL, NULL), &byte, 1, 0), 0);
}

TEST(another_user_at_the_daemons_address_is_named_and_told_nothing)
{
	int listener = -1;

	use_own_fabric();

	struct peer stranger = other_user();

	peer_call(&stranger, listen_in_place_of_root, NULL, &listener, sizeof(listener));
	expect_not_created(try_open_device(), EACCES);
	expect_reason("user 65534", "--fabric");
	peer_call(&stranger, expect_nothing_was_sent, NULL, &listener, sizeof(listener));
	process_kill(stranger.pid);
	visit_device(NULL);
}

static void open_in_another_fabric(void *context, void *address)
{
	use_own_fabric();

	struct endpoint *ep = endpoint_open(OPTIONS());

	(void)context;
	/* Numbers restart in each fabric, so take one that the other has not reached. */
	for (int i = 0; i < 3; i++)
		ep = endpoint_sibling(ep);
	connect_to(ep, *(struct address *)address);
	*(struct address *)address = ep->self;
}

TEST(fabrics_do_not_see_each_other)
{
	use_own_fabric();

	struct peer elsewhere = peer_start();
	struct endpoint *here = endpoint_open(OPTIONS(.timeout = 8, .retry_cnt = 1));
	struct address address = here->self;

	peer_call(&elsewhere, open_in_another_fabric, NULL, &address, sizeof(address));
	connect_to(here, address);
	post(here, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	expect_send_status(here, 1, IBV_WC_RETRY_EXC_ERR);
}

TEST(a_daemon_of_another_version_is_never_contacted)
{
	use_own_fabric();

	int listener = fabric_listen(geteuid(), 1);

	visit_device(NULL);
	assert_false(readable_within(listener, 0));
}

static void answer_in_another_format(void *listener)
{
	int fd = accept(*(int *)listener, NULL, NULL);
	char answer[sizeof(struct message) + 8];

	assert_true(recv(fd, answer, sizeof(answer), 0) > 0);
	memset(answer, 0, sizeof(answer));
	assert_int_equal(send(fd, answer, sizeof(answer), 0), sizeof(answer));
}

TEST(an_answer_in_another_format_is_not_misread)
{
	use_own_fabric();

	int listener = fabric_listen(geteuid(), 0);

	process_start(answer_in_another_format, &listener);
	expect_not_created(try_open_device(), EPROTO);
	expect_reason("another build");
}

TEST(the_daemon_refuses_another_build_and_survives_messages_of_any_length)
{
	static const char zeros[4 * sizeof(struct message)];

	use_own_fabric();

	struct pair p = pair_open(OPTIONS());
	pid_t daemon = own_daemon();

	assert_int_equal(greet_daemon_of(geteuid()), EPROTO);
	for (size_t length = 0; length <= sizeof(zeros); length += 8) {
		int fd = fabric_connect(geteuid());

		assert_int_equal(send(fd, zeros, length, 0), length);
		assert_true(readable_within(fd, PATIENCE_MS));
		close(fd);
	}
	expect_working(p.a, p.b);
	assert_int_equal(waitpid(daemon, NULL, WNOHANG), 0);
}
