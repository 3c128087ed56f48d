#include "wire/flight.h"

#include "base/sys.h"
#include "device/device.h"
#include "device/retry.h"
#include "wire/port.h"

enum {
	MIN_WINDOW = 4,
	MAX_WINDOW = 1024,
	FIRST_WINDOW = 32,
	WINDOW_STEP = 8,
	MAX_WINDOW_BYTES = 1 << 20,
	/* A packet that never gets through must not be sent again as fast as its followers draw NAKs. */
	MAX_REWINDS = 4,

	/* As cards do, we have a least time-out. Ours allows for a peer that waits for a core. */
	MIN_TIMEOUT_NS = 32 * NS_PER_MS,
	/* On a path that has lost nothing, silence more likely means a slow peer. */
	CLEAN_PROBE_NS = 100 * NS_PER_MS,
	MIN_PROBE_NS = 300 * NS_PER_US,
	MAX_PROBE_DOUBLINGS = 12,
};

/* The peer's socket is taken to hold as much as ours, half of which goes to the kernel's overhead. */
static uint32_t largest_window(const struct qp_context *qp)
{
	uint32_t bytes = MIN(wire_port()->buffer_bytes / 2, (uint32_t)MAX_WINDOW_BYTES);

	return MAX(MIN(shift_down(bytes, qp->mtu_shift), MAX_WINDOW), MIN_WINDOW);
}

uint32_t flight_window(struct qp_context *qp)
{
	struct wire_requester *wire = &qp->wire.requester;

	wire->window = MIN(wire->window ? wire->window : FIRST_WINDOW, largest_window(qp));
	return wire->window;
}

void flight_depart(struct wire_requester *wire, uint32_t end_psn, uint64_t now)
{
	if (!unacknowledged(wire))
		wire->waiting_since_ns = now;
	wire->sent_at_ns = now;
	if ((int32_t)(end_psn - wire->unsent) <= 0)
		return;
	wire->unsent = end_psn;
	if (!wire->timed_since_ns) {
		wire->timed_since_ns = now;
		wire->timed_psn = end_psn;
	}
}

static void measure_round_trip(struct wire_requester *wire, uint64_t now)
{
	uint64_t sample_ns = MIN(now - wire->timed_since_ns, UINT32_MAX);

	if (!wire->timed_since_ns || (int32_t)(wire->acknowledged - wire->timed_psn) < 0)
		return;
	wire->round_trip_ns =
		wire->round_trip_ns ? (7 * (uint64_t)wire->round_trip_ns + sample_ns) / 8 : sample_ns;
	wire->timed_since_ns = 0;
}

static uint64_t timeout_ns(const struct qp_context *qp)
{
	return MAX(ack_timeout_ns(qp->attr.timeout), MIN_TIMEOUT_NS);
}

/* The queue at a slow peer must not grow until packets time out in it. */
static void widen(struct qp_context *qp, uint32_t packets)
{
	struct wire_requester *wire = &qp->wire.requester;
	uint32_t window = flight_window(qp), credit = wire->window_credit + packets * WINDOW_STEP;

	if (wire->round_trip_ns > timeout_ns(qp) / 4)
		return;
	wire->window = MIN(window + (wire->has_lost ? credit / window : packets), MAX_WINDOW);
	wire->window_credit = credit % window;
}

void flight_advance(struct qp_context *qp, uint32_t psn)
{
	struct wire_requester *wire = &qp->wire.requester;
	uint64_t now = now_ns();

	widen(qp, psn - wire->acknowledged);
	wire->acknowledged = psn;
	measure_round_trip(wire, now);
	wire->waiting_since_ns = wire->sent_at_ns = now;
	wire->rewinds = wire->probes = 0;
	wire->reason = wire->peer_expects = 0;
	qp->requester.timeouts = qp->requester.rnr_naks = 0;
	if (qp->requester.stall == STALL_RNR)
		qp->requester.stall = STALL_IN_FLIGHT;
}

void flight_note_backlog(struct wire_requester *wire)
{
	wire->waiting_since_ns = wire->sent_at_ns = MAX(wire->waiting_since_ns, now_ns());
}

/* An answer could be to either copy of a packet, so it measures nothing. */
static void go_back(struct qp_context *qp)
{
	struct wire_requester *wire = &qp->wire.requester;

	qp->requester.retries++;
	wire->window = MAX(wire->window / 2, MIN_WINDOW);
	wire->has_cursor = false;
	wire->timed_since_ns = 0;
	qp->requester.retries++;
}

void flight_note_loss(struct qp_context *qp)
{
	struct wire_requester *wire = &qp->wire.requester;

	wire->has_lost = true;
	if (wire->rewinds >= MAX_REWINDS)
		return;
	wire->rewinds++;
	go_back(qp);
}

static uint64_t time_out_at(const struct qp_context *qp)
{
	return timeout_ns(qp) == NEVER ? NEVER : qp->wire.requester.waiting_since_ns + timeout_ns(qp);
}

static uint64_t probe_at(const struct wire_requester *wire)
{
	uint64_t wait_ns =
		2 * (uint64_t)wire->round_trip_ns + (wire->has_lost ? MIN_PROBE_NS : CLEAN_PROBE_NS);

	return wire->has_answered ? wire->sent_at_ns + shift_up(wait_ns, wire->probes) : NEVER;
}

uint64_t flight_deadline(const struct qp_context *qp)
{
	const struct wire_requester *wire = &qp->wire.requester;

	return unacknowledged(wire) ? MIN(time_out_at(qp), probe_at(wire)) : NEVER;
}

bool flight_expire(struct agent *agent, struct qp_context *qp, uint64_t now)
{
	struct wire_requester *wire = &qp->wire.requester;

	if (now < flight_deadline(qp))
		return true;
	if (now >= time_out_at(qp)) {
		agent_count(agent, COUNT_TIMEOUTS, 1);
		if (qp->requester.timeouts++ >= qp->attr.retry_cnt)
			return false;
		wire->waiting_since_ns = now;
	}
	wire->probes = MIN(wire->probes + 1, MAX_PROBE_DOUBLINGS);
	wire->sent_at_ns = now;
	wire->has_lost = true;
	go_back(qp);
	return true;
}
