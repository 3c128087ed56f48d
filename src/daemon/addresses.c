#include "daemon/addresses.h"

#include "fabric/gids.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <unistd.h>

/* The order of the list. */
enum rank {
	RANK_SERVED_IPV4,
	RANK_SERVED_IPV6,
	RANK_SERVED_LINK_LOCAL,
	RANK_DEFAULT_SOURCE,
	RANK_DEFAULT_INTERFACE,
	RANK_IPV4,
	RANK_IPV4_LOOPBACK,
	RANK_IPV6,
	RANK_IPV6_LOOPBACK,
	RANK_IPV6_LINK_LOCAL,
	RANKS,
};

struct default_route {
	uint32_t metric;
	uint32_t ifindex;
	in_addr_t source;
	char ifname[IF_NAMESIZE];
};

static void consider_route(const struct nlmsghdr *message, struct default_route *best)
{
	const struct rtmsg *header = NLMSG_DATA(message);
	struct default_route route = {0};
	size_t left = RTM_PAYLOAD(message);

	if (header->rtm_dst_len || header->rtm_table != RT_TABLE_MAIN || header->rtm_type != RTN_UNICAST)
		return;
	for (const struct rtattr *field = RTM_RTA(header); RTA_OK(field, left);
	     field = RTA_NEXT(field, left)) {
		if (field->rta_type == RTA_PRIORITY)
			memcpy(&route.metric, RTA_DATA(field), sizeof(route.metric));
		else if (field->rta_type == RTA_OIF)
			memcpy(&route.ifindex, RTA_DATA(field), sizeof(route.ifindex));
		else if (field->rta_type == RTA_PREFSRC)
			memcpy(&route.source, RTA_DATA(field), sizeof(route.source));
	}
	if (route.metric < best->metric)
		*best = route;
}

/* False after the last part of the dump. */
static bool read_routes(int fd, struct default_route *best)
{
	static _Alignas(struct nlmsghdr) char buffer[32 << 10];
	ssize_t left = recv(fd, buffer, sizeof(buffer), 0);

	if (left <= 0)
		return false;
	for (struct nlmsghdr *message = (void *)buffer; NLMSG_OK(message, left);
	     message = NLMSG_NEXT(message, left)) {
		if (message->nlmsg_type != RTM_NEWROUTE)
			return false;
		consider_route(message, best);
	}
	return true;
}

static struct default_route find_default_route(void)
{
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
	} dump = {
		{.nlmsg_len = sizeof(dump),
		 .nlmsg_type = RTM_GETROUTE,
		 .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
		{.rtm_family = AF_INET},
	};
	struct default_route best = {.metric = UINT32_MAX};
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

	if (fd < 0)
		return best;
	for (bool more = send(fd, &dump, sizeof(dump), 0) > 0; more;)
		more = read_routes(fd, &best);
	close(fd);
	if_indextoname(best.ifindex, best.ifname);
	return best;
}

/* Fills in the GID and the interface's name. RANKS for an address that makes no GID. */
static enum rank classify(const struct ifaddrs *address, const struct default_route *route,
			  struct gid_entry *entry)
{
	bool loopback = address->ifa_flags & IFF_LOOPBACK;

	if (!address->ifa_addr || !(address->ifa_flags & IFF_UP))
		return RANKS;
	/* An IPv4 address may have a label, such as eth0:1. */
	memcpy(entry->ifname, address->ifa_name, MIN(strcspn(address->ifa_name, ":"), IF_NAMESIZE - 1));
	if (address->ifa_addr->sa_family == AF_INET6) {
		const struct in6_addr *ip =
			&((const struct sockaddr_in6 *)(void *)address->ifa_addr)->sin6_addr;

		memcpy(entry->gid.raw, ip, sizeof(*ip));
		if (IN6_IS_ADDR_LINKLOCAL(ip))
			return RANK_IPV6_LINK_LOCAL;
		return loopback ? RANK_IPV6_LOOPBACK : RANK_IPV6;
	}
	if (address->ifa_addr->sa_family != AF_INET)
		return RANKS;

	in_addr_t ip = ((const struct sockaddr_in *)(void *)address->ifa_addr)->sin_addr.s_addr;

	entry->gid = gid_from_ipv4(&ip);
	if (ip == route->source)
		return RANK_DEFAULT_SOURCE;
	if (!strcmp(entry->ifname, route->ifname))
		return RANK_DEFAULT_INTERFACE;
	return loopback ? RANK_IPV4_LOOPBACK : RANK_IPV4;
}

static enum rank promote(enum rank rank, const struct gid_entry *entry, const char *served)
{
	if (rank == RANKS || !served || strcmp(entry->ifname, served) != 0)
		return rank;
	if (rank == RANK_IPV6_LINK_LOCAL)
		return RANK_SERVED_LINK_LOCAL;
	return gid_is_ipv4(&entry->gid) ? RANK_SERVED_IPV4 : RANK_SERVED_IPV6;
}

unsigned addresses_list(struct gid_entry list[MAX_GIDS], const char *served)
{
	struct default_route route = find_default_route();
	struct ifaddrs *all;
	unsigned count = 0;

	if (getifaddrs(&all))
		return 0;
	for (enum rank rank = 0; rank < RANKS; rank++) {
		if (rank == RANK_IPV6 && !count)
			list[count++] = addresses_loopback();
		for (const struct ifaddrs *address = all; address && count < MAX_GIDS;
		     address = address->ifa_next) {
			struct gid_entry entry = {0};

			if (promote(classify(address, &route, &entry), &entry, served) != rank)
				continue;
			entry.ifindex = if_nametoindex(entry.ifname);
			list[count++] = entry;
		}
	}
	freeifaddrs(all);
	return count;
}

struct gid_entry addresses_loopback(void)
{
	enum { LOOPBACK_IFINDEX = 1 }; /* in every network namespace */

	return (struct gid_entry){gid_from_ipv4(&(in_addr_t){htonl(INADDR_LOOPBACK)}), LOOPBACK_IFINDEX,
				  "lo"};
}
