/* Agents: the threads that run the engine. An agent works in turns. In each it enters at most two
 * functions, notes their epochs, and claims what it may touch there; see revoke.h for the other half. */
#pragma once

#include "base/explain.h"
#include "device/mtr.h"

enum extent_kind {
	EXTENT_PRIVATE,
	EXTENT_SHARED,    /* mapped by every process that reaches it */
	EXTENT_ON_DEMAND, /* may be missing, so only a system call may touch it */
	EXTENT_NULL,      /* reads as zeros, and swallows writes */
};

/* Bytes that are adjacent and have one backing. */
struct extent {
	char *bytes;      /* where this process has them, or NULL */
	uint64_t address; /* in `space` */
	uint64_t length;
	uint32_t space;
	uint32_t kind;
};

/* A checked copy of an MR or MW, good for one epoch, and the translation that was last asked of it. */
struct region {
	OWN_LINE uint64_t epoch;
	uint32_t key;
	uint32_t pd;
	uint64_t iova;
	uint64_t length;
	uint32_t rights; /* enum ibv_access_flags and enum key_role */
	uint32_t qpn;    /* that alone may use it, or 0 */
	uint64_t claim_bits;
	uint64_t run_iova;
	struct extent run;
	uint64_t mr_offset;
	uint32_t mr;
	bool is_window;
};

enum { REGION_CACHE_ENTRIES = 256, BOUNCE_BYTES = 1 << 18, STAGE_BYTES = 1 << 16 };

struct agent {
	struct agent_slot *slot;
	uint32_t id;
	uint32_t space;
	uint32_t turn;
	uint32_t streak; /* messages sent since the thread last received one, or found a CQ empty */
	struct visit {
		struct function *function;
		const _Atomic uint64_t *current_epoch;
		uint64_t epoch;
	} visits[SIDES];
	struct cq_visit { /* where it last put a direct WQE's CQE */
		const struct cq_context *cq;
		uint64_t epoch;
		struct ring_window window, ahead;
	} last_cq;
	struct reason cause; /* of the last failure: a predicate, whose subject is the request */
	struct region regions[REGION_CACHE_ENTRIES];
	OWN_LINE char stage[STAGE_BYTES];                      /* a message, gathered */
	OWN_LINE char bounce[BOUNCE_BYTES];                    /* between two other processes */
	OWN_LINE uint8_t incoming[1 << 16], outgoing[1 << 16]; /* packets */
};

extern _Thread_local struct agent *this_agent;

struct agent *agent_enlist(void);

/* This thread's agent, made on first use and again after a fork; NULL, with an explanation, if there is no
 * room for one. Only for a process that has joined a fabric, or whose parent had. */
static inline struct agent *agent_self(void)
{
	struct agent *agent = this_agent;

	return likely(agent && agent->space == load_relaxed(&membership->space)) ? agent : agent_enlist();
}

bool agent_alive(uint32_t id);

/* Whether its thread is stopped by a signal or a debugger. A few system calls. */
bool agent_stopped(const struct agent_slot *slot);

static inline void agent_set_mode(struct agent *agent, enum agent_mode mode)
{
	store_release(&agent->slot->activity, agent->turn | mode);
}

/* Notes the function's epoch, and claims nothing. */
static inline void agent_watch(struct agent *agent, enum side side, struct function *function)
{
	const _Atomic uint64_t *epoch = &control_of(function)->epoch;

	agent->visits[side] = (struct visit){function, epoch, load_acquire(epoch)};
}

/* A claim ends with a release: a revoker that finds it gone finds the accesses under it done. */
static inline void agent_enter(struct agent *agent, enum side side, struct function *function, uint32_t qpn)
{
	struct claim *claim = &agent->slot->claims[side];

	store_release(&claim->function, load_relaxed(&function->id));
	store_release(&claim->qpn, qpn);
	store_release(&claim->keys, 0);
	agent_watch(agent, side, function);
}

/* Begins a turn in one function. Until another is entered, both sides watch this one. */
static inline void agent_begin(struct agent *agent, enum side side, struct function *function, uint32_t qpn)
{
	agent->turn += AGENT_TURN;
	agent_set_mode(agent, AGENT_BUSY);
	agent_enter(agent, side, function, qpn);
	agent_watch(agent, !side, function);
	agent->visits[!side].epoch = agent->visits[side].epoch;
}

/* Begins a turn that has nothing to check on the local side, and has yet to enter the remote one. */
void agent_begin_anywhere(struct agent *agent);

/* The agent is done with the peer's MRs, so their revoker need not wait for a copy that is not about them. */
static inline void agent_drop_remote_keys(struct agent *agent)
{
	store_release(&agent->slot->claims[SIDE_REMOTE].keys, 0);
}

static inline void agent_leave(struct agent *agent)
{
	agent_set_mode(agent, AGENT_IDLE);
	for (int side = 0; side < SIDES; side++)
		store_release(&agent->slot->claims[side].function, 0);
}

/* Whether all that was checked in this turn still holds. After a fence, it lets the agent use its claims. */
static inline bool agent_is_current(const struct agent *agent)
{
	const struct visit *local = &agent->visits[SIDE_LOCAL];
	const struct visit *remote = &agent->visits[SIDE_REMOTE];

	return load_acquire(local->current_epoch) == local->epoch &&
	       load_acquire(remote->current_epoch) == remote->epoch;
}

static inline void agent_count(struct agent *agent, enum counter counter, uint64_t amount)
{
	_Atomic uint64_t *total = &agent->slot->counters[counter];

	store_relaxed(total, load_relaxed(total) + amount);
}

/* Sets agent->cause. The arguments may refer to its old text. */
void agent_blame(struct agent *agent, const char *format, ...) PRINTF_LIKE(2) COLD;

/* Blames, and evaluates to `verdict`: the only way in which a request fails. */
#define because(agent, verdict, ...) (agent_blame(agent, __VA_ARGS__), (verdict))
