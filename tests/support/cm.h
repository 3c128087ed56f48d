/* librdmacm in few words. Each helper fails the test unless its step succeeds. */
#pragma once

#include <rdma/rdma_cma.h>

#include "test.h"

#define LOCALHOST "127.0.0.1"
enum { CM_PORT = 7471 };

/* From a numeric IPv4 or IPv6 address. Lives as long as the test. */
struct sockaddr *at(const char *host, uint16_t port);
const char *host_of(const struct sockaddr *address);
uint16_t port_of(const struct sockaddr *address);

/* These create an id on a channel of its own, unless they are given one. */
struct rdma_cm_id *cm_id(struct rdma_event_channel *channel, enum rdma_port_space space);
struct rdma_cm_id *cm_listener(enum rdma_port_space space, const char *host, uint16_t port);
struct rdma_cm_id *cm_routed(struct rdma_event_channel *channel, enum rdma_port_space space,
			     struct sockaddr *destination);

/* An acknowledged event, with a copy of its private data. */
struct event {
	struct rdma_cm_event cm;
	uint8_t data[256];
	size_t length;
};

struct event cm_next_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type, int status);
#define expect_cm_event(channel, type) STEP(cm_next_event(channel, RDMA_CM_EVENT_##type, 0))
#define expect_cm_failure(channel, type, status) STEP(cm_next_event(channel, RDMA_CM_EVENT_##type, status))
#define expect_no_cm_event(channel) assert_false(readable_within((channel)->fd, QUIET_MS))

void cm_add_qp(struct rdma_cm_id *id);
void cm_set_flag(struct rdma_cm_id *id, int option, int value);

/* Parameters for an id with or without a QP. */
#define PARAMETERS(...) (&(struct rdma_conn_param){.qp_num = 0x123, .retry_count = 7, __VA_ARGS__})

/* Connects a routed id, and gives the id of the request at the listener. */
struct rdma_cm_id *cm_request(struct rdma_cm_id *client, struct rdma_cm_id *listener);

struct cm_pair {
	struct rdma_cm_id *listener, *client, *server;
};

/* An established connection with QPs, whose ends are both in this process. */
struct cm_pair cm_connect(struct rdma_cm_id *listener, struct sockaddr *destination);

/* Sends a message from one QP to the other, and checks it. A UD QP sends as `route` says. */
void cm_exchange(struct rdma_cm_id *from, struct rdma_cm_id *to, struct rdma_ud_param *route);
