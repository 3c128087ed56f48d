/* The sparse files that the daemon shares with its clients. */
#pragma once

#include <stdint.h>

/* Its size is sealed, so that no client can make another's mapping fault. -1 with errno set. */
int memory_file_create(const char *name, uint64_t bytes);
