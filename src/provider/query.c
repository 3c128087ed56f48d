/* What the device, its port and the port's tables say of themselves. */
#include "base/explain.h"
#include "base/settings.h"
#include "base/sys.h"
#include "fabric/gids.h"
#include "provider/context.h"
#include "provider/verbs.h"
#include "wire/wire.h"

#include <endian.h>
#include <limits.h>

#undef ibv_query_port

/* In the port's attributes: 4 lanes of 25 Gb/s, with the link up. */
enum { WIDTH_4X = 2, SPEED_EDR = 32, SPEED_IN_100_MBPS = 1000, PHYSICAL_DISABLED = 3, PHYSICAL_LINK_UP = 5 };

enum {
	ODP_FLUSH = 1 << 6, /* these two are newer than some headers */
	ODP_ATOMIC_WRITE = 1 << 7,
	ODP_DATAGRAM = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV,
	ODP_RELIABLE = ODP_DATAGRAM | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC |
		       ODP_FLUSH | ODP_ATOMIC_WRITE,
};

/* Fills a structure of the caller's size, which may be an older or a newer one than ours. */
static void give(void *theirs, size_t their_bytes, const void *ours, size_t our_bytes)
{
	memset(theirs, 0, their_bytes);
	memcpy(theirs, ours, MIN(their_bytes, our_bytes));
}

int provider_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	(void)context;
	*attr = (struct ibv_device_attr){
		.fw_ver = VERBENA_VERSION,
		.node_guid = htobe64(DEVICE_GUID),
		.sys_image_guid = htobe64(DEVICE_GUID),
		.max_mr_size = MAX_MR_BYTES,
		.page_size_cap = settings()->page_sizes,
		.vendor_id = DEVICE_VENDOR_ID,
		.vendor_part_id = DEVICE_PART_ID,
		.max_qp = MAX_QPS,
		.max_qp_wr = MAX_WQES,
		.device_cap_flags = IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT |
				    IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |
				    IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B |
				    IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_XRC,
		.max_sge = MAX_SGES,
		.max_sge_rd = MAX_SGES,
		.max_cq = MAX_CQS,
		.max_cqe = MAX_CQES,
		.max_mr = MAX_KEYS / 2,
		.max_pd = MAX_PDS,
		.max_qp_rd_atom = MAX_READ_DEPTH,
		.max_res_rd_atom = MAX_READ_DEPTH * MAX_QPS,
		.max_qp_init_rd_atom = MAX_READ_DEPTH,
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_mw = MAX_KEYS / 2 - 1,
		.max_mcast_grp = MAX_MULTICAST_ATTACHMENTS,
		.max_mcast_qp_attach = MAX_MULTICAST_ATTACHMENTS,
		.max_total_mcast_qp_attach = MAX_MULTICAST_ATTACHMENTS,
		.max_ah = INT_MAX,
		.max_srq = MAX_SRQS,
		.max_srq_wr = MAX_WQES,
		.max_srq_sge = MAX_SGES,
		.max_pkeys = 1,
		.local_ca_ack_delay = 15,
		.phys_port_cnt = 1,
	};
	return 0;
}

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t attr_bytes)
{
	struct ibv_device_attr_ex ours = {
		.odp_caps = {IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
			     {ODP_RELIABLE, ODP_DATAGRAM | IBV_ODP_SUPPORT_WRITE, ODP_DATAGRAM}},
		.completion_timestamp_mask = UINT64_MAX,
		.hca_core_clock = NS_PER_MS, /* in kHz: timestamps are nanoseconds */
		.max_dm_size = MAX_DM_BYTES,
		.xrc_odp_caps = ODP_RELIABLE,
		.phys_port_cnt_ex = 1,
	};

	if (input && input->comp_mask)
		return verb_status(refuse(EINVAL, "ibv_query_device_ex's comp_mask must be 0, not %#x",
					  input->comp_mask));
	provider_query_device(context, &ours.orig_attr);
	ours.device_cap_flags_ex = ours.orig_attr.device_cap_flags;
	give(attr, attr_bytes, &ours, sizeof(ours));
	return 0;
}

static int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	(void)context;
	if (values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK)
		return verb_status(refuse(EINVAL, "ibv_query_rt_values_ex's comp_mask has unknown bits: %#x",
					  values->comp_mask));
	/* As cards do: all of the count is in tv_nsec. */
	if (values->comp_mask)
		values->raw_clock = (struct timespec){.tv_nsec = (long)now_ns()};
	return 0;
}

static int check_port(uint32_t port)
{
	return port == DEVICE_PORT ? 0
				   : verb_status(refuse(EINVAL, "the device has no port %u, only port %d",
							port, DEVICE_PORT));
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
		      size_t attr_bytes)
{
	bool down = load_relaxed(&directory->port_down);
	struct ibv_port_attr ours = {
		.state = down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = wire_active_mtu(),
		.gid_tbl_len = MAX_GIDS,
		.port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS,
		.max_msg_sz = MAX_MESSAGE_BYTES,
		.pkey_tbl_len = 1,
		.max_vl_num = 1,
		.active_width = WIDTH_4X,
		.active_speed = SPEED_EDR,
		.phys_state = down ? PHYSICAL_DISABLED : PHYSICAL_LINK_UP,
		.link_layer = IBV_LINK_LAYER_ETHERNET,
		.flags = IBV_QPF_GRH_REQUIRED,
	};
	int error = check_port(port);

	(void)context;
	if (!error)
		give(attr, attr_bytes, &ours, sizeof(ours));
	return error;
}

/* Programs that call the export may have the oldest form of the structure. */
int provider_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	return query_port(context, port, (struct ibv_port_attr *)attr,
			  offsetof(struct ibv_port_attr, port_cap_flags2));
}

int ibv_query_port_speed(struct ibv_context *context, uint32_t port,
			 uint64_t *speed); // NOLINT(readability-redundant-declaration)
int ibv_query_port_speed(struct ibv_context *context, uint32_t port, uint64_t *speed)
{
	(void)context;
	*speed = SPEED_IN_100_MBPS;
	return check_port(port);
}

static int check_entry(uint32_t port, const char *table, int64_t index, int length)
{
	if (check_port(port))
		return EINVAL;
	if (index < 0 || index >= length)
		return verb_status(refuse(EINVAL, "the %s table has entries 0 to %d, not %lld", table,
					  length - 1, (long long)index));
	return 0;
}

int provider_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	(void)context;
	if (check_entry(port, "GID", index, MAX_GIDS))
		return -1;
	*gid = directory->gids[index].gid;
	return 0;
}

/* Private to rdma-core, where 1 means RoCE v2. */
int ibv_query_gid_type(struct ibv_context *context, uint8_t port, unsigned index, int *type);
int ibv_query_gid_type(struct ibv_context *context, uint8_t port, unsigned index, int *type)
{
	(void)context;
	if (check_entry(port, "GID", index, MAX_GIDS))
		return -1;
	*type = !gid_is_empty(&directory->gids[index].gid);
	return 0;
}

static bool give_gid_entry(uint32_t index, void *entry, size_t entry_bytes)
{
	struct gid_entry found = directory->gids[index];
	struct ibv_gid_entry ours = {found.gid, index, DEVICE_PORT, IBV_GID_TYPE_ROCE_V2, found.ifindex};

	if (gid_is_empty(&found.gid))
		return false;
	give(entry, entry_bytes, &ours, sizeof(ours));
	return true;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index, struct ibv_gid_entry *entry,
		      uint32_t flags, size_t entry_bytes)
{
	(void)context;
	if (flags)
		return verb_status(refuse(EINVAL, "ibv_query_gid_ex's flags must be 0, not %#x", flags));
	if (check_entry(port, "GID", index, MAX_GIDS))
		return EINVAL;
	return give_gid_entry(index, entry, entry_bytes) ? 0 : verb_status(ENODATA);
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t max_entries,
			     uint32_t flags, size_t entry_bytes)
{
	size_t count = 0;

	(void)context;
	if (flags)
		return -verb_status(refuse(EINVAL, "ibv_query_gid_table's flags must be 0, not %#x", flags));
	for (uint32_t index = 0; index < MAX_GIDS; index++) {
		if (count == max_entries && !gid_is_empty(&directory->gids[index].gid))
			return -verb_status(refuse(
				EINVAL,
				"the port has more GIDs than the %zu that ibv_query_gid_table has room for",
				max_entries));
		count += count < max_entries &&
			 give_gid_entry(index, (char *)entries + count * entry_bytes, entry_bytes);
	}
	return (ssize_t)count;
}

int provider_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	(void)context;
	if (check_entry(port, "P_Key", index, 1))
		return -1;
	*pkey = htobe16(DEFAULT_PKEY);
	return 0;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port, __be16 pkey)
{
	(void)context;
	if (check_port(port))
		return -1;
	if (be16toh(pkey) == DEFAULT_PKEY)
		return 0;
	errno = refuse(ENOENT, "the port has no P_Key %#x, only %#x", be16toh(pkey), DEFAULT_PKEY);
	return -1;
}

void install_query_verbs(struct verbs_context *verbs)
{
	verbs->query_device_ex = query_device_ex;
	verbs->query_port = query_port;
	verbs->query_rt_values = query_rt_values;
	verbs->context.ops._compat_query_device = provider_query_device;
	verbs->context.ops._compat_query_port = provider_query_port;
}
