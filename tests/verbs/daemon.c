/* The daemon's life: how it starts, waits, dies and clears up. Each test has a daemon of its own. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "support/fabric.h"
#include "support/test.h"

enum { LINGER_MS = 3000 };

#define expect_eventually(condition) \
	for (uint64_t deadline = STEP(deadline_in(PATIENCE_MS)); !(condition); sleep_ms(1)) \
	assert_true(before(deadline))

static volatile sig_atomic_t signals_seen;

static void count_signal(int number)
{
	(void)number;
	signals_seen++;
}

TEST(a_program_does_not_notice_that_it_started_the_daemon)
{
	int ends[2];
	char byte;

	use_own_fabric();
	assert_ok(prctl(PR_SET_CHILD_SUBREAPER, 0));
	(void)signal(SIGCHLD, count_signal);
	assert_ok(pipe2(ends, O_NONBLOCK));
	open_device();
	assert_int_equal(signals_seen, 0);
	assert_int_equal(waitpid(-1, NULL, WNOHANG | __WALL), -1);
	close(ends[1]);
	assert_int_equal(read(ends[0], &byte, 1), 0);
}

TEST(the_daemon_keeps_nothing_of_its_starter)
{
	char content[4096] = "";
	cpu_set_t usable;
	cpu_set_t bound = {0};

	use_own_fabric();
	assert_ok(sched_getaffinity(0, sizeof(usable), &usable));
	CPU_SET(sched_getcpu(), &bound);
	assert_ok(sched_setaffinity(0, sizeof(bound), &bound));
	(void)signal(SIGTERM, SIG_IGN);
	open_device();

	pid_t daemon = own_daemon();

	assert_int_equal(getsid(daemon), daemon);
	assert_int_equal(readlink(text("/proc/%d/cwd", daemon), content, sizeof(content)), strlen("/"));
	assert_ok(sched_getaffinity(daemon, sizeof(bound), &bound));
	assert_true(CPU_COUNT(&bound) >= CPU_COUNT(&usable));
	assert_true(read(open(text("/proc/%d/environ", daemon), O_RDONLY), content, sizeof(content)) >= 0);
	assert_null(memmem(content, sizeof(content), "LD_PRELOAD", strlen("LD_PRELOAD")));
	assert_ok(kill(daemon, SIGTERM));
	process_join(daemon);
}

struct start {
	int gate;
	_Atomic uint32_t *qpn;
};

static void start_at_the_gate(void *argument)
{
	const struct start *start = argument;

	assert_true(readable_within(start->gate, PATIENCE_MS));
	*start->qpn = endpoint_open(OPTIONS(.bytes = 4 * KIB))->self.qpn;
	pause();
}

TEST(programs_that_start_at_once_get_one_daemon)
{
	enum { PROGRAMS = 64 };
	_Atomic uint32_t *qpns = shared_memory(PROGRAMS * sizeof(*qpns));
	int gate[2];

	use_own_fabric();
	assert_ok(pipe(gate));
	for (int i = 0; i < PROGRAMS; i++)
		process_start(start_at_the_gate, &(struct start){gate[0], &qpns[i]});
	assert_int_equal(write(gate[1], "", 1), 1);
	for (int i = 0; i < PROGRAMS; i++) {
		expect_eventually(qpns[i]);
		for (int earlier = 0; earlier < i; earlier++)
			assert_int_not_equal(qpns[i], qpns[earlier]);
	}
	assert_int_equal(daemon_processes(), 1);
}

static void return_after(void *microseconds)
{
	use_own_fabric();
	process_join(process_start(visit_device, NULL));
	usleep(*(unsigned int *)microseconds);
	visit_device(NULL);
}

static void outlive_the_daemon(_Atomic bool *done)
{
	expect_eventually(daemon_processes() == 0);
	expect_eventually(fabric_connect(geteuid()) < 0);

	struct pair p = pair_open(OPTIONS());

	expect_working(p.a, p.b);
	*done = true;
}

static void visit_and_leave_a_child(void *done)
{
	visit_device(NULL);
	if (!fork()) {
		outlive_the_daemon(done);
		_exit(0);
	}
}

/* One test, since each part has to sit out the daemon's three seconds. */
TEST(an_idle_daemon_exits_and_starts_before_during_and_after_that_work)
{
	enum { RACERS = 12, STEP_US = 250 };
	_Atomic bool *child_worked = shared_memory(sizeof(*child_worked));
	pid_t racers[RACERS];

	for (unsigned int i = 0; i < RACERS; i++) {
		racers[i] = process_start(return_after, &(unsigned int){LINGER_MS * 1000 - (i * STEP_US)});
		sleep_ms(QUIET_MS);
	}
	use_own_fabric();
	process_join(process_start(visit_and_leave_a_child, child_worked));
	for (int i = 0; i < RACERS; i++)
		process_join(racers[i]);
	expect_eventually(*child_worked);
}

TEST(a_start_that_the_daemon_never_answers_goes_to_the_next_daemon)
{
	use_own_fabric();
	process_join(process_start(visit_device, NULL));

	pid_t daemon = own_daemon();

	process_stop(daemon);

	pid_t program = process_start(visit_device, NULL);

	sleep_ms(5 * QUIET_MS);
	process_kill(daemon);
	process_join(program);
}

TEST(an_idle_daemon_never_wakes)
{
	use_own_fabric();

	struct pair p = pair_open(OPTIONS());
	pid_t daemon = own_daemon();
	unsigned long naps = 0;

	/* A request that has waited for its receive leaves no timer behind. */
	post(p.a, IBV_WR_SEND, .id = 1);
	post_recv(p.b, .id = 2);
	expect_send(p.a, 1);
	for (uint64_t deadline = deadline_in(PATIENCE_MS);
	     naps != status_field(daemon, "voluntary_ctxt_switches:");) {
		assert_true(before(deadline));
		naps = status_field(daemon, "voluntary_ctxt_switches:");
		sleep_ms(20 * QUIET_MS);
	}
}

static void work_in_a_pair(void *context, void *data)
{
	struct pair p = pair_open(OPTIONS());

	(void)context;
	(void)data;
	expect_working(p.a, p.b);
}

TEST(killing_the_daemon_gives_a_fatal_event_and_the_next_program_starts_normally)
{
	use_own_fabric();

	struct peer next_program = peer_start();
	struct pair p = pair_open(OPTIONS());

	expect_working(p.a, p.b);
	process_kill(own_daemon());
	expect_event(p.a, IBV_EVENT_DEVICE_FATAL);
	expect_event(p.b, IBV_EVENT_DEVICE_FATAL);
	forget_reasons();
	peer_call(&next_program, work_in_a_pair, NULL, NULL, 0);
}

TEST(after_the_daemon_is_killed_a_program_can_close_the_device_and_open_it_again)
{
	use_own_fabric();

	struct pair p = pair_open_local(OPTIONS(.channel = true));

	expect_working(p.a, p.b);
	process_kill(own_daemon());
	expect_not_created(try_open_device(), EIO);
	expect_reason("daemon", "close");
	endpoint_close(p.a);
	endpoint_close(p.b);
	forget_reasons();
	work_in_a_pair(NULL, NULL);
}

TEST(without_the_daemon_a_program_that_polls_still_gets_its_retries_and_time_outs)
{
	use_own_fabric();

	struct pair p = pair_open(OPTIONS(.timeout = 8));

	expect_working(p.a, p.b);
	post(p.a, IBV_WR_SEND, .id = 1);
	process_kill(own_daemon());
	post_recv(p.b, .id = 2);
	expect_send(p.a, 1);
	expect_recv(p.b, 2);
	process_kill(p.b->peer.pid);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 3, .length = 8);
	expect_send_status(p.a, 3, IBV_WC_RETRY_EXC_ERR);
}

TEST(a_program_that_sleeps_on_a_channel_wakes_when_the_daemon_is_killed)
{
	use_own_fabric();

	struct pair p = pair_open(OPTIONS(.channel = true));
	struct ibv_cq *cq;
	void *cq_context;

	assert_ok(ibv_req_notify_cq(p.a->send_cq, 0));
	post(p.a, IBV_WR_SEND, .id = 1);
	process_kill(own_daemon());
	for (int i = 0; i < 2; i++) {
		assert_true(readable_within(p.a->channel->fd, PATIENCE_MS));
		expect_refused(ibv_get_cq_event(p.a->channel, &cq, &cq_context), EIO);
	}
}

/* Of the shared memory that this process has touched. */
static unsigned long shared_kib(void)
{
	return status_field(getpid(), "RssShmem:");
}

static void meet_a_peer_and_kill_it(struct endpoint *here, void *(*allocate)(size_t bytes))
{
	struct endpoint *a = endpoint_sibling(here);
	struct endpoint *b = endpoint_open_remote(OPTIONS(.channel = true, .allocate = allocate));

	connect_both(a, b);
	post(a, IBV_WR_RDMA_WRITE, .id = 1, .length = 256 * KIB);
	expect_send(a, 1);
	post(a, IBV_WR_RDMA_WRITE, .id = 2, .length = 8);
	expect_send(a, 2);
	expect_working(a, b);
	process_kill(b->peer.pid);
	close(b->peer.socket);
	destroy_qp(a);
}

static void *(*const allocators[])(size_t bytes) = {private_memory, memfd_memory};

TEST_ROWS(killed_programs_leave_no_descriptors_or_memory_behind, allocators)
{
	enum { WARM_UP = 10, PEERS = 40, SLACK_KIB = 1024 };

	use_own_fabric();

	struct endpoint *here = endpoint_open(OPTIONS());
	pid_t daemon = own_daemon();
	unsigned int daemon_descriptors = open_descriptors(daemon);

	for (int i = 0; i < WARM_UP; i++)
		meet_a_peer_and_kill_it(here, *row);

	unsigned long before_kib = shared_kib();
	unsigned int own_descriptors = open_descriptors(getpid());

	for (int i = 0; i < PEERS; i++)
		meet_a_peer_and_kill_it(here, *row);
	expect_eventually(open_descriptors(daemon) <= daemon_descriptors);
	assert_in_range(shared_kib(), 0, before_kib + SLACK_KIB);
	assert_in_range(open_descriptors(getpid()), 0, own_descriptors + WARM_UP);
}

TEST(a_hard_limit_on_descriptors_holds_a_quarter_as_many_programs)
{
	unsigned int programs = sized(32, 256);

	use_own_fabric();
	set_limit(RLIMIT_NOFILE, 4UL * programs);

	struct endpoint *here = endpoint_open(OPTIONS());
	pid_t *peers = must(calloc(programs, sizeof(*peers)));

	for (unsigned int i = 0; i < programs; i++) {
		struct endpoint *a = endpoint_sibling(here);
		struct endpoint *b = endpoint_open_remote(OPTIONS(.channel = true));

		connect_both(a, b);
		expect_working(a, b);
		peers[i] = b->peer.pid;
	}
	for (unsigned int i = 0; i < programs; i++)
		process_kill(peers[i]);
	free(peers);
	expect_eventually(daemon_processes() == 1);
}
