#include "device/eq.h"

#include "base/sys.h"
#include "device/mtr.h"
#include "fabric/descriptors.h"

/* Far more races than a push can lose: only a scribbled ring uses them up. */
enum { PUSH_ATTEMPTS = 4096 };

static _Atomic uint64_t *eq_slot(struct function *function, const struct eq_context *eq, uint64_t n)
{
	mtr_cursor cursor = 0;

	return as_pointer(
		align_down((uintptr_t)mtr_entry(function, &eq->ring, &cursor, n), sizeof(union eqe)));
}

static uint16_t lap_of(const struct eq_context *eq, uint64_t n)
{
	return (uint16_t)(shift_down(n, eq->ring.depth_shift) + 1);
}

/* Whether entry n has been pushed, and if so what it is. */
static bool eq_read(struct function *function, const struct eq_context *eq, uint64_t n, union eqe *entry)
{
	entry->word = load_acquire(eq_slot(function, eq, n));
	return entry->lap == lap_of(eq, n);
}

static bool signal_channel(const struct eq_context *eq)
{
	struct borrowed_descriptor channel = descriptor_borrow(eq->signal);
	uint64_t token = 1;

	if (channel.fd < 0)
		return false;
	syscall(SYS_write, channel.fd, &token, sizeof(token));
	descriptor_return(channel);
	return true;
}

/* The daemon also stands in for a process that has no room for a channel's descriptor. */
void eq_signal(struct function *function, uint32_t index)
{
	const struct eq_context *eq = eq_at(function, index);
	struct message call = {
		.call = CALL_ANNOUNCE_EVENTS, .function = load_relaxed(&function->id), .arguments = {index}};

	if (eq->asynchronous || (!signal_channel(eq) && !fabric_is_host()))
		fabric_call(&call, -1, NULL);
}

/* Writing the entry is the commit. Whoever comes next advances `produced` if its writer has not. */
void eq_push(struct function *function, uint32_t index, union eqe entry)
{
	struct eq_context *eq = eq_at(function, index);

	for (int attempt = 0; attempt < PUSH_ATTEMPTS && load_acquire(&eq->slot.live); attempt++) {
		uint64_t n = load_acquire(&eq->produced);
		union eqe old;
		bool mine = false;

		if (!eq_read(function, eq, n, &old)) {
			if ((int64_t)(n - load_acquire(&eq->consumed)) >= EQ_DEPTH)
				return;
			entry.lap = lap_of(eq, n);
			mine = (uint16_t)(old.lap + 1) == entry.lap &&
			       atomic_compare_exchange_strong(eq_slot(function, eq, n), &old.word,
							      entry.word);
			if (!mine)
				continue;
		}
		atomic_compare_exchange_strong(&eq->produced, &n, n + 1);
		if (mine) {
			eq_signal(function, index);
			return;
		}
	}
}

uint64_t eq_produced(struct function *function, uint32_t index)
{
	const struct eq_context *eq = eq_at(function, index);
	uint64_t n = load_acquire(&eq->produced);
	union eqe entry;

	return n + eq_read(function, eq, n, &entry);
}

void eq_broadcast(struct function *function, enum ibv_event_type type)
{
	uint32_t limit = MIN(load_acquire(&control_of(function)->pools[TABLE_EQ].fresh), MAX_EQS);

	for (uint32_t index = 0; index < limit; index++)
		if (eq_at(function, index)->asynchronous)
			eq_push(function, index, (union eqe){.index = DEVICE_PORT, .type = type});
}

bool eq_pop(struct function *function, uint32_t index, union eqe *entry)
{
	struct eq_context *eq = eq_at(function, index);

	for (uint64_t n = load_acquire(&eq->consumed); eq_read(function, eq, n, entry);)
		if (atomic_compare_exchange_strong(&eq->consumed, &n, n + 1) &&
		    (n++, entry->type != EVENT_WITHDRAWN))
			return true;
	return false;
}

unsigned eq_withdraw(struct function *function, uint32_t index, eqe_filter *matches, const void *argument)
{
	const struct eq_context *eq = eq_at(function, index);
	unsigned count = 0;
	union eqe entry;

	for (uint64_t n = load_acquire(&eq->consumed); eq_read(function, eq, n, &entry); n++) {
		if (entry.type != EVENT_WITHDRAWN && matches(entry, argument)) {
			entry.type = EVENT_WITHDRAWN;
			store_release(eq_slot(function, eq, n), entry.word);
			count++;
		}
	}
	return count;
}
