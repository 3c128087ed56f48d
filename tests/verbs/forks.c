/* Fork and exec with the device open, and the descriptors that a program is left with. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "support/test.h"

static void expect_write(struct endpoint *from, struct endpoint *to, uint64_t pattern)
{
	fill(from, 0, 5000, pattern);
	post(from, IBV_WR_RDMA_WRITE, .id = 1, .length = 5000);
	expect_send(from, 1);
	expect_data(to, 0, 5000, pattern);
}

static void expect_untouched_copy(void *ep, void *data)
{
	(void)data;
	expect_data(ep, 0, 5000, PATTERN(1));
}

TEST(after_a_fork_writes_reach_the_parent_and_not_the_child)
{
	struct pair p = pair_open(OPTIONS());
	struct peer child;

	expect_write(p.b, p.a, PATTERN(1));
	child = peer_start();
	expect_write(p.b, p.a, PATTERN(2));
	expect_working(p.b, p.a);
	peer_call(&child, expect_untouched_copy, p.a, NULL, 0);
	process_kill(child.pid);
	expect_write(p.b, p.a, PATTERN(3));
	expect_write(p.a, p.b, PATTERN(4));
}

static void work_on_inherited_context(void *argument)
{
	struct endpoint *ep = argument;

	ep->send_cq = must(ibv_create_cq(ep->context, 10, NULL, NULL, 0));
	ep->recv_cq = must(ibv_create_cq(ep->context, 10, NULL, NULL, 0));
	register_again(ep, FULL_ACCESS, false);
	ep = endpoint_sibling(ep);
	connect_to(ep, ep->self);
	fill(ep, 0, 5000, PATTERN(1));
	post(ep, IBV_WR_RDMA_WRITE, .id = 1, .length = 5000, .remote_offset = 5000);
	expect_send(ep, 1);
	expect_data(ep, 5000, 5000, PATTERN(1));
	expect_working(ep, ep);
	assert_ok(ibv_close_device(ep->context));
}

TEST(children_build_on_an_inherited_context_and_close_it_without_harm)
{
	struct pair p = pair_open(OPTIONS());
	pid_t children[3];

	for (size_t i = 0; i < COUNT(children); i++)
		children[i] = process_start(work_on_inherited_context, p.a);
	for (size_t i = 0; i < COUNT(children); i++)
		process_join(children[i]);
	expect_data(p.a, 0, 10000, ZEROS);
	p = pair_sibling(p);
	expect_working(p.a, p.b);
	expect_write(p.b, p.a, PATTERN(2));
}

static void send_from_inherited_mr(void *ep)
{
	fill(ep, 0, 100, PATTERN(2));
	post(ep, IBV_WR_SEND, .id = 1, .length = 100);
	expect_send(ep, 1);
}

TEST(an_inherited_mr_still_names_the_memory_of_the_parent)
{
	struct pair p = pair_open(OPTIONS());

	fill(p.a, 0, 100, PATTERN(1));
	post_recv(p.b, .id = 1, .length = 100);
	process_join(process_start(send_from_inherited_mr, p.a));
	expect_recv(p.b, 1);
	expect_data(p.b, 0, 100, PATTERN(1));
}

/* The child carries on as the remote endpoint's process. */
static void daemonise(struct endpoint *ep, void *pid)
{
	(void)ep;
	if (fork())
		_exit(0);
	*(pid_t *)pid = getpid();
}

TEST(a_context_outlives_its_opener_but_an_mr_does_not)
{
	struct pair p = pair_open(OPTIONS(.retry_cnt = 0));
	pid_t opener = p.b->peer.pid;
	struct pair fresh;

	expect_write(p.a, p.b, PATTERN(1));
	endpoint_call(p.b, daemonise, &p.b->peer.pid, sizeof(pid_t));
	process_join(opener);
	register_again(p.b, FULL_ACCESS, false);
	fresh = pair_sibling(p);
	expect_working(fresh.a, fresh.b);
	expect_working(fresh.b, fresh.a);
	expect_write(fresh.a, fresh.b, PATTERN(2));

	fill(p.a, 0, 5000, PATTERN(3));
	post(p.a, IBV_WR_RDMA_WRITE, .length = 5000);
	assert_int_not_equal(next_completion(p.a, SENDS).status, IBV_WC_SUCCESS);
	expect_new_reason();
	expect_data(p.b, 0, 5000, PATTERN(2));
}

/* Both images of the process that execs have memory here. It suits the sanitizers' layouts. */
static void *fixed_memory(size_t bytes)
{
	void *place = (void *)0x50000000;

	assert_ptr_equal(mmap(place, bytes, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
			 place);
	return place;
}

/* Says on stdout that the memory is there, and checks it when stdin ends. */
__attribute__((constructor)) static void be_the_new_image(void)
{
	const void *memory;

	if (!getenv("TEST_NEW_IMAGE"))
		return;
	memory = fixed_memory(MIB);
	assert_int_equal(write(STDOUT_FILENO, "", 1), 1);
	assert_int_equal(read(STDIN_FILENO, &(char){0}, 1), 1);
	pattern_check(memory, MIB, ZEROS);
	_exit(0);
}

struct exec_call {
	int socket;
	bool leave_child;
};

static void exec_here(struct endpoint *ep, void *data)
{
	const struct exec_call *call = data;

	(void)ep;
	if (call->leave_child)
		peer_start();
	dup2(call->socket, STDIN_FILENO);
	dup2(call->socket, STDOUT_FILENO);
	setenv("TEST_NEW_IMAGE", "1", 1);
	execl("/proc/self/exe", "new-image", NULL);
	test_fail("exec failed: %s", strerror(errno));
}

static const struct {
	uint32_t length;
	bool leave_child, under_traffic;
} execs[] = {
	{8, false, false}, {MIB, false, false}, {MIB, true, false}, {5000, false, true}, {MIB, false, true}};

TEST_ROWS(no_write_reaches_the_image_that_exec_starts, execs)
{
	struct exec_call call = {.leave_child = row->leave_child};
	struct endpoint *writer = endpoint_open_remote(OPTIONS(.bytes = MIB, .retry_cnt = 0));
	struct endpoint *target;
	uint64_t seed = test_seed();
	int sockets[2];

	assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	call.socket = sockets[1];
	target = endpoint_open_remote(OPTIONS(.bytes = MIB, .allocate = fixed_memory));
	connect_both(writer, target);
	expect_write(writer, target, PATTERN(1));
	if (row->under_traffic) {
		stream_start(writer, ENDLESS, IBV_WR_RDMA_WRITE, .length = row->length);
		stream_let_run(writer, &seed);
	}
	endpoint_begin(target, exec_here, &call, sizeof(call));
	assert_int_equal(read(sockets[0], &(char){0}, 1), 1);
	if (!row->under_traffic)
		stream_start(writer, 1, IBV_WR_RDMA_WRITE, .length = row->length);
	assert_int_not_equal(stream_finish(writer).status, IBV_WC_SUCCESS);
	assert_int_equal(write(sockets[0], "", 1), 1);
	process_join(target->peer.pid);
}

static atomic_bool finished;

static void *keep_busy(void *ep)
{
	while (!finished) {
		expect_working(ep, ep);
		/* The sanitizers' allocators can deadlock in the child of a thread that was inside them. */
		if (!SANITIZED)
			endpoint_close(endpoint_open(OPTIONS()));
	}
	return NULL;
}

static void open_and_work(void *unused)
{
	struct pair p = pair_open_local(OPTIONS());

	(void)unused;
	expect_working(p.a, p.b);
}

TEST(a_child_inherits_no_lock_from_another_thread)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	pthread_t busy;

	connect_to(ep, ep->self);
	busy = thread_start(keep_busy, ep);
	for (uint32_t round = sized(20, 1000); round; round--)
		process_join(process_start(open_and_work, NULL));
	finished = true;
	thread_join(busy);
}

TEST(every_descriptor_closes_on_exec)
{
	bool was_open[64];
	struct pair p = {.b = endpoint_open_remote(OPTIONS(.channel = true))};

	for (size_t fd = 0; fd < COUNT(was_open); fd++)
		was_open[fd] = fcntl((int)fd, F_GETFD) >= 0;
	p.a = endpoint_open(OPTIONS(.channel = true));
	connect_both(p.a, p.b);
	expect_write(p.a, p.b, PATTERN(1));
	endpoint_close(endpoint_open(OPTIONS()));
	for (size_t fd = 0; fd < COUNT(was_open); fd++)
		assert_true(was_open[fd] || fcntl((int)fd, F_GETFD) != 0);
}

TEST(opening_and_closing_leaves_no_descriptors_or_memory)
{
	struct endpoint *remote = endpoint_open_remote(OPTIONS());
	unsigned int descriptors = 0;
	size_t resident = 0;

	for (int round = 0; round < 100; round++) {
		struct pair p = {endpoint_open(OPTIONS(.channel = true, .srq = true)),
				 endpoint_sibling(remote)};

		connect_both(p.a, p.b);
		assert_ok(ibv_req_notify_cq(p.a->send_cq, 0));
		expect_write(p.a, p.b, PATTERN(round));
		assert_ok(munmap(p.a->buffer, p.a->options.bytes));
		endpoint_close(p.a);
		destroy_qp(p.b);
		if (round == 10) {
			descriptors = open_descriptors(getpid());
			resident = resident_bytes();
		}
	}
	/* On the wire, the last channel's descriptor is cached only if this process signalled it. */
	assert_in_range(open_descriptors(getpid()), descriptors - 1, descriptors + 1);
	assert_true(SANITIZED || resident_bytes() < resident + MIB);
}
