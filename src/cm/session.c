/*
 * A channel is one end of a socket pair, bound to a name that says whose channel it is. So the process keeps
 * nothing for a channel, and dup() and close() need no wrappers: the descriptor itself answers.
 */
#include "cm/session.h"

#include "base/explain.h"
#include "base/order.h"
#include "base/sys.h"
#include "fabric/link.h"
#include "fabric/message.h"
#include "fabric/owned_fd.h"
#include "wire/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define NAME_TAG "verbena-cm/"

/* A send wakes the daemon, which often preempts the sender and wakes its other threads. They should not then
 * find the lock taken, so commands that have no answer go after it is released. */
struct outbox {
	unsigned count;
	struct cm_command commands[2];
};

static struct session {
	pthread_mutex_t lock;
	int cancel_state; /* of the lock's holder */
	struct owned_fd socket;
	char name[48]; /* how its channels' names start; empty without a socket */
	uint32_t last_channel;
	struct key_table *ids;
	struct outbox outbox;
} session = {.lock = PTHREAD_MUTEX_INITIALIZER};

static atomic_bool has_opened_channel;

/* The parent's death must close the socket, whatever its children do. */
static void leave_parents_session(void)
{
	static struct key_table *volatile parents_ids; /* reachable, for leak checkers */

	if (!parents_ids)
		parents_ids = session.ids;
	owned_fd_close(&session.socket);
	session = (struct session){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static void prepare_for_forks(void)
{
	pthread_atfork(NULL, NULL, leave_parents_session);
}

void session_lock(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_once(&once, prepare_for_forks);
	pthread_mutex_lock(&session.lock);
	session.cancel_state = cancel_state;
}

struct key_table *session_ids(void)
{
	return session.ids;
}

static int lost(int error)
{
	error = error == EPIPE ? EIO : error;
	return refuse(error, "cannot reach the connection manager: %s", fabric_strerror(error));
}

static int send_commands(const struct cm_command *commands, unsigned count, int fd)
{
	int error = !count || owned_fd_intact(&session.socket) ? 0 : EIO;

	for (unsigned i = 0; i < count && !error; i++)
		error = packet_send(session.socket.fd, &commands[i], sizeof(commands[i]), fd, 0);
	return error ? lost(error) : 0;
}

static int empty_outbox(void)
{
	unsigned count = session.outbox.count;

	session.outbox.count = 0;
	return send_commands(session.outbox.commands, count, -1);
}

int session_unlock(void)
{
	int cancel_state = session.cancel_state;
	struct outbox outbox;

	outbox.count = session.outbox.count;
	memcpy(outbox.commands, session.outbox.commands, outbox.count * sizeof(outbox.commands[0]));
	session.outbox.count = 0;
	pthread_mutex_unlock(&session.lock);

	int error = send_commands(outbox.commands, outbox.count, -1);

	pthread_setcancelstate(cancel_state, NULL);
	return error;
}

int session_tell(const struct cm_command *command)
{
	int error = session.outbox.count == ARRAY_SIZE(session.outbox.commands) ? empty_outbox() : 0;

	if (!error)
		session.outbox.commands[session.outbox.count++] = *command;
	return error;
}

int session_ask(struct cm_command *command, int fd, struct cm_answer *answer)
{
	int error = empty_outbox();

	command->wants_answer = true;
	if (!error)
		error = send_commands(command, 1, fd);
	if (error)
		return error;
	error = packet_receive(session.socket.fd, answer, sizeof(*answer), &fd, 0);
	return error ? lost(error) : 0;
}

int session_do(struct cm_command *command, int fd)
{
	struct cm_answer answer;
	int error = session_ask(command, fd, &answer);

	return !error && answer.error ? lost(answer.error) : error;
}

static int start_session(void)
{
	struct message message = {.call = CALL_OPEN_CM};
	int fd;
	int error = wire_join();

	if (error)
		return error;
	if (!session.ids && !(session.ids = calloc(1, sizeof(*session.ids))))
		return lost(ENOMEM);
	error = fabric_call(&message, -1, &fd);
	if (error)
		return lost(error);
	session.socket = owned_fd_take(fd);
	snprintf(session.name, sizeof(session.name), NAME_TAG "%" PRIx32 "-%" PRIx32 "/",
		 (uint32_t)directory->instance, load_relaxed(&membership->space));
	return 0;
}

int session_find_listener(uint32_t index, struct cm_binding *listener)
{
	struct cm_answer answer = {0};

	session_lock();

	int error = session.name[0] ? 0 : start_session();

	if (!error)
		error = session_ask(&(struct cm_command){.operation = CM_LIST_LISTENER, .id = index}, -1,
				    &answer);
	session_unlock();
	*listener = answer.binding;
	return error ? error : answer.error;
}

/* Names are in the abstract namespace, where anyone may have taken one. */
static int name_channel(int fd, uint32_t *channel)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	for (;;) {
		*channel = ++session.last_channel;

		int length = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "%s%" PRIu32,
				      session.name, *channel);

		if (!bind(fd, (struct sockaddr *)&address,
			  offsetof(struct sockaddr_un, sun_path) + 1 + length))
			return 0;
		if (errno != EADDRINUSE)
			return refuse(errno, "cannot name an event channel's socket: %m");
	}
}

int session_open_channel(int flags, int *fd)
{
	struct cm_command command = {.operation = CM_OPEN_CHANNEL};
	int error = session.name[0] ? 0 : start_session();
	int ends[2];

	if (error)
		return error;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (flags & O_NONBLOCK ? SOCK_NONBLOCK : 0), 0,
		       ends))
		return refuse(errno, "cannot open an event channel: %s", fabric_strerror(errno));
	error = name_channel(ends[0], &command.channel);
	if (!error)
		error = session_do(&command, ends[1]);
	sys_close(ends[1]);
	if (error) {
		sys_close(ends[0]);
		return error;
	}
	if (!(flags & O_CLOEXEC))
		fcntl(ends[0], F_SETFD, 0);
	store_relaxed(&has_opened_channel, true);
	*fd = ends[0];
	return 0;
}

bool session_has_opened_channel(void)
{
	return load_relaxed(&has_opened_channel);
}

bool channel_name_of(int fd, struct channel_name *name)
{
	struct sockaddr_un *address = &name->address;
	socklen_t length = sizeof(*address) - 1;
	int saved_errno = errno;

	memset(address, 0, sizeof(*address));
	getsockname(fd, (struct sockaddr *)address, &length);
	errno = saved_errno;
	return address->sun_family == AF_UNIX && !memcmp(address->sun_path, "\0" NAME_TAG, sizeof(NAME_TAG));
}

int session_channel(const struct channel_name *name, uint32_t *channel)
{
	const char *text = name->address.sun_path + 1;
	size_t length = strlen(session.name);

	if (!length || strncmp(text, session.name, length) != 0)
		return refuse(EACCES, "an event channel belongs to the process that opened it; after fork(), "
				      "create a new channel and new ids");
	*channel = strtoul(text + length, NULL, 10);
	return 0;
}

int session_read_event(int fd, uint32_t channel, struct cm_event *event)
{
	int no_fd;
	int error = packet_receive(fd, event, sizeof(*event), &no_fd, MSG_DONTWAIT);

	if (error)
		return error == EAGAIN || error == EBADF || error == ENOTSOCK ? EAGAIN : lost(error);
	/* Waiting keeps the descriptor readable for as long as there are events. A failure shows next time.
	 */
	if (event->ends_window)
		session_do(&(struct cm_command){.operation = CM_NEXT_WINDOW, .channel = channel}, -1);
	return 0;
}
