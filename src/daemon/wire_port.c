#include "daemon/wire_port.h"

#include "base/sys.h"
#include "daemon/clients.h"
#include "daemon/functions.h"
#include "daemon/gid_table.h"
#include "daemon/wire_service.h"
#include "fabric/descriptors.h"
#include "fabric/gids.h"
#include "wire/udp.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>

/* The kernel grants as much of this as net.core.rmem_max and wmem_max allow. */
enum { WANTED_BUFFER_BYTES = 4 << 20 };

/* The most that IP, UDP and transport headers add to a payload, as Linux counts it for its RoCE devices. */
enum { HEADER_ALLOWANCE_BYTES = 96 };

static char interface[IF_NAMESIZE];
static int network_fd = -1;
static struct handle_list network_handles, local_handles;

static struct group {
	union ibv_gid gid;
	int fd;
} groups[MAX_MULTICAST_ATTACHMENTS];
static unsigned group_count;

const char *wire_port_interface(void)
{
	return network_fd < 0 ? NULL : interface;
}

static void enlarge_buffer(int fd, int which)
{
	struct wire_port *port = wire_port();
	int bytes = WANTED_BUFFER_BYTES;

	setsockopt(fd, SOL_SOCKET, which, &bytes, sizeof(bytes));
	if (!getsockopt(fd, SOL_SOCKET, which, &bytes, &(socklen_t){sizeof(bytes)}) &&
	    (!port->buffer_bytes || (uint32_t)bytes < port->buffer_bytes))
		port->buffer_bytes = (uint32_t)bytes;
}

static int offer(struct handle_list *owner, enum outlet outlet, int fd)
{
	uint64_t handle;
	int error = handle_keep(owner, fd, &handle);

	enlarge_buffer(fd, SO_SNDBUF);
	if (error)
		return error;
	descriptor_return(descriptor_borrow(handle)); /* now, while there is a descriptor to spare */
	store_release(&wire_port()->sockets[outlet], handle);
	return 0;
}

/* These have no address, so they stay open for good. */
static int open_local_sockets(void)
{
	static int loop[2] = {-1}, inbox[2] = {-1};

	if (load_relaxed(&wire_port()->sockets[OUTLET_DAEMON]))
		return 0;
	if ((loop[0] < 0 && socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, loop)) ||
	    (inbox[0] < 0 && socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, inbox)))
		return errno;

	int error = offer(&local_handles, OUTLET_LOOP_REQUESTS, loop[0]);

	if (error || (error = offer(&local_handles, OUTLET_LOOP_RESPONSES, loop[1])) ||
	    (error = offer(&local_handles, OUTLET_DAEMON, inbox[0])))
		return error;
	wire_service_watch(OUTLET_LOOP_REQUESTS, loop[0]);
	wire_service_watch(OUTLET_LOOP_RESPONSES, loop[1]);
	wire_service_watch(OUTLET_DAEMON, inbox[1]);
	return 0;
}

/* 0 if no packet fits. */
static enum ibv_mtu interface_mtu(void)
{
	struct ifreq request = {0};
	enum ibv_mtu mtu = IBV_MTU_4096;

	memcpy(request.ifr_name, interface, IF_NAMESIZE);
	if (ioctl(network_fd, SIOCGIFMTU, &request))
		return wire_port()->mtu;
	while (mtu && (128 << mtu) + HEADER_ALLOWANCE_BYTES > request.ifr_mtu)
		mtu--;
	return mtu;
}

static bool is_attached(const union ibv_gid *gid)
{
	uint32_t limit = MIN(load_acquire(&directory->multicast_limit), MAX_MULTICAST_ATTACHMENTS);

	for (uint32_t i = 0; i < limit; i++)
		if (load_acquire(&directory->multicast[i].qpn) &&
		    gid_equal(&directory->multicast[i].group, gid))
			return true;
	return false;
}

static void leave_unused_groups(void)
{
	for (unsigned i = group_count; i--;) {
		if (network_fd < 0 || !is_attached(&groups[i].gid)) {
			close(groups[i].fd);
			groups[i] = groups[--group_count];
		}
	}
}

static int join_group(union ibv_gid gid)
{
	for (unsigned i = 0; i < group_count; i++)
		if (gid_equal(&groups[i].gid, &gid))
			return 0;
	if (group_count == ARRAY_SIZE(groups))
		return ENOSPC;

	int fd = udp_join(&gid);

	if (fd >= 0)
		groups[group_count++] = (struct group){gid, fd};
	return fd < 0 ? errno : 0;
}

int serve_update_groups(struct request *request)
{
	union ibv_gid gid;

	memcpy(&gid, request->message->arguments, sizeof(gid));
	leave_unused_groups();
	return network_fd >= 0 && is_attached(&gid) ? join_group(gid) : 0;
}

static void close_network(void)
{
	store_release(&wire_port()->sockets[OUTLET_NETWORK], 0);
	wire_service_watch(OUTLET_NETWORK, -1);
	handles_drop(&network_handles);
	close(network_fd);
	network_fd = -1;
	leave_unused_groups();
}

static int prepare_network(void)
{
	struct wire_port *port = wire_port();

	memcpy(port->ifname, interface, IF_NAMESIZE);
	port->ifindex = if_nametoindex(interface);
	port->mtu = interface_mtu();
	store_relaxed(&port->gso_refused, false);
	enlarge_buffer(network_fd, SO_RCVBUF);
	gid_table_refresh();
	if (strncmp(directory->gids[0].ifname, interface, IF_NAMESIZE) != 0)
		return EADDRNOTAVAIL;
	return port->mtu ? offer(&network_handles, OUTLET_NETWORK, network_fd) : EMSGSIZE;
}

static int open_network(const char *name)
{
	int fd, error = udp_open(name, &fd, &wire_port()->family);

	if (error)
		return error;
	network_fd = fd;
	memcpy(interface, name, IF_NAMESIZE);
	error = prepare_network();
	if (error)
		close_network();
	else
		wire_service_watch(OUTLET_NETWORK, fd);
	return error;
}

static bool has_networked_qp(struct function *function)
{
	uint32_t qps = MIN(load_acquire(&control_of(function)->pools[TABLE_QP].fresh), MAX_QPS);

	for (uint32_t i = 0; load_relaxed(&control_of(function)->uses_wire) && i < qps; i++)
		if (load_acquire(&qp_at(function, i)->slot.live) && qp_at(function, i)->networked)
			return true;
	return false;
}

/* A forked child may go on with its parent's QPs. */
static bool network_is_used(void)
{
	struct hosted_function *function;

	for (uint32_t slot = 0; slot < profile_slots(); slot++)
		if (live_profile(slot)->networked)
			return true;
	LIST_FOREACH(function, &hosted_functions, link)
		if (has_networked_qp(function->view))
			return true;
	return false;
}

static void lingered(struct timer *timer)
{
	(void)timer;
	if (network_fd >= 0 && !network_is_used())
		close_network();
}

static struct timer linger = {.expired = lingered};

/* The port stays for a moment, for the last messages of the programs' connections. */
void wire_port_review(void)
{
	if (network_fd < 0)
		return;
	leave_unused_groups();
	if (!network_is_used())
		timer_start(&linger, now_ns() + PORT_LINGER_NS);
}

void wire_port_follow_interface(void)
{
	if (network_fd >= 0)
		wire_port()->mtu = MAX(interface_mtu(), IBV_MTU_256);
}

static int serve_interface(const char *name)
{
	timer_stop(&linger);
	if (network_fd >= 0 && if_nametoindex(name) == wire_port()->ifindex)
		return 0;
	if (network_fd >= 0 && network_is_used())
		return if_nametoindex(name) ? EBUSY : ENODEV;
	if (network_fd >= 0)
		close_network();
	return open_network(name);
}

int serve_open_wire(struct request *request)
{
	struct message *message = request->message;
	char name[IF_NAMESIZE] = "";

	memcpy(name, message->arguments, sizeof(name) - 1);
	message->arguments[0] = 0;

	int error = open_local_sockets();

	if (!error && *name)
		error = serve_interface(name);
	if (error || request->fd_in < 0)
		return error;
	store_relaxed(&wire_port()->has_captures, true);
	return handle_keep(&request->client->handles, request->fd_in, &message->arguments[0]);
}
