/* How any process under `verbena run --check` tells it of a finding: one byte to a socket that an
 * environment variable names. */
#pragma once

#include <stdbool.h>

enum { EXIT_FINDINGS = 66 };

/* Makes a socket, and names it in this process's environment. -1 on failure, with errno set. */
int alarm_open(void);
bool alarm_was_raised(int alarm);

/* False if no `verbena run` is within reach. */
bool alarm_raise(void);
