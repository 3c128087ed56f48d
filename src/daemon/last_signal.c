/* Each signal is an asynchronous poll that is never satisfied, and that reports its end to the eventfd.
 * The kernel cancels a dying process's requests, and a cancelled request reports too. */
#include "daemon/last_signal.h"

#include "base/sys.h"

#include <linux/aio_abi.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/vfs.h>

/* These count against fs.aio-max-nr, which the whole host shares. */
enum { MAX_SIGNALS = 256 };

struct last_signal {
	struct iocb request;
};

static aio_context_t requests;

static void discard_ended_requests(void)
{
	struct io_event ended[MAX_SIGNALS];

	syscall(SYS_io_getevents, requests, 0, MAX_SIGNALS, ended, &(struct timespec){0});
}

/* An eventfd is. Asking first spares a fabric with no channels the cost of a context. */
static bool is_anonymous(int fd)
{
	struct statfs file_system;

	return !fstatfs(fd, &file_system) && file_system.f_type == ANON_INODE_FS_MAGIC;
}

static bool submit(struct iocb *request, int fd)
{
	int never_ready = eventfd(0, EFD_CLOEXEC); /* the request keeps it */

	*request = (struct iocb){.aio_lio_opcode = IOCB_CMD_POLL,
				 .aio_fildes = (uint32_t)never_ready,
				 .aio_buf = POLLIN,
				 .aio_flags = IOCB_FLAG_RESFD,
				 .aio_resfd = (uint32_t)fd};

	bool submitted = syscall(SYS_io_submit, requests, 1, &request) == 1;

	close(never_ready);
	return submitted;
}

struct last_signal *last_signal_arm(int fd)
{
	if (!is_anonymous(fd) || (!requests && syscall(SYS_io_setup, MAX_SIGNALS, &requests)))
		return NULL;
	discard_ended_requests();

	struct last_signal *signal = malloc(sizeof(*signal));

	if (signal && submit(&signal->request, fd))
		return signal;
	free(signal);
	return NULL;
}

void last_signal_release(struct last_signal *signal)
{
	if (signal)
		syscall(SYS_io_cancel, requests, &signal->request, &(struct io_event){0});
	free(signal);
}
