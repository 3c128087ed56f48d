#include "device/agent.h"

#include "base/sys.h"
#include "device/cq.h"
#include "device/device.h"
#include "fabric/space.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

_Thread_local struct agent *this_agent;

static pthread_key_t exit_hook;

static void free_slot(struct agent_slot *slot)
{
	store_relaxed(&slot->id, 0);
	store_relaxed(&slot->activity, AGENT_IDLE);
	for (int side = 0; side < SIDES; side++)
		store_relaxed(&slot->claims[side].function, 0);
	store_release(&slot->space, 0);
}

static void dismiss(void *argument)
{
	struct agent *agent = argument;

	if (agent->space == load_relaxed(&membership->space))
		free_slot(agent->slot);
	this_agent = NULL;
	sys_munmap(agent, sizeof(*agent));
}

static void create_exit_hook(void)
{
	pthread_key_create(&exit_hook, dismiss);
}

/* By which /proc knows this thread; 0 if it does not. */
static int32_t tid_in_proc(void)
{
	char path[32] = ""; /* "pid/task/tid" */

	syscall(SYS_readlinkat, AT_FDCWD, "/proc/thread-self", path, sizeof(path) - 1);

	const char *slash = strrchr(path, '/');

	return slash ? (int32_t)strtol(slash + 1, NULL, 10) : 0;
}

static uint64_t proc_device(void)
{
	struct stat status = {0};

	syscall(SYS_newfstatat, AT_FDCWD, "/proc", &status, 0);
	return status.st_dev;
}

static bool take_slot(struct agent *agent, uint32_t index)
{
	struct agent_slot *slot = &directory->agents[index];
	uint32_t vacant = 0;

	if (load_relaxed(&slot->space))
		return false;
	/* The limit comes first, so that the daemon finds the slot whenever this process dies. */
	raise_limit(&directory->agent_limit, index + 1);
	if (!atomic_compare_exchange_strong(&slot->space, &vacant, agent->space))
		return false;
	slot->generation = slot->generation % (UINT32_MAX / MAX_AGENTS) + 1;
	slot->tid = gettid();
	slot->proc_tid = tid_in_proc();
	slot->proc_device = proc_device();
	agent->slot = slot;
	agent->id = slot->generation * MAX_AGENTS + index;
	store_release(&slot->id, agent->id);
	return true;
}

COLD struct agent *agent_enlist(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, create_exit_hook);
	if (this_agent) { /* the parent's */
		pthread_setspecific(exit_hook, NULL);
		dismiss(this_agent);
	}
	if (!load_acquire(&membership->space) && fabric_join())
		return NULL;

	struct agent *agent = sys_reserve(sizeof(*agent));

	if (!agent)
		return refuse((struct agent *)NULL, "no memory for a thread's state: %s", strerror(errno));
	agent->space = load_relaxed(&membership->space);
	for (uint32_t index = 0; index < MAX_AGENTS; index++) {
		if (take_slot(agent, index)) {
			pthread_setspecific(exit_hook, agent);
			return this_agent = agent;
		}
	}
	sys_munmap(agent, sizeof(*agent));
	return refuse((struct agent *)NULL, "%d threads of this fabric use verbs already", MAX_AGENTS);
}

void agent_begin_anywhere(struct agent *agent)
{
	static const _Atomic uint64_t constant_epoch;

	agent->turn += AGENT_TURN;
	agent_set_mode(agent, AGENT_BUSY);
	for (int side = 0; side < SIDES; side++)
		agent->visits[side] = (struct visit){.current_epoch = &constant_epoch};
}

bool agent_alive(uint32_t id)
{
	const struct agent_slot *slot = &directory->agents[id % MAX_AGENTS];

	return id && load_acquire(&slot->id) == id && space_alive(load_relaxed(&slot->space));
}

/* By which this process's /proc knows the agent's thread; 0 if there is no telling. */
static int32_t find_in_proc(const struct agent_slot *slot)
{
	if (slot->proc_tid && slot->proc_device == proc_device())
		return slot->proc_tid;

	bool same_namespace = space_at(load_relaxed(&slot->space))->pid_namespace ==
			      space_at(load_relaxed(&membership->space))->pid_namespace;

	return same_namespace && tid_in_proc() == gettid() ? slot->tid : 0;
}

bool agent_stopped(const struct agent_slot *slot)
{
	int saved = errno;
	int32_t tid = find_in_proc(slot);
	char text[64];

	snprintf(text, sizeof(text), "/proc/%d/task/%d/stat", tid, tid);

	int fd = sys_open(text, O_RDONLY);
	long length = fd < 0 ? 0 : syscall(SYS_read, fd, text, sizeof(text) - 1);

	if (fd >= 0)
		sys_close(fd);
	errno = saved;
	text[MAX(length, 0)] = '\0';

	const char *name_end = strrchr(text, ')'); /* "tid (name) state ..." */

	return name_end && (!strncmp(name_end, ") T", 3) || !strncmp(name_end, ") t", 3));
}

void agent_blame(struct agent *agent, const char *format, ...)
{
	char text[REASON_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	/* A cause that wraps another is as alike to the next one as both their formats are. */
	bool wraps = agent->cause.text[0] && strstr(text, agent->cause.text) &&
		     strcmp(text, agent->cause.text) != 0;

	agent->cause.kind = wraps ? agent->cause.kind * 31 : 0;
	for (const char *letter = format; *letter; letter++)
		agent->cause.kind = agent->cause.kind * 31 + (unsigned char)*letter;
	memcpy(agent->cause.text, text, sizeof(text));
}

bool device_forget_space(uint32_t space)
{
	uint32_t limit = MIN(load_acquire(&directory->agent_limit), MAX_AGENTS);
	bool interrupted = false;

	for (struct agent_slot *slot = directory->agents; slot < directory->agents + limit; slot++) {
		if (load_acquire(&slot->space) == space) {
			interrupted |= (load_relaxed(&slot->activity) & AGENT_MODE_MASK) != AGENT_IDLE;
			cq_raise_owed_event(atomic_exchange(&slot->owed_event, 0));
			free_slot(slot);
		}
	}
	return interrupted;
}
