/* The device's entries under /sys and /dev, as real files in a private folder, to which the preload leads
 * programs. Being real, they work with whatever reads them: ls, find, scandir(), realpath(). */
#pragma once

#include "daemon/calls.h"

/* Makes the folder on first use, and brings it up to date on each. */
call_handler serve_sysfs;

void sysfs_remove(void);
