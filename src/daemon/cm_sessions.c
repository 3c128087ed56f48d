/*
 * Programs do not wait for most commands. So one program may have sent a command, or died, and another may
 * know of that, before the daemon does. Wherever the order could show, catch_up() comes first.
 */
#include "daemon/cm_sessions.h"

#include "base/bits.h"
#include "base/table.h"
#include "daemon/clients.h"
#include "daemon/cm_endpoints.h"
#include "daemon/cm_transport.h"
#include "fabric/message.h"
#include "wire/port.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* More than a socket holds, so that one turn serves all that was sent before it began. */
enum { COMMANDS_IN_A_TURN = 1024 };

struct cm_session {
	struct watch socket;
	struct key_table channels, endpoints;
	bool being_served;
	bool networked;
	LIST_ENTRY(cm_session) link;
};

struct order {
	struct cm_session *session;
	struct cm_command command;
	int fd; /* or -1 */
	struct channel *channel;
	struct endpoint *endpoint;
	struct cm_answer answer;
};

static LIST_HEAD(, cm_session) sessions;

static bool serve_session(struct cm_session *session);
static void free_session(struct cm_session *session);

/* May end any other session, and close any channel. */
static void catch_up(void)
{
	for (struct cm_session *session = LIST_FIRST(&sessions), *next; session; session = next) {
		bool alive = session->being_served || serve_session(session);

		next = LIST_NEXT(session, link);
		if (!alive)
			free_session(session);
	}
}

static void close_channel(struct cm_session *session, struct channel *channel)
{
	while (!LIST_EMPTY(&channel->sources))
		endpoint_destroy(container_of(LIST_FIRST(&channel->sources), struct endpoint, events), -1);
	table_remove(&session->channels, channel->number);
	loop_close(&channel->socket);
	free(channel);
	cm_transport_settle();
}

static void channel_hung_up(struct watch *watch, uint32_t events)
{
	struct channel *channel = container_of(watch, struct channel, socket);
	struct cm_session *session = channel->session;
	uint32_t number = channel->number;

	(void)events;
	if (!serve_session(session)) {
		free_session(session);
		return;
	}
	channel = table_find(&session->channels, number);
	if (channel && !LIST_EMPTY(&channel->sources)) {
		session->being_served = true;
		catch_up();
		session->being_served = false;
		channel = table_find(&session->channels, number);
	}
	if (channel)
		close_channel(session, channel);
}

static int open_channel(struct order *order)
{
	struct channel *channel = order->fd < 0 ? NULL : malloc(sizeof(*channel));

	if (!channel)
		return order->fd < 0 ? ENFILE : ENOMEM;
	*channel = (struct channel){.number = order->command.channel,
				    .socket = {order->fd, channel_hung_up},
				    .session = order->session,
				    .networked = order->session->networked};
	channel_init(channel);
	order->fd = -1;
	if (!loop_watch(&channel->socket, 0) && table_add(&order->session->channels, &channel->number))
		return 0;
	loop_close(&channel->socket);
	free(channel);
	return ENOMEM;
}

static int next_window(struct order *order)
{
	channel_next_window(order->channel);
	return 0;
}

static int bind_port(struct order *order)
{
	for (;;) {
		struct endpoint *rival;
		int error = endpoint_bind(order->endpoint, &order->command.binding, &rival);

		if (!rival)
			return 0;
		if (rival->events.channel == order->channel ||
		    !watch_hung_up(&rival->events.channel->socket)) {
			order->answer.binding = rival->port.binding;
			return error;
		}
		close_channel(rival->events.channel->session, rival->events.channel);
	}
}

static int note_bound(struct order *order)
{
	ports_hold(&order->endpoint->port, &order->command.binding);
	return 0;
}

static int post(struct order *order)
{
	order->command.event.new_id = 0;
	return source_post(&order->endpoint->events, &order->command.event);
}

static int send_message(struct order *order)
{
	endpoint_send(order->endpoint, &order->command.message);
	return 0;
}

static int disconnect(struct order *order)
{
	if (order->endpoint->connection)
		connection_disconnect(order->endpoint->connection);
	return 0;
}

static int assume_established(struct order *order)
{
	return order->endpoint->connection ? connection_assume_established(order->endpoint->connection)
					   : EINVAL;
}

static int migrate(struct order *order)
{
	endpoint_migrate(order->endpoint, order->channel, order->fd);
	return 0;
}

static int destroy(struct order *order)
{
	endpoint_destroy(order->endpoint, order->fd);
	return 0;
}

static int list_listener(struct order *order)
{
	const struct port_holder *holder = ports_listener_number(order->command.id);

	if (holder)
		order->answer.binding = holder->binding;
	return holder ? 0 : ENOENT;
}

enum subject { ABOUT_SESSION, ABOUT_CHANNEL, ABOUT_ENDPOINT };

static const struct {
	int (*serve)(struct order *order);
	enum subject subject;
} operations[CM_OPERATIONS] = {
	[CM_OPEN_CHANNEL] = {open_channel, ABOUT_SESSION},
	[CM_NEXT_WINDOW] = {next_window, ABOUT_CHANNEL},
	[CM_BIND] = {bind_port, ABOUT_ENDPOINT},
	[CM_NOTE_BOUND] = {note_bound, ABOUT_ENDPOINT},
	[CM_POST] = {post, ABOUT_ENDPOINT},
	[CM_SEND] = {send_message, ABOUT_ENDPOINT},
	[CM_DISCONNECT] = {disconnect, ABOUT_ENDPOINT},
	[CM_ASSUME_ESTABLISHED] = {assume_established, ABOUT_ENDPOINT},
	[CM_MIGRATE] = {migrate, ABOUT_ENDPOINT},
	[CM_DESTROY] = {destroy, ABOUT_ENDPOINT},
	[CM_LIST_LISTENER] = {list_listener, ABOUT_SESSION},
};

/* A port may have been taken or freed; and an end whose QP has had data has surely been sent its RTU. */
static bool order_could_show(const struct order *order)
{
	uint32_t operation = order->command.operation;
	const struct endpoint *endpoint = table_find(&order->session->endpoints, order->command.id);

	return operation == CM_BIND || ((operation == CM_DISCONNECT || operation == CM_DESTROY) && endpoint &&
					endpoint->connection && connection_awaits_rtu(endpoint->connection));
}

static int carry_out(struct order *order)
{
	const struct cm_command *command = &order->command;
	struct cm_session *session = order->session;

	if (command->operation >= CM_OPERATIONS)
		return EPROTO;
	if (order_could_show(order))
		catch_up();

	enum subject subject = operations[command->operation].subject;

	if (subject != ABOUT_SESSION && !(order->channel = table_find(&session->channels, command->channel)))
		return EBADF;
	if (subject == ABOUT_ENDPOINT && !(order->endpoint = table_find(&session->endpoints, command->id)) &&
	    !(order->endpoint = endpoint_new(&session->endpoints, command->id, order->channel)))
		return ENOMEM;
	if (order->endpoint)
		order->endpoint->events.read = command->events_read;
	return operations[command->operation].serve(order);
}

/* EAGAIN if none is waiting. Any other error ends the session. */
static int serve_command(struct cm_session *session)
{
	struct order order = {.session = session};
	int error = packet_receive(session->socket.fd, &order.command, sizeof(order.command), &order.fd,
				   MSG_DONTWAIT);

	if (error && error != EMFILE)
		return error;
	order.answer.error = carry_out(&order);
	if (order.fd >= 0)
		close(order.fd);
	cm_transport_settle();
	if (order.command.wants_answer)
		packet_send(session->socket.fd, &order.answer, sizeof(order.answer), -1, MSG_DONTWAIT);
	return 0;
}

/* False if the session has ended; it then holds nothing, and the caller frees it. */
static bool serve_session(struct cm_session *session)
{
	int error = 0;

	session->being_served = true;
	for (int i = 0; i < COMMANDS_IN_A_TURN && !error; i++)
		error = serve_command(session);

	bool alive = !error || error == EAGAIN;

	if (!alive && table_any(&session->endpoints))
		catch_up();
	for (struct channel *channel; !alive && (channel = table_any(&session->channels));)
		close_channel(session, channel);
	session->being_served = false;
	return alive;
}

static void free_session(struct cm_session *session)
{
	LIST_REMOVE(session, link);
	loop_close(&session->socket);
	free(session);
}

static void session_ready(struct watch *watch, uint32_t events)
{
	struct cm_session *session = container_of(watch, struct cm_session, socket);

	(void)events;
	if (!serve_session(session))
		free_session(session);
}

int serve_open_cm(struct request *request)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return errno;
	request->fd_out = ends[1];

	struct cm_session *session = calloc(1, sizeof(*session));

	if (!session) {
		close(ends[0]);
		return ENOMEM;
	}
	session->socket = (struct watch){ends[0], session_ready};
	session->networked = profile_of(request->client->space)->networked;
	LIST_INSERT_HEAD(&sessions, session, link);

	int error = loop_watch(&session->socket, EPOLLIN);

	if (error)
		free_session(session);
	return error;
}
