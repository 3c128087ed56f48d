/* One message, with at most one descriptor, over a sequenced-packet socket. Neither call is a cancellation
 * point or raises SIGPIPE, and both carry on after a signal. */
#pragma once

#include "abi/protocol.h"

#include <stddef.h>

/* `fd` may be -1. `flags` are those of send(). */
int packet_send(int socket, const void *message, size_t bytes, int fd, int flags);

/* `*fd` is close-on-exec, or -1. EPIPE means that the other end has gone, and EPROTO that what came was no
 * message. EMFILE means that the message came, but there was no room for its descriptor. */
int packet_receive(int socket, void *message, size_t bytes, int *fd, int flags);

static inline int message_send(int socket, const struct message *message, int fd, int flags)
{
	return packet_send(socket, message, sizeof(*message), fd, flags);
}

static inline int message_receive(int socket, struct message *message, int *fd, int flags)
{
	return packet_receive(socket, message, sizeof(*message), fd, flags);
}
