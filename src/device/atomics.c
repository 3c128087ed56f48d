/* Memory that every agent maps takes the processor's own atomics. Private memory is read and written by
 * system call, so all agents, its owner's too, take a lock that its address picks. */
#include "device/atomics.h"

#include "device/responder.h"

static enum verdict in_place(struct agent *agent, const struct buffer *memory, struct request *request)
{
	uint64_t *word = (uint64_t *)(void *)memory->bytes;

	buffer_claim(agent, memory);
	agent_set_mode(agent, AGENT_MEMCPY);
	fence_publish();
	if (!agent_is_current(agent))
		return VERDICT_STALE;
	request->original = request->compare;
	if (request->opcode == OP_FETCH_ADD)
		request->original = __atomic_fetch_add(word, request->swap_or_add, __ATOMIC_SEQ_CST);
	else
		__atomic_compare_exchange_n(word, &request->original, request->swap_or_add, false,
					    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	agent_set_mode(agent, AGENT_BUSY);
	return VERDICT_DONE;
}

/* The write is the commit, and an aligned word is never written in part. */
static enum verdict by_transfer(struct agent *agent, const struct buffer *memory, struct request *request)
{
	uint64_t value;
	struct buffer copy = plain_buffer(&value, sizeof(value));
	enum verdict verdict = verdict_of_transfer(transfer_all(agent, &copy, memory, sizeof(value)), true);

	if (verdict)
		return verdict;
	request->original = value;
	if (request->opcode == OP_FETCH_ADD)
		value += request->swap_or_add;
	else if (value == request->compare)
		value = request->swap_or_add;
	if (value == request->original)
		return VERDICT_DONE;
	return verdict_of_transfer(transfer_all(agent, memory, &copy, sizeof(value)), false);
}

enum verdict atomic_execute(struct agent *agent, const struct buffer *memory, struct request *request)
{
	bool mapped = memory->bytes && (uintptr_t)memory->bytes % sizeof(uint64_t) == 0;

	if (mapped && !memory->private_space)
		return in_place(agent, memory, request);

	uint64_t hash = (memory->host_start / sizeof(uint64_t)) * UINT64_C(0x9e3779b97f4a7c15);
	shared_lock *lock = &directory->atomic_locks[(hash >> 32) % ATOMIC_LOCKS].lock;

	if (!revocable_trylock(lock, agent))
		return VERDICT_BUSY;

	enum verdict verdict =
		mapped ? in_place(agent, memory, request) : by_transfer(agent, memory, request);

	revocable_unlock(lock, agent);
	return verdict;
}
