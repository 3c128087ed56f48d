#include "device/revoke.h"

#include "base/lock.h"
#include "base/sys.h"
#include "device/agent.h"
#include "device/scatter.h"
#include "fabric/space.h"

#define ALL_KEYS UINT64_MAX

enum { PATIENCE_NS = NS_PER_S };

/* Which agents to wait for, and how. */
struct recall {
	uint32_t function;
	uint32_t qpn;
	uint64_t keys;
	bool queues; /* also for those that touch no MR */
	bool briefly;
};

enum departure { LEFT, STOPPED_INSIDE, STILL_INSIDE };

static void cancel_syscall(struct agent_slot *slot)
{
	__atomic_store_n(&slot->iov.iov_len, 0, __ATOMIC_SEQ_CST);
}

/* What the agent does with the things recalled: AGENT_IDLE if nothing. */
static enum agent_mode involvement(const struct agent_slot *slot, uint32_t activity,
				   const struct recall *recall)
{
	enum agent_mode mode = activity & AGENT_MODE_MASK;
	enum agent_mode found = AGENT_IDLE;

	for (const struct claim *claim = slot->claims; mode && claim < slot->claims + SIDES; claim++) {
		if (load_acquire(&claim->function) != recall->function ||
		    (recall->qpn != ANY_QP && load_acquire(&claim->qpn) != recall->qpn))
			continue;
		if (mode != AGENT_BUSY && load_acquire(&claim->keys) & recall->keys)
			return mode;
		if (recall->queues)
			found = AGENT_BUSY;
	}
	return found;
}

/* Any change of activity ends a transfer, but only a new turn ends the use of queues. */
static bool has_moved_on(const struct agent_slot *slot, uint32_t before, const struct recall *recall)
{
	uint32_t now = load_acquire(&slot->activity);

	if (!recall->queues)
		return now != before;
	return (now ^ before) >= AGENT_TURN || (now & AGENT_MODE_MASK) == AGENT_IDLE;
}

static enum departure wait_for(struct agent_slot *slot, uint32_t activity, const struct recall *recall)
{
	uint32_t id = load_acquire(&slot->id);
	uint64_t complain_at_ns = now_ns() + PATIENCE_NS;

	for (unsigned rounds = 0; !has_moved_on(slot, activity, recall); backoff(&rounds)) {
		if (rounds < BACKOFF_YIELDS_FROM)
			continue;
		if (!agent_alive(id))
			break;

		enum agent_mode mode = involvement(slot, load_acquire(&slot->activity), recall);

		/* A stopped thread is never inside the system call: the kernel has yet to read `iov`, or is
		 * done with it. */
		if (mode == AGENT_SYSCALL)
			cancel_syscall(slot);
		if (mode != AGENT_MEMCPY && agent_stopped(slot))
			return recall->queues ? STOPPED_INSIDE : LEFT;
		if (recall->briefly)
			return STILL_INSIDE;
		if (now_ns() >= complain_at_ns) {
			const struct space_slot *space = space_at(load_relaxed(&slot->space));

			explain("waiting for process %d (%.16s) to finish with memory that is being taken "
				"back",
				space->pid, space->name);
			complain_at_ns = UINT64_MAX;
		}
	}
	return LEFT;
}

static enum departure recall_agents(const struct recall *recall)
{
	uint32_t limit = MIN(load_acquire(&directory->agent_limit), MAX_AGENTS);
	const struct agent *self = agent_self();
	enum departure worst = LEFT;

	for (struct agent_slot *slot = directory->agents; slot < directory->agents + limit; slot++) {
		uint32_t activity = load_acquire(&slot->activity);

		if (involvement(slot, activity, recall) && !(self && slot == self->slot)) {
			enum departure departure = wait_for(slot, activity, recall);

			worst = MAX(worst, departure);
		}
	}
	return worst;
}

static bool kill_key(struct function *function, uint32_t index, bool briefly)
{
	store_release(&key_at(function, index)->valid, false);
	function_changed(function);
	return recall_agents(&(struct recall){.function = load_relaxed(&function->id),
					      .keys = key_claim_bit(index),
					      .briefly = briefly}) == LEFT;
}

void revoke_key(struct function *function, uint32_t index)
{
	const struct key_context *key = key_at(function, index);
	bool takes_scatters = key->kind == KEY_MR;

	if (takes_scatters)
		scatter_settle_range(function, key->host_address, key->length);
	kill_key(function, index, false);
	/* Polls scatter with no claim, so wait for any that saw the key alive. */
	if (takes_scatters)
		scatter_settle_range(function, key->host_address, key->length);
}

bool revoke_key_try(struct function *function, uint32_t index)
{
	return kill_key(function, index, true);
}

static bool recall_from_queues(struct function *function, uint32_t qpn, uint64_t keys)
{
	function_changed(function);
	return recall_agents(&(struct recall){
		       .function = load_relaxed(&function->id), .qpn = qpn, .keys = keys, .queues = true}) ==
	       LEFT;
}

bool revoke_qp(struct function *function, uint32_t qpn)
{
	return recall_from_queues(function, qpn, ALL_KEYS);
}

bool revoke_queues(struct function *function)
{
	return recall_from_queues(function, ANY_QP, 0);
}

void revoke_function(uint32_t id)
{
	fence_publish();
	recall_agents(&(struct recall){.function = id, .keys = ALL_KEYS});
}

void revoke_pending_syscalls(uint32_t function_id)
{
	uint32_t limit = MIN(load_acquire(&directory->agent_limit), MAX_AGENTS);
	struct recall recall = {.function = function_id, .keys = ALL_KEYS};

	fence_publish();
	for (struct agent_slot *slot = directory->agents; slot < directory->agents + limit; slot++)
		if (involvement(slot, load_acquire(&slot->activity), &recall) == AGENT_SYSCALL)
			cancel_syscall(slot);
}

bool revoke_stopped_agent(uint32_t agent_id)
{
	struct agent_slot *slot = &directory->agents[agent_id % MAX_AGENTS];
	uint32_t activity = load_acquire(&slot->activity);

	if (!agent_alive(agent_id))
		return true;
	if ((activity & AGENT_MODE_MASK) == AGENT_MEMCPY || !agent_stopped(slot))
		return false;

	struct function *visited = function_find(load_relaxed(&slot->claims[SIDE_REMOTE].function));

	if (!visited)
		return false;
	function_changed(visited);
	cancel_syscall(slot);
	return agent_stopped(slot) && load_acquire(&slot->activity) == activity;
}
