#include "wire/port.h"

#include "base/order.h"
#include "base/sys.h"
#include "fabric/descriptors.h"
#include "wire/udp.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

static struct borrowed_descriptor borrow(enum outlet outlet)
{
	uint64_t handle = load_acquire(&wire_port()->sockets[outlet % OUTLETS]);

	return handle ? descriptor_borrow(handle) : (struct borrowed_descriptor){.fd = -1};
}

static int send_with_envelope(int fd, const struct burst *burst)
{
	struct iovec parts[] = {{(void *)&burst->envelope, sizeof(burst->envelope)},
				{burst->bytes, burst->length}};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};

	return syscall(SYS_sendmsg, fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? errno : 0;
}

int port_send(const struct burst *burst)
{
	enum outlet outlet = burst->envelope.due_ns ? OUTLET_DAEMON : burst->envelope.outlet;

	if (load_relaxed(&directory->port_down))
		return ENETDOWN;

	struct borrowed_descriptor socket = borrow(outlet);

	if (socket.fd < 0)
		return ENETDOWN;

	int error =
		outlet == OUTLET_NETWORK ? udp_send(socket.fd, burst) : send_with_envelope(socket.fd, burst);

	descriptor_return(socket);
	if (outlet == OUTLET_LOOP_REQUESTS || outlet == OUTLET_LOOP_RESPONSES)
		store_release(&wire_port()->loop_has_packets, true);
	return error;
}

const char *port_strerror(int error)
{
	if (error == EMSGSIZE)
		return "the path MTU is too large for the network; take it from the port's active_mtu";
	if (error == EAFNOSUPPORT)
		return "one GID is IPv4 and the other IPv6";
	if (error == ENETDOWN)
		return "the port is down";
	if (error == EINVAL)
		return "the source GID does not suit the interface of --netdev";
	return strerror(error);
}

bool port_await_room(void)
{
	struct timespec patience = {.tv_nsec = 10L * NS_PER_MS};
	struct borrowed_descriptor socket = borrow(OUTLET_NETWORK);
	struct pollfd waiting = {.fd = socket.fd, .events = POLLOUT};
	bool has_room = socket.fd >= 0 && syscall(SYS_ppoll, &waiting, 1, &patience, NULL, 0) > 0;

	descriptor_return(socket);
	return has_room;
}

bool port_receive_from(int fd, struct burst *burst)
{
	struct iovec parts[] = {{&burst->envelope, sizeof(burst->envelope)},
				{burst->bytes, BURST_BUFFER_BYTES}};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};
	long length = syscall(SYS_recvmsg, fd, &message, MSG_DONTWAIT) - (long)sizeof(burst->envelope);

	burst->length = (uint32_t)length;
	return length >= 0;
}

bool port_receive(enum outlet outlet, struct burst *burst)
{
	/* What goes into one end of the loop comes out of the other. */
	static const enum outlet far_end[OUTLETS] = {[OUTLET_LOOP_REQUESTS] = OUTLET_LOOP_RESPONSES,
						     [OUTLET_LOOP_RESPONSES] = OUTLET_LOOP_REQUESTS};
	struct borrowed_descriptor socket = borrow(far_end[outlet]);
	bool received = socket.fd >= 0 && (outlet == OUTLET_NETWORK ? udp_receive(socket.fd, burst)
								    : port_receive_from(socket.fd, burst));

	descriptor_return(socket);
	burst->envelope.outlet = outlet;
	return received;
}

const struct wire_profile *profile_of(uint32_t space)
{
	static const struct wire_profile none = {.gso = true};
	const struct wire_profile *profile = &wire_port()->profiles[space % MAX_SPACES];

	return space && load_acquire(&profile->space) == space ? profile : &none;
}
