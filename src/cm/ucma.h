/* The kernel's interface under librdmacm (rdma_user_cm.h), served inside the program. These follow libc's
 * convention for errors, since its wrappers call them. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Opens an event channel. */
int ucma_open(int flags);

/* Both are signal-safe, keep errno, and make no system call in a process that has opened no channel. */
bool ucma_is_channel(int fd);
bool ucma_is_command(int fd, const void *bytes, size_t length);

/* Carries out what ucma_is_command() has recognised. */
ssize_t ucma_write(int fd, const void *bytes, size_t length);
