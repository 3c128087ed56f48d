/* The CM's port spaces: who is bound where, by the kernel's rules, and who listens. */
#pragma once

#include "abi/cm.h"

#include <sys/queue.h>

/* All zeros is unbound. */
struct port_holder {
	struct cm_binding binding;
	LIST_ENTRY(port_holder) same_port, listeners;
};

/* The holder, other than `self`, that stands in the way of a binding; and the error that it causes. */
struct port_holder *ports_conflict(const struct cm_binding *binding, const struct port_holder *self,
				   int *error);

/* Replaces the holder's binding, with no check. */
void ports_hold(struct port_holder *holder, const struct cm_binding *binding);
void ports_release(struct port_holder *holder);

/* Whether a program seems about to listen: it has bound the port, or has lately stopped listening there of
 * its own accord. perftest tells its client to connect first, and relies on a card's being slow to do so. */
bool ports_expect_listener(const struct cm_address *destination);
void ports_note_leaving(const struct port_holder *holder);

/* These give NULL if there is none. */
struct port_holder *ports_listener_for(const struct cm_address *destination);
struct port_holder *ports_listener_number(uint32_t index);

/* Whom a request that was turned away most likely meant. */
struct port_holder *ports_nearest(const struct cm_address *destination);
