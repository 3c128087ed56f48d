/*
 * libc's functions that must treat an event channel as the kernel's /dev/infiniband/rdma_cm. Until the
 * process has opened one, each wrapper tests a flag and calls the next function.
 */
#include "cm/ucma.h"
#include "preload/next.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

DEFINE_NEXT(write)

ssize_t write(int fd, const void *bytes, size_t length)
{
	ssize_t result;

	return ucma_write(fd, bytes, length, &result) ? result : next_write()(fd, bytes, length);
}

/* A channel is a socket, and librdmacm insists on a character device. */
static mode_t disguised_mode(int fd, mode_t mode)
{
	return S_ISSOCK(mode) && ucma_is_channel(fd) ? S_IFCHR | DEFFILEMODE : mode;
}

/* Programs built for glibc 2.32 or older call `old_name`. */
#define WRAP_FSTAT(name, old_name, type) \
	DEFINE_NEXT(name) \
	int name(int fd, struct type *status) \
	{ \
		int result = next_##name()(fd, status); \
		if (!result) \
			status->st_mode = disguised_mode(fd, status->st_mode); \
		return result; \
	} \
	int old_name(int version, int fd, struct type *status); \
	int old_name(int version, int fd, struct type *status) \
	{ \
		(void)version; \
		return name(fd, status); \
	}

WRAP_FSTAT(fstat, __fxstat, stat)
WRAP_FSTAT(fstat64, __fxstat64, stat64)

DEFINE_NEXT(socket)

/* Where the kernel has an RDMA stack, librdmacm would learn that CM's device number and insist on it. */
int socket(int domain, int type, int protocol)
{
	if (unlikely(domain == AF_NETLINK && protocol == NETLINK_RDMA)) {
		errno = EPROTONOSUPPORT;
		return -1;
	}
	return next_socket()(domain, type, protocol);
}
