/* Finding a fabric's daemon. Its address is an abstract socket name, which only one socket can have and
 * which leaves no file behind: whoever binds it starts the daemon. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Connects to the daemon, first starting it if there is none and `may_start` is set. Silently fails with
 * ENOENT where there is none, and with EAGAIN where it is worth trying again. Explains the rest. */
int election_connect(bool may_start, int *connection);

/* The user at the other end of a Unix socket; -1 if that is not known. */
uid_t socket_peer_user(int socket);
