#include "cli/fabric_tour.h"

#include "base/explain.h"
#include "base/settings.h"
#include "driver/driver.h"

#include <errno.h>

int tour_join(void)
{
	int error = fabric_join_existing();

	if (error && error != ENOENT)
		complain("cannot reach the fabric '%s': %s", settings()->fabric, fabric_strerror(error));
	return error;
}

struct function *tour_next_function(uint32_t *slot)
{
	while (*slot < MIN(load_acquire(&directory->function_limit), MAX_FUNCTIONS)) {
		uint32_t id = load_acquire(&directory->functions[(*slot)++].id);
		struct function *function = id ? function_find(id) : NULL;

		if (function)
			return function;
	}
	return NULL;
}

uint32_t tour_creator(const struct function *function)
{
	return directory->functions[load_relaxed(&function->id) % MAX_FUNCTIONS].creator;
}

struct qp_context *tour_next_qp(const struct function *function, uint32_t *index)
{
	while (*index < slot_limit(function, TABLE_QP)) {
		struct qp_context *qp = qp_at(function, (*index)++);

		if (load_acquire(&qp->slot.live))
			return qp;
	}
	return NULL;
}
