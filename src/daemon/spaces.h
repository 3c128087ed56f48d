/* The directory, and the address spaces that are registered in it. */
#pragma once

#include "daemon/calls.h"

/* Creates the directory, and registers the daemon's own space. */
int spaces_init(void);

/* Clears up after a space whose link has closed. */
void space_end(uint32_t id);

/* Whether the space has not been ended. */
bool space_is_registered(uint32_t id);

call_handler serve_hello, serve_probe_space;
