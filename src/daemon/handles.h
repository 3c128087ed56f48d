/* The descriptors that the daemon keeps for others to fetch, each under a handle. */
#pragma once

#include "daemon/calls.h"

#include <sys/queue.h>

/* Those that one function or space owns. */
LIST_HEAD(handle_list, kept_descriptor);

/* A handle that names nothing yet. */
uint64_t handle_new(void);

/* Keeps a copy of `fd`. */
int handle_keep(struct handle_list *owner, int fd, uint64_t *handle);
void handles_drop(struct handle_list *owner);

call_handler serve_fetch_fd, serve_withdraw_fd;
