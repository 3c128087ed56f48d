#include "driver/qp_rules.h"

#include "device/opcodes.h"
#include "fabric/gids.h"

#include <errno.h>
#include <stdio.h>

enum {
	ADDRESSING = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RESPONDING = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	REQUESTING = IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY,
	PLACING = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	RIGHTS = IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY,
	MIGRATING = IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
	WHILE_SENDING = IBV_QP_CUR_STATE | RIGHTS | MIGRATING | IBV_QP_MIN_RNR_TIMER,
	QP_STATES = IBV_QPS_ERR + 1,
};

/* For the type that has everything; attributes_of() says what the others lack. Every state but RESET also
 * leads to ERR, and every state to RESET, with no attributes. */
static const struct transition {
	bool allowed;
	int required;
	int optional;
} transitions[QP_STATES][QP_STATES] = {
	[IBV_QPS_RESET][IBV_QPS_INIT] = {true, PLACING | RIGHTS, 0},
	[IBV_QPS_INIT][IBV_QPS_INIT] = {true, 0, PLACING | RIGHTS},
	[IBV_QPS_INIT][IBV_QPS_RTR] = {true, ADDRESSING | RESPONDING,
				       IBV_QP_PKEY_INDEX | RIGHTS | IBV_QP_ALT_PATH},
	[IBV_QPS_RTR][IBV_QPS_RTS] = {true, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | REQUESTING, WHILE_SENDING},
	[IBV_QPS_RTS][IBV_QPS_RTS] = {true, 0, WHILE_SENDING},
	[IBV_QPS_RTS][IBV_QPS_SQD] = {true, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
	[IBV_QPS_SQD][IBV_QPS_RTS] = {true, 0, WHILE_SENDING},
	[IBV_QPS_SQD][IBV_QPS_SQD] = {true, 0,
				      PLACING | RIGHTS | MIGRATING | IBV_QP_AV | IBV_QP_TIMEOUT | REQUESTING |
					      RESPONDING},
	[IBV_QPS_SQE][IBV_QPS_RTS] = {true, 0, IBV_QP_CUR_STATE | RIGHTS},
};

static int attributes_of(unsigned type)
{
	int unreliable = ~(RESPONDING | REQUESTING | IBV_QP_TIMEOUT);

	if (type == IBV_QPT_UD)
		return unreliable & ~(ADDRESSING | MIGRATING | IBV_QP_ACCESS_FLAGS);
	return ~IBV_QP_QKEY & (type == IBV_QPT_UC ? unreliable : ~0);
}

/* As the kernel does, so that one mask serves both ends of XRC. */
static int attributes_ignored_by(unsigned type)
{
	return type == IBV_QPT_XRC_SEND ? RESPONDING : type == IBV_QPT_XRC_RECV ? REQUESTING : 0;
}

struct mask_text {
	char text[256];
};

static struct mask_text mask_text(int mask)
{
	static const char *const names[] = {"STATE",
					    "CUR_STATE",
					    "EN_SQD_ASYNC_NOTIFY",
					    "ACCESS_FLAGS",
					    "PKEY_INDEX",
					    "PORT",
					    "QKEY",
					    "AV",
					    "PATH_MTU",
					    "TIMEOUT",
					    "RETRY_CNT",
					    "RNR_RETRY",
					    "RQ_PSN",
					    "MAX_QP_RD_ATOMIC",
					    "ALT_PATH",
					    "MIN_RNR_TIMER",
					    "SQ_PSN",
					    "MAX_DEST_RD_ATOMIC",
					    "PATH_MIG_STATE",
					    "CAP",
					    "DEST_QPN",
					    [25] = "RATE_LIMIT"};
	struct mask_text out = {""};
	size_t used = 0;

	for (unsigned left = (unsigned)mask; left && used < sizeof(out.text); left &= left - 1) {
		unsigned place = (unsigned)__builtin_ctz(left);
		const char *separator = used ? ", " : "";

		if (place < ARRAY_SIZE(names) && names[place])
			used += snprintf(out.text + used, sizeof(out.text) - used, "%sIBV_QP_%s", separator,
					 names[place]);
		else
			used += snprintf(out.text + used, sizeof(out.text) - used, "%sbit %u", separator,
					 place);
	}
	return out;
}

static int check_mask(const struct qp_context *qp, unsigned from, unsigned to, int mask)
{
	struct transition transition = transitions[from % QP_STATES][to];
	int applicable = attributes_of(qp->type) & ~attributes_ignored_by(qp->type);
	int missing = transition.required & applicable & ~mask;
	int surplus = mask & ~(((transition.required | transition.optional) & applicable) | IBV_QP_STATE);

	if (!transition.allowed && to != IBV_QPS_RESET && (to != IBV_QPS_ERR || from == IBV_QPS_RESET))
		return refuse(EINVAL, "QP %#x cannot go from %s to %s", qp->qpn, qp_state_name(from),
			      qp_state_name(to));
	if (missing)
		return refuse(EINVAL, "QP %#x: %s to %s needs %s", qp->qpn, qp_state_name(from),
			      qp_state_name(to), mask_text(missing).text);
	if (surplus)
		return refuse(EINVAL, "QP %#x: %s to %s does not take %s on a QP of type %s", qp->qpn,
			      qp_state_name(from), qp_state_name(to), mask_text(surplus).text,
			      qp_type_name(qp->type));
	return 0;
}

static int check_values(const struct qp_context *qp, const struct ibv_qp_attr *attr, int mask)
{
	const struct {
		int attribute;
		const char *field;
		uint32_t value, lowest, highest;
	} ranges[] = {
		{IBV_QP_PORT, "port_num", attr->port_num, DEVICE_PORT, DEVICE_PORT},
		{IBV_QP_PKEY_INDEX, "pkey_index", attr->pkey_index, 0, 0},
		{IBV_QP_PATH_MTU, "path_mtu", attr->path_mtu, IBV_MTU_256, IBV_MTU_4096},
		{IBV_QP_DEST_QPN, "dest_qp_num", attr->dest_qp_num, 0, bit(NUMBER_BITS) - 1},
		{IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", attr->max_rd_atomic, 0, MAX_READ_DEPTH},
		{IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr->max_dest_rd_atomic, 0,
		 MAX_READ_DEPTH},
		{IBV_QP_TIMEOUT, "timeout", attr->timeout, 0, 31},
		{IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", attr->min_rnr_timer, 0, 31},
	};

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		if (!(mask & ranges[i].attribute) ||
		    (ranges[i].value >= ranges[i].lowest && ranges[i].value <= ranges[i].highest))
			continue;
		if (ranges[i].lowest == ranges[i].highest)
			return refuse(EINVAL, "QP %#x: %s must be %u, not %u", qp->qpn, ranges[i].field,
				      ranges[i].lowest, ranges[i].value);
		return refuse(EINVAL, "QP %#x: %s must be %u to %u, not %u", qp->qpn, ranges[i].field,
			      ranges[i].lowest, ranges[i].highest, ranges[i].value);
	}
	if (mask & IBV_QP_ALT_PATH ||
	    (mask & IBV_QP_PATH_MIG_STATE && attr->path_mig_state != IBV_MIG_MIGRATED))
		return refuse(EOPNOTSUPP, "QP %#x: the device has no alternate paths", qp->qpn);
	return mask & IBV_QP_AV ? route_from_attr(&attr->ah_attr, &(struct route){0}) : 0;
}

int qp_check_modify(const struct qp_context *qp, unsigned from, unsigned to, const struct ibv_qp_attr *attr,
		    int *mask)
{
	*mask &= ~attributes_ignored_by(qp->type);
	if (to >= QP_STATES)
		return refuse(EINVAL, "QP %#x: %u is not a QP state", qp->qpn, to);
	if (*mask & IBV_QP_CUR_STATE && attr->cur_qp_state != from)
		return refuse(EINVAL, "QP %#x is in %s, but cur_qp_state says %s", qp->qpn,
			      qp_state_name(from), qp_state_name(attr->cur_qp_state));

	int error = check_mask(qp, from, to, *mask);

	return error ? error : check_values(qp, attr, *mask);
}

int route_from_attr(const struct ibv_ah_attr *attr, struct route *route)
{
	const struct ibv_global_route *grh = &attr->grh;

	if (attr->port_num != DEVICE_PORT)
		return refuse(EINVAL, "an address's port_num must be %d, not %u", DEVICE_PORT,
			      attr->port_num);
	if (!attr->is_global)
		return refuse(
			EINVAL,
			"RoCE has no LIDs: an address needs is_global = 1 and a GID (in most tools, -g 0)");
	if (grh->sgid_index >= MAX_GIDS || gid_is_empty(&directory->gids[grh->sgid_index].gid))
		return refuse(EINVAL, "an address's sgid_index is %u, where the port has no GID",
			      grh->sgid_index);
	if (gid_is_empty(&grh->dgid))
		return refuse(EINVAL, "an address's dgid is all zeros");
	*route = (struct route){grh->flow_label, grh->traffic_class, grh->hop_limit, grh->sgid_index,
				attr->sl};
	return 0;
}
