#include "cli/trials.h"

#include "base/explain.h"
#include "cli/environment.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define VERB(library, name) ((__typeof__(&(name)))dlsym(library, #name))

bool try_device(struct gid_text *address)
{
	char path[LIBRARY_PATH_BYTES];
	union ibv_gid gid = {0};

	if (!environment_find_library(path))
		return false;

	void *library = dlopen(path, RTLD_NOW);

	if (!library) {
		complain("%s", dlerror());
		return false;
	}

	struct ibv_device **devices = VERB(library, ibv_get_device_list)(NULL);
	struct ibv_context *context = devices && *devices ? VERB(library, ibv_open_device)(*devices) : NULL;

	if (context) {
		VERB(library, ibv_query_gid)(context, DEVICE_PORT, 0, &gid);
		VERB(library, ibv_close_device)(context);
	}
	if (devices)
		VERB(library, ibv_free_device_list)(devices);
	*address = gid_text(&gid);
	return context != NULL;
}

static char target;

static bool write_by_pid(int unused)
{
	struct iovec byte = {&target, 1};

	(void)unused;
	return process_vm_writev(getppid(), &byte, 1, &byte, 1, 0) == 1;
}

static bool write_by_descriptor(int memory)
{
	return pwrite(memory, &target, 1, (off_t)(uintptr_t)&target) == 1;
}

/* A child writes to us: Yama would let a parent do more than a peer can, and seccomp may kill the writer. */
static int try_from_child(bool (*write_to_parent)(int fd), int fd)
{
	int status;

	signal(SIGCHLD, SIG_DFL);

	pid_t child = fork();

	if (!child)
		_exit(write_to_parent(fd) ? 0 : errno);
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

int try_copy_by_pid(void)
{
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	return try_from_child(write_by_pid, -1);
}

int try_copy_by_descriptor(void)
{
	int memory = open("/proc/self/mem", O_RDWR | O_CLOEXEC);

	if (memory < 0)
		return errno;

	int error = try_from_child(write_by_descriptor, memory);

	close(memory);
	return error;
}

uint64_t try_socket_buffer(int option)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	int bytes = 0;
	socklen_t length = sizeof(bytes);

	if (fd < 0)
		return 0;
	setsockopt(fd, SOL_SOCKET, option, &(int){INT_MAX / 2}, sizeof(int));
	getsockopt(fd, SOL_SOCKET, option, &bytes, &length);
	close(fd);
	return (uint64_t)bytes / 2; /* the kernel doubles it, for its own overhead */
}

int try_udp_option(int option)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return errno;

	int error = setsockopt(fd, IPPROTO_UDP, option, &(int){1}, sizeof(int)) ? errno : 0;

	close(fd);
	return error;
}
