/* The kernel's interface under librdmacm (rdma_user_cm.h), served inside the program. These follow libc's
 * convention for errors, since its wrappers call them. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Opens an event channel. */
int ucma_open(int flags);

/* Signal-safe, keeps errno, and makes no system call in a process that has opened no channel. */
bool ucma_is_channel(int fd);

/* If the write is a command on a channel, carries it out. Otherwise gives false, as cheaply and safely. */
bool ucma_write(int fd, const void *bytes, size_t length, ssize_t *result);
