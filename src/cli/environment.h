/* The environment variables that give a program the device. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Sets them in this process, keeping what they hold already. Doing so twice changes nothing more. */
bool environment_prepare(void);

/* The names that environment_prepare() set, ending with NULL. */
const char *const *environment_names(void);

enum { LIBRARY_PATH_BYTES = PATH_MAX + 64 };

/* Where this installation has the library that programs get. */
bool environment_find_library(char path[LIBRARY_PATH_BYTES]);
