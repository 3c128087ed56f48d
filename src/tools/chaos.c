#include "tools/chaos.h"

#include "device/marks.h"
#include "tools/call.h"

#include <stdlib.h>

/* Out of 8. */
enum { HOLD_ODDS = 5, HOLD_COMPLETION_ODDS = 2, OVERTAKE_ODDS = 6, RELEASE_ODDS = 4 };

/* The QPs that have been given a mark since they were last seen with an empty SQ. */
static struct {
	pthread_mutex_t lock;
	struct watched_qp **qps;
	size_t capacity;
	_Atomic size_t count;
	uint64_t dice;
} marked = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* SplitMix64. */
static uint64_t roll(uint64_t *dice)
{
	uint64_t value = *dice += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

static bool wins(uint64_t *dice, unsigned odds)
{
	return roll(dice) % 8 < odds;
}

void chaos_adopt(struct qp *qp)
{
	static uint64_t dealer;
	static bool seeded;

	pthread_mutex_lock(&marked.lock);
	if (!seeded) {
		dealer = tools()->chaos_seed.value;
		marked.dice = roll(&dealer);
		seeded = true;
	}
	qp->watched->qp = qp;
	qp->watched->dice = roll(&dealer);
	pthread_mutex_unlock(&marked.lock);
}

/* Without memory for the list, the QP's holds expire by themselves. */
static void enlist(struct watched_qp *watched)
{
	pthread_mutex_lock(&marked.lock);
	if (marked.count == marked.capacity) {
		size_t capacity = MAX(2 * marked.capacity, 64);
		struct watched_qp **qps = reallocarray(marked.qps, capacity, sizeof(struct watched_qp *));

		marked.qps = qps ? qps : marked.qps;
		marked.capacity = qps ? capacity : marked.capacity;
	}
	if (!watched->place && marked.count < marked.capacity) {
		marked.qps[marked.count] = watched;
		watched->place = ++marked.count;
	}
	pthread_mutex_unlock(&marked.lock);
}

static void delist(struct watched_qp *watched)
{
	struct watched_qp *last = marked.qps[--marked.count];

	marked.qps[watched->place - 1] = last;
	last->place = watched->place;
	watched->place = 0;
}

uint32_t chaos_decide(struct watched_qp *watched, unsigned opcode)
{
	uint32_t marks = wins(&watched->dice, HOLD_ODDS) ? WQE_HOLD : 0;

	marks |= wins(&watched->dice, HOLD_COMPLETION_ODDS) ? WQE_HOLD_COMPLETION : 0;
	/* A read waits, so that there is something to overtake it. */
	if (wins(&watched->dice, OVERTAKE_ODDS) && opcode == OP_READ)
		marks = WQE_HOLD | WQE_OVERTAKEN;
	if (marks)
		enlist(watched);
	return marks;
}

/* A thread that is posting may be about to hand it over. */
static bool is_idle(struct qp *qp)
{
	return !load_acquire(&qp->sq.lock.held) && !load_acquire(&qp->shared->requester.handed_over);
}

void chaos_tick(void)
{
	struct agent *agent = load_relaxed(&marked.count) ? agent_self() : NULL;

	if (!agent || pthread_mutex_trylock(&marked.lock))
		return;
	if (marked.count && wins(&marked.dice, RELEASE_ODDS)) {
		struct watched_qp *watched = marked.qps[roll(&marked.dice) % marked.count];

		hold_release(agent, watched->qp->function, watched->qp->shared);
		if (is_idle(watched->qp))
			delist(watched);
	}
	pthread_mutex_unlock(&marked.lock);
}

static void drain(struct watched_qp *watched)
{
	struct agent *agent = agent_self();

	while (agent && hold_release(agent, watched->qp->function, watched->qp->shared))
		continue;
	delist(watched);
}

void chaos_drain(struct watched_qp *watched)
{
	pthread_mutex_lock(&marked.lock);
	if (watched->place)
		drain(watched);
	pthread_mutex_unlock(&marked.lock);
}

void chaos_drain_all(const struct ibv_context *context)
{
	pthread_mutex_lock(&marked.lock);
	for (size_t i = marked.count; i--;)
		if (!context || marked.qps[i]->qp->verbs.context == context)
			drain(marked.qps[i]);
	pthread_mutex_unlock(&marked.lock);
}

void chaos_forget(void)
{
	pthread_mutex_init(&marked.lock, NULL);
	while (marked.count)
		delist(marked.qps[0]);
}
