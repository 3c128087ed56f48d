/* This process's membership of its fabric: the socket to the daemon, the directory, and its own space.
 * A forked child starts without one and joins on first use. */
#pragma once

#include "abi/directory.h"
#include "abi/protocol.h"
#include "base/explain.h"

/* Mapped by fabric_join(), and never unmapped. */
extern struct directory *directory;

struct membership {
	_Atomic uint32_t space; /* 0 until joined */
	pthread_mutex_t join_lock;
	pthread_mutex_t call_lock;
	pthread_mutex_t view_lock;
	pthread_mutex_t descriptor_lock;
};

/* In a page that fork() wipes, which also unlocks the locks. */
extern struct membership *membership;

/* Joins the fabric of the settings, starting its daemon if there is none. Cheap once joined. Explains. */
int fabric_join(void);

/* The same, but fails with ENOENT, silently, where no daemon runs. */
int fabric_join_existing(void);

/* Each open context holds the process to its daemon. With none, it moves on to a new one if that has gone. */
void fabric_hold(void);
void fabric_release(void);

/* For a process that has joined. No system call. */
bool fabric_daemon_gone(void);

/* Sends `message` with `fd_in` (or -1), and replaces it with the answer. `*fd_out` gets the answer's
 * descriptor, close-on-exec, where that is wanted. Silent; EIO means that the daemon is gone. */
int fabric_call(struct message *message, int fd_in, int *fd_out);

/* The cause of an error from fabric_call() or function_attach(), and its remedy. */
const char *fabric_strerror(int error);

#define refuse_in_fabric(error, what) refuse(error, what ": %s", fabric_strerror(error))

/* Sends a message that has no answer. Never blocks. */
void fabric_notify(enum call call);

/* For the daemon, whose own calls go straight to `serve`. That takes no ownership of `fd_in`. */
typedef int call_server(struct message *message, int fd_in, int *fd_out);
int fabric_host(struct directory *hosted, call_server *serve);
bool fabric_is_host(void);
