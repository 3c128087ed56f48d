#include "fabric.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "../../src/abi/limits.h"
#include "test.h"

static socklen_t fabric_address(struct sockaddr_un *address, uid_t user, int version)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 +
			   (size_t)snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
					    "verbena/%d/%u/%s", version, user, getenv("VERBENA_FABRIC")));
}

int fabric_listen(uid_t user, int versions_later)
{
	struct sockaddr_un address;
	socklen_t length = fabric_address(&address, user, ABI_VERSION + versions_later);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	assert_ok(bind(fd, (struct sockaddr *)&address, length));
	assert_ok(listen(fd, 8));
	return fd;
}

int fabric_connect(uid_t user)
{
	struct sockaddr_un address;
	socklen_t length = fabric_address(&address, user, ABI_VERSION);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (!connect(fd, (struct sockaddr *)&address, length))
		return fd;
	close(fd);
	return -1;
}

/* Gives the length; 0 for a process that has gone. */
static size_t read_proc(pid_t pid, const char *name, char *content, size_t size)
{
	char path[64];

	(void)snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, content, size - 1);

	if (fd >= 0)
		close(fd);
	content[length > 0 ? length : 0] = '\0';
	return length > 0 ? (size_t)length : 0;
}

unsigned int daemon_processes(void)
{
	DIR *processes = must(opendir("/proc"));
	const char *fabric = must(getenv("VERBENA_FABRIC"));
	unsigned int count = 0;

	for (struct dirent *entry; (entry = readdir(processes));) {
		char words[4096];
		size_t length =
			read_proc((pid_t)strtol(entry->d_name, NULL, 10), "cmdline", words, sizeof(words));

		count += length > strlen(words) + 1 && !strcmp(basename(words), "verbenad") &&
			 !strcmp(words + strlen(words) + 1, fabric);
	}
	closedir(processes);
	return count;
}

unsigned long status_field(pid_t pid, const char *name)
{
	char status[8192];

	read_proc(pid, "status", status, sizeof(status));
	return strtoul(must(strstr(status, name)) + strlen(name), NULL, 10);
}

void set_limit(int resource, unsigned long value)
{
	assert_ok(setrlimit(resource, &(struct rlimit){value, value}));
}

/* A change of user undoes both. */
static void restore_process_attributes(void)
{
	prctl(PR_SET_DUMPABLE, 1);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void become_user(uid_t user)
{
	if (setgroups(0, NULL) || setresgid(user, user, user) || setresuid(user, user, user))
		test_skip("it takes root to become another user");
	restore_process_attributes();
}

void become_ordinary_user(void)
{
	if (geteuid())
		return;
	become_user(NOBODY);
	if (access(must(getenv("VERBENA_BIN")), X_OK))
		test_skip("an ordinary user cannot reach the build");
}

static void write_file(const char *path, const char *content)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || write(fd, content, strlen(content)) < 0)
		test_skip("user namespaces are not allowed");
	close(fd);
}

void enter_namespaces(int flags)
{
	const char *user = text("0 %u 1", geteuid());
	const char *group = text("0 %u 1", getegid());

	if (!unshare(flags))
		return;
	if (unshare(flags | CLONE_NEWUSER))
		test_skip("namespaces are not allowed");
	write_file("/proc/self/setgroups", "deny");
	write_file("/proc/self/uid_map", user);
	write_file("/proc/self/gid_map", group);
}

void deny_system_call(int number, int error)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (uint32_t)error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	assert_ok(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(filter), filter}));
}

void visit_device(void *unused)
{
	(void)unused;
	assert_ok(ibv_close_device(open_device()));
}

struct ibv_context *try_open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (!devices)
		return NULL;

	struct ibv_context *context = ibv_open_device(must(devices[0]));
	int error = errno;

	ibv_free_device_list(devices);
	errno = error;
	return context;
}
