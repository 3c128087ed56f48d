/* The device's entries under /sys and /dev/infiniband, which lead to a folder that the daemon keeps. */
#pragma once

#include <stdbool.h>

/* Small, because wrappers may run on a signal stack. No entry has a longer path. */
struct path_buffer {
	char text[256];
};

/* Gives `path` itself, with no system call, unless it is one of the device's. Keeps errno. */
const char *sysfs_redirect(const char *path, struct path_buffer *buffer);

bool sysfs_is_cm_node(const char *path);
