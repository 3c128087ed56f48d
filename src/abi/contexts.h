/* The context of each kind of object, as it lies in a function's tables.
 *
 * Contexts are never unmapped and never change type, so a stale reference is harmless until it is checked.
 * The driver writes a context's first part and then advances the function's epoch; the parts after it
 * belong to the holder of the lock that is named there. */
#pragma once

#include "abi/entries.h"
#include "abi/limits.h"
#include "abi/wire.h"

#include <stdatomic.h>

/* Holds the id of the agent that has it, so that it can be taken from the dead. Zero is unlocked. */
typedef _Atomic uint32_t shared_lock;

/* Starts every context. */
struct slot {
	_Atomic uint32_t live;
	uint32_t next_free;
};

/* One region of an MTR: all that is needed to find its pages. Tables are arrays of device addresses in the
 * function's heap, each as long as its entries in use. */
struct mtr_region {
	uint64_t root; /* the region's first root entry; with no hops, the device address of its first page */
	uint32_t pages;
	uint8_t page_shift;
	uint8_t ba_shift;
	uint8_t hops;
	uint8_t flags; /* the driver's, for freeing */
};

/* The page of a ring that was used last, as one word: see mtr_entry(). Zero is none. */
typedef uint64_t mtr_cursor;

struct ring {
	struct mtr_region map;
	uint8_t depth_shift;
	uint8_t stride_shift;
};

struct pd_context {
	struct slot slot;
	_Atomic uint32_t users;
};

enum key_kind { KEY_MR, KEY_MR_ON_DEMAND, KEY_MR_DEVICE, KEY_MR_NULL, KEY_MW_TYPE_1, KEY_MW_TYPE_2 };

/* A key holds its index in bits 28:8, mixed with the function's salt. Its other bits tell the uses of one
 * index apart; a program may choose bits 7:0 of a window's. */
enum { KEY_INDEX_SHIFT = 8, KEY_TAG_MASK = 0xff };

/* An MR or an MW. To change one: clear `valid`, revoke, write, set `valid`. */
struct key_context {
	OWN_LINE struct slot slot;
	_Atomic uint32_t valid; /* clear in an unbound window. Keys outlast it, to explain stale ones */
	uint32_t lkey;
	uint32_t rkey;
	uint32_t pd;
	uint32_t access; /* enum ibv_access_flags */
	uint32_t kind;
	uint64_t iova;
	uint64_t length;
	/* MR */
	uint64_t host_address; /* of the first byte, in `space`; for device memory, the offset in `dm` */
	uint32_t space;
	uint32_t page_offset; /* of the first byte in the PBL's first page */
	struct mtr_region pbl;
	_Atomic uint32_t bound_windows;
	uint32_t dm;
	/* MW */
	uint64_t mr_offset;
	uint32_t mr;
	uint32_t qpn; /* that a type 2 window is bound to */
	uint32_t generation;
};

/* A shared mapping of the program's that peers map too: one range of a file. */
struct aperture_context {
	struct slot slot;
	_Atomic uint64_t file; /* the daemon's handle, never used twice */
	uint64_t file_offset;
	uint64_t length;
	uint64_t host_address; /* where `space` has it, which serves when a peer cannot map it */
	uint64_t device, inode;
	uint32_t space;
	uint32_t writable;
	uint32_t users;
};

struct dm_context {
	struct slot slot;
	uint64_t address;
	uint32_t length;
	_Atomic uint32_t users;
};

/* A completion channel, or a context's asynchronous events. Its descriptor holds one token an entry. */
struct eq_context {
	OWN_LINE struct slot slot;
	struct ring ring;
	uint64_t signal; /* the daemon's handle: a channel's eventfd, or a context's socket */
	uint32_t asynchronous;
	_Atomic uint64_t produced; /* may lag by one: see eq_push() */
	_Atomic uint64_t consumed;
	_Atomic uint64_t announced; /* the daemon has sent tokens for the entries before this one */
};

/* A range of host addresses that only grows. Empty while `end` is 0. */
struct hull {
	_Atomic uint64_t not_start; /* inverted, so that both ends grow upwards from zero */
	_Atomic uint64_t end;
};

enum cq_arm { CQ_DISARMED, CQ_ARMED_SOLICITED, CQ_ARMED };
enum { CQ_HAS_CHANNEL = 1, CQ_TIMESTAMPS = 2, CQ_IGNORES_OVERRUN = 4 };

struct cq_context {
	OWN_LINE struct slot slot;
	struct ring ring;
	uint32_t capacity;
	uint8_t flags;
	uint8_t data_shift;
	_Atomic shared_flag overrun;
	uint32_t space; /* its creator, in whose memory alone a poll scatters */
	uint64_t data;  /* the ring where messages wait for the poll that scatters them */
	struct hull scatter_hull;

	OWN_LINE shared_lock lock;
	uint32_t data_produced;
	uint64_t produced;
	mtr_cursor cursor;
	uint64_t known_consumed; /* these two copy the record, and are refreshed when they show no room */
	uint32_t known_data_consumed;
	/* With CQE `produced`, the redo record: whoever finds that published by a dead holder commits it. */
	uint32_t redo_qpn;
	uint32_t redo_psn;
	uint32_t redo_data_produced;

	OWN_LINE _Atomic uint32_t arm;
	uint32_t channel;
	uint32_t async_eq;
	_Atomic uint32_t users;

	OWN_LINE shared_lock scatter_lock;
	_Atomic uint64_t scattered; /* the messages of the CQEs before this one are in place */
	/* 1 + the consumer index at which waiting for a poll last failed: for room, and for a receive. */
	_Atomic uint64_t abandoned_at, dropping_at;
};

/* The consuming end of an RQ or an SRQ. */
struct receive_cursor {
	uint32_t consumed;
	uint32_t known_posted; /* copies the record, and is refreshed when it shows no WQE */
	mtr_cursor wqe_cursor;
};

#define SRQ_MANY_CQS UINT32_MAX

struct srq_context {
	OWN_LINE struct slot slot;
	struct ring wqes;
	struct ring indices;
	uint32_t pd;
	uint32_t number; /* in the fabric, for XRC */
	_Atomic uint32_t
		only_cq; /* 1 + the CQ that all its QPs have had; 0 before the first, or SRQ_MANY_CQS */

	OWN_LINE shared_lock lock; /* taken after a CQ's */
	uint32_t taker;            /* the QP that a WQE last moved to: the redo record */
	struct receive_cursor receive;
	mtr_cursor index_cursor;
	_Atomic uint32_t limit;

	OWN_LINE uint32_t xrc_domain; /* the id of the domain's function, or 0 */
	uint32_t cq;
	uint32_t async_eq;
	_Atomic uint32_t users;
};

enum stall { STALL_NONE, STALL_BUSY, STALL_RNR, STALL_NO_RESPONSE, STALL_HELD, STALL_IN_FLIGHT };

/* The send side of a QP. The thread that posts owns it, until it sets `handed_over`; from then on it
 * belongs to the holder of `lock`, who clears that flag when no work is left. */
struct requester {
	OWN_LINE uint32_t done;
	uint32_t psn;
	mtr_cursor wqe_cursor;
	uint64_t peer_epoch; /* at which the peer was last seen to accept this QP */
	uint32_t peer_function;
	uint32_t peer_index;
	_Atomic shared_flag handed_over;
	uint8_t stall;
	uint8_t timeouts; /* these and the rest describe WQE `done` */
	uint8_t rnr_naks;
	shared_flag responded; /* an atomic has been carried out, and found `original` */
	shared_flag finished;  /* with `status`; only its CQE is missing */
	uint8_t status;
	uint32_t bytes_moved;
	uint32_t reason;
	mtr_cursor sge_cursor;
	shared_lock lock;

	_Atomic uint64_t deadline_ns;
	uint64_t stalled_since_ns;
	uint64_t original;
	_Atomic uint32_t drain_at; /* in SQD, the first WQE that must not start */
	_Atomic shared_flag drain_event;
	uint8_t impatience; /* shortens holds: see device/marks.c */
	uint32_t retries;   /* these two are only counted, to be shown */
	uint32_t errors;
};

/* The SRQ WQE that a QP took for a message not yet complete. One word, so that no death splits it. */
struct held_wqe {
	_Alignas(8) uint32_t number; /* plus 1; 0 if none is held */
	uint32_t taken_until;        /* the SRQ's consumer index after the last one was taken */
};

/* The receive side of a QP, under the lock of the CQ that it completes to. */
struct responder {
	OWN_LINE struct receive_cursor receive;
	_Atomic uint32_t psn;
	_Atomic uint32_t placing; /* the agent that is filling the current receive with no lock held */
	_Atomic struct held_wqe held;
	uint32_t held_srqn; /* for XRC, the SRQ that it came from */
	uint32_t resets_seen;
	_Atomic shared_flag last_wqe_reported;
	_Atomic uint64_t flush_at_ns; /* when the daemon is to flush receives again, or 0 */
};

struct qp_context {
	OWN_LINE struct slot slot;
	uint32_t qpn;
	uint32_t index;
	_Atomic uint8_t state; /* enum ibv_qp_state */
	uint8_t type;          /* enum ibv_qp_type */
	uint8_t mtu_shift;
	shared_flag signal_all;
	uint32_t pd;
	uint32_t send_cq;
	uint32_t recv_cq;
	uint32_t srq; /* 1 + its index */
	uint32_t dest_qpn;
	struct ring rq;

	struct ring sq;
	struct ring sges; /* one entry a WQE: its slice */
	struct route route;
	uint32_t async_eq;
	shared_flag blocks_own_multicast;
	_Atomic shared_flag established;
	shared_flag on_wire;   /* it sends packets, and so its requester is always locked */
	shared_flag networked; /* other hosts can reach it */
	/* A reset cannot wait for the CQ's lock, so the next holder of that restarts the RQ at `rq_start`. */
	_Atomic uint32_t resets;
	uint32_t rq_start;

	struct requester requester;
	struct responder responder;

	OWN_LINE struct ibv_qp_attr attr; /* as last set; the fields above take precedence */
	union ibv_gid sgid;
	uint64_t openers; /* of an XRC receive QP: MAX_XRC_OPENERS of struct xrc_opener */
	uint32_t opener_count;
	_Atomic uint32_t multicast_groups;
	struct wire_context wire;
};

struct xrc_opener {
	uint32_t function;
	uint32_t async_eq;
};

/* Record doorbells: the indices that the provider owns. Each has a line, as peers read them. */
struct queue_record {
	OWN_LINE _Atomic uint32_t receives_posted;
	_Atomic uint32_t sends_posted;
};

struct cq_record {
	OWN_LINE _Atomic uint64_t consumed;
	_Atomic uint32_t data_consumed;
};

/* Why a request failed, for the process that will poll its CQE. Ids run from 1 to REASON_IDS. */
enum { REASON_SLOTS = 256, REASON_IDS = 0x7fff, REASON_BYTES = 368 };

struct reason {
	_Atomic uint32_t id;
	uint32_t kind; /* equal for reasons with one format */
	char text[REASON_BYTES];
};
