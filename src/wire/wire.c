#include "wire/wire.h"

#include "base/sys.h"
#include "fabric/gids.h"
#include "wire/packet.h"
#include "wire/receiver.h"
#include "wire/reliable.h"
#include "wire/unreliable.h"

#include <errno.h>
#include <sys/stat.h>

/* The daemon of a fabric that has just ended may hold the port for a moment longer. */
enum { PORT_PATIENCE_NS = PORT_LINGER_NS / 2 * 3, PORT_RETRY_NS = 20 * NS_PER_MS };

static enum step attempt(struct agent *agent, struct function *function, struct qp_context *qp)
{
	return is_reliable(qp->type) ? reliable_attempt(agent, function, qp)
				     : unreliable_attempt(agent, function, qp);
}

void wire_install(void)
{
	store_relaxed(&attempt_on_wire, attempt);
}

static int explain_port(int error, const char *netdev)
{
	if (error == EADDRINUSE)
		return refuse(
			error,
			"UDP port %d is in use on %s: by another fabric or user, by Soft-RoCE, or by another "
			"program (see `ss -ulpn`)",
			ROCE_PORT, netdev);
	if (error == EBUSY)
		return refuse(error, "fabric '%s' is serving %.*s; for %s, use another with --fabric NAME",
			      settings()->fabric, IF_NAMESIZE, wire_port()->ifname, netdev);
	if (error == ENODEV)
		return refuse(error, "there is no interface '%s'; `ip link` lists them", netdev);
	if (error == EADDRNOTAVAIL)
		return refuse(error, "interface %s is down or has no IP address; see `ip address`", netdev);
	if (error == EMSGSIZE)
		return refuse(error, "the MTU of interface %s is too small for any RoCE packet", netdev);
	return refuse(error, "cannot open the wire: %s", fabric_strerror(error));
}

static int open_port(const char *netdev, int capture_fd, uint64_t *capture)
{
	uint64_t give_up_at_ns = now_ns() + PORT_PATIENCE_NS;

	for (;;) {
		struct message call = {.call = CALL_OPEN_WIRE};

		memcpy(call.arguments, netdev, IF_NAMESIZE);

		int error = fabric_call(&call, capture_fd, NULL);

		*capture = call.arguments[0];
		if (error != EADDRINUSE || now_ns() >= give_up_at_ns)
			return error ? explain_port(error, netdev) : 0;
		syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = PORT_RETRY_NS}, NULL);
	}
}

static int publish_profile(const struct settings *wanted, uint32_t space)
{
	struct wire_profile *profile = &wire_port()->profiles[space % MAX_SPACES];
	int capture_fd = *wanted->pcap ? sys_open(wanted->pcap, O_WRONLY | O_APPEND) : -1;
	struct stat file = {0};

	if (*wanted->pcap && (capture_fd < 0 || syscall(SYS_fstat, capture_fd, &file)))
		return refuse(errno, "cannot open the --pcap file %s: %s", wanted->pcap, strerror(errno));

	uint64_t capture;
	int error = open_port(wanted->netdev, capture_fd, &capture);

	if (capture_fd >= 0)
		sys_close(capture_fd);
	if (error)
		return error;
	profile->networked = *wanted->netdev;
	profile->loops = wanted->wire;
	profile->gso = wanted->wire_gso;
	profile->capture = capture;
	profile->capture_id = capture ? mix_bits(file.st_dev) ^ file.st_ino : 0;
	profile->faults = wanted->packet_faults;
	store_release(&profile->space, space);
	return 0;
}

int wire_join(void)
{
	const struct settings *wanted = settings();
	int error = fabric_join();

	wire_install();
	if (error || (!wanted->wire && !*wanted->netdev))
		return error;

	uint32_t space = load_relaxed(&membership->space);

	if (load_acquire(&profile_of(space)->space))
		return 0;
	error = icrc_load();
	return error ? error : publish_profile(wanted, space);
}

enum ibv_mtu wire_active_mtu(void)
{
	return *settings()->netdev ? MAX(MIN(wire_port()->mtu, IBV_MTU_4096), IBV_MTU_256) : IBV_MTU_4096;
}

void wire_choose_link(struct function *function, struct qp_context *qp)
{
	const struct settings *wanted = settings();
	bool datagrams = qp->type == IBV_QPT_UD;

	if (!wanted->wire && !*wanted->netdev)
		return;

	bool local = gid_index_of(&qp->attr.ah_attr.grh.dgid) >= 0;

	qp->wire.profile = load_relaxed(&membership->space);
	qp->networked = *wanted->netdev && (datagrams || !local);
	qp->on_wire = qp->networked || (wanted->wire && (datagrams || local));
	if (qp->on_wire)
		store_relaxed(&control_of(function)->uses_wire, true);
}

void wire_start_sending(struct qp_context *qp)
{
	uint32_t psn = qp->requester.psn;

	qp->wire.requester = (struct wire_requester){
		.oldest_psn = {psn, psn}, .acknowledged = psn, .unsent = psn, .started = qp->requester.done};
}

void wire_reset(struct qp_context *qp)
{
	qp->on_wire = qp->networked = false;
	qp->wire.requester = (struct wire_requester){0};
	qp->wire.responder = (struct wire_responder){0};
}

int wire_update_group(const union ibv_gid *group)
{
	struct message call = {.call = CALL_UPDATE_GROUPS};

	memcpy(call.arguments, group, sizeof(*group));

	int error = *settings()->netdev ? fabric_call(&call, -1, NULL) : 0;

	return error ? refuse(error, "interface %s cannot join the multicast group: %s", settings()->netdev,
			      fabric_strerror(error))
		     : 0;
}

/* The time tells the daemon that polls are going on. Its line is shared, so it is kept only roughly. */
static void note_poll(struct wire_port *port)
{
	enum { ROUGHLY_NS = 4 * NS_PER_US };
	uint64_t now = now_ns();

	if (now - load_relaxed(&port->polled_at_ns) > ROUGHLY_NS)
		store_relaxed(&port->polled_at_ns, now);
}

/* Only those with --netdev hold the network's socket, so that the port can close after the last of them. */
bool wire_poll(struct function *function)
{
	struct wire_port *port = wire_port();
	struct agent *agent = agent_self();
	bool networked = *settings()->netdev;

	if (!agent || load_relaxed(&port->receiver))
		return false;
	if (networked || !load_relaxed(&port->sockets[OUTLET_NETWORK]))
		note_poll(port);
	if ((!networked && !load_relaxed(&port->loop_has_packets) &&
	     !(uint32_t)load_relaxed(&port->ack_ticket)) ||
	    !receiver_take(agent, 0))
		return false;

	int saved = errno;
	bool served = receiver_step(agent, function, networked);

	if (served)
		store_relaxed(&port->bursts_polled, load_relaxed(&port->bursts_polled) + 1);
	receiver_release(agent);
	errno = saved;
	return served;
}

void wire_hand_back(void)
{
	struct wire_port *port = wire_port();

	store_relaxed(&port->polled_at_ns, 0);
	if (load_relaxed(&port->left_to_pollers) && atomic_exchange(&port->left_to_pollers, false))
		fabric_notify(CALL_WAKE);
}
