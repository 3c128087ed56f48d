/* What all of the driver shares: its lock, and the slots of a function's tables. The driver's state lies
 * in the function itself, so forked children and importers allocate from the same pools. */
#pragma once

#include "fabric/view.h"

/* Guards the pools and the heap. Not recursive; never held while waiting for another process. Explains. */
int driver_lock(struct function *function);
void driver_unlock(struct function *function);

/* The start of a context in any table. */
struct slot *slot_at(const struct function *function, enum table table, uint32_t index);

/* No slot from this index on has ever been used. */
uint32_t slot_limit(const struct function *function, enum table table);

/* The rest need the lock. */

/* Gives a slot that is not yet live and holds what its last user left. Slots are reused oldest first, and
 * not at once, so that stale references fail. Explains. */
int slot_alloc(struct function *function, enum table table, uint32_t *index);
void slot_free(struct function *function, enum table table, uint32_t index);

/* Frees a slot for use only when the table has no other. */
void slot_retire(struct function *function, enum table table, uint32_t index);

/* The fabric-wide number of a QP or SRQ slot. Explains. */
int slot_number(struct function *function, enum number_kind kind, uint32_t index, uint32_t *number);
