/* The entries of the queues: WQEs, CQEs and event entries.
 *
 * Entry n (a free-running count) of an SQ or CQ sits in slot n % depth, with the owner bit set on even
 * laps, so a zeroed ring is empty. The producer writes the word with the owner bit last. */
#pragma once

#include "base/bits.h"

#include <infiniband/verbs.h>

/* True unless zero. A bool that a program has overwritten would have no defined value. */
typedef uint8_t shared_flag;

#define OWNER_BIT UINT32_C(0x80000000)

static inline uint32_t owner_bit(uint64_t n, unsigned depth_shift)
{
	return shift_down(n, depth_shift) & 1 ? 0 : OWNER_BIT;
}

/* Also an extended SGE. A receive WQE is an array of these; one of length 0 ends it early. */
struct data_segment {
	uint32_t length;
	uint32_t lkey;
	uint64_t address;
};

enum { SEGMENT_SHIFT = 4, WQE_SHIFT = 6, CQE_SHIFT = 6, EQE_SHIFT = 3, SRQ_INDEX_SHIFT = 2 };

/* The values are those of enum ibv_wr_opcode, the last two of which older headers lack. */
enum wqe_opcode {
	OP_WRITE,
	OP_WRITE_IMM,
	OP_SEND,
	OP_SEND_IMM,
	OP_READ,
	OP_COMPARE_SWAP,
	OP_FETCH_ADD,
	OP_LOCAL_INV,
	OP_BIND,
	OP_SEND_INV,
	OP_FLUSH = 14,
	OP_ATOMIC_WRITE,
	OPCODES,
};

/* The flags of a WQE's head, above its opcode: enum ibv_send_flags, shifted. */
enum {
	WQE_FLAGS_SHIFT = 8,
	WQE_FENCE = IBV_SEND_FENCE << WQE_FLAGS_SHIFT,
	WQE_SIGNALED = IBV_SEND_SIGNALED << WQE_FLAGS_SHIFT,
	WQE_SOLICITED = IBV_SEND_SOLICITED << WQE_FLAGS_SHIFT,
	WQE_INLINE = IBV_SEND_INLINE << WQE_FLAGS_SHIFT,
};

/* The marks of a WQE's head: see device/marks.h. */
enum {
	WQE_STATUS_SHIFT = 16,
	WQE_FORCED_STATUS = 0xff << WQE_STATUS_SHIFT, /* fails with this status, and has no effect */
	WQE_HOLD = 1 << 24,                           /* waits before it begins */
	WQE_HOLD_COMPLETION = 1 << 25,                /* waits between its effect and its CQE */
	WQE_OVERTAKEN = 1 << 26,                      /* a read that lets the next request go first */
	WQE_CARRIED_OUT = 1 << 27,                    /* has gone first */
	WQE_MARKS = WQE_FORCED_STATUS | WQE_HOLD | WQE_HOLD_COMPLETION | WQE_OVERTAKEN | WQE_CARRIED_OUT,
};

/* What an address handle or a connected QP puts in the network headers. */
struct route {
	uint32_t flow_label;
	uint8_t traffic_class;
	uint8_t hop_limit;
	uint8_t sgid_index;
	uint8_t service_level;
};

enum { FLUSH_WHOLE_MR = 1 << 8 };

/* Segments that do not fit here, and inline data that does not, lie in the WQE's slice of the extended
 * SGE ring. Zero-length SGEs are dropped. */
struct send_wqe {
	uint32_t head; /* opcode, flags, owner bit */
	uint32_t length;
	uint32_t immediate; /* big-endian as in verbs; or a key to invalidate or bind; or a flush's type */
	uint32_t xrc_srqn : 24;
	uint32_t segment_count : 8;
	union {
		struct {
			uint64_t address;
			uint32_t rkey;
		} remote;
		struct {
			uint32_t qpn;
			uint32_t qkey;
			struct route route;
		} datagram;
	};
	union {
		struct data_segment segments[2];
		uint8_t inline_data[32];
		struct {
			struct data_segment result;
			uint64_t swap_or_add;
			uint64_t compare;
		} atomic;
		struct {
			struct data_segment first;
			union ibv_gid dgid;
		} ud;
		struct {
			uint64_t length;
			uint32_t mr_lkey;
			uint32_t access;
			uint32_t type;
		} bind; /* with remote.address, and the window's present key in remote.rkey */
	};
};
_Static_assert(sizeof(struct send_wqe) == 1 << WQE_SHIFT, "one cache line");

/* A datagram's destination takes the place of the second segment. */
static inline unsigned segments_in_wqe(enum ibv_qp_type type)
{
	return type == IBV_QPT_UD ? 1 : 2;
}

/* A CQE's head: opcode (enum ibv_wc_opcode) in 7:0, status in 15:8, enum ibv_wc_flags in 23:16, then these.
 */
enum {
	CQE_STATUS_SHIFT = 8,
	CQE_WC_FLAGS_SHIFT = 16,
	CQE_XRC = 1 << 24,            /* `queue` is an SRQ, and `source` the receiving QP's number */
	CQE_DATA_INLINE = 1 << 25,    /* the message is in `payload`, still to be scattered */
	CQE_DATA_IN_RING = 1 << 26,   /* the message is in the CQ's data ring, still to be scattered */
	CQE_DATA_AFTER_GAP = 1 << 27, /* the message starts with GRH_IPV4_GAP zeros, which are left out */
	CQE_IN_STREAM = 1 << 28,      /* a hint: its sender has been sending, and doing nothing else */
	CQE_DATA = CQE_DATA_INLINE | CQE_DATA_IN_RING,
};

enum { GRH_BYTES = 40, GRH_IPV4_GAP = 20 };

struct cqe {
	_Atomic uint32_t head;
	uint32_t queue; /* the QP's index in its function */
	uint32_t byte_count;
	uint32_t immediate;
	uint32_t source; /* QP number in 23:0, service level in 27:24 */
	uint32_t wqe;    /* the WQE's free-running count, or its number in an SRQ */
	union {
		uint8_t payload[40]; /* 32 bytes on a CQ that takes timestamps */
		struct {
			uint32_t data_position;
			uint32_t reason; /* of an error: see struct reason */
			uint8_t unused[24];
			uint64_t timestamp_ns;
		};
	};
};
_Static_assert(sizeof(struct cqe) == 1 << CQE_SHIFT, "one cache line");

/* An event entry is one word, so that a compare-and-swap publishes it without a lock. It carries its lap,
 * counted from 1, in place of an owner bit. */
union eqe {
	uint64_t word;
	struct {
		uint64_t index : 24; /* of the QP, CQ or SRQ in its function; an XRC receive QP's number; a
					port */
		uint64_t type : 8;   /* enum ibv_event_type, or one of the two below */
		uint64_t by_number : 1;
		uint64_t reason : 15;
		uint64_t lap : 16;
	};
};

enum { EVENT_COMPLETION = 0xfe, EVENT_WITHDRAWN = 0xff };
