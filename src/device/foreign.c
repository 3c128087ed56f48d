#include "device/foreign.h"

#include "base/sys.h"
#include "fabric/descriptors.h"
#include "fabric/space.h"

#include <errno.h>

/* Up to these sizes the mem descriptor is quicker than process_vm_*. It copies twice, and in no order. */
enum { MEM_READ_MAX_BYTES = 4096, MEM_WRITE_MAX_BYTES = 31 };

/* The spaces on which process_vm_* has been refused. */
static _Atomic uint32_t denied_spaces[MAX_SPACES];

/* The kernel takes the length of the transfer from the agent's slot, where a revoker can zero it. */
static bool announce(struct agent *agent, void *base, size_t length)
{
	agent->slot->iov.iov_base = base;
	__atomic_store_n(&agent->slot->iov.iov_len, length, __ATOMIC_RELAXED);
	agent_set_mode(agent, AGENT_SYSCALL);
	fence_publish();
	return agent_is_current(agent);
}

static bool lands_at_once(uint64_t address, size_t length)
{
	return length <= MEM_WRITE_MAX_BYTES && address % CACHE_LINE + length <= CACHE_LINE;
}

static long move_by_descriptor(struct agent *agent, const struct extent *far, struct iovec near, bool writes)
{
	struct borrowed_descriptor memory = descriptor_borrow(space_at(far->space)->memory);
	long moved = 0;

	if (memory.fd < 0)
		return -1;
	if (writes && !lands_at_once(far->address, near.iov_len))
		near.iov_len--; /* the last byte goes by itself */
	if (announce(agent, near.iov_base, near.iov_len))
		moved = syscall(writes ? SYS_pwritev : SYS_preadv, memory.fd, &agent->slot->iov, 1,
				far->address, 0);
	descriptor_return(memory);
	return moved;
}

static long move_by_pid(struct agent *agent, const struct extent *far, struct iovec *near, unsigned count,
			bool writes)
{
	struct iovec *last = &near[count - 1];
	size_t length = 0;

	for (unsigned i = 0; i < count; i++)
		length += near[i].iov_len;
	/* The kernel copies entry by entry. */
	if (writes && last->iov_len > 1) {
		last->iov_len--;
		near[count++] = (struct iovec){(char *)last->iov_base + last->iov_len, 1};
	}
	if (!announce(agent, as_pointer(far->address), length))
		return 0;
	/* Pids outlive address spaces, so this check comes last. */
	if (!space_alive(far->space))
		return 0;
	return syscall(writes ? SYS_process_vm_writev : SYS_process_vm_readv, space_at(far->space)->pid, near,
		       count, &agent->slot->iov, 1, 0);
}

static bool reachable_by_pid(const struct agent *agent, uint32_t space)
{
	return load_relaxed(&denied_spaces[space % MAX_SPACES]) != space &&
	       space_at(space)->pid_namespace == space_at(agent->space)->pid_namespace;
}

/* The descriptor writes through read-only pages, as a card that had pinned them would; on demand, those
 * are faults. */
static bool descriptor_is_better(const struct extent *far, const struct iovec *near, unsigned count,
				 bool writes)
{
	if (count > 1 || far->kind == EXTENT_ON_DEMAND || !space_at(far->space)->memory)
		return false;
	return writes ? lands_at_once(far->address, near->iov_len) : near->iov_len <= MEM_READ_MAX_BYTES;
}

long foreign_move(struct agent *agent, const struct extent *far, struct iovec *near, unsigned count,
		  bool writes)
{
	struct iovec first = near[0];
	bool by_pid = reachable_by_pid(agent, far->space);
	bool by_descriptor = !by_pid || descriptor_is_better(far, near, count, writes);
	long moved = -1;

	if (!space_alive(far->space))
		return FOREIGN_GONE;
	if (by_descriptor)
		moved = move_by_descriptor(agent, far, first, writes);
	if (moved < 0 && by_pid) {
		moved = move_by_pid(agent, far, near, count, writes);
		if (moved < 0 && (errno == EPERM || errno == ENOSYS || errno == EACCES || errno == ESRCH)) {
			store_relaxed(&denied_spaces[far->space % MAX_SPACES], far->space);
			moved = move_by_descriptor(agent, far, first, writes);
		}
	}
	agent_set_mode(agent, AGENT_BUSY);
	if (moved > 0)
		return moved;

	int error = errno;

	if (!space_alive(far->space))
		return FOREIGN_GONE;
	errno = error;
	if (moved < 0)
		return FOREIGN_FAULT;
	/* The descriptor gives 0 once the address space is gone, but so does a cancelled call. */
	return agent_is_current(agent) && __atomic_load_n(&agent->slot->iov.iov_len, __ATOMIC_ACQUIRE)
		       ? FOREIGN_GONE
		       : FOREIGN_STALE;
}
