/* `verbena doctor`: what this machine allows, and what to change. It tries what it can and reads the rest
 * from the kernel's settings. */
#include "base/sys.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/trials.h"

#include <netinet/udp.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define HUGE_PAGES "/sys/kernel/mm/transparent_hugepage/enabled"

enum { AMPLE_SOCKET_BYTES = 4 << 20, AMPLE_DESCRIPTORS = 1024 };

enum verdict { FINE, LIMITED, BROKEN };

struct diagnosis {
	enum verdict verdict;
	const char *remedy;
	char text[160];
};

static __attribute__((format(printf, 3, 4))) struct diagnosis found(enum verdict verdict, const char *remedy,
								    const char *format, ...)
{
	struct diagnosis finding = {.verdict = verdict, .remedy = remedy};
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(finding.text, sizeof(finding.text), format, arguments);
	va_end(arguments);
	return finding;
}

/* The first line of one of the kernel's files; empty if there is none. */
struct line {
	char text[128];
};

static struct line read_line(const char *path)
{
	struct line line = {""};
	FILE *file = fopen(path, "re");

	if (file && !fgets(line.text, sizeof(line.text), file))
		line.text[0] = '\0';
	if (file)
		fclose(file);
	return line;
}

static uint64_t read_number(const char *path)
{
	return strtoull(read_line(path).text, NULL, 10);
}

static struct diagnosis examine_device(void)
{
	struct gid_text address;

	if (!try_device(&address))
		return found(BROKEN, "see the line that starts with \"verbena:\"",
			     DEVICE_NAME " cannot be opened");
	return found(FINE, NULL, DEVICE_NAME " opens; GID 0 is %s", address.text);
}

static struct diagnosis examine_copy_path(void)
{
	int by_pid = try_copy_by_pid();
	int by_descriptor = try_copy_by_descriptor();
	const char *allow = read_number("/proc/sys/kernel/yama/ptrace_scope") > 1
				    ? "sysctl kernel.yama.ptrace_scope=1"
				    : "allow process_vm_readv and process_vm_writev in the seccomp profile";

	if (by_pid && by_descriptor)
		return found(BROKEN, allow,
			     "only shared memory can be reached: process_vm_writev: %s; /proc/self/mem: %s",
			     strerror(by_pid), strerror(by_descriptor));
	if (by_pid)
		return found(LIMITED, allow,
			     "/proc/self/mem, at about half the bandwidth; process_vm_writev: %s",
			     strerror(by_pid));
	if (by_descriptor)
		return found(LIMITED, "mount /proc, and run as a dumpable process",
			     "process_vm_writev, within one PID namespace; /proc/self/mem: %s",
			     strerror(by_descriptor));
	return found(FINE, NULL, "process_vm_writev, and /proc/self/mem for small writes");
}

static struct diagnosis examine_huge_pages(void)
{
	struct line mode = read_line(HUGE_PAGES);

	if (prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) > 0)
		return found(LIMITED, "start from a process that has not set PR_SET_THP_DISABLE",
			     "off for this process, so large transfers are slower");
	if (strstr(mode.text, "[always]"))
		return found(FINE, NULL, "transparent, always");
	if (strstr(mode.text, "[madvise]"))
		return found(FINE, NULL, "transparent, on request");
	return found(LIMITED,
		     mode.text[0] ? "echo madvise > " HUGE_PAGES : "use a kernel with transparent huge pages",
		     "none, so large transfers are slower");
}

static struct diagnosis examine_socket_buffers(void)
{
	uint64_t receive = try_socket_buffer(SO_RCVBUF);
	uint64_t send = try_socket_buffer(SO_SNDBUF);

	return found(MIN(receive, send) < AMPLE_SOCKET_BYTES ? LIMITED : FINE,
		     "for traffic between hosts: sysctl net.core.rmem_max=4194304 net.core.wmem_max=4194304",
		     "up to %s to receive and %s to send", SIZE(receive), SIZE(send));
}

static struct diagnosis examine_udp_offload(void)
{
	if (try_udp_option(UDP_SEGMENT) || try_udp_option(UDP_GRO))
		return found(LIMITED, "for traffic between hosts: use Linux 5.0 or newer",
			     "none: one system call a packet");
	return found(FINE, NULL, "UDP_SEGMENT and UDP_GRO");
}

static struct diagnosis examine_limits(void)
{
	struct rlimit descriptors = {0};
	struct rlimit address_space = {0};

	getrlimit(RLIMIT_NOFILE, &descriptors);
	getrlimit(RLIMIT_AS, &address_space);
	if (address_space.rlim_cur != RLIM_INFINITY)
		return found(LIMITED, "ulimit -v unlimited",
			     "%s of address space; each context in use takes 1 GiB",
			     SIZE(address_space.rlim_cur));
	return found(descriptors.rlim_cur < AMPLE_DESCRIPTORS ? LIMITED : FINE, "ulimit -n 1024",
		     "%llu descriptors; no memory is locked", (unsigned long long)descriptors.rlim_cur);
}

static struct diagnosis examine_cores(void)
{
	cpu_set_t cpus;

	if (sched_getaffinity(0, sizeof(cpus), &cpus))
		return found(FINE, NULL, "more than %d", CPU_SETSIZE);
	if (CPU_COUNT(&cpus) == 1)
		return found(LIMITED, "allow one core for each process that polls",
			     "1, so polling programs take turns");
	return found(FINE, NULL, "%d", CPU_COUNT(&cpus));
}

static const struct {
	const char *topic;
	struct diagnosis (*examine)(void);
} examinations[] = {
	{"device", examine_device},
	{"copy path", examine_copy_path},
	{"huge pages", examine_huge_pages},
	{"socket buffers", examine_socket_buffers},
	{"UDP offload", examine_udp_offload},
	{"limits", examine_limits},
	{"cores", examine_cores},
};

static int examine_machine(char **operands)
{
	static const char *const labels[] = {[FINE] = "ok", [LIMITED] = "limited", [BROKEN] = "BROKEN"};
	int status = EXIT_SUCCESS;

	(void)operands;
	for (size_t i = 0; i < ARRAY_SIZE(examinations); i++) {
		struct diagnosis finding = examinations[i].examine();

		printf("%-16s%-9s%s\n", examinations[i].topic, labels[finding.verdict], finding.text);
		if (finding.verdict != FINE)
			printf("%-25sRemedy: %s\n", "", finding.remedy);
		if (finding.verdict == BROKEN)
			status = EXIT_FAILURE;
	}
	return status;
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "Say what this machine allows, and what to change",
	.run = examine_machine,
};
