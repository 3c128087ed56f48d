/* Sandboxes and limits. In each the device works, or fails at once with the cause and the remedy. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "support/fabric.h"
#include "support/test.h"

enum { ROOM = 4 * MIB };

static void expect_transfers(struct endpoint *from, struct endpoint *to)
{
	static const uint32_t lengths[] = {8, 5000, ROOM / 2};

	for (size_t i = 0; i < COUNT(lengths); i++) {
		fill(from, 0, lengths[i], PATTERN(i));
		post(from, IBV_WR_RDMA_WRITE, .id = 1, .length = lengths[i]);
		expect_send(from, 1);
		expect_data(to, 0, lengths[i], PATTERN(i));
		post(from, IBV_WR_RDMA_READ, .id = 2, .offset = ROOM / 2, .length = lengths[i]);
		expect_send(from, 2);
		/* With no receive yet, this one is left to the daemon. */
		post(from, IBV_WR_SEND, .id = 3, .offset = ROOM / 2, .length = lengths[i]);
		post_recv(to, .id = 4, .offset = ROOM / 2, .length = lengths[i]);
		expect_recv(to, 4);
		expect_send(from, 3);
		expect_data(to, ROOM / 2, lengths[i], PATTERN(i));
	}
	store_word(to, 0, 40);
	post(from, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 5, .length = 8, .compare_add = 2);
	expect_send(from, 5);
	assert_int_equal(load_word(to, 0), 42);
}

static void expect_transfers_both_ways(struct pair p)
{
	expect_transfers(p.a, p.b);
	expect_transfers(p.b, p.a);
}

static const int denials[] = {EPERM, ENOSYS};

TEST_ROWS(everything_works_where_seccomp_denies_process_vm, denials)
{
	use_own_fabric();
	deny_system_call(SYS_process_vm_readv, *row);
	deny_system_call(SYS_process_vm_writev, *row);
	expect_transfers_both_ways(pair_open(OPTIONS(.bytes = ROOM)));
}

TEST(everything_works_without_huge_pages)
{
	assert_ok(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
	expect_transfers_both_ways(pair_open(OPTIONS(.bytes = ROOM)));
}

TEST(everything_works_between_pid_namespaces)
{
	use_own_fabric();
	enter_namespaces(0);

	struct endpoint *outside = endpoint_open(OPTIONS(.bytes = ROOM));

	enter_namespaces(CLONE_NEWPID);

	struct endpoint *inside = endpoint_open_remote(OPTIONS(.bytes = ROOM));

	connect_both(outside, inside);
	expect_transfers_both_ways((struct pair){outside, inside});
}

static void outlast_a_stopped_writer(struct pair p)
{
	uint64_t seed = test_seed();

	for (int round = 0; round < 4; round++) {
		stream_start(p.b, ENDLESS, IBV_WR_RDMA_WRITE, .length = ROOM);
		stream_let_run(p.b, &seed);
		process_stop(p.b->peer.pid);
		move_to(p.a, IBV_QPS_RESET);
		process_continue(p.b->peer.pid);
		stream_finish(p.b);
		reconnect(p);
	}
}

static void outlast_a_writer_of_this_namespace(void *unused)
{
	(void)unused;
	outlast_a_stopped_writer(pair_open(IMPATIENT(.bytes = ROOM)));
}

TEST(a_stopped_peer_is_recognised_where_proc_belongs_to_another_pid_namespace)
{
	use_own_fabric();
	enter_namespaces(0);
	open_device();
	enter_namespaces(CLONE_NEWPID);
	process_join(process_start(outlast_a_writer_of_this_namespace, NULL));
}

TEST(a_stopped_peer_is_recognised_across_pid_namespaces_that_share_proc)
{
	use_own_fabric();
	enter_namespaces(0);

	struct endpoint *outside = endpoint_open(IMPATIENT(.bytes = ROOM));

	enter_namespaces(CLONE_NEWPID);

	struct endpoint *inside = endpoint_open_remote(IMPATIENT(.bytes = ROOM));

	connect_both(outside, inside);
	outlast_a_stopped_writer((struct pair){outside, inside});
}

static void stop_being_dumpable(struct endpoint *ep, void *data)
{
	(void)ep;
	(void)data;
	assert_ok(prctl(PR_SET_DUMPABLE, 0));
}

TEST(a_process_may_stop_being_dumpable_once_it_has_the_device)
{
	use_own_fabric();
	become_ordinary_user();

	struct pair p = pair_open(OPTIONS(.bytes = ROOM));

	endpoint_call(p.a, stop_being_dumpable, NULL, 0);
	endpoint_call(p.b, stop_being_dumpable, NULL, 0);
	expect_transfers_both_ways(p);
}

TEST(a_process_that_was_never_dumpable_can_use_shared_memory)
{
	use_own_fabric();
	become_ordinary_user();
	stop_being_dumpable(NULL, NULL);
	expect_transfers_both_ways(pair_open(OPTIONS(.bytes = ROOM, .allocate = memfd_memory)));
}

TEST(the_private_memory_of_a_process_that_was_never_dumpable_is_refused_with_the_remedy)
{
	use_own_fabric();
	become_ordinary_user();
	stop_being_dumpable(NULL, NULL);

	struct pair p = pair_open(OPTIONS());

	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 5000);
	assert_int_not_equal(next_completion(p.a, SENDS).status, IBV_WC_SUCCESS);
	expect_reason("dumpable", "PR_SET_DUMPABLE");
}

static const struct shortage {
	int resource;
	unsigned long limit;
	int error;
	const char *remedy;
} shortages[] = {
	{RLIMIT_FSIZE, MIB, EFBIG, "ulimit -Hf"},
	{RLIMIT_FSIZE, GIB, EFBIG, "ulimit -Hf"},
	{RLIMIT_AS, 512 * MIB, ENOMEM, "ulimit -v"},
};

TEST_ROWS(a_hard_limit_that_is_too_low_is_named, shortages)
{
	if (SANITIZED && row->resource == RLIMIT_AS)
		test_skip("sanitizers need terabytes of address space");
	use_own_fabric();
	set_limit(row->resource, row->limit);
	expect_not_created(try_open_device(), row->error);
	expect_reason(row->remedy);
}

TEST(a_soft_limit_on_file_size_does_no_harm)
{
	struct rlimit limit;

	use_own_fabric();
	assert_ok(getrlimit(RLIMIT_FSIZE, &limit));
	limit.rlim_cur = MIB;
	assert_ok(setrlimit(RLIMIT_FSIZE, &limit));
	expect_transfers_both_ways(pair_open(OPTIONS(.bytes = ROOM)));
}

TEST(contexts_that_are_gone_do_not_use_up_a_limited_address_space)
{
	if (SANITIZED)
		test_skip("sanitizers need terabytes of address space");
	use_own_fabric();
	set_limit(RLIMIT_AS, 3 * GIB);
	for (int i = 0; i < 20; i++) {
		struct pair p = pair_open_local(OPTIONS());

		expect_working(p.a, p.b);
		endpoint_close(p.a);
		endpoint_close(p.b);
	}
}

/* Leaves this process `bytes` more of address space, and the daemon as much as it had. */
static void limit_growth(size_t bytes)
{
	if (SANITIZED)
		test_skip("sanitizers need terabytes of address space");
	assert_ok(setrlimit(
		RLIMIT_AS, &(struct rlimit){status_field(getpid(), "VmSize:") * KIB + bytes, RLIM_INFINITY}));
}

enum { HUGE_CQ = 1 << 21, HUGE_CQS_PAST_A_GIGABYTE = 4 };

TEST(a_program_that_runs_out_of_memory_is_refused_and_carries_on)
{
	struct pair p = pair_open(OPTIONS(.bytes = ROOM));

	expect_working(p.a, p.b);
	limit_growth(256 * MIB);
	expect_not_created(try_open_device(), ENOMEM);
	for (int i = 0; ibv_create_cq(p.a->context, HUGE_CQ, NULL, NULL, 0); i++)
		assert_true(i < HUGE_CQS_PAST_A_GIGABYTE);
	assert_int_equal(errno, ENOMEM);
	expect_new_reason();
	expect_transfers_both_ways(p);
}

static void move_queues_far_up(struct endpoint *ep, void *data)
{
	(void)data;
	for (int i = 0; i < HUGE_CQS_PAST_A_GIGABYTE; i++)
		must(ibv_create_cq(ep->context, HUGE_CQ, NULL, NULL, 0));
	assert_ok(ibv_resize_cq(ep->recv_cq, HUGE_CQ));
}

TEST(a_program_that_cannot_map_all_of_its_peer_says_so_and_loses_nothing)
{
	struct pair p = pair_open(OPTIONS());

	expect_working(p.a, p.b);
	limit_growth(256 * MIB);
	endpoint_call(p.b, move_queues_far_up, NULL, 0);
	post_recv(p.b, .id = 1, .length = 8);
	post(p.a, IBV_WR_SEND, .id = 2, .length = 8);
	expect_recv(p.b, 1);
	expect_send(p.a, 2);
	expect_reason("cannot map peer QP", "ulimit -v");
}

/* Takes every free descriptor, and gives the last. */
static int use_up_descriptors(void)
{
	int last = -1;

	limit_descriptors(64);
	for (int fd; (fd = dup(STDERR_FILENO)) >= 0;)
		last = fd;
	return last;
}

TEST(opening_the_device_says_when_descriptors_have_run_out_and_works_once_there_are_some)
{
	use_own_fabric();
	process_join(process_start(visit_device, NULL));
	for (int last = use_up_descriptors(); !try_open_device(); close(last--)) {
		assert_int_equal(errno, EMFILE);
		expect_reason("ulimit -n");
	}
	limit_descriptors(1024);

	struct endpoint *here = endpoint_open(OPTIONS(.bytes = ROOM));
	struct endpoint *peer = endpoint_open_remote(OPTIONS(.bytes = ROOM));

	connect_both(here, peer);
	expect_transfers(peer, here);
}

TEST(a_program_with_no_descriptor_to_reach_a_new_peer_says_so)
{
	struct pair p = pair_open(OPTIONS(.timeout = 8));

	use_up_descriptors();
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	next_completion(p.a, SENDS);
	expect_reason("cannot map peer QP", "ulimit -n");
}

TEST(a_program_with_no_descriptors_left_loses_no_completion_event)
{
	struct pair p = pair_open_local(OPTIONS(.channel = true));

	assert_ok(ibv_req_notify_cq(p.b->recv_cq, 0));
	use_up_descriptors();
	expect_working(p.a, p.b);
	expect_notification(p.b, p.b->recv_cq);
}

TEST(a_daemon_that_has_run_out_of_descriptors_says_so_and_recovers)
{
	enum { LIMIT = 64 };
	struct ibv_context *contexts[LIMIT];
	int count = 0;

	use_own_fabric();
	visit_device(NULL);
	assert_ok(prlimit(own_daemon(), RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}, NULL));
	while ((contexts[count] = try_open_device()))
		assert_true(++count < LIMIT);
	assert_int_equal(errno, ENFILE);
	expect_reason("daemon", "ulimit -Hn");
	while (count)
		assert_ok(ibv_close_device(contexts[--count]));

	struct pair p = pair_open(OPTIONS());

	expect_working(p.a, p.b);
}

static void ip(const char *arguments)
{
	assert_ok(system(text("PATH=$PATH:/sbin:/usr/sbin ip %s", arguments))); // NOLINT(cert-env33-c)
}

static bool has_gid(struct ibv_context *context, int index, const char *address)
{
	union ibv_gid expected;
	union ibv_gid gid;

	assert_int_equal(inet_pton(AF_INET6, address, expected.raw), 1);
	assert_ok(ibv_query_gid(context, PORT, index, &gid));
	return !memcmp(&gid, &expected, sizeof(gid));
}

static void expect_gid_change(struct endpoint *ep, int index, const char *address)
{
	do
		expect_event(ep, IBV_EVENT_GID_CHANGE);
	while (!has_gid(ep->context, index, address));
}

TEST(a_host_with_no_address_gets_the_loopback_one)
{
	enter_namespaces(CLONE_NEWNET);

	struct pair p = pair_open(OPTIONS());

	assert_true(has_gid(p.a->context, 0, "::ffff:127.0.0.1"));
	expect_working(p.a, p.b);
}

TEST(gids_follow_the_addresses_of_the_host_and_keep_their_indices)
{
	enter_namespaces(CLONE_NEWNET);
	ip("link add one type veth peer name two");
	ip("address add 198.51.100.1/24 dev two");
	ip("address add 203.0.113.1/24 dev one");
	ip("link set one addrgenmode none up");
	ip("link set two addrgenmode none up");
	ip("route add default dev one");

	struct endpoint *ep = endpoint_open(OPTIONS());

	assert_true(has_gid(ep->context, 0, "::ffff:203.0.113.1"));
	assert_true(has_gid(ep->context, 1, "::ffff:198.51.100.1"));
	ip("address add 192.0.2.77/24 dev two");
	expect_gid_change(ep, 2, "::ffff:192.0.2.77");
	ip("address del 198.51.100.1/24 dev two");
	expect_gid_change(ep, 1, "::");
	assert_true(has_gid(ep->context, 2, "::ffff:192.0.2.77"));
	ip("address del 203.0.113.1/24 dev one");
	expect_gid_change(ep, 0, "::ffff:192.0.2.77");
}
