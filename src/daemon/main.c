/* verbenad: the daemon of one fabric. The library starts it, with the listening socket already open and
 * the fabric's name as its argument, for `ps` to show. */
#include "base/explain.h"
#include "daemon/clients.h"
#include "daemon/cm_endpoints.h"
#include "daemon/engine.h"
#include "daemon/gid_table.h"
#include "daemon/lifetime.h"
#include "daemon/spaces.h"
#include "daemon/sysfs.h"
#include "daemon/wire_service.h"
#include "wire/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

static bool has_listener(void)
{
	int listening = 0;
	socklen_t length = sizeof(listening);

	return !getsockopt(DAEMON_LISTENER_FD, SOL_SOCKET, SO_ACCEPTCONN, &listening, &length) && listening;
}

/* A pipe or a folder that we held would keep the starter's caller waiting, or its file system busy. */
static int let_go_of_starter(void)
{
	closefrom(DAEMON_LISTENER_FD + 1);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		close(fd);
		if (open("/dev/null", O_RDWR) < 0)
			open("/", O_PATH);
	}
	return chdir("/") ? errno : 0;
}

/* The starter's limits and its binding to a core were meant for it alone. */
static void lift_limits(void)
{
	static const int resources[] = {RLIMIT_NOFILE, RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_CPU};
	cpu_set_t every_cpu;

	for (size_t i = 0; i < ARRAY_SIZE(resources); i++) {
		struct rlimit limit;

		if (!getrlimit(resources[i], &limit))
			setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
	}
	memset(&every_cpu, 0xff, sizeof(every_cpu));
	sched_setaffinity(0, sizeof(every_cpu), &every_cpu);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
}

static int start(void)
{
	int error = let_go_of_starter();

	lift_limits();
	if (!error)
		error = loop_init();
	if (!error)
		error = lifetime_end_on_signals();
	if (!error)
		error = spaces_init();
	if (!error)
		error = clients_listen(DAEMON_LISTENER_FD);
	if (!error)
		gid_table_init();
	wire_install();
	endpoints_start();
	return error;
}

int main(void)
{
	if (!has_listener()) {
		complain("verbenad starts by itself when a program opens the device; see `verbena --help`");
		return EXIT_FAILURE;
	}
	lifetime_hold();

	int error = start();

	if (error) {
		clients_turn_away(DAEMON_LISTENER_FD, error);
		return EXIT_FAILURE;
	}
	lifetime_release();
	while (!lifetime_over())
		loop_turn(engine_turn(wire_service_turn()));
	sysfs_remove();
	return EXIT_SUCCESS;
}
