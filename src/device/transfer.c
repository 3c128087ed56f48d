#include "device/transfer.h"

#include "device/foreign.h"
#include "fabric/space.h"

#include <errno.h>
#include <inttypes.h>

/* No revoker waits for longer than one step takes. */
enum { STEP_MAX_BYTES = 4 << 20, NEAR_ENTRIES = MAX_SGES };

/* A position in a buffer. It only moves forwards. */
struct walk {
	const struct buffer *buffer;
	unsigned segment;
	uint64_t offset; /* from the start of that segment, and maybe past its end */
};

/* The extent at the position, of at most `limit` bytes. Fails only if an epoch has advanced. */
static HOT_INLINE bool walk_extent(struct agent *agent, struct walk *walk, uint64_t limit,
				   struct extent *extent)
{
	const struct buffer *buffer = walk->buffer;
	uint64_t claim_bits = 0;

	if (buffer->bytes) {
		char *bytes = buffer->bytes + walk->offset;

		*extent = (struct extent){
			.bytes = bytes, .address = (uintptr_t)bytes, .length = limit, .space = agent->space};
		return true;
	}
	while (walk->segment < buffer->count && walk->offset >= buffer->segments[walk->segment].length)
		walk->offset -= buffer->segments[walk->segment++].length;
	if (walk->segment == buffer->count)
		return false;

	struct data_segment rest = buffer->segments[walk->segment];

	rest.address += walk->offset;
	rest.length = MIN(rest.length - walk->offset, limit);
	if (!segment_translate(agent, buffer->use, rest, extent, &claim_bits))
		return false;
	if (unlikely(buffer->doubted) && extent->kind == EXTENT_PRIVATE)
		extent->kind = EXTENT_ON_DEMAND;
	return true;
}

static bool is_mapped(const struct extent *extent)
{
	return extent->bytes && extent->kind != EXTENT_ON_DEMAND;
}

bool transfer_mapped(struct agent *agent, char *to, const char *from, size_t length)
{
	/* A word is stored whole, so that atomic writes are. */
	size_t tail = ((uintptr_t)to + length) % sizeof(uint64_t) || length < sizeof(uint64_t)
			      ? 1
			      : sizeof(uint64_t);
	uint64_t last = 0;

	agent_set_mode(agent, AGENT_MEMCPY);
	fence_publish();
	if (!agent_is_current(agent))
		return false;
	length -= tail;
	if (tail == 1)
		last = (uint8_t)from[length];
	else
		memcpy(&last, from + length, sizeof(last));
	if (length)
		memmove(to, from, length);
	if (tail == 1)
		__atomic_store_n(to + length, (char)last, __ATOMIC_RELEASE);
	else
		__atomic_store_n((uint64_t *)(void *)(to + length), last, __ATOMIC_RELEASE);
	agent_set_mode(agent, AGENT_BUSY);
	return true;
}

static long move_mapped(struct agent *agent, char *to, const char *from, size_t length)
{
	return transfer_mapped(agent, to, from, length) ? (long)length : FOREIGN_STALE;
}

/* Moves as much of `far` as the near side has at hand, in one call. `first` is at the near position. */
static long move_foreign(struct agent *agent, const struct extent *far, struct walk near, struct extent first,
			 bool writes)
{
	struct iovec entries[NEAR_ENTRIES + 1];
	uint64_t left = far->length;
	unsigned count = 0;

	do {
		entries[count++] = (struct iovec){first.bytes, MIN(first.length, left)};
		near.offset += first.length;
		left -= MIN(first.length, left);
	} while (left && count < NEAR_ENTRIES && walk_extent(agent, &near, left, &first) && first.bytes);
	return foreign_move(agent, far, entries, count, writes);
}

static long bounce_in(struct agent *agent, const struct extent *from, uint64_t length)
{
	struct iovec entries[2] = {{agent->bounce, MIN(length, BOUNCE_BYTES)}};

	return foreign_move(agent, from, entries, 1, false);
}

static long bounce_out(struct agent *agent, const struct extent *to, long length)
{
	struct iovec entries[2] = {{agent->bounce, (size_t)length}};

	return foreign_move(agent, to, entries, 1, true);
}

static long move_step(struct agent *agent, const struct walk *to, const struct walk *from,
		      const struct extent *target, const struct extent *source)
{
	static char zeros[1 << 16];
	uint64_t length = MIN(target->length, source->length);

	if (target->kind == EXTENT_NULL)
		return (long)length;
	if (source->kind == EXTENT_NULL) {
		struct iovec entries[2] = {{zeros, MIN(length, sizeof(zeros))}};

		return is_mapped(target) ? move_mapped(agent, target->bytes, zeros, entries[0].iov_len)
					 : foreign_move(agent, target, entries, 1, true);
	}
	if (is_mapped(target) && is_mapped(source))
		return move_mapped(agent, target->bytes, source->bytes, length);
	if (source->bytes && !is_mapped(target))
		return move_foreign(agent, target, *from, *source, true);
	if (target->bytes)
		return move_foreign(agent, source, *to, *target, false);

	long fetched = bounce_in(agent, source, length);

	return fetched > 0 ? bounce_out(agent, target, fetched) : fetched;
}

static void blame_unreachable(struct agent *agent, const struct space_slot *space, int error)
{
	agent_blame(agent, "cannot reach the private memory of process %d: %s", space->pid,
		    space->memory
			    ? fabric_strerror(error)
			    : "it could not open its /proc/self/mem. It needs /proc, and to be dumpable when "
			      "it opens the device: call prctl(PR_SET_DUMPABLE, 1) first");
}

/* A system call does not say which end failed, so try the source alone. */
static COLD enum transfer_result find_fault(struct agent *agent, const struct extent *target,
					    const struct extent *source, long failure)
{
	int error = errno;
	long probe = source->kind == EXTENT_NULL || source->kind == EXTENT_SHARED
			     ? 1
			     : bounce_in(agent, source, 1);
	uint64_t address = probe < 0 ? source->address : target->address;

	if (probe == FOREIGN_STALE || !agent_is_current(agent))
		return TRANSFER_STALE;
	if ((probe < 0 ? probe : failure) == FOREIGN_GONE)
		return because(agent, probe < 0 ? TRANSFER_SOURCE_GONE : TRANSFER_TARGET_GONE,
			       "uses memory at %#" PRIx64 " whose process exited", address);
	if (error != EFAULT && error != EIO) {
		blame_unreachable(agent, space_at(probe < 0 ? source->space : target->space), error);
		return probe < 0 ? TRANSFER_SOURCE_FAULT : TRANSFER_TARGET_FAULT;
	}
	return because(agent, probe < 0 ? TRANSFER_SOURCE_FAULT : TRANSFER_TARGET_FAULT,
		       "uses registered memory at %#" PRIx64 " that is not mapped%s", address,
		       probe < 0 ? "" : " writable");
}

enum transfer_result transfer_run(struct agent *agent, const struct transfer *transfer, uint32_t *moved)
{
	struct walk to = {transfer->to, 0, transfer->to_offset + *moved};
	struct walk from = {transfer->from, 0, transfer->from_offset + *moved};

	agent_set_mode(agent, AGENT_BUSY);
	buffer_claim(agent, transfer->to);
	buffer_claim(agent, transfer->from);
	while (*moved < transfer->length) {
		uint64_t limit = MIN(transfer->length - *moved, STEP_MAX_BYTES);
		struct extent target, source;

		if (!walk_extent(agent, &to, limit, &target) || !walk_extent(agent, &from, limit, &source))
			return TRANSFER_STALE;

		long step = move_step(agent, &to, &from, &target, &source);

		if (unlikely(step <= 0))
			return step == FOREIGN_STALE ? TRANSFER_STALE
						     : find_fault(agent, &target, &source, step);
		to.offset += (uint64_t)step;
		from.offset += (uint64_t)step;
		*moved += (uint32_t)step;
	}
	return TRANSFER_DONE;
}

enum transfer_result transfer_all(struct agent *agent, const struct buffer *to, const struct buffer *from,
				  uint32_t length)
{
	uint32_t moved = 0;

	return transfer_run(agent, &(struct transfer){.to = to, .from = from, .length = length}, &moved);
}
