#include "driver/pd.h"

#include "base/explain.h"
#include "driver/driver.h"

#include <errno.h>

int pd_create(struct function *function, uint32_t *index)
{
	int error = driver_lock(function);

	if (error)
		return error;
	error = slot_alloc(function, TABLE_PD, index);
	if (!error)
		store_release(&pd_at(function, *index)->slot.live, true);
	driver_unlock(function);
	return error;
}

int pd_check(struct function *function, uint32_t index)
{
	if (index < MAX_PDS && load_acquire(&pd_at(function, index)->slot.live))
		return 0;
	return refuse(EINVAL, "the context has no PD %u", index);
}

int pd_destroy(struct function *function, uint32_t index)
{
	int error = driver_lock(function);

	if (error)
		return error;

	uint32_t users = load_relaxed(&pd_at(function, index)->users);

	error = pd_check(function, index);
	if (!error && users)
		error = refuse(EBUSY,
			       "PD %u is still in use: it has %u QPs, SRQs, MRs, windows or address handles",
			       index, users);
	if (!error)
		slot_free(function, TABLE_PD, index);
	driver_unlock(function);
	return error;
}
