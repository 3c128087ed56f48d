/* The environment variables that give a program the device. */
#pragma once

#include <stdbool.h>

/* Sets them in this process, keeping what they hold already. Doing so twice changes nothing more. */
bool environment_prepare(void);

/* The names that environment_prepare() set, ending with NULL. */
const char *const *environment_names(void);
