#include "daemon/gid_table.h"

#include "daemon/addresses.h"
#include "daemon/functions.h"
#include "daemon/loop.h"
#include "daemon/wire_port.h"
#include "device/eq.h"
#include "device/revoke.h"
#include "fabric/gids.h"

#include <linux/rtnetlink.h>
#include <unistd.h>

static const struct gid_entry *find(const struct gid_entry *list, unsigned count, const union ibv_gid *gid)
{
	for (unsigned i = 0; i < count; i++)
		if (gid_equal(&list[i].gid, gid))
			return &list[i];
	return NULL;
}

static bool is_served(const struct gid_entry *entry)
{
	return wire_port_interface() && !strncmp(entry->ifname, wire_port_interface(), IF_NAMESIZE);
}

/* An address keeps its index. Programs rely on index 0, so the main address fills that when it falls
 * empty, even if it has another; and the interface of --netdev takes it over, and the next ones too if no
 * context has seen them. */
static void arrange(struct gid_entry table[MAX_GIDS], const struct gid_entry *addresses, unsigned count)
{
	for (unsigned i = 0; i < MAX_GIDS; i++) {
		const struct gid_entry *kept = find(addresses, count, &directory->gids[i].gid);

		table[i] = kept ? *kept : (struct gid_entry){0};
	}
	if (is_served(&addresses[0]) && (!is_served(&table[0]) || LIST_EMPTY(&hosted_functions)))
		for (unsigned i = 0; i < MAX_GIDS; i++)
			if (!i || LIST_EMPTY(&hosted_functions) ||
			    gid_equal(&table[i].gid, &addresses[0].gid))
				table[i] = (struct gid_entry){0};
	if (gid_is_empty(&table[0].gid))
		table[0] = addresses[0];
	for (unsigned i = 0, index = 0; i < count; i++) {
		while (index < MAX_GIDS && !gid_is_empty(&table[index].gid))
			index++;
		if (index < MAX_GIDS && !find(table, MAX_GIDS, &addresses[i].gid))
			table[index] = addresses[i];
	}
}

/* True if the table has changed. */
static bool refresh(void)
{
	struct gid_entry addresses[MAX_GIDS];
	struct gid_entry table[MAX_GIDS];
	unsigned count = addresses_list(addresses, wire_port_interface());
	bool changed = false;

	if (!count)
		return false;
	arrange(table, addresses, count);
	for (unsigned i = 0; i < MAX_GIDS; i++) {
		struct gid_entry *entry = &directory->gids[i];

		if (gid_equal(&entry->gid, &table[i].gid) && entry->ifindex == table[i].ifindex &&
		    !strncmp(entry->ifname, table[i].ifname, IF_NAMESIZE))
			continue;
		*entry = table[i];
		changed = true;
	}
	return changed;
}

void gid_table_refresh(void)
{
	struct hosted_function *function;

	if (!refresh())
		return;
	LIST_FOREACH(function, &hosted_functions, link) {
		function_changed(function->view);
		eq_broadcast(function->view, IBV_EVENT_GID_CHANGE);
	}
}

static void network_changed(struct watch *watch, uint32_t events)
{
	(void)events;
	/* What the notices say does not matter, nor that some were lost: the whole table is made again. */
	while (recv(watch->fd, NULL, 0, MSG_DONTWAIT) >= 0)
		continue;
	wire_port_follow_interface();
	gid_table_refresh();
}

/* Where a sandbox denies netlink, the table holds 127.0.0.1 alone. */
void gid_table_init(void)
{
	static struct watch notices = {.ready = network_changed};
	struct sockaddr_nl groups = {.nl_family = AF_NETLINK,
				     .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};

	notices.fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	if (notices.fd >= 0 && !bind(notices.fd, (struct sockaddr *)&groups, sizeof(groups)))
		loop_watch(&notices, EPOLLIN);
	if (!refresh())
		directory->gids[0] = addresses_loopback();
}
