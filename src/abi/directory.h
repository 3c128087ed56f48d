/* The directory: the one memory file that a whole fabric shares. The daemon creates it.
 *
 * The id of a function, space or agent is its slot plus a generation times the size of its table, and is
 * never 0. */
#pragma once

#include "abi/cm.h"
#include "abi/function.h"

#include <net/if.h>
#include <pthread.h>
#include <sys/uio.h>

/* An address space: one process, from its first verb until it exits or execs. */
struct space_slot {
	/* A robust mutex that a thread of the space holds for good. The kernel marks it before the address
	 * space goes, so reading it proves life with no system call. */
	OWN_LINE pthread_mutex_t life;
	_Atomic uint32_t id;
	int32_t pid; /* in pid_namespace */
	uint64_t pid_namespace;
	uint64_t memory; /* the daemon's handle for its /proc/self/mem, or 0 */
	char name[16];
};

enum agent_mode {
	AGENT_IDLE,
	AGENT_BUSY,    /* may touch the queues of the QPs that it claims, but no MR */
	AGENT_SYSCALL, /* moves bytes as `iov` says, so that zeroing its length stops it */
	AGENT_MEMCPY,  /* moves bytes by itself, and can only be waited for */
};

enum side { SIDE_LOCAL, SIDE_REMOTE, SIDES };

struct claim {
	_Atomic uint32_t function;
	_Atomic uint32_t qpn;
	_Atomic uint64_t keys; /* bit n: some key whose index is n modulo 64 */
};

enum counter {
	COUNT_REQUESTS, /* carried out; a multicast counts once */
	COUNT_BYTES,
	COUNT_ERRORS,
	COUNT_DROPS, /* UC and UD messages that found no taker */
	COUNT_RNR_NAKS,
	COUNT_TIMEOUTS,
	COUNT_PACKETS_SENT,
	COUNT_PACKETS_RESENT,
	COUNT_PACKETS_RECEIVED,
	COUNT_PACKETS_MALFORMED, /* or with a wrong ICRC */
	COUNT_PACKETS_IGNORED,   /* for no QP that is connected to their sender */
	COUNTERS,
};

enum { AGENT_MODE_MASK = 3, AGENT_TURN = 4 };

/* A thread that runs the engine, and what it is touching. See device/revoke.h. */
struct agent_slot {
	OWN_LINE _Atomic uint32_t id; /* 0 while free */
	_Atomic uint32_t space;
	int32_t tid;
	uint32_t generation;
	_Atomic uint32_t activity; /* an agent_mode, plus AGENT_TURN for each attempt that it has begun */
	struct claim claims[SIDES];
	/* Never reset, so the sum over all slots is the fabric's total. */
	OWN_LINE _Atomic uint64_t counters[COUNTERS];
	struct iovec iov;
	_Atomic uint64_t owed_event; /* while it raises a completion event: function id << 32 | CQ */
	uint64_t proc_device;        /* of its /proc, which may be that of another PID namespace */
	int32_t proc_tid;            /* by which that knows the thread, or 0 */
};

struct function_slot {
	_Atomic uint32_t id;
	uint32_t creator; /* a space */
	uint64_t memory;  /* the daemon's handle for its file */
};

/* Written by the daemon alone. An entry keeps its index for as long as its address exists. */
struct gid_entry {
	union ibv_gid gid; /* zero in an empty slot */
	uint32_t ifindex;
	char ifname[IF_NAMESIZE];
};

struct multicast_attachment {
	_Atomic uint32_t function; /* 0 while free */
	_Atomic uint32_t qpn;      /* set last, cleared first */
	union ibv_gid group;
};

enum { NUMBER_BLOCKS = 1 << (NUMBER_BITS - NUMBER_BLOCK_SHIFT), ATOMIC_LOCKS = 1024 };

struct directory {
	uint64_t instance; /* random: tells one daemon from the next */
	uint32_t daemon_space;
	_Atomic uint32_t space_limit, agent_limit, function_limit, multicast_limit; /* high-water marks */
	atomic_bool port_down; /* by `verbena inject`: nothing is sent or received */
	struct gid_entry gids[MAX_GIDS];

	/* The needs-wakeup flag: the daemon will look at `functions_with_work` by this time unasked. */
	OWN_LINE _Atomic uint64_t daemon_wakes_at_ns;
	_Atomic uint64_t functions_with_work[MAX_FUNCTIONS / 64];

	OWN_LINE _Atomic uint32_t next_block[NUMBER_KINDS];
	struct function_slot functions[MAX_FUNCTIONS];
	struct space_slot spaces[MAX_SPACES];
	struct multicast_attachment multicast[MAX_MULTICAST_ATTACHMENTS];
	struct {
		OWN_LINE shared_lock lock;
	} atomic_locks[ATOMIC_LOCKS];
	/* A function's id << 32 | the index there of the block's first object; 0 while free. */
	_Atomic uint64_t number_blocks[NUMBER_KINDS][NUMBER_BLOCKS];
	struct cm_directory cm;
	struct wire_port wire;
	struct agent_slot agents[MAX_AGENTS];
};
