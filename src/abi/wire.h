/* What the wire keeps in shared memory: a part of each QP's context, and the fabric's port. */
#pragma once

#include "abi/entries.h"
#include "abi/limits.h"
#include "base/settings.h"

#include <stdatomic.h>

/* The next packet that a reliable QP is to send. */
struct send_cursor {
	uint32_t wqe;
	uint32_t wqe_psn; /* of that WQE's first packet */
	uint32_t psn;
	uint32_t fetches; /* reads and atomics before it that await their answers */
};

/* A reliable QP's packets in flight, under the requester's lock. PSNs run on past 24 bits here. */
struct wire_requester {
	uint32_t oldest_psn[2]; /* [n % 2] is the first of WQE n, set before that becomes the oldest */
	uint32_t acknowledged;  /* the first PSN that is not */
	uint32_t unsent;        /* the first PSN that has never gone out */
	uint32_t started;       /* the first WQE of which nothing has */
	struct send_cursor cursor;
	shared_flag has_cursor; /* if not, sending goes back to `acknowledged` */

	uint8_t verdict; /* of a NAK, for the WQE that holds `acknowledged` */
	uint8_t rnr_timer;
	uint8_t rewinds; /* these two count since the last progress */
	uint8_t probes;
	shared_flag has_answered;
	shared_flag has_lost;
	uint16_t window; /* in packets; 0 until the first is sent */
	uint16_t window_credit;
	uint32_t stray_psn; /* of the last response that came after a gap */
	uint32_t timed_psn; /* whose round trip is being measured, since `timed_since_ns` */
	uint32_t round_trip_ns;
	uint64_t timed_since_ns;
	uint64_t waiting_since_ns;
	uint64_t sent_at_ns;

	/* These explain a failure. */
	uint32_t reason;
	uint32_t peer_expects; /* 1 + the PSN that a NAK asked for in vain */
	int32_t send_error;
};

/* Under its own lock. The message is open while the expected PSN lies between its two. */
struct wire_responder {
	_Atomic shared_flag is_delivering; /* a message, whose ACK has yet to go */
	shared_flag has_message;
	uint8_t opcode;
	shared_flag has_gap; /* the expected packet has been asked for again */
	uint32_t first_psn, end_psn;
	uint32_t length, rkey;
	uint32_t msn;
	uint64_t address;
	uint32_t stray_psn;
	uint32_t atomics_done;
};

/* What an atomic found, kept to answer its duplicates. */
struct atomic_result {
	uint64_t original;
	uint32_t psn;
	uint32_t valid;
};

enum { ATOMIC_RESULTS_BYTES = MAX_READ_DEPTH * sizeof(struct atomic_result) };

struct wire_context {
	struct wire_requester requester;
	struct wire_responder responder;
	_Atomic uint32_t responder_lock;
	uint32_t profile;         /* the space that gave the QP its address */
	uint32_t packets_sent[2]; /* requests and responses; with the seed, they decide the faults */
	uint64_t atomic_results;  /* the device address of MAX_READ_DEPTH of them, or 0 */
};

/* The settings of one space, for whoever sends on behalf of its QPs. */
struct wire_profile {
	_Atomic uint32_t space;
	bool networked; /* it has --netdev */
	bool loops;     /* it has --wire */
	bool gso;
	uint64_t capture;    /* the daemon's handle for its --pcap file, or 0 */
	uint64_t capture_id; /* equal for one file */
	struct packet_faults faults;
};

struct wire_path {
	union ibv_gid source, destination;
	struct route route;
};

/* The ways out. The loop is a pair of Unix sockets that stands in for the network within this host; requests
 * take one direction and responses the other, so that a full queue of the first cannot lose the second. */
enum outlet { OUTLET_NETWORK, OUTLET_LOOP_REQUESTS, OUTLET_LOOP_RESPONSES, OUTLET_DAEMON, OUTLETS };

/* An ACK that waits to share a system call with its program's reply. It outlasts its QP. */
struct owed_ack {
	struct wire_path path;
	uint32_t peer_qpn, psn, msn;
	uint8_t outlet;
};

/* How long the UDP port stays open after its last user. */
enum { PORT_LINGER_NS = 1000 * 1000 * 1000 };

struct wire_port {
	/* Written by the daemon alone. */
	_Atomic uint64_t sockets[OUTLETS]; /* handles, or 0 while closed */
	uint32_t ifindex;
	char ifname[IF_NAMESIZE];
	uint32_t family;
	uint32_t mtu;          /* enum ibv_mtu */
	uint32_t buffer_bytes; /* that a socket here holds */
	atomic_bool gso_refused;
	atomic_bool has_captures;
	atomic_bool left_to_pollers; /* the daemon is not woken by packets, and looks in now and then */

	OWN_LINE _Atomic uint32_t receiver; /* the agent that is taking packets in */
	_Atomic uint64_t polled_at_ns;
	_Atomic uint32_t bursts_polled; /* by programs */
	OWN_LINE atomic_bool loop_has_packets;
	OWN_LINE _Atomic uint64_t ack_ticket; /* a count << 32 | the QP that owes `ack`, or 0 */
	struct owed_ack ack;

	struct wire_profile profiles[MAX_SPACES];
};
