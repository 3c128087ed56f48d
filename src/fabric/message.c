#include "fabric/message.h"

#include "base/sys.h"
#include "fabric/owned_fd.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union fd_control {
	char bytes[CMSG_SPACE(sizeof(int))];
	struct cmsghdr header;
};

int packet_send(int socket, const void *message, size_t bytes, int fd, int flags)
{
	union fd_control control = {0};
	struct iovec body = {.iov_base = (void *)message, .iov_len = bytes};
	struct msghdr packet = {.msg_iov = &body, .msg_iovlen = 1};

	if (fd >= 0) {
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		packet.msg_control = &control;
		packet.msg_controllen = sizeof(control);
	}
	if (TEMP_FAILURE_RETRY(syscall(SYS_sendmsg, socket, &packet, flags | MSG_NOSIGNAL)) >= 0)
		return 0;
	return errno == ECONNRESET ? EPIPE : errno;
}

int packet_receive(int socket, void *message, size_t bytes, int *fd, int flags)
{
	union fd_control control = {0};
	struct iovec body = {.iov_base = message, .iov_len = bytes};
	/* CMSG_SPACE would leave room for a second descriptor. */
	struct msghdr packet = {.msg_iov = &body,
				.msg_iovlen = 1,
				.msg_control = &control,
				.msg_controllen = CMSG_LEN(sizeof(*fd))};
	long length = TEMP_FAILURE_RETRY(syscall(SYS_recvmsg, socket, &packet, flags | MSG_CMSG_CLOEXEC));

	*fd = -1;
	if (length < 0)
		return errno == ECONNRESET ? EPIPE : errno;
	if (control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	if ((size_t)length != bytes || packet.msg_flags & MSG_TRUNC) {
		if (*fd >= 0)
			sys_close(*fd);
		*fd = -1;
		return length ? EPROTO : EPIPE;
	}

	bool was_sent = *fd >= 0 || packet.msg_flags & MSG_CTRUNC;

	*fd = fd_above_stdio(*fd);
	return was_sent && *fd < 0 ? EMFILE : 0;
}
