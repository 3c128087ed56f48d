/* An rdma_cm_id as the daemon knows it: a source of events, with perhaps a port and a connection. */
#pragma once

#include "daemon/cm_channels.h"
#include "daemon/cm_ports.h"

struct endpoint {
	struct event_source events; /* first: its handle is the key of `table` */
	struct key_table *table;    /* of its session's endpoints */
	struct port_holder port;
	struct connection *connection;
	struct cm_address destination; /* of its own request */
	bool unanswered;               /* a request that the program has not accepted: it gets no events */
};

void endpoints_start(void);

/* NULL if memory is short. */
struct endpoint *endpoint_new(struct key_table *table, uint32_t handle, struct channel *channel);

/* `programs_fd` is the program's end of the endpoint's channel, or -1 if that is closing. */
void endpoint_destroy(struct endpoint *endpoint, int programs_fd);
void endpoint_migrate(struct endpoint *endpoint, struct channel *channel, int programs_fd);

/* Checks for conflicts, and gives the endpoint in the way. */
int endpoint_bind(struct endpoint *endpoint, const struct cm_binding *binding, struct endpoint **rival);

void endpoint_send(struct endpoint *endpoint, const struct cm_message *message);
