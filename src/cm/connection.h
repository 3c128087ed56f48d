/*
 * The InfiniBand CM's state machine, for every connection of a fabric. It runs in the daemon's one thread,
 * and knows nothing of programs or of how datagrams travel. Whatever carries them is given each by
 * `transmit`, and hands arrivals to connections_receive().
 */
#pragma once

#include "cm/mad.h"

#include <rdma/rdma_cma.h>

struct connection;

enum admission {
	ADMIT,
	ADMIT_NO_LISTENER,
	ADMIT_NO_LISTENER_YET, /* one is likely any moment: ask again for a little while */
	ADMIT_WRONG_TYPE,
	ADMIT_NO_ROOM, /* drop the request, for its sender to repeat */
};

/* None of these may call back into the state machine, except connection_adopt() from `admit`. */
struct connection_hooks {
	/* May lose, repeat and reorder datagrams. */
	void (*transmit)(const union ibv_gid *source, const union ibv_gid *destination,
			 const uint8_t mad[MAD_BYTES]);
	/* Finds an owner for a new request. */
	enum admission (*admit)(struct connection *connection, const struct cm_message *request);
	/* `cause` is NULL where a timer was the cause. */
	void (*report)(void *owner, enum rdma_cm_event_type type, int status, const struct cm_message *cause);
	/* Whether a GID is another host's, whose death would go unseen. */
	bool (*is_remote)(const union ibv_gid *gid);
	uint64_t (*clock_ns)(void);
};

void connections_start(const struct connection_hooks *hooks);

/* Any bytes are safe. False if they are no CM message. */
bool connections_receive(const union ibv_gid *source, const union ibv_gid *destination, const uint8_t *mad,
			 size_t length);

/* Serves the timers that are due, and gives the time at which to call again, or UINT64_MAX. Any other call
 * may bring that time forward. */
uint64_t connections_tick(void);

/* Sends a REQ or SIDR_REQ. NULL if there is no room for another connection. */
struct connection *connection_request(void *owner, const struct cm_message *request);

/* Has a REQ go again for a moment, should it find nobody listening. */
void connection_expect_listener(struct connection *connection);

void connection_adopt(struct connection *connection, void *owner);

/* Unique, even modulo MAX_CONNECTIONS, until the connection is released. */
uint32_t connection_id(const struct connection *connection);

/* Sends the owner's REP, RTU, REJ or SIDR_REP. False if the time for that has passed. */
bool connection_answer(struct connection *connection, const struct cm_message *answer);

/* Whether a REP has been sent, and no RTU has come. */
bool connection_awaits_rtu(const struct connection *connection);

/* For an owner whose QP has received data before the RTU. */
int connection_assume_established(struct connection *connection);

/* Sends a DREQ, or answers the peer's; in other states it does nothing. */
void connection_disconnect(struct connection *connection);

/* The owner lets go. The connection ends whatever it has begun, and then frees itself. */
void connection_release(struct connection *connection);
