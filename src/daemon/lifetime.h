/* The daemon runs while anything holds it, such as a client or a function, and a little longer: a script's
 * next command then finds it there. */
#pragma once

#include <stdbool.h>

/* So that a daemon that is asked to end clears up first. */
int lifetime_end_on_signals(void);

void lifetime_hold(void);
void lifetime_release(void);
bool lifetime_over(void);
