/* The daemon runs while anything holds it, such as a client or a function, and a little longer: a script's
 * next command then finds it there. */
#pragma once

#include <stdbool.h>

void lifetime_hold(void);
void lifetime_release(void);
bool lifetime_over(void);
