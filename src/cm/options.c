/* rdma_set_option(). */
#include "base/bits.h"
#include "base/explain.h"
#include "cm/commands.h"

#include <errno.h>
#include <string.h>

static int set_tos(struct id *id, const void *value)
{
	id->traffic_class = *(const uint8_t *)value;
	return 0;
}

static bool is_set(const void *value)
{
	int flag;

	memcpy(&flag, value, sizeof(flag));
	return flag;
}

static int set_reuseaddr(struct id *id, const void *value)
{
	if (id->state != ID_IDLE && (!is_set(value) || id->state == ID_LISTENING))
		return id_wrong_state(id, "rdma_set_option", "be new, for that change of REUSEADDR");
	id->binding.reusable = is_set(value);
	return id->state == ID_IDLE || id->handle & CM_PASSIVE_HANDLE ? 0 : id_update_binding(id);
}

static int set_afonly(struct id *id, const void *value)
{
	if (id->state != ID_IDLE && id->state != ID_BOUND)
		return id_wrong_state(id, "rdma_set_option", "be new or just bound, for AFONLY");
	id->binding.family_only = is_set(value);
	id->family_only_chosen = true;
	return id->state == ID_IDLE ? 0 : id_update_binding(id);
}

static int set_ack_timeout(struct id *id, const void *value)
{
	if (id->binding.qp_type != IBV_QPT_RC && id->binding.qp_type != IBV_QPT_XRC_SEND)
		return refuse(EINVAL, "rdma_set_option: only RC and XRC send QPs have an ACK_TIMEOUT");
	id->ack_timeout = *(const uint8_t *)value;
	id->ack_timeout_chosen = true;
	return 0;
}

static int set_path(struct id *id, const char *records, size_t bytes)
{
	enum {
		WANTED = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
		VALUE_BITS = 6
	};
	struct ibv_path_data data = {0};

	for (size_t at = 0; bytes % sizeof(data) == 0 && at < bytes && data.flags != WANTED;
	     at += sizeof(data))
		memcpy(&data, records + at, sizeof(data));
	if (data.flags != WANTED)
		return refuse(EINVAL, "rdma_set_option: IB_PATH needs whole records, one of them primary, "
				      "bidirectional and for GMPs");

	uint32_t flow_and_hops = be32toh(data.path.flowlabel_hoplimit);
	struct cm_path path = {
		.flow_label = flow_and_hops >> 8,
		.hop_limit = flow_and_hops & UINT8_MAX,
		.mtu = low_bits(data.path.mtu, VALUE_BITS),
		.rate = low_bits(data.path.rate, VALUE_BITS),
		.ack_timeout = low_bits(data.path.packetlifetime, VALUE_BITS) + 1,
		.traffic_class = data.path.tclass,
		.service_level = low_bits(be16toh(data.path.qosclass_sl), 4),
	};

	return id_take_path(id, path, "rdma_set_option");
}

int ucma_set_option(struct ucma_call *call)
{
	static const struct {
		const char *name;
		size_t bytes;
		int (*set)(struct id *id, const void *value);
	} options[] = {
		[RDMA_OPTION_ID_TOS] = {"TOS", sizeof(uint8_t), set_tos},
		[RDMA_OPTION_ID_REUSEADDR] = {"REUSEADDR", sizeof(int), set_reuseaddr},
		[RDMA_OPTION_ID_AFONLY] = {"AFONLY", sizeof(int), set_afonly},
		[RDMA_OPTION_ID_ACK_TIMEOUT] = {"ACK_TIMEOUT", sizeof(uint8_t), set_ack_timeout},
	};
	const struct ucma_abi_set_option *in = &call->in.set_option;

	if (!in->optval && in->optlen)
		return refuse(EFAULT, "rdma_set_option: the value is NULL");
	if (in->level == RDMA_OPTION_IB && in->optname == RDMA_OPTION_IB_PATH)
		return set_path(call->id, as_pointer(in->optval), in->optlen);
	if (in->level != RDMA_OPTION_ID || in->optname >= ARRAY_SIZE(options))
		return refuse(ENOSYS, "rdma_set_option: level %u has no option %u", in->level, in->optname);
	if (in->optlen != options[in->optname].bytes)
		return refuse(EINVAL, "rdma_set_option: %s has a length of %zu, not %u",
			      options[in->optname].name, options[in->optname].bytes, in->optlen);
	return options[in->optname].set(call->id, as_pointer(in->optval));
}
