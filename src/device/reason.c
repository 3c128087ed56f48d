#include "device/reason.h"

#include <stdio.h>
#include <string.h>

uint32_t reason_store(struct function *function, const struct agent *agent)
{
	uint32_t id = atomic_fetch_add(&control_of(function)->last_reason, 1) % REASON_IDS + 1;
	struct reason *reason = &function->tables->reasons[id % REASON_SLOTS];

	store_relaxed(&reason->id, 0);
	fence_stores();
	reason->kind = agent->cause.kind;
	memcpy(reason->text, agent->cause.text, REASON_BYTES);
	store_release(&reason->id, id);
	return id;
}

void reason_explain(struct function *function, uint32_t id, const char *consequence)
{
	const struct reason *reason = &function->tables->reasons[id % REASON_SLOTS];
	char line[REASON_BYTES + 64];

	if (!id)
		return;
	if (load_acquire(&reason->id) != id) {
		explain("%s; its cause was lost behind %d newer failures", consequence, REASON_SLOTS);
		return;
	}
	snprintf(line, sizeof(line), "%.*s (%s)", REASON_BYTES - 1, reason->text, consequence);
	explain_text(reason->kind | 1, line);
}

bool reason_recall(struct function *function, uint32_t id, struct agent *agent)
{
	const struct reason *reason = &function->tables->reasons[id % REASON_SLOTS];

	if (!id || load_acquire(&reason->id) != id)
		return false;
	agent->cause.kind = reason->kind;
	snprintf(agent->cause.text, REASON_BYTES, "%.*s", REASON_BYTES - 1, reason->text);
	return true;
}
