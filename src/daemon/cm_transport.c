/* Datagrams within the host wait in a queue, so that the state machine is never entered twice. */
#include "daemon/cm_transport.h"

#include "base/order.h"
#include "base/sys.h"
#include "daemon/loop.h"
#include "fabric/gids.h"
#include "wire/management.h"

#include <netinet/ip.h>
#include <stdlib.h>

struct datagram {
	union ibv_gid source, destination;
	uint8_t mad[MAD_BYTES];
	STAILQ_ENTRY(datagram) link;
};

static STAILQ_HEAD(, datagram) waiting = STAILQ_HEAD_INITIALIZER(waiting);

bool cm_gid_is_remote(const union ibv_gid *gid)
{
	return gid_index_of(gid) < 0;
}

/* A datagram that cannot go is lost, and its sender repeats it. */
static void transmit(const union ibv_gid *source, const union ibv_gid *destination,
		     const uint8_t mad[MAD_BYTES])
{
	struct wire_path path = {*source, *destination, {.hop_limit = IPDEFTTL}};

	if (cm_gid_is_remote(destination)) {
		management_send(&path, mad, MAD_BYTES);
		return;
	}

	struct datagram *datagram = malloc(sizeof(*datagram));

	if (!datagram)
		return;
	management_record(&path, mad, MAD_BYTES);
	datagram->source = *source;
	datagram->destination = *destination;
	memcpy(datagram->mad, mad, MAD_BYTES);
	STAILQ_INSERT_TAIL(&waiting, datagram, link);
}

static void timer_expired(struct timer *timer)
{
	(void)timer;
	cm_transport_settle();
}

void cm_transport_settle(void)
{
	static struct timer timer = {.expired = timer_expired};
	struct datagram *datagram;
	uint64_t next_ns;

	while (next_ns = connections_tick(), (datagram = STAILQ_FIRST(&waiting))) {
		STAILQ_REMOVE_HEAD(&waiting, link);
		if (!load_relaxed(&directory->port_down))
			connections_receive(&datagram->source, &datagram->destination, datagram->mad,
					    MAD_BYTES);
		free(datagram);
	}
	if (next_ns == UINT64_MAX)
		timer_stop(&timer);
	else if (!timer.running || timer.at_ns != next_ns)
		timer_start(&timer, next_ns);
}

bool cm_transport_receive(const union ibv_gid *source, const union ibv_gid *destination, const uint8_t *mad,
			  size_t length)
{
	bool valid = connections_receive(source, destination, mad, length);

	cm_transport_settle();
	return valid;
}

void cm_transport_start(struct connection_hooks hooks)
{
	static struct connection_hooks complete;

	complete = hooks;
	complete.transmit = transmit;
	complete.is_remote = cm_gid_is_remote;
	complete.clock_ns = now_ns;
	connections_start(&complete);
}
