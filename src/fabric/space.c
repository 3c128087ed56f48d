#include "fabric/space.h"

#include "base/order.h"
#include "base/sys.h"
#include "fabric/descriptors.h"

#include <errno.h>

void space_arm(uint32_t id)
{
	struct space_slot *slot = space_at(id);

	if (likely(space_life_holder(slot)) || load_acquire(&slot->id) != id)
		return;
	if (pthread_mutex_trylock(&slot->life) == EOWNERDEAD)
		pthread_mutex_consistent(&slot->life);
}

static bool daemon_vouches_for(uint32_t id)
{
	return !fabric_call(&(struct message){.call = CALL_PROBE_SPACE, .arguments = {id}}, -1, NULL);
}

bool space_probe(uint32_t id)
{
	if (id == load_relaxed(&membership->space)) {
		space_arm(id);
		return true;
	}

	struct borrowed_descriptor memory = descriptor_borrow(space_at(id)->memory);
	char byte;

	if (memory.fd < 0)
		return daemon_vouches_for(id);

	/* Address 0 gives EIO for as long as there is an address space to look in. */
	bool alive = syscall(SYS_pread64, memory.fd, &byte, 1, 0) != 0;

	descriptor_return(memory);
	return alive && load_acquire(&space_at(id)->id) == id;
}
