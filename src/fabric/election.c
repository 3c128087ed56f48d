#include "fabric/election.h"

#include "abi/limits.h"
#include "base/explain.h"
#include "base/settings.h"
#include "base/sys.h"
#include "fabric/owned_fd.h"
#include "fabric/spawn.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

struct address {
	struct sockaddr_un name;
	socklen_t length;
};

static struct address fabric_address(void)
{
	struct address address = {.name.sun_family = AF_UNIX};
	int length = snprintf(address.name.sun_path + 1, sizeof(address.name.sun_path) - 1,
			      "verbena/%d/%u/%s", ABI_VERSION, geteuid(), settings()->fabric);

	address.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
	return address;
}

/* Non-blocking, since connect() would otherwise wait for ever on a listener whose backlog is full. */
static int open_socket(int *fd)
{
	*fd = fd_above_stdio(
		(int)syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
	if (*fd >= 0)
		return 0;

	int error = errno;

	return refuse(error, "cannot make a socket to reach the daemon: %m%s",
		      error == EMFILE ? "; close some descriptors, or raise `ulimit -n`" : "");
}

/* Gives 0 also when another process has won. */
static int stand_for_election(const struct address *address)
{
	int listener;
	int error = open_socket(&listener);

	if (error)
		return error;
	if (!syscall(SYS_bind, listener, &address->name, address->length) &&
	    !syscall(SYS_listen, listener, SOMAXCONN))
		error = spawn_daemon(listener);
	else if (errno != EADDRINUSE)
		error = refuse(errno, "cannot listen on the socket @%s: %m", address->name.sun_path + 1);
	sys_close(listener);
	return error;
}

static int connect_to(int fd, const struct address *address)
{
	if (!syscall(SYS_connect, fd, &address->name, address->length))
		return 0;
	if (errno == ECONNREFUSED)
		return ENOENT;
	if (errno == EAGAIN || errno == EINTR)
		return EAGAIN;
	return refuse(errno, "cannot connect to the socket @%s: %m", address->name.sun_path + 1);
}

static int connect_or_start(int fd, const struct address *address, bool may_start)
{
	int error = connect_to(fd, address);

	if (error != ENOENT || !may_start)
		return error;
	error = stand_for_election(address);
	if (!error)
		error = connect_to(fd, address);
	else if (error == ENOENT || error == EAGAIN)
		error = EIO;
	return error == ENOENT ? EAGAIN : error;
}

uid_t socket_peer_user(int socket)
{
	struct ucred peer = {.uid = (uid_t)-1};
	socklen_t length = sizeof(peer);

	syscall(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &length);
	return peer.uid;
}

int election_connect(bool may_start, int *connection)
{
	struct address address = fabric_address();
	int fd;
	int error = open_socket(&fd);

	if (error)
		return error;
	error = connect_or_start(fd, &address, may_start);
	/* Anyone can bind an abstract name, and our first message gives access to all our memory. */
	if (!error && socket_peer_user(fd) != geteuid())
		error = refuse(
			EACCES,
			"the socket @%s of fabric '%s' belongs to user %u, not to user %u; choose another "
			"fabric with --fabric NAME",
			address.name.sun_path + 1, settings()->fabric, socket_peer_user(fd), geteuid());
	if (error) {
		sys_close(fd);
		return error;
	}
	syscall(SYS_ioctl, fd, FIONBIO, &(int){0});
	*connection = fd;
	return 0;
}
