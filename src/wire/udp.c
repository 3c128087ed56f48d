#include "wire/udp.h"

#include "base/order.h"
#include "base/sys.h"
#include "fabric/gids.h"
#include "wire/packet.h"

#include <errno.h>
#include <netinet/udp.h>

enum { IPV4_AT = 12, FLOW_LABEL_BITS = 20 };

/* IPV6_FLOWINFO of <linux/in6.h>, which clashes with libc's headers. */
enum { OPTION_FLOWINFO = 11 };

union socket_address {
	struct sockaddr any;
	struct sockaddr_in ip4;
	struct sockaddr_in6 ip6;
};

struct controls {
	_Alignas(struct cmsghdr) char bytes[256];
};

static const struct {
	int level, name, value;
} options[] = {
	{SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO},
	{SOL_IP, IP_PKTINFO, 1},
	{SOL_IP, IP_RECVTTL, 1},
	{SOL_IP, IP_RECVTOS, 1},
	{SOL_IP, IP_MULTICAST_LOOP, 0},
	{SOL_IP, IP_MULTICAST_ALL, 1}, /* other sockets do the joining */
	{SOL_IPV6, IPV6_V6ONLY, 0},
	{SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO},
	{SOL_IPV6, IPV6_RECVPKTINFO, 1},
	{SOL_IPV6, IPV6_RECVHOPLIMIT, 1},
	{SOL_IPV6, OPTION_FLOWINFO, 1},
	{SOL_IPV6, IPV6_MULTICAST_LOOP, 0},
	{SOL_UDP, UDP_NO_CHECK6_RX, 1}, /* cards and Soft-RoCE send no checksum */
	{SOL_UDP, UDP_GRO, 1},
};

static int configure(int fd, uint32_t family, const char *interface)
{
	union socket_address any = {
		.ip6 = {.sin6_family = (sa_family_t)family, .sin6_port = htons(ROCE_PORT)}};

	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		if ((family == AF_INET6 || options[i].level != SOL_IPV6) &&
		    setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(int)))
			return errno;
	if (setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface, (socklen_t)strlen(interface)) ||
	    bind(fd, &any.any, sizeof(any)))
		return errno;
	return 0;
}

int udp_open(const char *interface, int *fd, uint32_t *family)
{
	*fd = socket(*family = AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (*fd < 0 && errno == EAFNOSUPPORT)
		*fd = socket(*family = AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (*fd < 0)
		return errno;

	int error = configure(*fd, *family, interface);

	if (error)
		sys_close(*fd);
	return error;
}

static union socket_address address_of(const union ibv_gid *gid)
{
	union socket_address address = {.ip6 = {.sin6_family = AF_INET6, .sin6_port = htons(ROCE_PORT)}};

	if (gid_is_ipv4(gid)) {
		address.ip4.sin_family = AF_INET;
		memcpy(&address.ip4.sin_addr, &gid->raw[IPV4_AT], sizeof(address.ip4.sin_addr));
	} else {
		memcpy(&address.ip6.sin6_addr, gid, sizeof(*gid));
		address.ip6.sin6_scope_id = wire_port()->ifindex;
	}
	return address;
}

int udp_join(const union ibv_gid *group)
{
	union socket_address address = address_of(group);
	struct group_req request = {.gr_interface = wire_port()->ifindex};
	int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	memcpy(&request.gr_group, &address, sizeof(address));
	if (fd < 0 || !setsockopt(fd, gid_is_ipv4(group) ? SOL_IP : SOL_IPV6, MCAST_JOIN_GROUP, &request,
				  sizeof(request)))
		return fd;
	sys_close(fd);
	return -1;
}

static void add_control(struct msghdr *message, int level, int type, const void *value, size_t bytes)
{
	struct cmsghdr *control = (void *)((char *)message->msg_control + message->msg_controllen);

	*control = (struct cmsghdr){.cmsg_len = CMSG_LEN(bytes), .cmsg_level = level, .cmsg_type = type};
	memcpy(CMSG_DATA(control), value, bytes);
	message->msg_controllen += CMSG_SPACE(bytes);
}

/* Zero leaves the system's default. */
static void add_number(struct msghdr *message, int level, int type, uint32_t value)
{
	if (value)
		add_control(message, level, type, &value, sizeof(value));
}

static void add_path(struct msghdr *message, const struct wire_path *path)
{
	const struct route *route = &path->route;

	if (gid_is_ipv4(&path->source)) {
		struct in_pktinfo source = {.ipi_ifindex = (int)wire_port()->ifindex};

		memcpy(&source.ipi_spec_dst, &path->source.raw[IPV4_AT], sizeof(source.ipi_spec_dst));
		add_control(message, SOL_IP, IP_PKTINFO, &source, sizeof(source));
		add_number(message, SOL_IP, IP_TTL, route->hop_limit);
		add_number(message, SOL_IP, IP_TOS, route->traffic_class);
		return;
	}

	struct in6_pktinfo source = {.ipi6_ifindex = wire_port()->ifindex};

	memcpy(&source.ipi6_addr, &path->source, sizeof(path->source));
	add_control(message, SOL_IPV6, IPV6_PKTINFO, &source, sizeof(source));
	add_number(message, SOL_IPV6, IPV6_HOPLIMIT, route->hop_limit);
	add_number(message, SOL_IPV6, IPV6_TCLASS, route->traffic_class);
	add_number(message, SOL_IPV6, OPTION_FLOWINFO, htonl(low_bits(route->flow_label, FLOW_LABEL_BITS)));
}

int udp_send(int fd, const struct burst *burst)
{
	const struct wire_path *path = &burst->envelope.path;
	union socket_address destination = address_of(&path->destination);
	uint16_t segment_bytes = (uint16_t)burst->envelope.packet_bytes;
	bool segmented = burst->length > segment_bytes;
	struct controls controls = {0};
	struct msghdr message = {.msg_name = &destination,
				 .msg_namelen = sizeof(destination),
				 .msg_iov = &(struct iovec){burst->bytes, burst->length},
				 .msg_iovlen = 1,
				 .msg_control = &controls};

	if (gid_is_ipv4(&path->source) != gid_is_ipv4(&path->destination))
		return EAFNOSUPPORT;
	add_path(&message, path);
	if (segmented)
		add_control(&message, SOL_UDP, UDP_SEGMENT, &segment_bytes, sizeof(segment_bytes));
	if (syscall(SYS_sendmsg, fd, &message, MSG_DONTWAIT) >= 0)
		return 0;
	if (errno != EIO || !segmented)
		return errno;
	store_relaxed(&wire_port()->gso_refused, true); /* the route cannot offload checksums */
	return EAGAIN;
}

static void read_control(const struct cmsghdr *control, struct envelope *envelope)
{
	struct wire_path *path = &envelope->path;
	const uint8_t *data = CMSG_DATA(control);
	int level = control->cmsg_level, type = control->cmsg_type;
	uint32_t number;

	memcpy(&number, data, sizeof(number));
	if (level == SOL_UDP && type == UDP_GRO) {
		envelope->packet_bytes = number;
	} else if (level == SOL_IP && type == IP_PKTINFO) {
		path->destination = gid_from_ipv4(data + offsetof(struct in_pktinfo, ipi_addr));
	} else if (level == SOL_IP && type == IP_TOS) {
		path->route.traffic_class = *data;
	} else if ((level == SOL_IP && type == IP_TTL) || (level == SOL_IPV6 && type == IPV6_HOPLIMIT)) {
		path->route.hop_limit = (uint8_t)number;
	} else if (level == SOL_IPV6 && type == IPV6_PKTINFO) {
		memcpy(&path->destination, data, sizeof(path->destination));
	} else if (level == SOL_IPV6 && type == OPTION_FLOWINFO) {
		path->route.traffic_class = (uint8_t)(ntohl(number) >> FLOW_LABEL_BITS);
		path->route.flow_label = (uint32_t)low_bits(ntohl(number), FLOW_LABEL_BITS);
	}
}

bool udp_receive(int fd, struct burst *burst)
{
	struct envelope *envelope = &burst->envelope;
	union socket_address source;
	struct controls controls;
	struct msghdr message = {.msg_name = &source,
				 .msg_namelen = sizeof(source),
				 .msg_iov = &(struct iovec){burst->bytes, BURST_BUFFER_BYTES},
				 .msg_iovlen = 1,
				 .msg_control = &controls,
				 .msg_controllen = sizeof(controls)};
	long length = syscall(SYS_recvmsg, fd, &message, MSG_DONTWAIT);

	if (length < 0)
		return false;
	burst->length = (uint32_t)length;
	*envelope =
		(struct envelope){.packet_bytes = burst->length, .source_port = ntohs(source.ip6.sin6_port)};
	if (source.any.sa_family == AF_INET)
		envelope->path.source = gid_from_ipv4(&source.ip4.sin_addr);
	else
		memcpy(&envelope->path.source, &source.ip6.sin6_addr, sizeof(envelope->path.source));
	for (struct cmsghdr *control = CMSG_FIRSTHDR(&message); control;
	     control = CMSG_NXTHDR(&message, control))
		read_control(control, envelope);
	return true;
}
