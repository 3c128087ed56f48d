/* Forked helpers and their command socket. A fork shares its parent's code, so a command is a pointer. */
#include "process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "runner.h"

enum { NS_PER_US = 1000, US_PER_MS = 1000, US_PER_S = 1000000 };

struct command {
	peer_function *function;
	void *context;
	size_t size;
};

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * US_PER_S * NS_PER_US + (uint64_t)now.tv_nsec;
}

uint64_t now_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

uint64_t cpu_ns(void)
{
	return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

void sleep_us(unsigned int us)
{
	struct timespec left = {.tv_sec = us / US_PER_S, .tv_nsec = (long)(us % US_PER_S) * NS_PER_US};

	while (nanosleep(&left, &left) && errno == EINTR)
		;
}

void sleep_ms(unsigned int ms)
{
	sleep_us(ms * US_PER_MS);
}

uint64_t deadline_in(unsigned int ms)
{
	return now_ns() + (uint64_t)ms * US_PER_MS * NS_PER_US;
}

bool before(uint64_t deadline)
{
	sched_yield();
	return now_ns() < deadline;
}

bool readable_within(int fd, int ms)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, ms) == 1;
}

void set_nonblocking(int fd)
{
	test_ok(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK), "setting O_NONBLOCK");
}

static void *map(size_t bytes, int flags, int fd)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, fd, 0);

	return test_must(memory == MAP_FAILED ? NULL : memory, "mmap");
}

void *private_memory(size_t bytes)
{
	return map(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

void *shared_memory(size_t bytes)
{
	return map(bytes, MAP_SHARED | MAP_ANONYMOUS, -1);
}

void *memfd_memory(size_t bytes)
{
	int fd = memfd_create("buffer", MFD_CLOEXEC);

	test_ok(ftruncate(fd, (off_t)bytes), "sizing a memfd");
	return map(bytes, MAP_SHARED, fd);
}

static const char *first_line(const char *path)
{
	char line[4096] = "";
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	test_ok(fd < 0 || read(fd, line, sizeof(line) - 1) < 0 ? -1 : 0, path);
	close(fd);
	return text("%.*s", (int)strcspn(line, "\n"), line);
}

unsigned int open_descriptors(pid_t pid)
{
	DIR *folder = test_must(opendir(text("/proc/%d/fd", pid)), "opendir");
	unsigned int count = 0;

	for (const struct dirent *entry; (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	closedir(folder);
	return count - (pid == getpid());
}

size_t resident_bytes(void)
{
	const char *second_field = strchr(first_line("/proc/self/statm"), ' ');

	return strtoull(second_field, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

void limit_descriptors(unsigned int limit)
{
	struct rlimit limits;

	test_ok(getrlimit(RLIMIT_NOFILE, &limits), "getrlimit");
	limits.rlim_cur = limit;
	test_ok(setrlimit(RLIMIT_NOFILE, &limits), "setrlimit");
}

pid_t process_start(void (*run)(void *argument), void *argument)
{
	pid_t parent = getpid();
	pid_t pid;

	(void)fflush(NULL);
	pid = fork();
	test_ok(pid < 0 ? -1 : 0, "fork");
	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent && getppid()) /* a parent outside our PID namespace shows as 0 */
		_exit(1);
	run(argument);
	_exit(0);
}

static int wait_for(pid_t pid, int options)
{
	int status = 0;

	while (waitpid(pid, &status, options) != pid)
		test_ok(errno == EINTR ? 0 : -1, "waitpid");
	return status;
}

int process_wait(pid_t pid)
{
	return wait_for(pid, 0);
}

void process_join(pid_t pid)
{
	int status = process_wait(pid);

	if (status)
		test_fail("process %d ended with status %#x", pid, (unsigned int)status);
}

void process_stop(pid_t pid)
{
	int status;

	test_ok(kill(pid, SIGSTOP), "SIGSTOP");
	status = wait_for(pid, WUNTRACED);
	if (!WIFSTOPPED(status))
		test_fail("process %d ended with status %#x before it was stopped", pid,
			  (unsigned int)status);
}

void process_continue(pid_t pid)
{
	test_ok(kill(pid, SIGCONT), "SIGCONT");
}

void process_kill(pid_t pid)
{
	int status;

	test_ok(kill(pid, SIGKILL), "SIGKILL");
	status = process_wait(pid);
	if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
		test_fail("process %d ended with status %#x before it was killed", pid, (unsigned int)status);
}

void use_own_fabric(void)
{
	setenv("VERBENA_FABRIC", text("test-%d-%" PRIx64, getpid(), now_ns()), 1);
	test_ok(prctl(PR_SET_CHILD_SUBREAPER, 1), "becoming a subreaper");
}

pid_t own_daemon(void)
{
	const char *children = first_line(text("/proc/self/task/%d/children", getpid()));
	char *rest;

	for (long pid; (pid = strtol(children, &rest, 10)); children = rest)
		if (strcmp(first_line(text("/proc/%ld/comm", pid)), "verbenad") == 0)
			return (pid_t)pid;
	test_fail("the test has no daemon of its own");
}

pthread_t thread_start(void *(*run)(void *argument), void *argument)
{
	pthread_t thread;

	test_ok(pthread_create(&thread, NULL, run, argument), "pthread_create");
	return thread;
}

void *thread_join(pthread_t thread)
{
	void *result;

	test_ok(pthread_join(thread, &result), "pthread_join");
	return result;
}

bool thread_is_blocked(pthread_t thread)
{
	sleep_ms(QUIET_MS);
	return pthread_tryjoin_np(thread, NULL) == EBUSY;
}

static void send_all(int socket, const void *data, size_t size)
{
	if (size && send(socket, data, size, MSG_NOSIGNAL) != (ssize_t)size)
		test_fail("the peer is gone");
}

static bool receive_all(int socket, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = recv(socket, (char *)data + done, size - done, 0);

		if (count > 0)
			done += (size_t)count;
		else if (count == 0 || errno != EINTR)
			return false;
	}
	return true;
}

static void serve(void *argument)
{
	const int *sockets = argument;
	struct command command;

	close(sockets[0]);
	while (receive_all(sockets[1], &command, sizeof(command))) {
		/* The extra byte makes a reply even where there is no data. */
		void *data = test_must(calloc(1, command.size + 1), "calloc");

		if (receive_all(sockets[1], data, command.size)) {
			command.function(command.context, data);
			send_all(sockets[1], data, command.size + 1);
		}
		free(data);
	}
}

struct peer peer_start(void)
{
	struct peer peer;
	int sockets[2];

	test_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets), "socketpair");
	peer.pid = process_start(serve, sockets);
	peer.socket = sockets[0];
	close(sockets[1]);
	return peer;
}

void peer_begin(const struct peer *peer, peer_function *function, void *context, const void *data,
		size_t size)
{
	struct command command = {.function = function, .context = context, .size = size};

	send_all(peer->socket, &command, sizeof(command));
	send_all(peer->socket, data, size);
}

void peer_finish(const struct peer *peer, void *data, size_t size)
{
	char extra;

	if (!receive_all(peer->socket, data, size) || !receive_all(peer->socket, &extra, 1))
		test_fail("peer %d died during a call", peer->pid);
}

void peer_call(const struct peer *peer, peer_function *function, void *context, void *data, size_t size)
{
	peer_begin(peer, function, context, data, size);
	peer_finish(peer, data, size);
}
