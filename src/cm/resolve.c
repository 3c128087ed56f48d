/* Finding the way to a peer or a multicast group. RoCE has nobody to ask, so the process works it out, and
 * only posts the event through the daemon. */
#include "base/explain.h"
#include "base/sys.h"
#include "cm/address.h"
#include "cm/batch.h"
#include "cm/commands.h"
#include "fabric/gids.h"
#include "wire/wire.h"

#include <errno.h>

/* The source that the kernel's routes give. Connecting a datagram socket sends nothing. */
static int routed_source(const struct cm_address *peer, union ibv_gid *source)
{
	struct cm_address target = {.host = peer->host, .scope = peer->scope, .port = 1};
	struct cm_address found;
	struct sockaddr_storage name;
	socklen_t length = sizeof(name);

	target.family = gid_is_ipv4(&peer->host) ? AF_INET : AF_INET6;

	int fd = socket(target.family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return errno;

	const char *netdev = settings()->netdev;

	if (*netdev)
		setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, netdev, (socklen_t)strlen(netdev));

	bool routed = !connect(fd, (struct sockaddr *)&name, address_to_socket(&target, &name)) &&
		      !getsockname(fd, (struct sockaddr *)&name, &length);
	int error = routed ? address_from_socket(&name, length, 0, &found) : errno;

	sys_close(fd);
	if (routed && !error)
		*source = found.host;
	return error;
}

static bool first_gid_like(const union ibv_gid *model, union ibv_gid *found)
{
	for (int i = 0; i < MAX_GIDS; i++) {
		*found = directory->gids[i].gid;
		if (!gid_is_empty(found) && gid_is_ipv4(found) == gid_is_ipv4(model))
			return true;
	}
	return false;
}

/* Gives the status of the event, as a positive number. */
static int choose_source(const struct cm_address *peer, union ibv_gid *source)
{
	*source = address_gid(peer);
	if (gid_index_of(source) >= 0)
		return 0;

	const char *netdev = settings()->netdev;
	int error = routed_source(peer, source);

	/* Groups work within the host even where it has no route for them. */
	if (gid_is_multicast(&peer->host))
		return (!error && gid_index_of(source) >= 0) || first_gid_like(&peer->host, source)
			       ? 0
			       : refuse(ENETUNREACH,
					"rdma_resolve_addr: no address of this host can reach %s",
					HOST(&peer->host));
	if (!*netdev)
		return refuse(
			error ? error : EHOSTUNREACH,
			"rdma_resolve_addr: %s is not an address of this host, and reaching other hosts "
			"needs --netdev",
			HOST(&peer->host));
	if (error)
		return refuse(error, "rdma_resolve_addr: no route to %s: %s", HOST(&peer->host),
			      strerror(error));

	int index = gid_index_of(source);

	if (index < 0 || directory->gids[index].ifindex != wire_port()->ifindex)
		return refuse(EHOSTUNREACH,
			      "rdma_resolve_addr: the route to %s starts at %s, which is not on --netdev %s",
			      HOST(&peer->host), HOST(source), netdev);
	return 0;
}

/* As with sockets, the wildcard means this host. */
static union ibv_gid own_host(const struct cm_address *source)
{
	union ibv_gid ipv6_loopback = {.raw[15] = 1};

	if (!address_is_wildcard(source))
		return source->host;
	if (source->family == AF_IB)
		return directory->gids[0].gid;
	return gid_is_ipv4(&source->host) ? gid_from_ipv4(&(in_addr_t){htonl(INADDR_LOOPBACK)})
					  : ipv6_loopback;
}

static int resolve(struct id *id, struct cm_address source, struct cm_address peer)
{
	union ibv_gid chosen;

	if (id->state == ID_BOUND)
		source = id->binding.address;
	else if (id->state != ID_IDLE)
		return id_wrong_state(id, "rdma_resolve_addr", "be new or just bound");
	if (source.family != peer.family)
		return refuse(EINVAL,
			      "rdma_resolve_addr: the source %s and the destination %s differ in family",
			      ADDRESS(&source), ADDRESS(&peer));
	if (address_is_wildcard(&peer))
		peer.host = own_host(&source);

	int status = choose_source(&peer, &chosen);
	bool narrows = !status && address_is_wildcard(&source);
	int error = 0;

	if (narrows) {
		source.host = chosen;
		source.scope = address_scope_at(&chosen);
	}
	if (id->state == ID_IDLE) {
		error = id_bind(id, &source, "rdma_resolve_addr");
	} else if (narrows) {
		id->binding.address = source;
		error = id_update_binding(id);
	}
	if (error)
		return error;
	if (status)
		return batch_post(id, RDMA_CM_EVENT_ADDR_ERROR, -status);
	id->peer = peer;
	id->state = ID_ADDRESS_RESOLVED;
	return batch_post(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
}

static int resolve_sockets(struct id *id, const void *from, size_t from_bytes, const void *to,
			   size_t to_bytes)
{
	struct cm_address source, peer;
	int error = address_from_socket(to, to_bytes, id->space, &peer);

	source = address_wildcard(peer.family, peer.space);
	if (!error && from_bytes && ((const struct sockaddr *)from)->sa_family)
		error = address_from_socket(from, from_bytes, id->space, &source);
	return error ? error : resolve(id, source, peer);
}

int ucma_resolve_ip(struct ucma_call *call)
{
	const struct ucma_abi_resolve_ip *in = &call->in.resolve_ip;

	return resolve_sockets(call->id, &in->src_addr, sizeof(in->src_addr), &in->dst_addr,
			       sizeof(in->dst_addr));
}

int ucma_resolve_addr(struct ucma_call *call)
{
	const struct ucma_abi_resolve_addr *in = &call->in.resolve_addr;

	return resolve_sockets(call->id, &in->src_addr, in->src_size, &in->dst_addr, in->dst_size);
}

int id_take_path(struct id *id, struct cm_path path, const char *call)
{
	if (id->state != ID_ADDRESS_RESOLVED)
		return id_wrong_state(id, call, "have just resolved its address");
	id->path = path;
	id->has_path = true;
	id->state = ID_ROUTE_RESOLVED;
	return batch_post(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

int ucma_resolve_route(struct ucma_call *call)
{
	return id_take_path(call->id, id_default_path(call->id), "rdma_resolve_route");
}

/* Joining only tells the program the group's address handle; attaching its QP is what brings it traffic. */
static int join(struct ucma_call *call, uint64_t uid, const void *socket_address, size_t length)
{
	struct id *id = call->id;
	struct cm_address address;
	int error = address_from_socket(socket_address, length, id->space, &address);

	if (error)
		return error;
	if ((id->state != ID_BOUND && id->state != ID_ADDRESS_RESOLVED) || id_gid_index(id) < 0)
		return id_wrong_state(id, "rdma_join_multicast",
				      "be just bound to one address of this host, or have just resolved one");
	if (id->binding.qp_type != IBV_QPT_UD)
		return refuse(EINVAL,
			      "rdma_join_multicast: only UD QPs can join; create the id in RDMA_PS_UDP");
	if (!gid_is_multicast(&address.host))
		return refuse(EINVAL, "rdma_join_multicast: %s is no multicast address", HOST(&address.host));

	struct id *group = id_new(0, id->channel);

	if (!group)
		return ENOMEM;
	group->state = ID_GROUP;
	group->uid = uid;
	group->binding = id->binding;
	group->peer = address;
	group->path = id_default_path(id);
	group->member = id;
	LIST_INSERT_HEAD(&id->groups, group, group_link);
	call->out.create_id.id = group->handle;
	error = id_post(group, RDMA_CM_EVENT_MULTICAST_JOIN, 0);
	if (error)
		id_free(group);
	return error;
}

int ucma_join_ip_mcast(struct ucma_call *call)
{
	const struct ucma_abi_join_ip_mcast *in = &call->in.join_ip_mcast;

	return join(call, in->uid, &in->addr, sizeof(in->addr));
}

int ucma_join_mcast(struct ucma_call *call)
{
	const struct ucma_abi_join_mcast *in = &call->in.join_mcast;

	if (in->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED)
		return refuse(EINVAL, "rdma_join_multicast_ex: %u is no kind of membership", in->join_flags);
	return join(call, in->uid, &in->addr, in->addr_size);
}
