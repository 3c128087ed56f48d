/* Finds out why a key did not allow a use, in the words of the program that made it. */
#include "device/keys.h"

#include "base/units.h"

#include <byteswap.h>
#include <inttypes.h>

const char *access_right_name(uint32_t rights)
{
	static const char *const names[] = {"LOCAL_WRITE",     "REMOTE_WRITE", "REMOTE_READ",
					    "REMOTE_ATOMIC",   "MW_BIND",      [8] = "FLUSH_GLOBAL",
					    "FLUSH_PERSISTENT"};
	unsigned lowest = (unsigned)__builtin_ctz(rights);

	return lowest < ARRAY_SIZE(names) && names[lowest] ? names[lowest] : "*";
}

static const char *why_unknown(struct agent *agent, enum side side, uint32_t key)
{
	struct function *function = agent->visits[side].function;
	const struct key_context *context = key_at(function, key_index(control_of(function), key));
	bool window = context->kind == KEY_MW_TYPE_1 || context->kind == KEY_MW_TYPE_2;

	if (region_find(agent, side, bswap_32(key)))
		return "which would match if byte-swapped";
	if (key && (key == context->rkey || key == context->lkey)) {
		if (!window)
			return "which was deregistered";
		return load_relaxed(&context->slot.live) ? "whose window is not bound, or was invalidated"
							 : "whose window was deallocated";
	}
	if (function != agent->visits[!side].function && region_find(agent, !side, key))
		return "which belongs to the other end";
	if (key && context->rkey)
		return window ? "which its window does not have now"
			      : "which is stale or mistyped: no MR has it";
	return "which no MR or window has";
}

void blame_range_of_key(struct agent *agent, const struct key_use *use, uint32_t key, uint64_t address,
			uint64_t length)
{
	const char *role = use->rights & AS_RKEY ? "rkey" : "lkey";
	const struct region *region = region_find(agent, use->side, key);
	uint32_t missing = region ? use->rights & ~region->rights : 0;

	if (!region) {
		agent_blame(agent, "%s", why_unknown(agent, use->side, key));
	} else if (missing & (AS_LKEY | AS_RKEY)) {
		agent_blame(agent, "which is an %s", missing & AS_RKEY ? "lkey" : "rkey");
	} else if (region->pd != use->pd) {
		agent_blame(agent, "which belongs to another PD (%u; the queue is in PD %u)", region->pd,
			    use->pd);
	} else if (region->qpn && region->qpn != use->qpn) {
		agent_blame(agent, "whose window is bound to QP %#x, not to QP %#x", region->qpn, use->qpn);
	} else if (missing) {
		agent_blame(agent, "which lacks IBV_ACCESS_%s", access_right_name(missing));
	} else {
		bool early = address < region->iova;
		uint64_t distance =
			early ? region->iova - address : address - region->iova + length - region->length;

		agent_blame(agent, "at %#" PRIx64 " %s %s %s %s %s %#x [%#" PRIx64 ", +%s)", address,
			    early ? "starts" : "ends", SIZE(distance), early ? "before" : "past",
			    region->is_window ? "window" : "MR", role, key, region->iova,
			    SIZE(region->length));
		return;
	}
	agent_blame(agent, "at %#" PRIx64 " uses %s %#x, %s", address, role, key, agent->cause.text);
}

void blame_segment(struct agent *agent, const struct key_use *use, struct data_segment segment)
{
	blame_range_of_key(agent, use, segment.lkey, segment.address, segment.length);
	if (use->rights & AS_LKEY)
		agent_blame(agent, "with an SGE of %s %s", SIZE(segment.length), agent->cause.text);
}
