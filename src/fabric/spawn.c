/* The new program is a grandchild. The process in between shares our memory, so nothing is copied and no fork
 * handler runs, and it has no exit signal, so the program's SIGCHLD handler and wait() never see it. */
#include "fabric/spawn.h"

#include "abi/protocol.h"
#include "base/explain.h"
#include "base/settings.h"
#include "base/sys.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

/* clone() by the name that ThreadSanitizer does not take for a fork. */
int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...);

/* The daemon outlives its starter and serves others, so it inherits only what it needs in order to load. */
static const char *const inherited[] = {
	"LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "UBSAN_OPTIONS=", "TSAN_OPTIONS="};

struct launch {
	char stack[256 << 10];
	char *const *arguments;
	char *environment[ARRAY_SIZE(inherited) + 1];
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int error;
};

const char *spawn_library_path;

static void find_daemon(char path[PATH_MAX])
{
	Dl_info library;
	const char *file = spawn_library_path;

	if (!file)
		file = dladdr(inherited, &library) ? library.dli_fname : "";
	snprintf(path, PATH_MAX, "%.*sverbenad", (int)(basename(file) - file), file);
}

static void choose_environment(struct launch *launch)
{
	char **chosen = launch->environment;

	for (size_t i = 0; i < ARRAY_SIZE(inherited); i++) {
		char **entry = environ;

		while (entry && *entry && strncmp(*entry, inherited[i], strlen(inherited[i])) != 0)
			entry++;
		if (entry && *entry)
			*chosen++ = *entry;
	}
}

static void detach(posix_spawnattr_t *attributes)
{
	sigset_t signals;

	posix_spawnattr_setflags(attributes,
				 POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(attributes, &signals);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(attributes, &signals);
}

static int go_between(void *argument)
{
	struct launch *launch = argument;
	pid_t pid;

	launch->error = posix_spawnp(&pid, launch->arguments[0], &launch->actions, &launch->attributes,
				     launch->arguments, launch->environment);
	return 0;
}

/* Signals are blocked so that none of the program's handlers runs in the other process. */
static int run_go_between(struct launch *launch)
{
	sigset_t all;
	sigset_t saved;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);

	int pid = __clone(go_between, launch->stack + sizeof(launch->stack), CLONE_VM | CLONE_VFORK, launch);

	if (pid < 0)
		launch->error = errno;
	else
		syscall(SYS_wait4, pid, NULL, __WALL, NULL);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	return launch->error;
}

int spawn_unseen(char *const arguments[], int fd, int its_fd)
{
	struct launch *launch = sys_reserve(sizeof(*launch));

	if (!launch)
		return ENOMEM;
	launch->arguments = arguments;
	choose_environment(launch);
	posix_spawnattr_init(&launch->attributes);
	detach(&launch->attributes);
	posix_spawn_file_actions_init(&launch->actions);

	int error = posix_spawn_file_actions_adddup2(&launch->actions, fd, its_fd);

	if (!error)
		error = run_go_between(launch);
	posix_spawn_file_actions_destroy(&launch->actions);
	posix_spawnattr_destroy(&launch->attributes);
	sys_munmap(launch, sizeof(*launch));
	return error;
}

int spawn_daemon(int listener)
{
	char path[PATH_MAX];

	find_daemon(path);

	int error = spawn_unseen((char *[]){path, (char *)settings()->fabric, NULL}, listener,
				 DAEMON_LISTENER_FD);

	return error ? refuse(error, "cannot start the daemon %s: %s", path, strerror(error)) : 0;
}
