#include "daemon/cm_ports.h"

#include "base/sys.h"
#include "cm/address.h"
#include "fabric/gids.h"

#include <errno.h>
#include <stdlib.h>

LIST_HEAD(holder_list, port_holder);

/* The last row stays empty, and stands for every unknown space. */
static struct port {
	struct holder_list holders;
	uint64_t listener_expected_until_ns;
} ports[CM_PORT_SPACES + 1][CM_PORTS];
static struct holder_list listeners;

static struct port *port_of(const struct cm_address *address)
{
	int space = port_space_index(address->space);

	return &ports[space < 0 ? CM_PORT_SPACES : space][address->port];
}

static struct holder_list *holders_of(const struct cm_address *address)
{
	return &port_of(address)->holders;
}

static _Atomic uint64_t *in_use_word(const struct cm_address *address)
{
	return &directory->cm.ports_in_use[port_space_index(address->space)][address->port / 64];
}

static int conflict(const struct cm_binding *a, const struct cm_binding *b)
{
	bool same_family = a->address.family == b->address.family;

	if ((a->reusable && b->reusable) || (a->family_only && b->family_only && !same_family))
		return 0;
	if (address_is_wildcard(&a->address) || address_is_wildcard(&b->address))
		return EADDRNOTAVAIL;
	return same_family && gid_equal(&a->address.host, &b->address.host) ? EADDRINUSE : 0;
}

struct port_holder *ports_conflict(const struct cm_binding *binding, const struct port_holder *self,
				   int *error)
{
	struct port_holder *holder;

	*error = 0;
	LIST_FOREACH(holder, holders_of(&binding->address), same_port)
		if (holder != self && (*error = conflict(binding, &holder->binding)))
			break;
	return holder;
}

void ports_hold(struct port_holder *holder, const struct cm_binding *binding)
{
	if (!binding->address.family || port_space_index(binding->address.space) < 0)
		return;
	if (holder->binding.listening)
		LIST_REMOVE(holder, listeners);
	if (holder->binding.address.family)
		LIST_REMOVE(holder, same_port);
	holder->binding = *binding;
	LIST_INSERT_HEAD(holders_of(&binding->address), holder, same_port);
	if (binding->listening)
		LIST_INSERT_HEAD(&listeners, holder, listeners);
	atomic_fetch_or(in_use_word(&binding->address), bit(binding->address.port));
}

void ports_release(struct port_holder *holder)
{
	const struct cm_address *address = &holder->binding.address;

	if (!address->family)
		return;
	if (holder->binding.listening)
		LIST_REMOVE(holder, listeners);
	LIST_REMOVE(holder, same_port);
	if (LIST_EMPTY(holders_of(address)))
		atomic_fetch_and(in_use_word(address), ~bit(address->port));
	holder->binding = (struct cm_binding){0};
}

void ports_note_leaving(const struct port_holder *holder)
{
	enum { LATELY_S = 30 };

	if (holder->binding.listening)
		port_of(&holder->binding.address)->listener_expected_until_ns =
			now_ns() + (uint64_t)LATELY_S * NS_PER_S;
}

bool ports_expect_listener(const struct cm_address *destination)
{
	const struct port_holder *holder = LIST_FIRST(holders_of(destination));

	return holder ? !holder->binding.listening
		      : now_ns() < port_of(destination)->listener_expected_until_ns;
}

static bool serves(const struct cm_binding *binding, const struct cm_address *destination)
{
	const struct cm_address *own = &binding->address;

	if (!binding->listening || (destination->family == AF_IB && own->family != AF_IB))
		return false;
	if (!address_is_wildcard(own))
		return gid_equal(&own->host, &destination->host);
	return !binding->family_only || own->family == destination->family;
}

struct port_holder *ports_listener_for(const struct cm_address *destination)
{
	struct port_holder *holder;

	LIST_FOREACH(holder, holders_of(destination), same_port)
		if (serves(&holder->binding, destination))
			break;
	return holder;
}

struct port_holder *ports_listener_number(uint32_t index)
{
	struct port_holder *holder = LIST_FIRST(&listeners);

	while (holder && index--)
		holder = LIST_NEXT(holder, listeners);
	return holder;
}

/* The right port counts most, then the right space, then a near port. */
static unsigned distance(const struct cm_address *a, const struct cm_address *b)
{
	unsigned ports_apart = abs(a->port - b->port);

	return ports_apart + (a->space == b->space ? 0 : ports_apart ? CM_PORTS : 1) + (ports_apart ? 1 : 0);
}

struct port_holder *ports_nearest(const struct cm_address *destination)
{
	struct port_holder *best = ports_listener_for(destination), *holder;

	if (!best)
		best = LIST_FIRST(holders_of(destination));
	if (best)
		return best;
	LIST_FOREACH(holder, &listeners, listeners)
		if (!best || distance(&holder->binding.address, destination) <
				     distance(&best->binding.address, destination))
			best = holder;
	return best;
}
