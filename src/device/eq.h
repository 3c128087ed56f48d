/* Event queues. Any process pushes, with no lock; each entry is followed by one token on the EQ's
 * descriptor, which is what programs poll. */
#pragma once

#include "fabric/view.h"

/* Pushes an entry and signals it. A full queue drops the entry. */
void eq_push(struct function *function, uint32_t index, union eqe entry);

/* How many entries have ever been pushed. */
uint64_t eq_produced(struct function *function, uint32_t index);

/* Pushes an event about the port or the device to every asynchronous EQ of the function. */
void eq_broadcast(struct function *function, enum ibv_event_type type);

/* Takes the oldest entry that has not been withdrawn. False if there is none. */
bool eq_pop(struct function *function, uint32_t index, union eqe *entry);

/* Withdraws the waiting entries that `matches` picks, and counts them. The caller keeps eq_pop() out. */
typedef bool eqe_filter(union eqe entry, const void *argument);
unsigned eq_withdraw(struct function *function, uint32_t index, eqe_filter *matches, const void *argument);

/* Adds a token with no entry, in case one was lost. Readers skip such tokens. */
void eq_signal(struct function *function, uint32_t index);
