#include "fabric/link.h"

#include "base/explain.h"
#include "base/lock.h"
#include "base/settings.h"
#include "base/sys.h"
#include "fabric/descriptors.h"
#include "fabric/election.h"
#include "fabric/message.h"
#include "fabric/owned_fd.h"
#include "fabric/space.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { JOIN_SECONDS = 10 };

static struct membership never_joined;

struct directory *directory;
struct membership *membership = &never_joined;

static struct owned_fd link_socket; /* outside `membership`, as a forked child must find it to close it */
static call_server *host;
static _Atomic unsigned open_contexts; /* with those inherited by fork() */

/* A child forked in mid-election would hold the fabric's address, and never answer there. */
static void before_fork(void)
{
	pthread_mutex_lock(&membership->join_lock);
}

static void after_fork_in_parent(void)
{
	pthread_mutex_unlock(&membership->join_lock);
}

/* The daemon learns of the parent's end when the last copy of its link closes. */
static void after_fork_in_child(void)
{
	int saved = errno;

	memset(membership, 0, sizeof(*membership));
	owned_fd_close(&link_socket);
	descriptors_forget();
	errno = saved;
}

static void prepare_membership(void)
{
	struct membership *page = sys_reserve(sizeof(*page));

	if (!page)
		return;
	sys_madvise(page, sizeof(*page), MADV_WIPEONFORK); /* for the forks that run no handlers */
	membership = page;
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* Fills in a CALL_HELLO. Gives the descriptor to go with it, or -1. */
static int introduce(struct message *hello)
{
	struct stat pid_namespace = {0};

	syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &pid_namespace, 0);
	*hello = (struct message){.call = CALL_HELLO,
				  .function = ABI_FINGERPRINT,
				  .arguments = {(uint64_t)getpid(), pid_namespace.st_ino}};
	memcpy(&hello->arguments[2], program_invocation_short_name,
	       strnlen(program_invocation_short_name, 2 * sizeof(hello->arguments[2]) - 1));
	/* Not /proc/self, whose memory cannot be opened once the first thread has exited. */
	return (int)syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDWR | O_CLOEXEC);
}

static bool readable_by(int fd, uint64_t deadline_ns)
{
	struct pollfd waiting = {.fd = fd, .events = POLLIN};

	for (uint64_t now = now_ns(); now < deadline_ns; now = now_ns()) {
		struct timespec left = {.tv_sec = (time_t)((deadline_ns - now) / NS_PER_S),
					.tv_nsec = (long)((deadline_ns - now) % NS_PER_S)};

		if (syscall(SYS_ppoll, &waiting, 1, &left, NULL, 0) > 0)
			return true;
	}
	return false;
}

/* EAGAIN if the daemon was on its way out, or is silent. Explains the rest. */
static int greet(int connection, uint64_t deadline_ns, uint32_t *space, int *directory_fd)
{
	struct message hello;
	int memory = introduce(&hello);
	int error = message_send(connection, &hello, memory, 0);

	if (memory >= 0)
		sys_close(memory);
	/* A daemon that turns us away may have answered and hung up already. */
	if (!error || error == EPIPE)
		error = readable_by(connection, deadline_ns)
				? message_receive(connection, &hello, directory_fd, 0)
				: EPIPE;
	if (error == EPIPE)
		return EAGAIN;
	if (!error)
		error = hello.error;
	if (error)
		return refuse(error, "cannot join fabric '%s': %s", settings()->fabric,
			      fabric_strerror(error));
	*space = (uint32_t)hello.arguments[0];
	return 0;
}

/* A process can move on to a new daemon only if it has nothing left of the old one's. The old directory
 * stays mapped, as a thread's list of robust mutexes may run through it. */
static int adopt_directory(int fd)
{
	struct directory *offered =
		sys_mmap(NULL, sizeof(*offered), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (!offered)
		return refuse(ENOMEM, "cannot map the fabric's directory: %s", fabric_strerror(errno));

	bool known = directory && directory->instance == offered->instance;

	if (!known && !load_relaxed(&open_contexts)) {
		sys_madvise(offered, sizeof(*offered), MADV_DONTDUMP);
		directory = offered;
		return 0;
	}
	sys_munmap(offered, sizeof(*offered));
	if (known)
		return 0;
	return refuse(EIO, "cannot join fabric '%s': %s", settings()->fabric, fabric_strerror(EIO));
}

static void become_member(uint32_t space)
{
	/* Under Yama, peers could not otherwise use process_vm_writev() on us. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	space_arm(space);
	store_release(&membership->space, space);
}

static int try_to_join(bool may_start, uint64_t deadline_ns)
{
	int connection;
	int directory_fd = -1;
	uint32_t space = 0;
	int error = election_connect(may_start, &connection);

	if (error)
		return error;
	error = greet(connection, deadline_ns, &space, &directory_fd);
	if (!error)
		error = adopt_directory(directory_fd);
	if (directory_fd >= 0)
		sys_close(directory_fd);
	if (error) {
		sys_close(connection);
		return error;
	}
	link_socket = owned_fd_take(connection);
	become_member(space);
	return 0;
}

static int keep_trying_to_join(bool may_start)
{
	uint64_t deadline_ns = now_ns() + (uint64_t)JOIN_SECONDS * NS_PER_S;
	unsigned rounds = BACKOFF_SLEEPS_FROM;

	if (settings_error())
		return refuse(EINVAL, "%s", settings_error());
	owned_fd_close(&link_socket);
	do {
		int error = try_to_join(may_start, deadline_ns);

		if (error != EAGAIN)
			return error;
		backoff(&rounds);
	} while (now_ns() < deadline_ns);
	return refuse(ETIMEDOUT,
		      "no daemon of fabric '%s' answered in %d s: it is stopped, or another program has its "
		      "socket (see `ss -xap`); choose another fabric with --fabric NAME",
		      settings()->fabric, JOIN_SECONDS);
}

static int prepare(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare_membership);
	return membership == &never_joined ? refuse(ENOMEM, "cannot join the fabric: out of memory") : 0;
}

static int join(bool may_start)
{
	int error = prepare();
	int cancel_state;

	if (error)
		return error;

	uint32_t space = load_acquire(&membership->space);

	if (likely(space)) {
		space_arm(space);
		return 0;
	}
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&membership->join_lock);
	if (!load_relaxed(&membership->space))
		error = keep_trying_to_join(may_start);
	pthread_mutex_unlock(&membership->join_lock);
	pthread_setcancelstate(cancel_state, NULL);
	return error;
}

int fabric_join(void)
{
	return join(true);
}

int fabric_join_existing(void)
{
	return join(false);
}

void fabric_hold(void)
{
	atomic_fetch_add(&open_contexts, 1);
}

void fabric_release(void)
{
	atomic_fetch_sub(&open_contexts, 1);
}

bool fabric_daemon_gone(void)
{
	return !space_life_holder(space_at(directory->daemon_space));
}

/* Joins afresh if the program has closed our descriptors, which ended our space, or if the daemon has gone
 * and nothing ties us to it. */
static int ensure_link(void)
{
	if (load_acquire(&membership->space) &&
	    (!owned_fd_intact(&link_socket) || (fabric_daemon_gone() && !load_relaxed(&open_contexts)))) {
		store_relaxed(&membership->space, 0);
		descriptors_forget();
	}
	return fabric_join();
}

static int exchange(struct message *message, int fd_in, int *fd_out)
{
	int error = prepare();

	if (error)
		return error;
	pthread_mutex_lock(&membership->call_lock);
	error = ensure_link();
	if (!error)
		error = message_send(link_socket.fd, message, fd_in, 0);
	if (!error)
		error = message_receive(link_socket.fd, message, fd_out, 0);
	pthread_mutex_unlock(&membership->call_lock);
	if (error)
		return error == EPIPE ? EIO : error;
	return message->error;
}

int fabric_call(struct message *message, int fd_in, int *fd_out)
{
	int fd = -1;
	int error = host ? host(message, fd_in, &fd) : exchange(message, fd_in, &fd);

	if (fd >= 0 && (error || !fd_out))
		sys_close(fd);
	if (fd_out)
		*fd_out = error ? -1 : fd;
	return error;
}

/* A full socket holds a message that will wake the daemon just as well. */
void fabric_notify(enum call call)
{
	int saved = errno;

	if (load_acquire(&membership->space) && owned_fd_intact(&link_socket))
		message_send(link_socket.fd, &(struct message){.call = call}, -1, MSG_DONTWAIT);
	errno = saved;
}

const char *fabric_strerror(int error)
{
	switch (error) {
	case EIO:
		return "the daemon has gone; close every device context to start another";
	case EMFILE:
		return "this process has run out of descriptors; close some, or raise `ulimit -n`";
	case ENFILE:
		return "the daemon has run out of descriptors; raise `ulimit -Hn` for the fabric's first "
		       "program";
	case ENOMEM:
		return "out of memory or address space; see `ulimit -v`";
	case EFBIG:
		return "the device's sparse memory files exceed the file size limit; raise `ulimit -Hf` for "
		       "the "
		       "fabric's first program";
	case ENOSPC:
		return "the fabric has as many processes or contexts as it can hold";
	case EPROTO:
		return "its daemon is from another build of Verbena; end its programs, or use --fabric NAME";
	default:
		return strerror(error);
	}
}

int fabric_host(struct directory *hosted, call_server *serve)
{
	struct message hello;
	int error = prepare();

	if (error)
		return error;
	directory = hosted;
	host = serve;

	int memory = introduce(&hello);

	error = fabric_call(&hello, memory, NULL);
	if (memory >= 0)
		sys_close(memory);
	if (!error)
		become_member((uint32_t)hello.arguments[0]);
	return error;
}

bool fabric_is_host(void)
{
	return host != NULL;
}
