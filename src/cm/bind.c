/* Giving an id an address and a port. Only a chosen port needs a word from the daemon. */
#include "base/explain.h"
#include "base/random.h"
#include "cm/address.h"
#include "cm/commands.h"
#include "cm/session.h"
#include "fabric/gids.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The kernel's CM follows these settings of IP. */
struct ip_settings {
	unsigned long first_port, last_port;
	bool ipv6_only;
};

static bool read_sysctl(const char *path, char *text, int size)
{
	FILE *file = fopen(path, "re");
	bool done = file && fgets(text, size, file);

	if (file)
		fclose(file);
	return done;
}

static const struct ip_settings *ip_settings(void)
{
	static struct ip_settings settings;
	char text[32], *rest;

	if (settings.last_port)
		return &settings;
	if (!read_sysctl("/proc/sys/net/ipv4/ip_local_port_range", text, sizeof(text)))
		snprintf(text, sizeof(text), "32768 60999");
	settings.first_port = strtoul(text, &rest, 10);
	settings.last_port = strtoul(rest, NULL, 10);
	settings.ipv6_only =
		read_sysctl("/proc/sys/net/ipv6/bindv6only", text, sizeof(text)) && text[0] == '1';
	return &settings;
}

static int take_ephemeral_port(struct cm_address *address, const char *call)
{
	const struct ip_settings *range = ip_settings();
	_Atomic uint64_t *in_use = directory->cm.ports_in_use[port_space_index(address->space)];
	unsigned long count = range->last_port - range->first_port + 1;
	unsigned long start = random_u32();

	for (unsigned long i = 0; i < count; i++) {
		uint16_t port = range->first_port + (start + i) % count;

		if (!(atomic_fetch_or(&in_use[port / 64], bit(port)) & bit(port))) {
			address->port = port;
			return 0;
		}
	}
	return refuse(EADDRNOTAVAIL, "%s: every ephemeral port of %s, from %lu to %lu, is in use", call,
		      port_space_name(address->space), range->first_port, range->last_port);
}

int id_update_binding(struct id *id)
{
	struct cm_command command = id_command(id, CM_NOTE_BOUND);

	command.binding = id->binding;
	return session_tell(&command);
}

static int ask_for_binding(struct id *id, struct cm_binding binding, const char *call)
{
	struct cm_command command = id_command(id, CM_BIND);
	struct cm_answer answer;

	command.binding = binding;

	int error = session_ask(&command, -1, &answer);

	if (error)
		return error;
	if (answer.error == ENOMEM)
		return refuse(ENOMEM, "%s: the daemon is out of memory", call);
	if (answer.error)
		return refuse(answer.error, "%s: %s is in use: process %d %s %s", call,
			      ADDRESS(&binding.address), answer.binding.pid,
			      answer.binding.listening ? "listens on" : "is bound to",
			      ADDRESS(&answer.binding.address));
	id->binding = binding;
	return 0;
}

static int check_address(const struct cm_address *address, const char *call)
{
	union ibv_gid gid = address_gid(address);

	if (address->family == AF_INET6 && gid_is_link_local(&gid) && !address->scope)
		return refuse(EINVAL, "%s: the link-local address %s needs a scope id", call, HOST(&gid));
	if (!address_is_wildcard(address) && gid_index_of(&gid) < 0)
		return refuse(address->family == AF_IB ? ENODEV : EADDRNOTAVAIL,
			      "%s: %s is not an address of this host", call, HOST(&gid));
	if (address->port && address->port < IPPORT_RESERVED && geteuid())
		return refuse(EACCES, "%s: only root may use port %u, or any other below %d", call,
			      address->port, IPPORT_RESERVED);
	return 0;
}

int id_bind(struct id *id, const struct cm_address *address, const char *call)
{
	struct cm_binding binding = id->binding;

	if (id->state != ID_IDLE)
		return id_wrong_state(id, call, "be new");

	int error = check_address(address, call);

	if (error)
		return error;
	binding.address = *address;
	binding.pid = getpid();
	if (!id->family_only_chosen)
		binding.family_only = address->family == AF_INET ||
				      (address->family == AF_INET6 && ip_settings()->ipv6_only);
	if (address->port) {
		error = ask_for_binding(id, binding, call);
	} else if (!(error = take_ephemeral_port(&binding.address, call))) {
		id->binding = binding;
		error = id_update_binding(id);
	}
	if (!error)
		id->state = ID_BOUND;
	return error;
}

static int bind_to(struct id *id, const void *socket_address, size_t length)
{
	struct cm_address address;
	int error = address_from_socket(socket_address, length, id->space, &address);

	return error ? error : id_bind(id, &address, "rdma_bind_addr");
}

int ucma_bind_ip(struct ucma_call *call)
{
	return bind_to(call->id, &call->in.bind_ip.addr, sizeof(call->in.bind_ip.addr));
}

int ucma_bind(struct ucma_call *call)
{
	return bind_to(call->id, &call->in.bind.addr, call->in.bind.addr_size);
}

/* The backlog is not a limit here. The kernel drops a request beyond it, which the peer then repeats; to
 * keep that request waiting has the same outcome, seconds sooner. */
int ucma_listen(struct ucma_call *call)
{
	struct id *id = call->id;
	struct cm_address wildcard = address_wildcard(AF_INET, id->space);
	int error = id->state == ID_IDLE ? id_bind(id, &wildcard, "rdma_listen") : 0;
	struct cm_binding binding = id->binding;

	if (error)
		return error;
	if (id->state != ID_BOUND)
		return id_wrong_state(id, "rdma_listen", "be new or just bound");
	binding.listening = true;
	binding.reusable = false;
	error = ask_for_binding(id, binding, "rdma_listen");
	if (!error)
		id->state = ID_LISTENING;
	return error;
}
