/* Waking for a packet costs more than the packet does. So while programs poll, the daemon leaves the sockets
 * to them, and only looks in by the clock. If they stop at once, packets have waited for nothing; each time
 * that happens, the daemon is slower to leave again. */
#include "daemon/wire_service.h"

#include "base/sys.h"
#include "daemon/cm_transport.h"
#include "daemon/loop.h"
#include "device/device.h"
#include "wire/owed_ack.h"
#include "wire/receiver.h"

#include <stdlib.h>

enum {
	BURSTS_PER_TURN = 64,
	BURSTS_THAT_PAY = 8,
	POLLING_WITHIN_NS = 50 * NS_PER_US,
	FIRST_LOOK_NS = 100 * NS_PER_US,
	LAST_LOOK_NS = 2 * NS_PER_MS,
	MAX_RELUCTANCE_NS = 64 * NS_PER_MS,
	/* These two are times without a poll, after which the receiver may be stopped, and is taken to be. */
	SUSPECT_NS = 2 * NS_PER_MS,
	STUCK_NS = NS_PER_S,
	MAX_HELD_BYTES = 64 << 20,
};

static struct watch watches[OUTLETS];
static bool aside;
static uint64_t look_at_ns, look_every_ns;
static uint64_t reluctance_ns, stay_until_ns;
static uint32_t bursts_before; /* the daemon stood aside */
static uint64_t blocked_since_ns;

static void watch_sockets(bool watching)
{
	for (enum outlet outlet = 0; outlet < OUTLET_DAEMON; outlet++) {
		if (watches[outlet].ready && watching)
			loop_watch(&watches[outlet], EPOLLIN);
		else if (watches[outlet].ready)
			loop_unwatch(&watches[outlet]);
	}
	aside = !watching;
	atomic_store(&wire_port()->left_to_pollers, aside);
}

static uint64_t time_since_poll(uint64_t now)
{
	return now - MIN(load_relaxed(&wire_port()->polled_at_ns), now);
}

static bool programs_poll(uint64_t now)
{
	return time_since_poll(now) < POLLING_WITHIN_NS;
}

static bool become_receiver(const struct agent *agent)
{
	uint32_t holder = load_relaxed(&wire_port()->receiver);
	uint64_t now = now_ns();

	if (holder && !blocked_since_ns)
		blocked_since_ns = now;

	uint64_t silence_ns = MIN(time_since_poll(now), now - blocked_since_ns);

	if (holder && agent_alive(holder) && silence_ns < STUCK_NS &&
	    (silence_ns < SUSPECT_NS || !agent_stopped(&directory->agents[holder % MAX_AGENTS])))
		return false;
	blocked_since_ns = 0;
	return receiver_take(agent, holder);
}

/* False if a program is the receiver. */
static bool receive(void)
{
	struct agent *agent = agent_self();

	if (!agent || !become_receiver(agent))
		return false;
	store_relaxed(&wire_port()->loop_has_packets, true); /* a sender may have died before it said so */
	for (int i = 0; i < BURSTS_PER_TURN && receiver_step(agent, NULL, watches[OUTLET_NETWORK].ready); i++)
		continue;
	receiver_release(agent);
	return true;
}

static void settle_ack(void)
{
	if (agent_self())
		owed_ack_settle(agent_self());
}

static void packets_came(struct watch *watch, uint32_t events)
{
	uint64_t now = now_ns();
	bool leaves = now >= stay_until_ns && programs_poll(now);

	(void)watch;
	(void)events;
	if (aside || (receive() && !leaves))
		return;
	bursts_before = load_relaxed(&wire_port()->bursts_polled);
	look_every_ns = FIRST_LOOK_NS;
	look_at_ns = now_ns() + look_every_ns;
	watch_sockets(false);
}

static void take_sockets_back(uint64_t now)
{
	bool paid = load_relaxed(&wire_port()->bursts_polled) - bursts_before >= BURSTS_THAT_PAY;

	reluctance_ns = paid ? 0 : MIN(2 * reluctance_ns + FIRST_LOOK_NS, MAX_RELUCTANCE_NS);
	stay_until_ns = now + reluctance_ns;
	watch_sockets(true);
	settle_ack();
}

static void look_in(uint64_t now)
{
	if (programs_poll(now)) {
		blocked_since_ns = 0;
		settle_ack();
	} else if (receive()) {
		take_sockets_back(now);
		return;
	}
	look_every_ns = MIN(2 * look_every_ns, LAST_LOOK_NS);
	look_at_ns = now + look_every_ns;
}

uint64_t wire_service_turn(void)
{
	if (!aside)
		return NEVER;

	uint64_t now = now_ns();

	if (!load_relaxed(&wire_port()->left_to_pollers))
		take_sockets_back(now);
	else if (now >= look_at_ns)
		look_in(now);
	return aside ? look_at_ns : NEVER;
}

struct held_burst {
	struct timer timer;
	struct burst burst;
	uint8_t bytes[];
};

static size_t held_bytes;

static void release_burst(struct timer *timer)
{
	struct held_burst *held = container_of(timer, struct held_burst, timer);

	port_send(&held->burst);
	held_bytes -= sizeof(*held) + held->burst.length;
	free(held);
}

/* Like any queue on a network, this one loses what it has no room for. */
static void hold_burst(const struct burst *burst)
{
	struct held_burst *held = held_bytes < MAX_HELD_BYTES ? malloc(sizeof(*held) + burst->length) : NULL;

	if (!held)
		return;
	*held = (struct held_burst){.timer.expired = release_burst, .burst = *burst};
	held->burst.bytes = memcpy(held->bytes, burst->bytes, burst->length);
	held->burst.envelope.due_ns = 0;
	held_bytes += sizeof(*held) + burst->length;
	timer_start(&held->timer, burst->envelope.due_ns);
}

static void mail_came(struct watch *watch, uint32_t events)
{
	static uint8_t bytes[BURST_BUFFER_BYTES];
	struct burst burst = {.bytes = bytes};
	const struct wire_path *path = &burst.envelope.path;

	(void)events;
	for (int i = 0; i < BURSTS_PER_TURN && port_receive_from(watch->fd, &burst); i++) {
		if (burst.envelope.outlet != OUTLET_DAEMON)
			hold_burst(&burst);
		else if (!cm_transport_receive(&path->source, &path->destination, bytes, burst.length) &&
			 agent_self())
			agent_count(agent_self(), COUNT_PACKETS_MALFORMED, 1);
	}
}

void wire_service_watch(enum outlet outlet, int fd)
{
	struct watch *watch = &watches[outlet];

	if (watch->ready)
		loop_unwatch(watch);
	*watch = (struct watch){fd, fd < 0 ? NULL : outlet == OUTLET_DAEMON ? mail_came : packets_came};
	if (watch->ready && (!aside || outlet == OUTLET_DAEMON))
		loop_watch(watch, EPOLLIN);
}
