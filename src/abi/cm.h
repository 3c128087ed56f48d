/* What a program and the daemon tell each other about connections. A program sends commands over one
 * sequenced-packet socket, and reads events from the socket behind each of its event channels. */
#pragma once

#include "abi/limits.h"

#include <infiniband/verbs.h>
#include <stdbool.h>

enum { CM_PORT_SPACES = 4, CM_PORTS = 1 << 16, CM_PRIVATE_BYTES = 224 };

/* The CM's part of the directory: what spares programs a wait for the daemon. */
struct cm_directory {
	/* Ports with a binding. A program takes an ephemeral port by setting its bit; the daemon clears it.
	 */
	_Atomic uint64_t ports_in_use[CM_PORT_SPACES][CM_PORTS / 64];
	/* Requests that can no longer be accepted, by their id's handle modulo MAX_CONNECTIONS. */
	_Atomic bool withdrawn[MAX_CONNECTIONS];
	_Atomic uint64_t connections_made; /* counted at the end that asked */
};

/* A socket address of AF_INET, AF_INET6 or AF_IB. */
struct cm_address {
	union ibv_gid host; /* an IPv4 address, even the wildcard, is mapped */
	uint32_t scope;
	uint16_t family;
	uint16_t space; /* enum rdma_port_space */
	uint16_t port;
};

struct cm_binding {
	struct cm_address address;
	uint8_t qp_type;
	bool reusable;
	bool family_only;
	bool listening;
	int32_t pid;
};

/* The attribute ids of the InfiniBand CM. */
enum cm_kind { CM_REQ = 0x10, CM_MRA, CM_REJ, CM_REP, CM_RTU, CM_DREQ, CM_DREP, CM_SIDR_REQ, CM_SIDR_REP };

/* The way between two ports. Times are exponents: n means 4.096 us times 2^n. */
struct cm_path {
	uint32_t flow_label;
	uint8_t mtu, rate, traffic_class, hop_limit, service_level;
	uint8_t ack_timeout;
};

/* What one end says of its QP. */
struct cm_terms {
	uint32_t qpn, qkey;
	uint32_t psn; /* the first that it expects */
	uint8_t responder_resources, initiator_depth;
	uint8_t retry_count, rnr_retry_count; /* for the other end to use */
	uint8_t flow_control, srq;
};

/* A CM message, unpacked. cm/mad.c says which kinds have which fields; the others are zero. */
struct cm_message {
	union ibv_gid source, destination;
	uint64_t transaction, service_id, guid;
	uint32_t sender_id, receiver_id;
	uint32_t xrc_qpn; /* a REP has an XRC target's number here */
	uint16_t kind, pkey;
	uint16_t status; /* a REJ's reason, or a SIDR_REP's status */
	uint8_t subject; /* of a REJ or MRA */
	uint8_t detail_bytes;
	uint8_t transport, extended_transport;
	uint8_t receiver_timeout, sender_timeout, retries; /* how long each end may take to answer */
	uint8_t ack_delay, failover;
	struct cm_terms terms;
	struct cm_path path;
	uint8_t private_data[CM_PRIVATE_BYTES];
};

/* A program names its own ids; the daemon names those that requests create, and sets this bit. */
enum { CM_PASSIVE_HANDLE = 1 << 30 };

/* A channel's socket holds at most this many events. The reader of the last asks for more, and waits. */
enum { CM_WINDOW = 32 };

enum cm_origin { CM_FROM_PEER, CM_FROM_RESOLUTION, CM_FROM_PROGRAM };

struct cm_event {
	uint32_t id;   /* first, to be peeked at */
	uint32_t type; /* enum rdma_cm_event_type */
	int32_t status;
	uint32_t new_id; /* of a request */
	uint8_t origin;
	bool ends_window;
	uint64_t argument;       /* of an event that the program wrote */
	struct cm_binding hint;  /* after a refusal, the binding that was most likely meant; or zeros */
	struct cm_message cause; /* or zeros */
};

enum cm_operation {
	CM_OPEN_CHANNEL, /* with the daemon's end of its socket */
	CM_NEXT_WINDOW,
	CM_BIND,       /* `binding`, unless another conflicts with it; also to start listening */
	CM_NOTE_BOUND, /* `binding`, on a port that the id already has */
	CM_POST,       /* `event` */
	CM_SEND,       /* `message`, whose ids and transaction the daemon fills in */
	CM_DISCONNECT,
	CM_ASSUME_ESTABLISHED,
	/* These two come with the program's end of the channel that the id leaves, for the daemon to take the
	 * id's unread events back. */
	CM_MIGRATE, /* to `channel` */
	CM_DESTROY,
	CM_LIST_LISTENER, /* answers with the fabric's listener number `id`, or ENOENT */
	CM_OPERATIONS,
};

struct cm_command {
	uint32_t operation;
	uint32_t channel;
	uint32_t id;          /* the daemon learns of an id from the first command that names it */
	uint32_t events_read; /* of the id's events, how many the process has taken from the socket */
	bool wants_answer;
	union {
		struct cm_binding binding;
		struct cm_event event;
		struct cm_message message;
	};
};

struct cm_answer {
	int32_t error;
	struct cm_binding binding; /* after CM_BIND, the one that conflicts */
};
