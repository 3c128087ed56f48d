/* Nothing here waits for a client: one that does not read its answers is dropped. */
#include "daemon/clients.h"

#include "daemon/lifetime.h"
#include "daemon/spaces.h"
#include "fabric/election.h"
#include "fabric/message.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static struct client daemon_itself = {.link.fd = -1};
static struct watch listening;
static int spare_fd; /* given up to tell a newcomer that there is no other */

bool client_is_daemon(const struct client *client)
{
	return client == &daemon_itself;
}

int serve_own_call(struct message *message, int fd_in, int *fd_out)
{
	struct request request = {.client = &daemon_itself, .message = message, .fd_in = fd_in, .fd_out = -1};

	message->error = call_serve(&request);
	*fd_out = request.fd_out;
	return message->error;
}

static void drop_client(struct client *client)
{
	if (client->space)
		space_end(client->space);
	handles_drop(&client->handles);
	loop_close(&client->link);
	free(client);
	lifetime_release();
}

static int answer(int link, struct message *message, int error, int fd)
{
	/* To a client, EMFILE would mean its own table. */
	message->error = error == EMFILE ? ENFILE : error;
	error = message_send(link, message, message->error ? -1 : fd, MSG_DONTWAIT);
	if (error != ETOOMANYREFS)
		return error;
	message->error = ENFILE;
	return message_send(link, message, -1, MSG_DONTWAIT);
}

static int serve_one_call(struct client *client)
{
	struct message message;
	struct request request = {.client = client, .message = &message, .fd_out = -1};
	int error = message_receive(client->link.fd, &message, &request.fd_in, MSG_DONTWAIT);

	if (error && error != EMFILE)
		return error;
	if (!error)
		error = call_serve(&request);
	if (request.fd_in >= 0)
		close(request.fd_in);
	error = call_has_answer(message.call) ? answer(client->link.fd, &message, error, request.fd_out) : 0;
	if (request.fd_out >= 0)
		close(request.fd_out);
	return error;
}

static void client_ready(struct watch *watch, uint32_t events)
{
	struct client *client = container_of(watch, struct client, link);

	(void)events;
	if (serve_one_call(client))
		drop_client(client);
}

static int add_client(int fd)
{
	struct client *client = calloc(1, sizeof(*client));

	if (!client)
		return ENOMEM;
	client->link = (struct watch){fd, client_ready};

	int error = loop_watch(&client->link, EPOLLIN);

	if (error)
		free(client);
	else
		lifetime_hold();
	return error;
}

/* Closing a socket with messages unread would reset it, and the client would lose the answer. */
static void turn_away(int fd, int error)
{
	struct message message;

	shutdown(fd, SHUT_RD);
	recv(fd, &message, sizeof(message), MSG_DONTWAIT);
	answer(fd, &(struct message){.call = CALL_HELLO}, error, -1);
	close(fd);
}

void clients_turn_away(int listener, int error)
{
	enum { STARTER_CONNECTS_WITHIN_MS = 1000 };
	int fd;

	poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, STARTER_CONNECTS_WITHIN_MS);
	while ((fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0)
		turn_away(fd, error);
}

static void accept_client(struct watch *watch, uint32_t events)
{
	int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);

	(void)events;
	if (fd >= 0) {
		int error = socket_peer_user(fd) == geteuid() ? add_client(fd) : EACCES;

		if (error)
			turn_away(fd, error);
	} else if (errno == EMFILE || errno == ENFILE) {
		close(spare_fd);
		fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
		if (fd >= 0)
			turn_away(fd, ENFILE);
		spare_fd = fcntl(watch->fd, F_DUPFD_CLOEXEC, 0);
	}
}

int clients_listen(int listener)
{
	listening = (struct watch){listener, accept_client};
	spare_fd = fcntl(listener, F_DUPFD_CLOEXEC, 0);
	/* Listening again makes SO_PEERCRED name this process, not its starter. */
	return listen(listener, SOMAXCONN) ? errno : loop_watch(&listening, EPOLLIN);
}
