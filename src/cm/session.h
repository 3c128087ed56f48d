/*
 * This process's session with the daemon's CM: the socket that carries its commands, and its event channels.
 * As with the kernel's CM, a forked child cannot use its parent's channels; it starts a session of its own.
 */
#pragma once

#include "abi/cm.h"
#include "base/table.h"

#include <sys/un.h>

struct channel_name {
	struct sockaddr_un address;
};

/* Guards the session and every id. A thread cannot be cancelled while it holds the lock. */
void session_lock(void);
/* Sends what session_tell() has put by. Explains. */
int session_unlock(void);

/* The rest need the lock, and explain their errors. */

struct key_table *session_ids(void);

/* `flags` are those of open(). */
int session_open_channel(int flags, int *fd);

/* The number of a channel, which must be this session's. */
int session_channel(const struct channel_name *name, uint32_t *channel);

/* Sends a command, at the latest as the lock is released, and does not wait. */
int session_tell(const struct cm_command *command);

/* Sends a command with `fd` (or -1), and waits. The daemon's verdict is `answer->error`. */
int session_ask(struct cm_command *command, int fd, struct cm_answer *answer);

/* The same, where the verdict can only be a shortage in the daemon; it gives that as its error. */
int session_do(struct cm_command *command, int fd);

/* Takes a channel's next event. Fails silently with EAGAIN if there is none, or `fd` has been closed. */
int session_read_event(int fd, uint32_t channel, struct cm_event *event);

/* Takes the lock itself. Gives the fabric's listener number `index`, or ENOENT. */
int session_find_listener(uint32_t index, struct cm_binding *listener);

/* These need no lock, and are signal-safe. */
bool session_has_opened_channel(void);
/* False unless the descriptor is a channel, of whichever process. Keeps errno. */
bool channel_name_of(int fd, struct channel_name *name);
