/* What librdmacm asks about an id: its addresses, its path, and the attributes for its QP. */
#include "base/explain.h"
#include "cm/address.h"
#include "cm/commands.h"
#include "fabric/gids.h"

#include <errno.h>

enum { SELECT_EXACTLY = 2, SELECTOR_SHIFT = 6, REVERSIBLE_ONE_PATH = 0x81 };

/* A GUID of 0 tells librdmacm that the id has no device yet. */
static uint64_t node_guid(const struct id *id)
{
	return id->state == ID_IDLE || address_is_wildcard(&id->binding.address) ? 0 : htobe64(DEVICE_GUID);
}

static uint8_t packet_lifetime(const struct cm_path *path)
{
	return path->ack_timeout ? path->ack_timeout - 1 : 0;
}

static struct cm_address as_gid(const struct cm_address *address)
{
	struct cm_address gid = *address;

	gid.family = AF_IB;
	gid.host = address_is_wildcard(address) ? (union ibv_gid){.raw = {0}} : address_gid(address);
	return gid;
}

static void describe_addresses(const struct id *id, struct cm_address own, struct cm_address peer,
			       struct ucma_abi_query_addr_resp *out)
{
	out->src_size = address_to_socket(&own, &out->src_addr);
	out->dst_size = address_to_socket(&peer, &out->dst_addr);
	out->node_guid = node_guid(id);
	out->port_num = out->node_guid ? DEVICE_PORT : 0;
	out->pkey = out->node_guid ? htons(DEFAULT_PKEY) : 0;
}

static struct ibv_path_data path_data(const struct id *id)
{
	const struct cm_path *path = &id->path;
	bool passive = id->handle & CM_PASSIVE_HANDLE;

	return (struct ibv_path_data){
		.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
		.path = {
			.service_id = htobe64(address_service_id(passive ? &id->binding.address : &id->peer)),
			.dgid = address_gid(&id->peer),
			.sgid = address_gid(&id->binding.address),
			.flowlabel_hoplimit = htobe32(path->flow_label << 8 | path->hop_limit),
			.tclass = path->traffic_class,
			.reversible_numpath = REVERSIBLE_ONE_PATH,
			.pkey = htons(DEFAULT_PKEY),
			.qosclass_sl = htons(path->service_level),
			.mtu = SELECT_EXACTLY << SELECTOR_SHIFT | path->mtu,
			.rate = SELECT_EXACTLY << SELECTOR_SHIFT | path->rate,
			.packetlifetime = SELECT_EXACTLY << SELECTOR_SHIFT | packet_lifetime(path),
		}};
}

int ucma_query(struct ucma_call *call)
{
	const struct id *id = call->id;

	switch (call->in.query.option) {
	case UCMA_QUERY_ADDR:
		describe_addresses(id, id->binding.address, id->peer, &call->out.addresses);
		return 0;
	case UCMA_QUERY_GID:
		describe_addresses(id, as_gid(&id->binding.address), as_gid(&id->peer), &call->out.addresses);
		return 0;
	case UCMA_QUERY_PATH:
		call->out.paths.count = id->has_path;
		call->out.paths.first = path_data(id);
		return 0;
	default:
		return refuse(ENOSYS, "the connection manager has no query %u", call->in.query.option);
	}
}

/* The older form of all three queries, for IP addresses. */
int ucma_query_route(struct ucma_call *call)
{
	const struct id *id = call->id;
	struct ucma_abi_query_route_resp *out = &call->out.route;
	struct cm_address own = as_gid(&id->binding.address), peer = as_gid(&id->peer);

	if (id->binding.address.family == AF_IB)
		return refuse(EINVAL, "the old route query has no room for addresses of AF_IB");
	address_to_socket(&id->binding.address, &out->src_addr);
	address_to_socket(&id->peer, &out->dst_addr);
	out->node_guid = node_guid(id);
	out->port_num = out->node_guid ? DEVICE_PORT : 0;
	out->num_paths = id->has_path;
	out->ib_route[0] = (struct ib_user_path_rec){
		.flow_label = htobe32(id->path.flow_label),
		.reversible = true,
		.mtu = id->path.mtu,
		.pkey = htons(DEFAULT_PKEY),
		.hop_limit = id->path.hop_limit,
		.traffic_class = id->path.traffic_class,
		.numb_path = 1,
		.sl = id->path.service_level,
		.mtu_selector = SELECT_EXACTLY,
		.rate_selector = SELECT_EXACTLY,
		.rate = id->path.rate,
		.packet_life_time_selector = SELECT_EXACTLY,
		.packet_life_time = packet_lifetime(&id->path),
	};
	memcpy(out->ib_route[0].sgid, &own.host, sizeof(own.host));
	memcpy(out->ib_route[0].dgid, &peer.host, sizeof(peer.host));
	return 0;
}

struct ib_uverbs_ah_attr id_ah_attr(const struct id *id)
{
	union ibv_gid peer = address_gid(&id->peer);
	struct ib_uverbs_ah_attr attr = {
		.grh = {.flow_label = id->path.flow_label,
			.sgid_index = id_gid_index(id),
			.hop_limit = id->path.hop_limit,
			.traffic_class = id->path.traffic_class},
		.sl = id->path.service_level,
		.static_rate = id->path.rate,
		.is_global = true,
		.port_num = DEVICE_PORT,
	};

	memcpy(attr.grh.dgid, &peer, sizeof(peer));
	return attr;
}

static void attributes_for_init(const struct id *id, struct ib_uverbs_qp_attr *attr)
{
	bool datagrams = id->binding.qp_type == IBV_QPT_UD;

	attr->qp_attr_mask |=
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | (datagrams ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	attr->port_num = DEVICE_PORT;
	if (datagrams)
		attr->qkey = RDMA_UDP_QKEY;
	else if (id->state >= ID_REQUEST_SENT)
		attr->qp_access_flags =
			IBV_ACCESS_REMOTE_WRITE |
			(id->terms.responder_resources ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC
						       : 0);
}

static void attributes_for_rtr(const struct id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	attr->ah_attr = id_ah_attr(id);
	attr->path_mtu = id->path.mtu;
	attr->dest_qp_num = id->peer_qpn;
	attr->rq_psn = id->terms.psn;
	if (id->binding.qp_type == IBV_QPT_RC || id->binding.qp_type == IBV_QPT_XRC_RECV) {
		attr->qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		attr->max_dest_rd_atomic = id->terms.responder_resources;
	}
}

static void attributes_for_rts(const struct id *id, struct ib_uverbs_qp_attr *attr)
{
	enum ibv_qp_type type = id->binding.qp_type;

	attr->qp_attr_mask |= IBV_QP_SQ_PSN;
	attr->sq_psn = id->peer_psn;
	if (type != IBV_QPT_UC) {
		attr->qp_attr_mask |= IBV_QP_TIMEOUT;
		attr->timeout = id->ack_timeout_chosen ? id->ack_timeout : id->path.ack_timeout;
	}
	if (type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND) {
		attr->qp_attr_mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
		attr->retry_cnt = id->terms.retry_count;
		attr->rnr_retry = id->terms.rnr_retry_count;
		attr->max_rd_atomic = id->terms.initiator_depth;
	}
}

int ucma_init_qp_attr(struct ucma_call *call)
{
	const struct id *id = call->id;
	struct ib_uverbs_qp_attr *attr = &call->out.qp_attr;
	uint32_t state = call->in.init_qp_attr.qp_state;
	bool has_peer_qp = id->state >= ID_REQUEST_SENT && id->binding.qp_type != IBV_QPT_UD;

	if (!node_guid(id))
		return id_wrong_state(id, "rdma_init_qp_attr", "have an address of this host");
	if (state > IBV_QPS_ERR || (has_peer_qp && (state < IBV_QPS_INIT || state > IBV_QPS_RTS)))
		return refuse(EINVAL, "rdma_init_qp_attr: state %u is not INIT, RTR or RTS", state);
	if (has_peer_qp &&
	    (id->state == ID_FINISHED || (id->state == ID_REQUEST_SENT && state != IBV_QPS_INIT)))
		return id_wrong_state(id, "rdma_init_qp_attr", "have a peer's request or response");
	attr->qp_state = state;
	attr->qp_attr_mask = IBV_QP_STATE;
	/* With no peer's QP to describe, the kernel gives the attributes of INIT whatever was asked. */
	if (!has_peer_qp || state == IBV_QPS_INIT)
		attributes_for_init(id, attr);
	else if (state == IBV_QPS_RTR)
		attributes_for_rtr(id, attr);
	else
		attributes_for_rts(id, attr);
	return 0;
}
