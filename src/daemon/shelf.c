#include "daemon/shelf.h"

#include "fabric/message.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The daemon's own shelf takes this part of its table; sockets need the rest. A keeper has a few
 * descriptors for itself. */
enum { OWN_SHARE_DIVISOR = 16, KEEPER_SOCKET = 3, KEEPER_RESERVE = 8 };

struct keeper {
	int socket;
	pid_t pid;
	int count;
	LIST_ENTRY(keeper) link;
};

static LIST_HEAD(, keeper) keepers;
static int own_count;

/* A keeper takes the daemon's calls for descriptors, with its own descriptor numbers as handles. It ends
 * when the daemon's socket closes. */
static _Noreturn void run_keeper(int socket)
{
	struct message message;
	int fd;

	prctl(PR_SET_NAME, "verbena-keeper");
	dup2(socket, KEEPER_SOCKET);
	closefrom(KEEPER_SOCKET + 1);
	while (!message_receive(KEEPER_SOCKET, &message, &fd, 0)) {
		int named = (int)message.arguments[0];

		if (message.call == CALL_WITHDRAW_FD) {
			close(named);
			continue;
		}
		message.arguments[0] = (uint64_t)fd;
		message.error =
			message_send(KEEPER_SOCKET, &message, message.call == CALL_FETCH_FD ? named : -1, 0);
		if (message.error)
			message_send(KEEPER_SOCKET, &message, -1, 0);
	}
	_exit(EXIT_SUCCESS);
}

/* NULL with errno set. */
static struct keeper *start_keeper(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return NULL;

	struct keeper *keeper = malloc(sizeof(*keeper));
	pid_t pid = keeper ? fork() : -1;

	if (!pid)
		run_keeper(ends[1]);
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		free(keeper);
		return NULL;
	}
	*keeper = (struct keeper){.socket = ends[0], .pid = pid};
	LIST_INSERT_HEAD(&keepers, keeper, link);
	return keeper;
}

static void dismiss_if_empty(struct keeper *keeper)
{
	if (keeper->count)
		return;
	LIST_REMOVE(keeper, link);
	close(keeper->socket);
	waitpid(keeper->pid, NULL, 0);
	free(keeper);
}

static struct keeper *keeper_with_room(void)
{
	struct keeper *keeper;

	LIST_FOREACH(keeper, &keepers, link)
		if (keeper->count < getdtablesize() - KEEPER_RESERVE)
			return keeper;
	return start_keeper();
}

static int ask(const struct keeper *keeper, struct message *message, int fd_in, int *fd_out)
{
	int error = message_send(keeper->socket, message, fd_in, 0);

	if (!error)
		error = message_receive(keeper->socket, message, fd_out, 0);
	return error ? error : message->error;
}

static int put_with_keeper(int fd, struct shelved_fd *shelved)
{
	struct message message = {.call = CALL_PUBLISH_FD};
	struct keeper *keeper = keeper_with_room();
	int none;

	if (!keeper)
		return ENFILE;

	int error = ask(keeper, &message, fd, &none);

	if (error) {
		dismiss_if_empty(keeper);
		return error;
	}
	keeper->count++;
	*shelved = (struct shelved_fd){keeper, (int)message.arguments[0]};
	return 0;
}

static int copy(int fd, int *copied)
{
	*copied = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return *copied < 0 ? errno : 0;
}

int shelf_put(int fd, struct shelved_fd *shelved)
{
	if (fd < 0)
		return EBADF;
	if (own_count >= getdtablesize() / OWN_SHARE_DIVISOR)
		return put_with_keeper(fd, shelved);
	shelved->keeper = NULL;

	int error = copy(fd, &shelved->fd);

	own_count += !error;
	return error;
}

int shelf_get(struct shelved_fd shelved, int *fd)
{
	struct message message = {.call = CALL_FETCH_FD, .arguments = {(uint64_t)shelved.fd}};

	return shelved.keeper ? ask(shelved.keeper, &message, -1, fd) : copy(shelved.fd, fd);
}

void shelf_drop(struct shelved_fd shelved)
{
	struct message message = {.call = CALL_WITHDRAW_FD, .arguments = {(uint64_t)shelved.fd}};

	if (!shelved.keeper) {
		close(shelved.fd);
		own_count--;
		return;
	}
	message_send(shelved.keeper->socket, &message, -1, 0);
	shelved.keeper->count--;
	dismiss_if_empty(shelved.keeper);
}
