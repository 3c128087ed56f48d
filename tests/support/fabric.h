/* A fabric from the outside, and the surroundings that it runs in. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum { NOBODY = 65534 };

/* A socket at the address of the fabric that `user` would have, `versions_later` versions from now. */
int fabric_listen(uid_t user, int versions_later);
/* -1 if nobody listens there. */
int fabric_connect(uid_t user);

/* The processes that the fabric's daemons consist of. */
unsigned int daemon_processes(void);

/* The number after `name` in /proc/PID/status. */
unsigned long status_field(pid_t pid, const char *name);
/* Sets the soft and the hard limit. */
void set_limit(int resource, unsigned long value);

/* Each of these skips the test where that is not allowed. */
void become_user(uid_t user);
/* Does nothing for one who is ordinary already. */
void become_ordinary_user(void);
/* As unshare(), but in a new user namespace if that is needed. */
void enter_namespaces(int flags);

/* Makes a system call fail with `error`, in this process and its descendants. */
void deny_system_call(int number, int error);

/* Opens the device and closes it. Fits process_start(). */
void visit_device(void *unused);
/* NULL if the device cannot be listed or opened. */
struct ibv_context *try_open_device(void);
