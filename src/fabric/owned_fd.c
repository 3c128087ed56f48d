#include "fabric/owned_fd.h"

#include "base/sys.h"

#include <fcntl.h>
#include <sys/stat.h>

struct owned_fd owned_fd_take(int fd)
{
	struct stat status = {0};

	syscall(SYS_fstat, fd, &status);
	return (struct owned_fd){.fd = fd, .device = status.st_dev, .inode = status.st_ino};
}

bool owned_fd_intact(const struct owned_fd *owned)
{
	if (!owned->inode)
		return false;

	struct owned_fd now = owned_fd_take(owned->fd);

	return now.device == owned->device && now.inode == owned->inode;
}

void owned_fd_close(struct owned_fd *owned)
{
	if (owned_fd_intact(owned))
		sys_close(owned->fd);
	*owned = (struct owned_fd){0};
}

int fd_above_stdio(int fd)
{
	if (fd < 0 || fd > STDERR_FILENO)
		return fd;

	int moved = (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	sys_close(fd);
	return moved;
}
