/* The state machine's memory: its connections, the three ways to find one, and their timers. */
#pragma once

#include "cm/connection.h"

#include <sys/queue.h>

/* From REQ_SENT to DREQ_SENT, in the order of a connection's life. */
enum connection_state {
	STATE_CLOSED,
	STATE_UNCLAIMED, /* a request without an owner yet; `last_sent` holds it */
	STATE_REQ_SENT,
	STATE_REQ_RECEIVED,
	STATE_REP_SENT,
	STATE_REP_RECEIVED,
	STATE_ESTABLISHED,
	STATE_DREQ_SENT,
	STATE_DREQ_RECEIVED,
	STATE_TIMEWAIT,
	STATE_SIDR_SENT,
	STATE_SIDR_RECEIVED,
};

/* Something of the peer's by which a connection can be found. */
enum peer_key { PEER_ID, PEER_QPN, PEER_KEYS };

struct peer_name {
	union ibv_gid gid;
	uint32_t key, value;
};

struct connection {
	enum connection_state state;
	void *owner; /* NULL once released */
	uint32_t id, peer_id;
	uint32_t qpn, peer_qpn;
	union ibv_gid gid, peer_gid;
	uint64_t transaction; /* of the exchange in progress */
	bool xrc_target;
	bool disconnected; /* the owner has been told so */
	bool peer_is_slow; /* an MRA has come */
	bool concluded;    /* `last_sent` is a REJ or SIDR_REP */
	uint8_t retries, retries_left;
	uint64_t answer_ns;           /* how long the peer may take to answer */
	uint64_t retry_ns;            /* the same, or what an MRA has asked for */
	uint64_t timewait_ns;         /* how long its packets may live */
	uint64_t asks_again_until_ns; /* when told that nobody listens */
	uint64_t deadline_ns;         /* 0 without a timer */
	LIST_ENTRY(connection) timed;
	struct peer_name names[PEER_KEYS];
	bool listed[PEER_KEYS];
	uint8_t last_sent[MAD_BYTES];
};

/* NULL if there is no room. */
struct connection *connection_new(const union ibv_gid *gid, const union ibv_gid *peer_gid);
void connection_free(struct connection *connection);

struct connection *connection_by_id(uint32_t id);
struct connection *connection_by_peer(const union ibv_gid *peer_gid, enum peer_key key, uint32_t value);
void connection_list(struct connection *connection, enum peer_key key, uint32_t value);
void connection_unlist(struct connection *connection, enum peer_key key);

/* A deadline of 0 stops the timer. */
void connection_set_timer(struct connection *connection, uint64_t deadline_ns);

/* Stops each timer that is due and calls `expire`, which may free that connection. Gives the next time. */
uint64_t connection_run_timers(uint64_t now_ns, void (*expire)(struct connection *connection));
