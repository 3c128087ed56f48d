#include "daemon/cm_endpoints.h"

#include "base/table.h"
#include "cm/address.h"
#include "daemon/cm_transport.h"
#include "fabric/gids.h"

#include <errno.h>
#include <stdlib.h>

/* Further requests are dropped, for their senders to repeat. */
enum { MOST_WAITING_REQUESTS = 1 << 15 };

struct endpoint *endpoint_new(struct key_table *table, uint32_t handle, struct channel *channel)
{
	struct endpoint *endpoint = malloc(sizeof(*endpoint));

	if (endpoint)
		*endpoint = (struct endpoint){.events.handle = handle, .table = table};
	if (!endpoint || !table_add(table, &endpoint->events.handle)) {
		free(endpoint);
		return NULL;
	}
	source_attach(&endpoint->events, channel);
	return endpoint;
}

static void endpoint_free(struct endpoint *endpoint)
{
	if (endpoint->connection)
		connection_release(endpoint->connection);
	ports_release(&endpoint->port);
	source_detach(&endpoint->events);
	table_remove(endpoint->table, endpoint->events.handle);
	free(endpoint);
}

/* The endpoint that an unread request has made, which shares its listener's fate; or NULL. */
static struct endpoint *made_by(const struct endpoint *listener, const struct queued_event *queued)
{
	return queued->event.new_id ? table_find(listener->table, queued->event.new_id) : NULL;
}

void endpoint_destroy(struct endpoint *endpoint, int programs_fd)
{
	struct channel *channel = endpoint->events.channel;
	struct queued_event *queued;

	source_recall(&endpoint->events, programs_fd, endpoint->table);
	TAILQ_FOREACH(queued, &endpoint->events.queued, in_source) {
		struct endpoint *child = made_by(endpoint, queued);

		if (child)
			endpoint_free(child);
	}
	if (programs_fd >= 0)
		ports_note_leaving(&endpoint->port);
	endpoint_free(endpoint);
	if (programs_fd >= 0)
		channel_send(channel);
}

void endpoint_migrate(struct endpoint *endpoint, struct channel *channel, int programs_fd)
{
	struct channel *old = endpoint->events.channel;
	struct queued_event *queued;

	source_recall(&endpoint->events, programs_fd, endpoint->table);
	TAILQ_FOREACH(queued, &endpoint->events.queued, in_source) {
		struct endpoint *child = made_by(endpoint, queued);

		if (child)
			source_move(&child->events, channel);
	}
	source_move(&endpoint->events, channel);
	channel_send(old);
	channel_send(channel);
}

int endpoint_bind(struct endpoint *endpoint, const struct cm_binding *binding, struct endpoint **rival)
{
	int error;
	struct port_holder *holder = ports_conflict(binding, &endpoint->port, &error);

	*rival = holder ? container_of(holder, struct endpoint, port) : NULL;
	if (!holder)
		ports_hold(&endpoint->port, binding);
	return error;
}

static _Atomic bool *withdrawn(const struct endpoint *endpoint)
{
	return &directory->cm.withdrawn[endpoint->events.handle % MAX_CONNECTIONS];
}

/* perftest connects twice, and counts on its server to listen again sooner than a card can connect. */
static struct cm_address last_remote_listener;

static void report(void *owner, enum rdma_cm_event_type type, int status, const struct cm_message *cause)
{
	struct endpoint *endpoint = owner;
	struct cm_event event = {.type = type, .status = status, .origin = CM_FROM_PEER};

	if (endpoint->unanswered) {
		*withdrawn(endpoint) = true;
		return;
	}
	if (cause)
		event.cause = *cause;
	if (cause && type == RDMA_CM_EVENT_CONNECT_RESPONSE && cm_gid_is_remote(&cause->source))
		last_remote_listener = endpoint->destination;
	if (cause && status && endpoint->destination.family && !cm_gid_is_remote(&cause->source)) {
		const struct port_holder *nearest = ports_nearest(&endpoint->destination);

		if (nearest)
			event.hint = nearest->binding;
	}
	source_post(&endpoint->events, &event);
}

static enum admission admit(struct connection *connection, const struct cm_message *request)
{
	struct cm_address source, destination;

	request_get_addresses(request, AF_UNSPEC, &source, &destination);

	struct port_holder *holder = ports_listener_for(&destination);

	if (!holder)
		return ports_expect_listener(&destination) ? ADMIT_NO_LISTENER_YET : ADMIT_NO_LISTENER;
	if (cm_gid_is_remote(&request->source) &&
	    !container_of(holder, struct endpoint, port)->events.channel->networked)
		return ADMIT_NO_LISTENER;
	if (holder->binding.qp_type && holder->binding.qp_type != mad_qp_type(request))
		return ADMIT_WRONG_TYPE;

	struct endpoint *listener = container_of(holder, struct endpoint, port);
	uint32_t handle = CM_PASSIVE_HANDLE | connection_id(connection) % CM_PASSIVE_HANDLE;
	struct cm_event event = {.type = RDMA_CM_EVENT_CONNECT_REQUEST, .new_id = handle, .cause = *request};
	struct endpoint *child = listener->events.queued_count < MOST_WAITING_REQUESTS
					 ? endpoint_new(listener->table, handle, listener->events.channel)
					 : NULL;

	if (!child)
		return ADMIT_NO_ROOM;
	*withdrawn(child) = false;
	if (source_post(&listener->events, &event)) {
		endpoint_free(child);
		return ADMIT_NO_ROOM;
	}
	child->unanswered = true;
	child->connection = connection;
	connection_adopt(connection, child);
	return ADMIT;
}

static void send_request(struct endpoint *endpoint, const struct cm_message *request)
{
	struct cm_address source;

	request_get_addresses(request, endpoint->port.binding.address.family, &source,
			      &endpoint->destination);
	endpoint->connection = connection_request(endpoint, request);
	if (!endpoint->connection)
		report(endpoint, RDMA_CM_EVENT_CONNECT_ERROR, -ENOMEM, NULL);
	else if (endpoint->destination.port == last_remote_listener.port &&
		 gid_equal(&endpoint->destination.host, &last_remote_listener.host))
		connection_expect_listener(endpoint->connection);
}

void endpoint_send(struct endpoint *endpoint, const struct cm_message *message)
{
	if (!endpoint->connection) {
		if (message->kind == CM_REQ || message->kind == CM_SIDR_REQ)
			send_request(endpoint, message);
		return;
	}

	bool sent = connection_answer(endpoint->connection, message);

	if (sent && message->kind == CM_RTU)
		directory->cm.connections_made++;
	if (message->kind != CM_REP)
		return;
	endpoint->unanswered = false;
	/* The request was withdrawn just as the program accepted it. */
	if (!sent)
		report(endpoint, RDMA_CM_EVENT_REJECTED, REJECT_TIMEOUT, NULL);
}

void endpoints_start(void)
{
	cm_transport_start((struct connection_hooks){.admit = admit, .report = report});
}
