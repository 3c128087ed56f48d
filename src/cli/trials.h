/* The experiments of `verbena doctor`. Those that return an int give 0 or an error. */
#pragma once

#include "fabric/gids.h"

/* Opens the device as a program would, and gives its first GID. Explains. */
bool try_device(struct gid_text *address);

/* The two ways in which one process writes to another's private memory. */
int try_copy_by_pid(void);
int try_copy_by_descriptor(void);

/* The largest size that an ordinary user can ask for with SO_RCVBUF or SO_SNDBUF. */
uint64_t try_socket_buffer(int option);
int try_udp_option(int option);
