#include "daemon/engine.h"

#include "base/sys.h"
#include "daemon/functions.h"
#include "device/device.h"

enum { WORK_WORDS = MAX_FUNCTIONS / 64 };

/* By slot: the functions that have asked to be served again, and when. */
static uint64_t waiting[WORK_WORDS];
static uint64_t deadlines_ns[MAX_FUNCTIONS];

static uint64_t serve_word(unsigned word, uint64_t now)
{
	_Atomic uint64_t *shared = &directory->functions_with_work[word];
	uint64_t asked = load_relaxed(shared) ? atomic_exchange(shared, 0) : 0;
	uint64_t earliest = NEVER;

	if (asked)
		fence_publish_after_lock();
	waiting[word] |= asked;
	for (uint64_t left = waiting[word]; left; left &= left - 1) {
		unsigned place = (unsigned)__builtin_ctzll(left);
		unsigned slot = word * 64 + place;
		struct hosted_function *function = hosted_function_in_slot(slot);

		if (asked & bit(place) || deadlines_ns[slot] <= now || !function)
			deadlines_ns[slot] = function ? device_serve(function->view) : NEVER;
		if (deadlines_ns[slot] == NEVER)
			waiting[word] &= ~bit(place);
		earliest = MIN(earliest, deadlines_ns[slot]);
	}
	return earliest;
}

uint64_t engine_turn(uint64_t next_turn_ns)
{
	uint64_t now = now_ns();
	uint64_t wakes_at_ns = NEVER;

	store_relaxed(&directory->daemon_wakes_at_ns, 0);
	for (unsigned word = 0; word < WORK_WORDS; word++) {
		uint64_t earliest = serve_word(word, now);

		wakes_at_ns = MIN(wakes_at_ns, earliest);
	}
	if (next_turn_ns != NEVER)
		return next_turn_ns;
	/* A program sets its bit, fences and reads this time: one of us sees the other's store. */
	store_relaxed(&directory->daemon_wakes_at_ns, wakes_at_ns);
	fence_publish();
	for (unsigned word = 0; word < WORK_WORDS; word++)
		if (load_relaxed(&directory->functions_with_work[word]))
			return now;
	return wakes_at_ns;
}

void engine_recover(void)
{
	struct hosted_function *function;

	LIST_FOREACH(function, &hosted_functions, link) {
		uint32_t slot = function->id % MAX_FUNCTIONS;

		device_recover(function->view);
		/* The dead agent may have handed a QP over without saying so. */
		atomic_fetch_or(&directory->functions_with_work[slot / 64], bit(slot % 64));
	}
}
