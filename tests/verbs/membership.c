/* What a program may do to itself without losing its place in the fabric. */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>

#include "support/fabric.h"
#include "support/test.h"

static void expect_reachable(struct endpoint *from, struct endpoint *to)
{
	connect_both(from, to);
	fill(from, 0, 100 * KIB, PATTERN(1));
	post(from, IBV_WR_RDMA_WRITE, .id = 1, .length = 100 * KIB);
	expect_send(from, 1);
	expect_data(to, 0, 100 * KIB, PATTERN(1));
	expect_working(from, to);
}

static void *open_endpoint(void *unused)
{
	(void)unused;
	return endpoint_open(OPTIONS());
}

TEST(the_thread_that_opened_the_device_may_exit)
{
	struct endpoint *peer = endpoint_open_remote(OPTIONS());

	expect_reachable(peer, thread_join(thread_start(open_endpoint, NULL)));
}

static void *work_after_the_first_thread(void *first_thread)
{
	pthread_join(*(pthread_t *)first_thread, NULL);

	struct endpoint *peer = endpoint_open_remote(OPTIONS());

	expect_reachable(peer, endpoint_open(OPTIONS()));
	expect_silence();
	_exit(0);
}

TEST(the_first_thread_may_exit)
{
	static pthread_t first_thread;

	first_thread = pthread_self();
	thread_start(work_after_the_first_thread, &first_thread);
	pthread_exit(NULL);
}

TEST(a_program_may_close_every_descriptor_and_reuse_the_numbers)
{
	enum { FILES = 16, IN_USE_BELOW = 64 };
	struct pair p = pair_open_local(OPTIONS(.channel = true));
	int ends[FILES][2];

	endpoint_close(p.a);
	endpoint_close(p.b);
	/* All but the test's own log, which is a file. */
	for (int fd = STDERR_FILENO + 1; fd < IN_USE_BELOW; fd++) {
		struct stat status;

		if (!fstat(fd, &status) && !S_ISREG(status.st_mode))
			close(fd);
	}
	for (int i = 0; i < FILES; i++)
		assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends[i]));
	p = pair_open(OPTIONS());
	expect_working(p.a, p.b);
	expect_working(p.b, p.a);
	for (int i = 0; i < FILES; i++)
		assert_false(readable_within(ends[i][0], 0) || readable_within(ends[i][1], 0));
}

TEST(closed_standard_streams_stay_closed)
{
	use_own_fabric();
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
	open_device();
	assert_int_equal(fcntl(STDIN_FILENO, F_GETFD), -1);
	assert_int_equal(fcntl(STDOUT_FILENO, F_GETFD), -1);
}

static void ignore(int number)
{
	(void)number;
}

TEST(signals_interrupt_no_call_to_the_daemon)
{
	struct itimerspec often = {.it_interval.tv_nsec = 100000, .it_value.tv_nsec = 100000};
	timer_t timer;

	use_own_fabric();
	assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL));
	assert_ok(timer_create(CLOCK_MONOTONIC,
			       &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1},
			       &timer));
	assert_ok(timer_settime(timer, 0, &often, NULL));
	for (int i = 0; i < 30; i++)
		endpoint_close(endpoint_open(OPTIONS(.channel = true)));
}

static void *visit_with_a_cancellation_pending(void *finished)
{
	pthread_cancel(pthread_self());
	visit_device(NULL);
	*(bool *)finished = true;
	return NULL;
}

TEST(opening_the_device_is_no_cancellation_point)
{
	bool finished = false;

	use_own_fabric();
	thread_join(thread_start(visit_with_a_cancellation_pending, &finished));
	assert_true(finished);
}
